//! Keeping an agent's log short, and yet long enough for the agent to resume.
//!
//! Each prune is a write that can get in the application's way. So it waits for a pause in the application's
//! writes if it can, and it never comes later than that pause: an idle file is left alone.

use std::time::{Duration, Instant};

use schema_core::changes::{Bookmark, Log, TRUNCATE_PAUSE};

use crate::{Failure, Outcome};

/// This long without a change is a pause.
const PAUSE: Duration = Duration::from_millis(400);
/// A pause is used once this much was delivered, or if the last prune was an `INTERVAL` before it.
const RECORDS_IN_A_PAUSE: u64 = 1000;
const BYTES_IN_A_PAUSE: usize = 1 << 20;
/// With no pause, pruning waits for this many records, or for an `INTERVAL` of changes.
const RECORDS_WITH_NO_PAUSE: u64 = 50_000;
const INTERVAL: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Pruner {
    /// The name of the agent's cursor.
    pub cursor: String,
    pub is_read_only: bool,
    pub max_log: Option<u64>,
    /// The position and the time of the last prune.
    pruned: Option<(u64, Instant)>,
    unpruned: Option<Unpruned>,
    /// Whether the cursor was saved, and records before it are left.
    is_under_way: bool,
    not_before: Instant,
    failure: Option<Failure>,
}

/// What was delivered since the last prune.
struct Unpruned {
    first: Instant,
    last: Instant,
    bytes: usize,
}

impl Pruner {
    pub(super) fn new(cursor: &str) -> Self {
        Self {
            cursor: cursor.to_owned(),
            is_read_only: false,
            max_log: None,
            pruned: None,
            unpruned: None,
            is_under_way: false,
            not_before: Instant::now(),
            failure: None,
        }
    }

    /// Whether the cursor must be saved before anything is sent. One that is behind already keeps the log.
    pub(super) fn needs_saving(&mut self, log: &mut impl Log, wanted: &Bookmark) -> Outcome<bool> {
        if self.is_read_only {
            return Ok(false);
        }
        if self.pruned.is_none() {
            // What an earlier run left may be large.
            if log.oldest()?.position < wanted.position() {
                self.note_delivery(BYTES_IN_A_PAUSE);
            }
            self.pruned = Some((wanted.position(), Instant::now()));
        }
        Ok(self.saved(log)?.is_none_or(|saved| {
            saved.is_forgotten || saved.note != wanted.note || saved.position() > wanted.position()
        }))
    }

    fn saved(&self, log: &mut impl Log) -> Outcome<Option<Bookmark>> {
        Ok(log.cursors()?.into_iter().find(|(name, _)| *name == self.cursor).map(|(_, saved)| saved))
    }

    /// Notes that the agent has moved on.
    pub(super) fn note_delivery(&mut self, bytes: usize) {
        let now = Instant::now();
        let unpruned = self.unpruned.get_or_insert(Unpruned { first: now, last: now, bytes: 0 });
        unpruned.last = now;
        unpruned.bytes = unpruned.bytes.saturating_add(bytes);
    }

    /// Why the log could not be pruned, if the last attempt failed.
    pub(super) fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub(super) fn is_due(&self, resume: &Bookmark) -> bool {
        if self.is_read_only || self.is_under_way || Instant::now() < self.not_before {
            return false;
        }
        let (Some((position, pruned_at)), Some(unpruned)) = (self.pruned, &self.unpruned) else {
            return self.failure.is_some();
        };
        let records = resume.position().abs_diff(position);
        let most_records = RECORDS_WITH_NO_PAUSE.min(self.max_log.map_or(u64::MAX, |records| records / 2));
        let cannot_wait = records >= most_records.max(1) || unpruned.last - unpruned.first >= INTERVAL;
        let is_worthwhile = records >= RECORDS_IN_A_PAUSE
            || unpruned.bytes >= BYTES_IN_A_PAUSE
            || unpruned.last - pruned_at >= INTERVAL;
        self.failure.is_some() || cannot_wait || (is_worthwhile && unpruned.last.elapsed() >= PAUSE)
    }

