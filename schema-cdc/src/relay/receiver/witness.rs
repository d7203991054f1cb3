//! Saying what a sink holds. A table is read a page at a time, so that changes can be applied in between.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Receiver;
use crate::relay::checksums::Checksums;
use crate::relay::versions::Rules;
use crate::relay::{Answer, Progress, Question, Witness, letters, nodes};
use crate::{Failure, Outcome};

/// A question that is being answered.
pub(in crate::relay) struct Examination {
    node: String,
    question: Question,
    reading: Option<Reading>,
}

struct Reading {
    /// With the node's progress from before the first page.
    answer: Answer,
    rules: Rules,
    checksums: Checksums,
    cursor: Vec<u8>,
}

impl Examination {
    pub(in crate::relay) fn new(node: &str, question: Question) -> Self {
        Self { node: node.to_owned(), question, reading: None }
    }
}

impl Receiver {
    /// Reads one more page, and returns the answer if that was the last. A failure spoils the examination.
    pub(in crate::relay) fn examine(&mut self, examination: &mut Examination) -> Outcome<Option<Answer>> {
        let Examination { node, question, reading } = examination;
        let Some(table) = &question.table else { return self.survey(node, question).map(Some) };
        let Reading { answer, rules, checksums, cursor } = match reading {
            Some(reading) => reading,
            None => reading.insert(Reading {
                answer: self.survey(node, question)?,
                rules: self.stored_rules()?.unwrap_or_default(),
                checksums: Checksums::new(question.seed),
                cursor: Vec::new(),
            }),
        };
        let rows = match self.sink.digests(node, table, cursor) {
            Err(Failure::Unsupported(reason)) => {
                return Ok(Some(Answer { checksums: Err(reason), ..answer.clone() }));
            }
            rows => rows?,
        };
        for row in &rows {
            checksums.add_hash(&row.key, row.hash.wrapping_sub(rules.stamp(table, row.version)));
        }
        if !rows.is_empty() {
            return Ok(None);
        }
        let mut buckets = BTreeSet::new();
        for id in letters::keys_of(self.sink.records(), Some(node))? {
            let keys = letters::get(self.sink(), &id)?.into_iter().flat_map(|letter| letter.row_keys(table));
            buckets.extend(keys.flat_map(|key| u16::try_from(checksums.bucket(&key))));
        }
        let set_aside = buckets.into_iter().collect();
        Ok(Some(Answer { checksums: Ok(checksums.sparse()), set_aside, ..answer.clone() }))
    }

    /// How far the node has come, and its tables if they were asked for.
    fn survey(&mut self, node: &str, question: &Question) -> Outcome<Answer> {
        let known = nodes::get(self.sink.records(), node)?;
        let mut answer = Answer {
            id: question.id,
            epoch: known.epoch,
            progress: known.progress.map(|progress| Progress {
                in_snapshot: progress.in_snapshot || known.received.holds_floors_of(known.epoch),
                ..progress
            }),
            checksums: Ok(Vec::new()),
            tables: Vec::new(),
            set_aside: Vec::new(),
        };
        if question.table.is_none() && question.seed != 0 {
            match self.sink.tables(node) {
                Err(Failure::Fatal(reason)) => answer.checksums = Err(reason),
                tables => answer.tables = tables?,
            }
        }
        Ok(answer)
    }
}

impl Witness for Receiver {
    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        // Whoever asks about another table has stopped waiting for the last one.
        if question.table.is_some() {
            self.examinations.clear();
        }
        self.examinations.push_back(Examination::new(node, question));
        Ok(())
    }

    /// With no time to wait, it reads one page. Otherwise it reads on until it has the answer.
    fn answer(&mut self, timeout: Duration) -> Outcome<Option<Answer>> {
        let Some(mut examination) = self.examinations.pop_front() else { return Ok(None) };
        loop {
            if let Some(answer) = self.examine(&mut examination)? {
                return Ok(Some(answer));
            }
            if timeout.is_zero() {
                self.examinations.push_front(examination);
                return Ok(None);
            }
        }
    }
}
