//! Comparing a live table with a sink, by checksums.
//!
//! Rows are spread over buckets by key, and each side sums its rows' hashes per bucket. Neither side stands
//! still, so a bucket counts only if the log shows no change to it since the older of the two readings.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use schema_core::Cell;
use schema_core::changes::{Anchor, Change, Entry, Layout, Log, Resume, hash_cells};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::control::TICK;
use super::{Answer, Question, Witness};
use crate::Outcome;
use crate::sink::row_key;

pub(super) const BUCKETS: usize = 1 << 14;
const CHUNK_ROWS: usize = 2048;

pub(super) struct Checksums {
    seed: u64,
    sums: Vec<u64>,
    /// The last row's layout, and the hash of its names.
    names: Option<(Arc<Layout>, u64)>,
}

/// A row's share of its bucket's checksum.
pub(super) fn row_hash(change: &Change) -> u64 {
    hash_cells(change.row()).wrapping_add(hash_names(&change.layout))
}

/// Equal values under other names are another row.
fn hash_names(layout: &Layout) -> u64 {
    layout.columns.iter().fold(0, |hash, column| xxh3_64_with_seed(column.name.as_bytes(), hash))
}

/// The source's tables, and those that only the sink has, by name.
pub(super) fn all_tables(log: &mut impl Log, in_sink: Vec<String>) -> Outcome<BTreeSet<String>> {
    Ok(log.tables()?.iter().map(|layout| layout.table.clone()).chain(in_sink).collect())
}

impl Checksums {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, sums: vec![0; BUCKETS], names: None }
    }

    #[allow(clippy::cast_possible_truncation, reason = "only the low bits are wanted")]
    fn bucket(&self, change: &Change) -> usize {
        xxh3_64_with_seed(&row_key(change), self.seed) as usize % BUCKETS
    }

    pub(super) fn add(&mut self, change: &Change, offset: u64) {
        self.place(change, offset);
    }

    /// Adds a row, and returns its bucket.
    fn place(&mut self, change: &Change, offset: u64) -> usize {
        let bucket = self.bucket(change);
        self.names.take_if(|(layout, _)| !Arc::ptr_eq(layout, &change.layout));
        let (_, names) =
            self.names.get_or_insert_with(|| (change.layout.clone(), hash_names(&change.layout)));
        let hash = hash_cells(change.row()).wrapping_add(*names);
        self.sums[bucket] = self.sums[bucket].wrapping_add(hash).wrapping_add(offset);
        bucket
    }

    pub(super) fn sparse(&self) -> Vec<(u16, u64)> {
        (0..=u16::MAX).zip(self.sums.iter().copied()).filter(|(_, sum)| *sum != 0).collect()
    }
}

/// One comparison of one table, done in steps.
pub(super) struct Round {
    id: u64,
    table: String,
    checksums: Checksums,
    /// The position of each bucket's last change.
    touched: Vec<u64>,
    /// How many of the source's rows each bucket has.
    pub sizes: Vec<u64>,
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
}

/// What a [`Round`] found.
pub(super) enum Verdict {
    /// The buckets that differ, those that could not be compared, the sink's position, and suspected keys.
    Compared { differing: BTreeSet<usize>, unchecked: BTreeSet<usize>, position: u64, keys: Vec<String> },
    /// The log does not have the sink's last record, or the sink has none.
    Unrelated,
    /// The log was pruned or restored meanwhile, or a snapshot is under way.
    Spoiled,
    /// The sink cannot be read, for this reason.
    Refused(String),
}

impl Round {
    /// `reached` is the sink's last record when it was last asked. Nothing before that is read from the log.
    pub(super) fn begin(
        log: &mut impl Log,
        witness: &mut dyn Witness,
        node: &str,
        table: &str,
        seed: u64,
        suspects: BTreeSet<usize>,
        reached: Option<Anchor>,
    ) -> Outcome<Self> {
        let id = fastrand::u64(1..);
        let start = match reached {
            Some(reached) if log.holds(reached)? => reached,
            // It was pruned, so the sink has moved on since, or soon will.
            Some(reached) if reached.position < log.oldest()?.position => log.oldest()?,
            _ => log.head()?,
        };
        let mut round = Self {
            id,
            table: table.to_owned(),
            checksums: Checksums::new(seed),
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
        };
        round.follow(log)?;
        witness.ask(node, Question { id, table: Some(table.to_owned()), seed }).map(|()| round)
    }

