//! What an agent sends.

use std::ops::Range;
use std::sync::Arc;

use schema_core::changes::{Anchor, Change, Layout, Unshipped};
use serde::{Deserialize, Serialize};

use super::{History, Hold, Position};
use crate::{Failure, Outcome};

/// Many whole rows of one node. Frames, and the parts of one, can be applied in any order and any number
/// of times.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Frame {
    /// The node that sent it.
    pub node: String,
    /// The node's epoch.
    pub epoch: u64,
    /// Whose changes these are. A question, a letter and a frame of format 1 name no history.
    pub history: Option<History>,
    /// The changes.
    pub changes: Vec<Change>,
    /// The snapshots that ended.
    pub floors: Vec<Floor>,
    /// Whether the database had no rows at all when they did.
    pub leaves_no_rows: bool,
    /// Changes that were too large to send, with only their key's cells left.
    pub oversized: Vec<Change>,
    /// All of the node's tables. A frame with a floor has them, and so does a heartbeat.
    pub tables: Option<Vec<Arc<Layout>>>,
    /// With `tables`, the names that are withheld or missing.
    pub unshipped: Vec<Unshipped>,
    /// How far the node has come.
    pub progress: Option<Progress>,
    /// What the node would like to know.
    pub question: Option<Question>,
    /// Says that the database is held. Such a frame has nothing else.
    pub hold: Option<Hold>,
    /// Its number among the messages that went through a broker.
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
    /// Tells a consumer that an audit has more questions to come. Nobody waits for the answer.
    pub(crate) const KEEP_ALIVE: Self = Self { id: 1, table: None, seed: 0 };
}

/// A broker message's number among those of its epoch, which are counted from 0. Log positions would not do:
/// all the messages of a snapshot may share one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serial {
    /// Its own number, after those of any unconfirmed messages whose content is now being sent again.
    pub covers: Range<u64>,
    /// The broker has confirmed every number below this. A later one may have been refused, and is not missed.
    pub confirmed: u64,
}

impl Frame {
    /// A frame with nothing in it.
    pub fn new(node: &str, epoch: u64) -> Self {
        Self { node: node.to_owned(), epoch, ..Self::default() }
    }

    /// A frame of the same node, epoch and history, with nothing in it.
    pub(super) fn empty_like(&self) -> Self {
        Self { history: self.history.clone(), ..Self::new(&self.node, self.epoch) }
    }

    /// Whether it has nothing for a sink to store, as a question has not.
    pub(crate) fn is_blank(&self) -> bool {
        let has_rows = !(self.changes.is_empty() && self.oversized.is_empty() && self.floors.is_empty());
        !has_rows && self.history.is_none() && self.progress.is_none() && self.serial.is_none()
    }

    /// The lowest position among its changes and floors.
    pub(crate) fn oldest(&self) -> Position {
        let changes = self.changes.iter().chain(&self.oversized).map(|change| change.position);
        let sequence = changes.chain(self.floors.iter().map(|floor| floor.begin)).min().unwrap_or(u64::MAX);
        Position { epoch: self.epoch, sequence }
    }

    /// Frames with the same content, each with about `bytes` of changes or with one larger change.
    pub(crate) fn split(mut self, bytes: usize) -> Vec<Self> {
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
