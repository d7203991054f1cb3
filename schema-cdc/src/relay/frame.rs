//! What an agent sends.

use std::ops::Range;
use std::sync::Arc;

use schema_core::changes::{Anchor, Change, Layout};
use serde::{Deserialize, Serialize};

use crate::sink::Position;
use crate::{Failure, Outcome};

/// Many whole rows of one node. Frames, and the parts of one, can be applied in any order and any number
/// of times.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Frame {
    /// The node that sent it.
    pub node: String,
    /// The node's epoch.
    pub epoch: u64,
    /// The changes.
    pub changes: Vec<Change>,
    /// The snapshots that ended.
    pub floors: Vec<Floor>,
    /// Changes that were too large to send, with only their key's cells left.
    pub oversized: Vec<Change>,
    /// All of the node's tables. A frame with a floor has them, and so does a heartbeat.
    pub tables: Option<Vec<Arc<Layout>>>,
    /// How far the node has come.
    pub progress: Option<Progress>,
    /// What the node would like to know.
    pub question: Option<Question>,
    /// Its place among the messages that went through a broker.
    pub serial: Option<Serial>,
}

/// The end of a snapshot: a row last heard of before `begin` is gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    /// The table, unless the snapshot was of all.
    pub table: Option<String>,
    /// The position at which the snapshot began.
    pub begin: u64,
}

/// Where a node stood when it sent a frame.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The last record sent.
    pub anchor: Anchor,
    /// The records in its log after that one.
    pub backlog: u64,
    /// Whether a snapshot was still to be finished.
    pub in_snapshot: bool,
    /// The time, by the node's clock, up to which every change had been sent.
    pub as_of_ms: i64,
}

/// A request for a node's progress and a table's checksums.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// Repeated in the answer.
    pub id: u64,
    /// The table, if checksums are wanted.
    pub table: Option<String>,
    /// Decides which rows share a checksum. With no table, any but 0 asks for the node's tables.
    pub seed: u64,
}

impl Question {
    /// What an agent asks on connecting. Unlike an audit's questions, it is followed by no other.
    pub(super) const ON_CONNECTING: Self = Self { id: 0, table: None, seed: 0 };
    /// Tells a consumer that an audit has more questions to come. Nobody waits for the answer.
    pub(super) const KEEP_ALIVE: Self = Self { id: 1, ..Self::ON_CONNECTING };
}

/// A broker message's place among those of its epoch, which are numbered from 0. Log positions would not do:
/// all the messages of a snapshot may share one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serial {
    /// Its own number, after those of any unconfirmed messages whose content is now being sent again.
    pub covers: Range<u64>,
    /// The broker has confirmed every number below this. A later one may have been refused, and is not missed.
    pub confirmed: u64,
}

impl Frame {
    /// A frame of the same node and epoch, with nothing in it.
    #[must_use]
    pub fn empty_like(&self) -> Self {
        Self { node: self.node.clone(), epoch: self.epoch, ..Self::default() }
    }

    /// The lowest position among its changes and floors.
    pub(super) fn oldest(&self) -> Position {
        let changes = self.changes.iter().chain(&self.oversized).map(|change| change.position);
        let sequence = changes.chain(self.floors.iter().map(|floor| floor.begin)).min().unwrap_or(u64::MAX);
        Position { epoch: self.epoch, sequence }
    }

    /// Frames with the same content, each with about `bytes` of changes or with one larger change.
    pub(super) fn split(mut self, bytes: usize) -> Vec<Self> {
        let (mut frames, mut size) = (Vec::new(), 0);
        for change in std::mem::take(&mut self.changes) {
            if size > 0 && size + change.size() > bytes {
                frames.push(Self { changes: std::mem::take(&mut self.changes), ..self.empty_like() });
                size = 0;
            }
            size += change.size();
            self.changes.push(change);
        }
        frames.push(self);
        frames
    }
}

/// Refuses what cannot be a node's name. It goes into record keys and queue names, where `/` ends it.
pub(crate) fn check_node(node: &str) -> Outcome {
    if (1..=100).contains(&node.len()) && !node.contains(|letter: char| letter == '/' || letter.is_control())
    {
        return Ok(());
    }
    Err(Failure::fatal("a node's name has 1 to 100 bytes, and no `/` or control character"))
}