    pub(super) fn hear(&mut self, answer: Answer) {
        if answer.id == self.id {
            self.reached = answer.reached();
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
                        let touched = &mut self.touched[self.checksums.bucket(&change)];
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
                let bucket = self.checksums.place(row, 0);
                self.sizes[bucket] += 1;
                if self.keys.len() < 5 && self.suspects.contains(&bucket) {
                    self.keys.push(row.rowid.map_or_else(
                        || format!("key {}", Cell::show_all(row.key())),
                        |rowid| format!("rowid {rowid}"),
                    ));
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

    fn judge(&mut self, log: &mut impl Log, answer: Answer) -> Outcome<Verdict> {
        let (checksums, progress, start) = match (answer.checksums, answer.progress, self.followed) {
            (Err(reason), ..) => return Ok(Verdict::Refused(reason)),
            (_, None, _) => return Ok(Verdict::Unrelated),
            (Ok(checksums), Some(progress), Some((start, _))) if !progress.in_snapshot => {
                (checksums, progress, start)
            }
            _ => return Ok(Verdict::Spoiled),
        };
        let position = progress.anchor.position;
        if position < start || (!log.holds(progress.anchor)? && log.oldest()?.position <= position) {
            return Ok(Verdict::Unrelated);
        }
        for (bucket, sum) in checksums {
            self.checksums.sums[usize::from(bucket) % BUCKETS] ^= sum;
        }
        let is_still = |bucket: &usize| self.touched[*bucket] <= position.min(self.began_at);
        Ok(Verdict::Compared {
            differing: (0..BUCKETS)
                .filter(|bucket| is_still(bucket) && self.checksums.sums[*bucket] != 0)
                .collect(),
            unchecked: (0..BUCKETS).filter(|bucket| !is_still(bucket)).collect(),
            position,
            keys: std::mem::take(&mut self.keys),
        })
    }
}

/// An agent's slow comparison of all its tables with the sink.
pub(super) struct SelfAudit {
    interval: Option<Duration>,
    /// When the next step is due.
    due: Instant,
    tables: VecDeque<String>,
    seed: u64,
    /// The id of the question that opens an audit, and then its answer.
    survey: Option<(u64, Option<Answer>)>,
    round: Option<Round>,
    /// The sink's last record, when it last answered.
    reached: Option<Anchor>,
    /// Since when nothing but an answer has been missing.
    waiting: Option<Instant>,
    /// How many answers in a row did not come.
    losses: u32,
    /// The last reason that was logged for not comparing.
    refusal: Option<String>,
    /// What differed in the first table's last round.
    suspects: BTreeSet<usize>,
}

/// The pause after each chunk.
const PACE: Duration = Duration::from_millis(50);
/// The first wait for an answer is the audit's interval, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

impl SelfAudit {
    /// The first audit comes at a random time, so that a fleet's are spread out and frequent restarts skip none.
    pub(super) fn every(interval: Option<Duration>) -> Self {
        let due = Instant::now() + interval.unwrap_or_default().mul_f64(fastrand::f64());
        Self {
            interval,
            due,
            tables: VecDeque::new(),
            seed: 0,
            survey: None,
            round: None,
            reached: None,
            waiting: None,
            losses: 0,
            refusal: None,
            suspects: BTreeSet::new(),
        }
    }

    /// Drops the round under way, whose answer may never come.
    pub(super) fn interrupt(&mut self) {
        (self.survey, self.round, self.waiting, self.suspects) = (None, None, None, BTreeSet::new());
    }

    pub(super) fn hear(&mut self, answer: Answer) {
        if let Some(round) = &mut self.round {
            round.hear(answer);
        } else if let Some((_, heard)) = self.survey.as_mut().filter(|(id, _)| *id == answer.id) {
            *heard = Some(answer);
        }
    }

    pub(super) fn follow(&mut self, log: &mut impl Log) -> Outcome {
        self.round.as_mut().map_or(Ok(()), |round| round.follow(log))
    }

    /// How long the agent may sleep.
    pub(super) fn pause(&self) -> Duration {
        if self.tables.is_empty() || self.round.as_ref().is_some_and(Round::is_waiting) { TICK } else { PACE }
    }

    /// Drops a question whose answer is overdue, so that it is asked again. Each wait is twice the last, since
    /// the sink may only be slow.
    fn give_up_if_overdue(&mut self, interval: Duration) {
        if !(matches!(self.survey, Some((_, None))) || self.round.as_ref().is_some_and(Round::is_waiting)) {
            self.waiting = None;
            return;
        }
        let patience = interval.clamp(SHORTEST_WAIT, LONGEST_WAIT) * (1 << self.losses.min(8));
        if self.waiting.get_or_insert_with(Instant::now).elapsed() >= patience {
            log::warn!("no consumer answered the audit in {}s; asking again", patience.as_secs());
            (self.survey, self.round, self.waiting, self.losses) = (None, None, None, self.losses + 1);
        }
    }

    fn report_refusal(&mut self, reason: String) {
        if self.refusal.as_ref() != Some(&reason) {
            log::warn!("the audit cannot compare with the sink: {reason}");
            self.refusal = Some(reason);
        }
    }

    /// Opens an audit: asks the sink how far it is and which tables it has, then takes in the answer.
    fn list_tables(
        &mut self,
        log: &mut impl Log,
        witness: &mut dyn Witness,
        node: &str,
        interval: Duration,
    ) -> Outcome {
        if let Some((_, Some(answer))) = self.survey.take_if(|(_, answer)| answer.is_some()) {
            (self.reached, self.losses) = (answer.reached(), 0);
            self.tables = all_tables(log, answer.tables)?.into_iter().collect();
            if let Err(reason) = answer.checksums {
                self.report_refusal(reason);
            }
            if self.tables.is_empty() {
                self.due = Instant::now() + interval;
            }
        } else if self.survey.is_none() {
            let id = fastrand::u64(1..);
            self.seed = fastrand::u64(1..);
            witness.ask(node, Question { id, table: None, seed: self.seed })?;
            self.survey = Some((id, None));
        }
        Ok(())
    }

    /// Does a little, if it is time. Returns a table that differed twice running.
    pub(super) fn step(
        &mut self,
        log: &mut impl Log,
        witness: &mut dyn Witness,
        node: &str,
    ) -> Outcome<Option<String>> {
        let Some(interval) = self.interval.filter(|_| Instant::now() >= self.due) else { return Ok(None) };
        self.due = Instant::now() + PACE;
        self.give_up_if_overdue(interval);
        let Some(table) = self.tables.front() else {
            return self.list_tables(log, witness, node, interval).map(|()| None);
        };
        let Some(round) = &mut self.round else {
            self.round =
                Some(Round::begin(log, witness, node, table, self.seed, BTreeSet::new(), self.reached)?);
            return Ok(None);
        };
        let Some(verdict) = round.step(log)? else { return Ok(None) };
        self.reached = round.reached;
        (self.round, self.losses) = (None, 0);
        let differing = match verdict {
            Verdict::Compared { differing, .. } => differing,
            Verdict::Unrelated => (0..BUCKETS).collect(),
            Verdict::Spoiled => BTreeSet::new(),
            Verdict::Refused(reason) => {
                self.report_refusal(reason);
                BTreeSet::new()
            }
        };
        // With several consumers, a frame may still be on its way in, so one difference proves nothing.
        if !differing.is_empty() && self.suspects.is_empty() {
            (self.suspects, self.due) = (differing, Instant::now() + interval.min(Duration::from_secs(5)));
            return Ok(None);
        }
        let is_confirmed = !std::mem::take(&mut self.suspects).is_disjoint(&differing);
        let table = self.tables.pop_front();
        if self.tables.is_empty() {
            self.due = Instant::now() + interval;
        }
        Ok(table.filter(|_| is_confirmed))
    }
}
