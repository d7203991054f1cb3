//! What a sink knows of each node.

use schema_core::changes::now_ms;
use serde::{Deserialize, Serialize};

use super::received::{Gap, Received};
use super::{Frame, Progress};
use crate::sink::{Floors, Position, Records, Sink};
use crate::{Failure, Outcome};

const NODE: &str = "node/";
pub(super) const MARK: &str = "mark/";

/// The last that a sink heard of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// The node's name.
    pub name: String,
    /// Its highest epoch.
    pub epoch: u64,
    /// How far that epoch has come. A node that was forgotten has none.
    pub progress: Option<Progress>,
    /// When its last frame arrived, in milliseconds since 1970 by the sink's clock.
    pub contact_ms: i64,
    /// Its tables.
    pub tables: Vec<std::sync::Arc<schema_core::changes::Layout>>,
    /// The newest schema version that all its tables match.
    pub schema_version: Option<u32>,
    #[serde(default)]
    pub(super) received: Received,
    /// The floors that were raised.
    #[serde(default)]
    pub(super) floors: Floors,
    /// The last epoch whose rows were lifted by versions that have since been edited.
    #[serde(default)]
    pub(super) recalled: Option<u64>,
}

impl Node {
    /// How old the newest state was when it arrived, in milliseconds. It compares two machines' clocks.
    pub fn lag_ms(&self) -> i64 {
        self.progress.map_or(0, |progress| self.contact_ms.saturating_sub(progress.as_of_ms).max(0))
    }

    /// How long ago the last frame arrived, in milliseconds.
    pub fn silence_ms(&self) -> i64 {
        now_ms().saturating_sub(self.contact_ms).max(0)
    }

    /// Whether the sink lacks a frame that a broker took. Another consumer may be about to apply it.
    pub fn has_gap(&self) -> bool {
        self.gap().is_some()
    }

    /// Whether a consumer has given up waiting for such a frame, and asked the node for every table.
    pub fn has_lost_frames(&self) -> bool {
        self.has_gap() && self.gap() == self.received.lost
    }

    /// A later epoch makes good whatever an earlier one lacks.
    pub(super) fn gap(&self) -> Option<Gap> {
        self.received.gap().filter(|gap| gap.epoch >= self.epoch)
    }

    /// Takes in a frame's news, unless it is older than what is known. Returns whether it was not.
    pub(super) fn hear(&mut self, frame: &Frame) -> bool {
        self.received.add(frame);
        let Some(progress) = frame.progress else { return false };
        let known = (self.epoch, self.progress.map_or(0, |known| known.anchor.position));
        let heard = (frame.epoch, progress.anchor.position);
        if known > heard {
            return false;
        }
        // At one position, only the clock tells a late frame from a new one.
        if known < heard
            || !progress.in_snapshot
            || self.progress.is_none_or(|known| known.as_of_ms <= progress.as_of_ms)
        {
            self.progress = Some(progress);
        }
        (self.epoch, self.contact_ms) = (frame.epoch, now_ms());
        if let Some(tables) = &frame.tables {
            self.tables.clone_from(tables);
        }
        true
    }

    fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

pub(super) fn get(records: &mut dyn Records, name: &str) -> Outcome<Node> {
    Ok(records.load(&format!("{NODE}{name}"))?.unwrap_or_else(|| Node::named(name)))
}

/// Changes a node's record in one step. Returns what it then is.
pub(super) fn update(records: &mut dyn Records, name: &str, change: impl Fn(&mut Node)) -> Outcome<Node> {
    records.amend(&format!("{NODE}{name}"), &Node::named(name), change)
}

/// The nodes that a sink has heard of, by name.
pub fn list(sink: &mut dyn Sink) -> Outcome<Vec<Node>> {
    let (records, mut nodes) = (sink.records(), Vec::new());
    for key in records.keys(NODE)? {
        nodes.extend(records.load::<Node>(&key)?.filter(|node| node.progress.is_some()));
    }
    Ok(nodes)
}

/// Erases a node's rows, mark and letters. Frames of it that are still on their way are dropped; if its agent
/// runs again, it starts over. Returns whether the node was known.
pub fn forget(sink: &mut dyn Sink, name: &str) -> Outcome<bool> {
    let node = get(sink.records(), name)?;
    if node.progress.is_none() {
        return Ok(false);
    }
    sink.records().claim(name).map_err(|failure| match failure {
        Failure::NodeTaken(_) => {
            Failure::fatal(format_args!("node `{name}` is running; stop its agent first"))
        }
        other => other,
    })?;
    let epoch = node.epoch + 1;
    let floor = Position { epoch, sequence: 0 };
    sink.raise_floor(name, None, floor)?;
    let records = sink.records();
    for key in super::letters::keys_of(records, Some(name))?.iter().chain([&format!("{MARK}{name}")]) {
        records.set(key, None)?;
    }
    update(records, name, |node| {
        if node.epoch < epoch {
            *node = Node { epoch, ..Node::named(name) };
        }
        node.floors.raise(None, floor);
    })?;
    sink.commit().map(|()| true)
}
