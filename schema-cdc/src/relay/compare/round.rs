//! One reading of a live table and of the sink's copy, compared by checksums.
//!
//! Neither side stands still, so a bucket counts only if the log shows no change to it since the older of the
//! two readings.

use std::collections::BTreeSet;

use schema_core::changes::{Anchor, Entry, Log, Resume};

use crate::Outcome;
use crate::protocol::{Answer, BUCKETS, Checksums, Question, row_key, show_key};

const CHUNK_ROWS: usize = 2048;

/// One comparison of one table, done in steps.
pub(super) struct Round {
    id: u64,
    table: String,
    checksums: Checksums,
    /// The position of each bucket's last change.
    touched: Vec<u64>,
    /// How many of the source's rows each bucket has.
    sizes: Vec<u64>,
    /// The log has been followed from the first of these to the second; `None` once it was lost.
    followed: Option<(u64, Anchor)>,
    /// The log's head before the table was read.
    began_at: u64,
    resume: Option<Resume>,
    is_read: bool,
    answer: Option<Answer>,
    /// The buckets that differed last time, and some of the source's keys in them.
    suspects: BTreeSet<usize>,
    keys: Vec<String>,
    pub rows: u64,
    /// The sink's last record, as its answer had it.
    pub reached: Option<Anchor>,
    /// The buckets in which its answer had events set aside.
    pub set_aside: BTreeSet<usize>,
}

/// What a [`Round`] found.
pub(super) enum Verdict {
    /// The buckets that differ, those that could not be compared, the sink's position, and suspected keys.
    Compared { differing: BTreeSet<usize>, unchecked: BTreeSet<usize>, position: u64, keys: Vec<String> },
    /// Nothing could be compared: a snapshot is under way, or the log does not have the sink's last record.
    Void,
    /// The sink cannot be read, for this reason.
    Refused(String),
}

impl Round {
    /// `reached` is the sink's last record when it was last asked. Nothing before that is read from the log.
    pub(super) fn begin(
        log: &mut impl Log,
        table: &str,
        question: &Question,
        suspects: BTreeSet<usize>,
        reached: Option<Anchor>,
    ) -> Outcome<Self> {
        let start = match reached {
            Some(reached) if log.holds(reached)? => reached,
            // It was pruned, so the sink has moved on since, or soon will.
            Some(reached) if reached.position < log.oldest()?.position => log.oldest()?,
            _ => log.head()?,
        };
        let mut round = Self {
            id: question.id,
            table: table.to_owned(),
            checksums: Checksums::new(question.seed),
            touched: vec![0; BUCKETS],
            sizes: vec![0; BUCKETS],
            followed: Some((start.position, start)),
            began_at: log.head()?.position,
            resume: None,
            is_read: false,
            answer: None,
            suspects,
            keys: Vec::new(),
            rows: 0,
            reached: None,
            set_aside: BTreeSet::new(),
        };
        round.follow(log).map(|()| round)
    }

    pub(super) fn hear(&mut self, answer: Answer) {
        if answer.id == self.id {
            self.reached = answer.progress.map(|progress| progress.anchor);
            self.set_aside = answer.set_aside.iter().copied().map(usize::from).collect();
            self.answer = Some(answer);
        }
    }

    /// Whether only the answer is missing.
    pub(super) fn is_waiting(&self) -> bool {
        self.is_read && self.answer.is_none()
    }

    /// Notes the changes made so far, so that they may be pruned.
    pub(super) fn follow(&mut self, log: &mut impl Log) -> Outcome {
        let head = log.head()?.position;
        while let Some((start, seen)) = self.followed.filter(|(_, seen)| seen.position != head) {
            let Some(page) = log.read(seen, head, CHUNK_ROWS)?.filter(|page| page.last != seen) else {
                self.followed = None;
                break;
            };
            for entry in page.entries {
                match entry {
                    Entry::Change(change) if change.layout.table == self.table => {
                        let touched = &mut self.touched[self.checksums.bucket(&row_key(&change))];
                        *touched = change.position.max(*touched);
                    }
                    Entry::Resnapshot(table) if table == self.table => self.touched.fill(page.last.position),
                    _ => {}
                }
            }
            self.followed = Some((start, page.last));
        }
        Ok(())
    }

    /// Reads a chunk of the table. Once that is done and the sink has answered, returns the verdict.
    pub(super) fn step(&mut self, log: &mut impl Log) -> Outcome<Option<Verdict>> {
        if !self.is_read {
            let (rows, next) = log
                .chunk(&self.table, self.resume.as_ref(), CHUNK_ROWS)?
                .map_or((Vec::new(), None), |chunk| (chunk.rows, chunk.next));
            for row in &rows {
                let bucket = self.checksums.add(row);
                self.sizes[bucket] += 1;
                if self.keys.len() < 5 && self.suspects.contains(&bucket) {
                    self.keys.push(show_key(row, "key "));
                }
            }
            self.rows += rows.len() as u64;
            (self.is_read, self.resume) = (next.is_none(), next);
        }
        self.follow(log)?;
        match self.answer.take_if(|_| self.is_read) {
            Some(answer) => self.judge(log, answer).map(Some),
            None => Ok(None),
        }
    }

    /// The share of the rows that are not in these buckets. An empty one counts as a row, which the sink may have.
    #[allow(clippy::cast_precision_loss, reason = "a share need not be exact")]
    pub(super) fn share_outside(&self, buckets: &BTreeSet<usize>) -> f64 {
        let outside = self.rows - buckets.iter().map(|bucket| self.sizes[*bucket]).sum::<u64>();
        let inside: u64 = buckets.iter().map(|bucket| self.sizes[*bucket].max(1)).sum();
        if inside == 0 { 1.0 } else { outside as f64 / (outside + inside) as f64 }
    }

    fn judge(&mut self, log: &mut impl Log, answer: Answer) -> Outcome<Verdict> {
        let (checksums, progress, start) = match (answer.checksums, answer.progress, self.followed) {
            (Err(reason), ..) => return Ok(Verdict::Refused(reason)),
            (Ok(checksums), Some(progress), Some((start, _))) if !progress.in_snapshot => {
                (checksums, progress, start)
            }
            _ => return Ok(Verdict::Void),
        };
        let position = progress.anchor.position;
        if position < start || (!log.holds(progress.anchor)? && log.oldest()?.position <= position) {
            return Ok(Verdict::Void);
        }
        let is_still = |bucket: &usize| self.touched[*bucket] <= position.min(self.began_at);
        Ok(Verdict::Compared {
            differing: self.checksums.differing(checksums).filter(is_still).collect(),
            unchecked: (0..BUCKETS).filter(|bucket| !is_still(bucket)).collect(),
            position,
            keys: std::mem::take(&mut self.keys),
        })
    }
}
