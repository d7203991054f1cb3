//! Saying what a sink holds.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Receiver;
use crate::relay::checksums::Checksums;
use crate::relay::{Answer, Progress, Question, Witness, letters, nodes};
use crate::sink::Digest;
use crate::{Failure, Outcome};

impl Receiver {
    /// Answers a question about a node.
    pub(in crate::relay) fn examine(&mut self, node: &str, question: &Question) -> Outcome<Answer> {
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
        let Some(table) = &question.table else { return Ok(answer) };
        let (mut checksums, mut cursor) = (Checksums::new(question.seed), Vec::new());
        let rules = self.stored_rules()?.unwrap_or_default();
        let hash = |row: &Digest| row.hash.wrapping_sub(rules.stamp(table, row.version));
        answer.checksums = loop {
            match self.sink.digests(node, table, &mut cursor) {
                Ok(rows) if rows.is_empty() => break Ok(checksums.sparse()),
                Ok(rows) => rows.iter().for_each(|row| _ = checksums.add_hash(&row.key, hash(row))),
                Err(Failure::Unsupported(reason)) => break Err(reason),
                Err(failure) => return Err(failure),
            }
        };
        let mut buckets = BTreeSet::new();
        for id in letters::keys_of(self.sink.records(), Some(node))? {
            let keys = letters::get(self.sink(), &id)?.into_iter().flat_map(|letter| letter.row_keys(table));
            buckets.extend(keys.flat_map(|key| u16::try_from(checksums.bucket(&key))));
        }
        Ok(Answer { set_aside: buckets.into_iter().collect(), ..answer })
    }
}

impl Witness for Receiver {
    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        let answer = self.examine(node, &question)?;
        self.answers.push_back(answer);
        Ok(())
    }

    fn answer(&mut self, _: Duration) -> Outcome<Option<Answer>> {
        Ok(self.answers.pop_front())
    }
}
