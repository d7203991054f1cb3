//! Which of a node's messages a sink has, so that it can tell that it lacks one.

use std::ops::Range;
use std::sync::Arc;

use schema_core::changes::Layout;
use serde::{Deserialize, Serialize};

use super::{Floor, Frame};

/// A sink with more holes than this has lost messages anyway, so it need not remember what lies beyond.
const MAX_RANGES: usize = 1024;

/// The first message that a sink lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Gap {
    pub epoch: u64,
    pub number: u64,
}

/// Which messages of a node's newest epoch a sink has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Received {
    epoch: u64,
    confirmed: u64,
    /// In order, and none touches the next.
    ranges: Vec<Range<u64>>,
    /// The last gap that a consumer gave up waiting for.
    pub lost: Option<Gap>,
    /// Floors that are not raised yet. Each waits for the messages before its own, whose rows it would erase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    held: Vec<Held>,
}

/// The floors of one message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Held {
    number: u64,
    pub floors: Vec<Floor>,
    pub tables: Option<Vec<Arc<Layout>>>,
}

impl Received {
    /// The floors of an earlier epoch are dropped, since the newest one ends its snapshot with a higher one.
    pub(super) fn add(&mut self, frame: &Frame) {
        let (epoch, Some(serial)) = (frame.epoch, &frame.serial) else { return };
        if epoch > self.epoch {
            *self = Self { epoch, ..Self::default() };
        }
        if epoch < self.epoch || serial.covers.is_empty() {
            return;
        }
        // The rows of a message that is stood in for are still to come again, and its floors after them.
        let number = serial.covers.end - 1;
        self.held.retain(|held| !(serial.covers.start..number).contains(&held.number));
        if !(frame.floors.is_empty() || self.ranges.iter().any(|range| range.contains(&number))) {
            self.held.push(Held { number, floors: frame.floors.clone(), tables: frame.tables.clone() });
        }
        self.confirmed = self.confirmed.max(serial.confirmed);
        self.ranges.push(serial.covers.clone());
        self.ranges.sort_by_key(|range| range.start);
        self.ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        self.ranges.truncate(MAX_RANGES);
    }

    fn first_missing(&self) -> u64 {
        self.ranges.first().filter(|range| range.start == 0).map_or(0, |range| range.end)
    }

    pub(super) fn gap(&self) -> Option<Gap> {
        Some(Gap { epoch: self.epoch, number: self.first_missing() })
            .filter(|gap| gap.number < self.confirmed)
    }

    pub(super) fn holds_floors_of(&self, epoch: u64) -> bool {
        self.epoch >= epoch && !self.held.is_empty()
    }

    /// The floors that need wait no longer, and their epoch.
    pub(super) fn due(&self) -> impl Iterator<Item = (u64, &Held)> {
        self.held.iter().filter(|held| held.number < self.first_missing()).map(|held| (self.epoch, held))
    }

    pub(super) fn release(&mut self, epoch: u64, raised: &Held) {
        self.held.retain(|held| (self.epoch, held.number) != (epoch, raised.number));
    }
}
