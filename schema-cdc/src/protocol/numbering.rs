//! Numbering a node's broker messages, so that a sink can tell that it lacks one.

use std::ops::Range;
use std::sync::Arc;

use schema_core::changes::Layout;
use serde::{Deserialize, Serialize};

use super::{Floor, Frame};

/// A sink with more holes than this has lost messages anyway, so it need not remember what lies beyond.
const MAX_RANGES: usize = 1024;

/// The first message that a sink lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub epoch: u64,
    pub number: u64,
}

/// Which messages of a node's newest epoch a sink has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Received {
    epoch: u64,
    confirmed: u64,
    /// In order, and none touches the next.
    ranges: Vec<Range<u64>>,
    /// The last gap that a consumer gave up waiting for.
    pub lost: Option<Gap>,
    /// Floors that are not raised yet. Each waits for the messages before its own, whose rows it would erase.
    #[serde(default, rename = "held", skip_serializing_if = "Vec::is_empty")]
    deferred: Vec<Deferred>,
}

/// The floors of one message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Deferred {
    number: u64,
    pub floors: Vec<Floor>,
    pub tables: Option<Vec<Arc<Layout>>>,
    #[serde(default)]
    pub leaves_no_rows: bool,
}

impl Deferred {
    pub(crate) fn of(frame: &Frame) -> Self {
        Self {
            number: frame.serial.as_ref().map_or(0, |serial| serial.covers.end.saturating_sub(1)),
            floors: frame.floors.clone(),
            tables: frame.tables.clone(),
            leaves_no_rows: frame.leaves_no_rows,
        }
    }
}

impl Received {
    /// The floors of an earlier epoch are dropped, since the newest one ends its snapshot with a higher one.
    pub(crate) fn add(&mut self, frame: &Frame) {
        let (epoch, Some(serial)) = (frame.epoch, &frame.serial) else { return };
        if epoch > self.epoch {
            *self = Self { epoch, ..Self::default() };
        }
        if epoch < self.epoch || serial.covers.is_empty() {
            return;
        }
        // The rows of a message that is stood in for are still to come again, and its floors after them.
        let number = serial.covers.end - 1;
        self.deferred.retain(|deferred| !(serial.covers.start..number).contains(&deferred.number));
        if !(frame.floors.is_empty() || self.ranges.iter().any(|range| range.contains(&number))) {
            self.deferred.push(Deferred::of(frame));
            self.deferred.sort_by_key(|deferred| deferred.number);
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

    pub(crate) fn gap(&self) -> Option<Gap> {
        Some(Gap { epoch: self.epoch, number: self.first_missing() })
            .filter(|gap| gap.number < self.confirmed)
    }

    pub(crate) fn defers_floors_of(&self, epoch: u64) -> bool {
        self.epoch >= epoch && !self.deferred.is_empty()
    }

    /// The floors that need wait no longer, and their epoch.
    pub(crate) fn due(&self) -> impl Iterator<Item = (u64, &Deferred)> {
        self.deferred
            .iter()
            .filter(|deferred| deferred.number < self.first_missing())
            .map(|deferred| (self.epoch, deferred))
    }

    pub(crate) fn release(&mut self, epoch: u64, raised: &Deferred) {
        self.deferred.retain(|deferred| (self.epoch, deferred.number) != (epoch, raised.number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Serial;

    fn message(covers: Range<u64>, confirmed: u64) -> Frame {
        Frame { serial: Some(Serial { covers, confirmed }), ..Frame::new("edge", 5) }
    }

    #[test]
    fn a_number_is_missed_only_once_the_broker_has_confirmed_it() {
        let mut received = Received::default();
        received.add(&message(1..2, 0));
        assert_eq!(received.gap(), None);
        received.add(&message(2..3, 2));
        assert_eq!(received.gap(), Some(Gap { epoch: 5, number: 0 }));
        received.add(&message(0..1, 0));
        assert_eq!(received.gap(), None);
    }

    #[test]
    fn a_floor_waits_for_the_messages_before_it() {
        let mut received = Received::default();
        received.add(&Frame { floors: vec![Floor { table: None, begin: 1 }], ..message(1..2, 0) });
        assert_eq!(received.due().count(), 0);
        received.add(&message(0..1, 0));
        assert_eq!(received.due().count(), 1);
    }
}
