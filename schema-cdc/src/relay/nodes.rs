//! What a sink knows of each node.

use schema_core::backend::{from_json, to_json};
use schema_core::changes::now_ms;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Frame, Progress};
use crate::sink::{Position, Records, Sink};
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
}

pub(super) fn load<T: DeserializeOwned>(records: &mut dyn Records, key: &str) -> Outcome<Option<T>> {
    Ok(records.get(key)?.map(|text| from_json(key, text)).transpose()?)
}

pub(super) fn get(records: &mut dyn Records, name: &str) -> Outcome<Node> {
    Ok(load(records, &format!("{NODE}{name}"))?
        .unwrap_or_else(|| Node { name: name.to_owned(), ..Node::default() }))
}

pub(super) fn save(records: &mut dyn Records, node: &Node) -> Outcome {
    records.set(&format!("{NODE}{}", node.name), Some(&to_json(node)))
}

/// The nodes that a sink has heard of, by name.
pub fn list(sink: &mut dyn Sink) -> Outcome<Vec<Node>> {
    let (records, mut nodes) = (sink.records(), Vec::new());
    for key in records.keys(NODE)? {
        nodes.extend(load::<Node>(records, &key)?.filter(|node| node.progress.is_some()));
    }
    Ok(nodes)
}

/// The node's record with a frame's news in it, unless the frame is older than what is known.
pub(super) fn hear(records: &mut dyn Records, frame: &Frame) -> Outcome<Option<Node>> {
    let Some(progress) = frame.progress else { return Ok(None) };
    let mut node = get(records, &frame.node)?;
    let rank = |epoch, progress: Progress| (epoch, progress.anchor.position);
    if node.progress.map_or((node.epoch, 0), |known| rank(node.epoch, known)) > rank(frame.epoch, progress) {
        return Ok(None);
    }
    // At one position, only the clock tells a late frame from a new one.
    if node.progress.is_none_or(|known| {
        rank(node.epoch, known) < rank(frame.epoch, progress)
            || known.as_of_ms <= progress.as_of_ms
            || !progress.in_snapshot
    }) {
        node.progress = Some(progress);
    }
    (node.epoch, node.contact_ms) = (frame.epoch, now_ms());
    if let Some(tables) = &frame.tables {
        node.tables.clone_from(tables);
    }
    Ok(Some(node))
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
    sink.raise_floor(name, None, Position { epoch, sequence: 0 })?;
    let records = sink.records();
    for key in super::letters::keys_of(records, Some(name))?.iter().chain([&format!("{MARK}{name}")]) {
        records.set(key, None)?;
    }
    save(records, &Node { name: name.to_owned(), epoch, ..Node::default() })?;
    sink.commit().map(|()| true)
}
