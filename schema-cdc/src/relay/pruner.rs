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
    /// The name of the cursor that holds the log back, unless the agent only reads.
    pub cursor: Option<String>,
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
            cursor: Some(cursor.to_owned()),
            max_log: None,
            pruned: None,
            unpruned: None,
            is_under_way: false,
            not_before: Instant::now(),
            failure: None,
        }
    }

    /// Makes sure that the log is kept from `place` on.
    pub(super) fn hold(&mut self, log: &mut impl Log, place: &Bookmark) -> Outcome {
        let Some(cursor) = &self.cursor else { return Ok(()) };
        let saved = log.cursors()?.into_iter().find(|(name, _)| name == cursor);
        // A cursor that is there and behind already holds the log back.
        let behind = saved.map(|(_, saved)| saved.position()).filter(|saved| *saved <= place.position());
        if behind.is_none() {
            log.save_cursor(cursor, Some(place))?;
        }
        if self.pruned.is_none() {
            // What an earlier run left may be large.
            if behind.is_some() && log.oldest()?.position < place.position() {
                self.note_delivery(BYTES_IN_A_PAUSE);
            }
            self.pruned = Some((place.position(), Instant::now()));
        }
        Ok(())
    }

    /// Notes that the agent's place has moved on.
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

    pub(super) fn is_due(&self, place: &Bookmark) -> bool {
        if self.cursor.is_none() || self.is_under_way || Instant::now() < self.not_before {
            return false;
        }
        let (Some((position, pruned_at)), Some(unpruned)) = (self.pruned, &self.unpruned) else {
            return self.failure.is_some();
        };
        let records = place.position().abs_diff(position);
        let most_records = RECORDS_WITH_NO_PAUSE.min(self.max_log.map_or(u64::MAX, |records| records / 2));
        let cannot_wait = records >= most_records.max(1) || unpruned.last - unpruned.first >= INTERVAL;
        let is_worthwhile = records >= RECORDS_IN_A_PAUSE
            || unpruned.bytes >= BYTES_IN_A_PAUSE
            || unpruned.last - pruned_at >= INTERVAL;
        self.failure.is_some() || cannot_wait || (is_worthwhile && unpruned.last.elapsed() >= PAUSE)
    }

    /// Lets the records before `place` go, once `last_look` has seen them. [`go_on`](Self::go_on) removes them.
    pub(super) fn begin<L: Log>(
        &mut self,
        log: &mut L,
        place: &Bookmark,
        last_look: impl FnOnce(&mut L) -> Outcome,
    ) -> Outcome {
        let Some(cursor) = &self.cursor else { return Ok(()) };
        let save = || {
            if !log.cursors()?.iter().any(|(name, saved)| name == cursor && saved == place) {
                last_look(log)?;
                log.save_cursor(cursor, Some(place))?;
            }
            self.cap(log)
        };
        let saved = save();
        self.is_under_way = saved.is_ok();
        if self.is_under_way {
            self.pruned = Some((place.position(), Instant::now()));
            self.unpruned = None;
        }
        self.keep_failure(saved)
    }

    /// Removes records a few at a time, until there is something to deliver after `place`.
    pub(super) fn go_on(&mut self, log: &mut impl Log, place: &Bookmark) -> Outcome {
        while self.is_under_way && Instant::now() >= self.not_before {
            self.step(log)?;
            if self.is_under_way && !place.in_snapshot() && log.head()?.position == place.position() {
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
        self.keep_failure(is_done.map(drop).map_err(Failure::from))
    }

    /// A failure that time may cure does not hold up deliveries.
    fn keep_failure(&mut self, outcome: Outcome) -> Outcome {
        let Err(failure @ Failure::Transient(_)) = outcome else { return outcome };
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
        let (Some(cap), Some(_)) = (self.max_log, &self.cursor) else { return Ok(()) };
        let head = log.head()?.position;
        if head.saturating_sub(log.oldest()?.position) > cap {
            log.truncate(head - cap / 2)?;
        }
        Ok(())
    }
}
