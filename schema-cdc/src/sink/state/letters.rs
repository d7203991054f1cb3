//! Events that are set aside in the sink: dead letters, and those that wait for their schema version.

use base64::prelude::{BASE64_STANDARD, Engine};
use schema_core::backend::to_json;
use schema_core::changes::now_ms;
use serde::{Deserialize, Serialize};

use super::State;
use crate::Outcome;
use crate::protocol::{Frame, Position, row_key, show_key};
use crate::sink::Row;

/// The most bytes of a dead letter that are kept. Its row is still at the source.
pub(crate) const MAX_KEPT_BYTES: usize = 12 << 20;

/// Why events were set aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The event can never apply as things stand.
    Dead,
    /// The events have a shape that no known schema version has.
    Waiting,
}

impl Kind {
    fn prefix(self, node: Option<&str>) -> String {
        let kind = if self == Self::Dead { "dead" } else { "waiting" };
        node.map_or_else(|| format!("{kind}/"), |node| format!("{kind}/{node}/"))
    }
}

/// What was set aside, and why.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Letter {
    /// The letter's name in the sink.
    pub id: String,
    /// Why it was set aside.
    pub reason: String,
    /// When, in milliseconds since 1970.
    pub time_ms: i64,
    /// The node, unless the frame could not be read.
    pub node: Option<String>,
    /// The table.
    pub table: Option<String>,
    /// The row's key, as SQL.
    pub key: Option<String>,
    /// Where the event stands in the node's history.
    pub position: Option<Position>,
    /// The frame in base64, unless replaying it could never be right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    frame: Option<String>,
    /// The [`row_key`] in base64, if there is no frame to take it from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    row_key: Option<String>,
    /// The version and checksum offset of a row that had been lifted part of the way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lifted: Option<(Option<u32>, u64)>,
}

impl Letter {
    /// The same event always gets the same id.
    pub(crate) fn id_of(node: &str, row: &Row) -> String {
        let (Position { epoch, sequence }, table) = (row.position(), &row.change.layout.table);
        let hash = xxhash_rust::xxh3::xxh3_128(&[table.as_bytes(), &[0], &row_key(&row.change)].concat());
        format!("{}{epoch:016x}{sequence:016x}{hash:032x}", Kind::Dead.prefix(Some(node)))
    }

    /// A dead letter for one change.
    pub(crate) fn for_row(node: &str, row: Row, reason: String, can_replay: bool) -> Self {
        let (id, Row { epoch, change, version, checksum_offset }) = (Self::id_of(node, &row), row);
        let (table, sequence) = (change.layout.table.clone(), change.position);
        let (key, key_bytes) = (show_key(&change, ""), row_key(&change));
        let frame = Frame { changes: vec![change], ..Frame::new(node, epoch) };
        let letter = Self::for_bytes(&frame.encode(), reason, can_replay);
        Self {
            id,
            row_key: letter.frame.is_none().then(|| BASE64_STANDARD.encode(key_bytes)),
            lifted: (checksum_offset != 0).then_some((version, checksum_offset)),
            node: Some(node.to_owned()),
            table: Some(table),
            key: Some(key.chars().take(1000).collect()),
            position: Some(Position { epoch, sequence }),
            ..letter
        }
    }

    /// A dead letter for a whole message.
    pub(crate) fn for_bytes(bytes: &[u8], reason: String, can_replay: bool) -> Self {
        Self {
            id: format!("{}{:032x}", Kind::Dead.prefix(Some("")), xxhash_rust::xxh3::xxh3_128(bytes)),
            frame: (can_replay && bytes.len() <= MAX_KEPT_BYTES).then(|| BASE64_STANDARD.encode(bytes)),
            time_ms: now_ms(),
            reason,
            ..Self::default()
        }
    }

    /// A letter for the part of a frame that waits. Its id ends with its number of events.
    pub(crate) fn waiting(frame: &Frame) -> Self {
        let (bytes, first) = (frame.encode(), frame.changes.first());
        let (prefix, sequence) =
            (Kind::Waiting.prefix(Some(&frame.node)), first.map_or(u64::MAX, |change| change.position));
        Self {
            id: format!(
                "{prefix}{:016x}{sequence:016x}{:032x}+{}",
                frame.epoch,
                xxhash_rust::xxh3::xxh3_128(&bytes),
                frame.changes.len()
            ),
            reason: "no known schema version has this shape".into(),
            time_ms: now_ms(),
            node: Some(frame.node.clone()),
            table: first.map(|change| change.layout.table.clone()),
            frame: Some(BASE64_STANDARD.encode(bytes)),
            ..Self::default()
        }
    }

    /// Whether the letter has its event. If not, `resnapshot` sends the row again.
    pub fn can_replay(&self) -> bool {
        self.frame.is_some()
    }

    pub(crate) fn frame(&self) -> Option<Frame> {
        Frame::decode(&BASE64_STANDARD.decode(self.frame.as_ref()?).ok()?).ok()
    }

    /// The [`row_key`] of each of its events in `table`.
    pub(crate) fn row_keys(&self, table: &str) -> Vec<Vec<u8>> {
        // Only a letter of one row has a `key`, and then its table is known without decoding it.
        if self.key.is_some() && self.table.as_deref() != Some(table) {
            return Vec::new();
        }
        let changes = self.frame().map_or_default(|frame| frame.changes);
        let kept = self.row_key.iter().filter_map(|key| BASE64_STANDARD.decode(key).ok());
        changes.iter().filter(|change| change.layout.table == table).map(row_key).chain(kept).collect()
    }
}

impl State<'_> {
    /// The ids of the letters of one kind, of one node or of all.
    pub fn letter_ids(self, kind: Kind, node: Option<&str>) -> Outcome<Vec<String>> {
        self.0.keys(&kind.prefix(node))
    }

    /// The letter with this id.
    pub fn letter(self, id: &str) -> Outcome<Option<Letter>> {
        self.0.load(id)
    }

    /// The number of events in the letters of one kind, of one node or of all. Floors that wait with no rows
    /// count as one.
    pub fn count_events(self, kind: Kind, node: Option<&str>) -> Outcome<usize> {
        let events = |id: &String| {
            id.rsplit(['/', '+'])
                .next()
                .filter(|_| kind == Kind::Waiting)
                .and_then(|count| count.parse().ok())
        };
        let ids = self.letter_ids(kind, node)?;
        Ok(ids.iter().map(|id| events(id).unwrap_or(1)).sum::<usize>().max(ids.len().min(1)))
    }

    pub(crate) fn save_letters(self, letters: &[Letter]) -> Outcome {
        letters.iter().try_for_each(|letter| self.0.set(&letter.id, Some(&to_json(letter))))
    }

    pub(crate) fn remove_letter(self, id: &str) -> Outcome {
        self.0.set(id, None)
    }

    /// Removes the letters of one kind, of one node or of all. Returns how many there were.
    pub(crate) fn remove_letters(self, kind: Kind, node: Option<&str>) -> Outcome<usize> {
        let ids = self.0.keys(&kind.prefix(node))?;
        ids.iter().try_for_each(|id| self.0.set(id, None)).map(|()| ids.len())
    }
}
