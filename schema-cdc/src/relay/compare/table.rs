//! What the rounds of one table add up to.

use std::collections::BTreeSet;
use std::time::Instant;

use serde::Serialize;

use super::Manner;
use super::round::{Round, Verdict};
use crate::protocol::BUCKETS;

/// A table that is being written is compared this many times, each covering more of it.
const LIVE_ROUNDS: usize = 3;

/// How one table compares.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Finding {
    /// No difference was found.
    Equal {
        /// The rows at the source.
        rows: u64,
        /// The share of rows compared. It is below 1 only while the table is being written.
        checked: f64,
    },
    /// Rows differ, are missing or are too many.
    Different {
        /// At least this many.
        rows: usize,
        /// Keys of source rows that share a checksum with them.
        near: Vec<String>,
    },
    /// The sink has not been given all of the log, and is not catching up.
    Behind,
}

#[derive(Default)]
pub(super) struct Evidence {
    /// The buckets that differed once. A frame may still have been on its way in, so that proves nothing.
    pub suspects: BTreeSet<usize>,
    /// The buckets that no round has found equal, once there was a round.
    unproven: Option<BTreeSet<usize>>,
    /// The rounds before which the sink had moved on.
    live_rounds: usize,
    /// The sink's position, and since when it has been there.
    standing: Option<(u64, Instant)>,
}

impl Evidence {
    /// Takes in a round. Returns the finding, if no other round is needed, or why the sink cannot be read.
    pub(super) fn add(
        &mut self,
        round: &Round,
        verdict: Verdict,
        manner: Manner,
    ) -> Result<Option<Finding>, String> {
        let (mut differing, unchecked, position, near) = match verdict {
            Verdict::Refused(reason) => return Err(reason),
            Verdict::Void => return Ok(self.is_behind(0, manner).then_some(Finding::Behind)),
            Verdict::Compared { differing, unchecked, position, keys } => {
                (differing, unchecked, position, keys)
            }
        };
        if !manner.counts_set_aside {
            differing = &differing - &round.set_aside;
        }
        let rows = differing.intersection(&self.suspects).count();
        if rows > 0 {
            return Ok(Some(Finding::Different { rows, near }));
        }
        // A suspect that was written meanwhile has not been cleared.
        self.suspects = &(&self.suspects & &unchecked) | &differing;
        let never_checked = self.unproven.take().map_or(unchecked.clone(), |left| &left & &unchecked);
        let unproven = &never_checked | &differing;
        self.live_rounds += usize::from(self.standing.is_some_and(|(last, _)| last != position));
        let has_tried_enough =
            self.live_rounds >= LIVE_ROUNDS && self.suspects.is_empty() && unproven.len() < BUCKETS;
        if unproven.is_empty() || has_tried_enough {
            return Ok(Some(Finding::Equal { rows: round.rows, checked: round.share_outside(&unproven) }));
        }
        self.unproven = Some(unproven);
        Ok(self.is_behind(position, manner).then_some(Finding::Behind))
    }

    /// Whether the sink stands still, or keeps moving and never catches up.
    fn is_behind(&mut self, position: u64, manner: Manner) -> bool {
        match self.standing {
            Some((last, since)) if last == position => since.elapsed() >= manner.standstill,
            _ => {
                self.standing = Some((position, Instant::now()));
                self.live_rounds > 10 * LIVE_ROUNDS
            }
        }
    }
}
