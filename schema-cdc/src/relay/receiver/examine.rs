//! Saying what a sink has. A table is read a page at a time, so that changes can be applied in between.

use std::collections::BTreeSet;

use super::Receiver;
use crate::protocol::{Answer, Checksums, Progress, Question};
use crate::sink::state::{Kind, Rules};
use crate::{Failure, Outcome};

/// A question that is being answered.
pub(in crate::relay) struct Examination {
    pub node: String,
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

    /// Whether it needs no table read.
    pub(in crate::relay) fn is_brief(&self) -> bool {
        self.question.table.is_none()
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
                rules: self.state().rules()?.unwrap_or_default(),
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
        let dead = self.state().letter_ids(Kind::Dead, Some(node))?;
        for id in dead.into_iter().chain(self.state().letter_ids(Kind::Waiting, Some(node))?) {
            let keys = self.sink.state().letter(&id)?.into_iter().flat_map(|letter| letter.row_keys(table));
            buckets.extend(keys.flat_map(|key| u16::try_from(checksums.bucket(&key))));
        }
        let set_aside = buckets.into_iter().collect();
        Ok(Some(Answer { checksums: Ok(checksums.sparse()), set_aside, ..answer.clone() }))
    }

    /// How far the node has come, and its tables if they were asked for.
    fn survey(&mut self, node: &str, question: &Question) -> Outcome<Answer> {
        let known = self.sink.state().node(node)?;
        let mut answer = Answer {
            id: question.id,
            epoch: known.epoch,
            progress: known.progress.map(|progress| Progress {
                in_snapshot: progress.in_snapshot || known.received.defers_floors_of(known.epoch),
                ..progress
            }),
            checksums: Ok(Vec::new()),
            tables: Vec::new(),
            set_aside: Vec::new(),
        };
        if question.table.is_none() && question.seed != 0 {
            match self.sink.tables(node) {
                Err(failure) if !failure.can_retry() => answer.checksums = Err(failure.to_string()),
                tables => answer.tables = tables?,
            }
        }
        Ok(answer)
    }
}