    /// Lets the records before `cursor` go, once `last_look` has seen them. [`go_on`](Self::go_on) removes them.
    /// Returns whether the cursor is saved.
    pub(super) fn begin<L: Log>(
        &mut self,
        log: &mut L,
        cursor: &Bookmark,
        last_look: impl FnOnce(&mut L) -> Outcome,
    ) -> Outcome<bool> {
        if self.is_read_only {
            return Ok(false);
        }
        let saved = self.save(log, cursor, last_look).and_then(|is_saved| self.cap(log).map(|()| is_saved));
        self.is_under_way = saved.is_ok();
        if self.is_under_way {
            self.pruned = Some((cursor.position(), Instant::now()));
            self.unpruned = None;
        }
        saved.or_else(|failure| self.keep_failure(failure).map(|()| false))
    }

    /// A cursor vouches for its database, so it must not be left in a backup that has just been put there.
    fn save<L: Log>(
        &self,
        log: &mut L,
        cursor: &Bookmark,
        last_look: impl FnOnce(&mut L) -> Outcome,
    ) -> Outcome<bool> {
        if self.saved(log)?.as_ref() == Some(cursor) {
            return Ok(true);
        }
        last_look(log)?;
        let before = self.saved(log)?;
        if !log.holds(cursor.anchor())? {
            return Ok(false);
        }
        log.save_cursor(&self.cursor, Some(cursor))?;
        let is_same_log = log.holds(cursor.anchor())?;
        if !is_same_log {
            log.save_cursor(&self.cursor, before.as_ref())?;
        }
        Ok(is_same_log)
    }

    /// Removes records a few at a time, until there is something to deliver after `resume`.
    pub(super) fn go_on(&mut self, log: &mut impl Log, resume: &Bookmark) -> Outcome {
        while self.is_under_way && Instant::now() >= self.not_before {
            self.step(log)?;
            if self.is_under_way && !resume.in_snapshot() && log.head()?.position == resume.position() {
                std::thread::sleep(TRUNCATE_PAUSE);
            }
        }
        Ok(())
    }

    /// Removes all that is left, and fails if that cannot be done.
    pub(super) fn finish(&mut self, log: &mut impl Log) -> Outcome {
        while self.is_under_way {
            self.step(log)?;
            if self.is_under_way {
                std::thread::sleep(TRUNCATE_PAUSE);
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn step(&mut self, log: &mut impl Log) -> Outcome {
        let is_done = log.slowest().and_then(|goal| Ok(log.truncate_briefly(goal)? == goal));
        self.is_under_way = is_done == Ok(false);
        self.not_before = Instant::now() + if self.is_under_way { TRUNCATE_PAUSE } else { Duration::ZERO };
        if is_done.is_ok() {
            self.failure = None;
        }
        is_done.map_or_else(|error| self.keep_failure(error.into()), |_| Ok(()))
    }

    /// A failure that time may cure does not stop deliveries.
    fn keep_failure(&mut self, failure: Failure) -> Outcome {
        if !failure.can_retry() {
            return Err(failure);
        }
        let failure = failure.at("cannot prune the log");
        if self.failure.as_ref() != Some(&failure) {
            log::warn!("{failure}");
        }
        self.failure = Some(failure);
        self.not_before = Instant::now() + RETRY_AFTER;
        Ok(())
    }

    /// Cuts to half the cap, so that the log is not written for every record beyond it.
    pub(super) fn cap(&self, log: &mut impl Log) -> Outcome {
        let Some(cap) = self.max_log.filter(|_| !self.is_read_only) else { return Ok(()) };
        let head = log.head()?.position;
        if head.saturating_sub(log.oldest()?.position) > cap {
            log.truncate(head - cap / 2)?;
        }
        Ok(())
    }
}
