//! What an agent needs of the place that it sends to.

use std::time::Duration;

use schema_core::changes::{Anchor, Bookmark};
use serde::{Deserialize, Serialize};

use super::{Frame, Holders, Progress, Question, Schedule};
use crate::Outcome;

/// What a destination remembers of a node. A mark kept on the node would be rewound with it by a restore.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The node's epoch.
    pub epoch: u64,
    /// The newest record that may have been sent. A log that lacks it is not the log that was sent.
    pub sent: Anchor,
    /// Everything before this place has arrived.
    pub resume: Bookmark,
    /// How far the node's audits have come.
    #[serde(default)]
    pub audit: Schedule,
    /// Which databases have had the node's name.
    #[serde(default)]
    pub holders: Holders,
}

/// What a destination knows when an agent connects.
#[derive(Debug, Clone, Default)]
pub struct Greeting {
    /// The node's mark.
    pub mark: Option<Mark>,
    /// The node's highest epoch that arrived by any path, or 0.
    pub epoch: u64,
    /// Whether a sink needs every table sent again, whatever the mark says.
    pub must_resend: bool,
}

/// A sink, or a broker in front of sinks.
pub trait Destination: Witness {
    /// Takes the node's name, so that no second agent runs under it. It is called again after any failure.
    fn claim(&mut self, node: &str) -> Outcome<Greeting>;

    /// Records `mark`, then sends `frame`. Returns once both are safe.
    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome;

    /// Does what is due while there is nothing to deliver.
    fn idle(&mut self, node: &str) -> Outcome;

    /// How many of the node's events are known to be waiting or dead-lettered.
    fn set_aside(&mut self, node: &str) -> Outcome<usize>;
}

/// Something that can say what a sink holds.
pub trait Witness: Send {
    /// Asks about a node. Through a broker, the question queues behind the frames already sent.
    fn ask(&mut self, node: &str, question: Question) -> Outcome;

    /// The next answer, if one comes within `timeout`.
    fn answer(&mut self, timeout: Duration) -> Outcome<Option<Answer>>;
}

/// What a sink holds of a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The question's `id`.
    pub id: u64,
    /// The node's highest epoch, or 0.
    pub epoch: u64,
    /// How far that epoch had arrived before the table was read.
    pub progress: Option<Progress>,
    /// Each checksum that is not 0, with its number; or why the sink cannot tell.
    pub checksums: Result<Vec<(u16, u64)>, String>,
    /// The tables in which the node may have rows, if they were asked for.
    pub tables: Vec<String>,
    /// The numbers of the checksums that cover a row with a dead-lettered or waiting event.
    pub set_aside: Vec<u16>,
}

impl Answer {
    /// The last of the node's records that the sink has.
    pub(super) fn reached(&self) -> Option<Anchor> {
        self.progress.map(|progress| progress.anchor)
    }
}
