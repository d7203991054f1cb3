//! Numbering a node's messages, so that a sink can tell that it lacks one.
//!
//! Log positions would not do: all the messages of a snapshot may share one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A sink with more holes than this has lost messages anyway, so it need not remember what lies beyond.
const MAX_RANGES: usize = 1024;

/// A broker message's place among those of its epoch, which are numbered from 0.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serial {
    /// Its own number, after those of any unconfirmed messages whose content is now being sent again.
    pub covers: Range<u64>,
    /// The broker has confirmed every number below this. A later one may have been refused, and is not missed.
    pub confirmed: u64,
}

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
}

impl Received {
    pub(super) fn add(&mut self, epoch: u64, serial: &Serial) {
        if epoch > self.epoch {
            *self = Self { epoch, ..Self::default() };
        }
        if epoch < self.epoch || serial.covers.is_empty() {
            return;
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

    pub(super) fn gap(&self) -> Option<Gap> {
        let number = self.ranges.first().filter(|range| range.start == 0).map_or(0, |range| range.end);
        (number < self.confirmed).then_some(Gap { epoch: self.epoch, number })
    }
}
