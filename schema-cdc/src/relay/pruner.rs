//! Keeping an agent's log short, and yet long enough for the agent to resume.

use std::time::{Duration, Instant};

use schema_core::changes::{Bookmark, Log};

use crate::Outcome;

/// Each prune is a write that can get in the application's way, so it waits for this many records or this long.
const PRUNE_RECORDS: u64 = 50_000;
const PRUNE_INTERVAL: Duration = Duration::from_mins(1);

pub(super) struct Pruner {
    /// The name of the cursor that holds the log back, unless the agent only reads.
    pub cursor: Option<String>,
    pub max_log: Option<u64>,
    pruned: Option<(Bookmark, Instant)>,
}

impl Pruner {
    pub(super) fn new(cursor: &str) -> Self {
        Self { cursor: Some(cursor.to_owned()), max_log: None, pruned: None }
    }

    /// Makes sure that the log is kept from `place` on.
    pub(super) fn hold(&mut self, log: &mut impl Log, place: &Bookmark) -> Outcome {
        let Some(cursor) = &self.cursor else { return Ok(()) };
        // A cursor that is there and behind already holds the log back.
        if !log.cursors()?.iter().any(|(name, saved)| name == cursor && saved.position() <= place.position())
        {
            log.save_cursor(cursor, Some(place))?;
        }
        self.pruned.get_or_insert_with(|| (place.clone(), Instant::now()));
        Ok(())
    }

    pub(super) fn is_due(&self, place: &Bookmark) -> bool {
        let enough = PRUNE_RECORDS.min(self.max_log.map_or(u64::MAX, |records| records / 2));
        self.pruned.as_ref().is_some_and(|(last, when)| {
            place.position().abs_diff(last.position()) >= enough.max(1)
                || (when.elapsed() >= PRUNE_INTERVAL && last != place)
        })
    }

    /// Lets the records before `place` go, once `last_look` has seen them.
    pub(super) fn prune<L: Log>(
        &mut self,
        log: &mut L,
        place: &Bookmark,
        last_look: impl FnOnce(&mut L) -> Outcome,
    ) -> Outcome {
        let Some(cursor) = &self.cursor else { return Ok(()) };
        if !log.cursors()?.iter().any(|(name, saved)| name == cursor && saved == place) {
            last_look(log)?;
            log.save_cursor(cursor, Some(place))?;
            log.prune()?;
        }
        self.pruned = Some((place.clone(), Instant::now()));
        self.cap(log)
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
