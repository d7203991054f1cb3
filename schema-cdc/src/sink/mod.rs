//! Where changes end up: SQLite, JSON Lines, Couchbase, or a [`Sink`] of your own.

#[cfg(feature = "couchbase")]
mod couchbase;
mod digest;
mod files;
pub(crate) mod json;
mod jsonl;
mod position;
mod sqlite;

use std::sync::Arc;

use schema_core::Cell;
use schema_core::backend::{from_json, to_json};
use schema_core::changes::{Change, Layout};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "couchbase")]
pub(crate) use self::couchbase::CouchbaseSink;
#[cfg(feature = "couchbase")]
pub use self::couchbase::Keyspace;
#[doc(hidden)]
pub use digest::Digest;
pub(crate) use digest::RowHasher;
pub use files::FileRecords;
pub use jsonl::JsonlSink;
pub(crate) use position::Floors;
pub use position::Position;
pub use sqlite::SqliteSink;

use crate::{Failure, Outcome};

/// A change on its way into a sink, or a row read back from one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// The node's epoch.
    pub epoch: u64,
    /// The change, in the newest schema version that is known.
    pub change: Change,
    /// The schema version that the node sent it in, if versions are in use.
    pub version: Option<u32>,
    /// The checksum of the row as the node has it, less that of this one. It is 0 unless the row was lifted.
    /// A sink adds 1 on reading back a row that was altered in a way that `change` cannot show.
    pub checksum_offset: u64,
}

impl Row {
    /// The place of the change in its node's history.
    pub fn position(&self) -> Position {
        Position { epoch: self.epoch, sequence: self.change.position }
    }
}

/// Bytes that tell a change's row from every other row of its table, storage classes included.
pub fn row_key(change: &Change) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(24);
    let mut put = |tag: u8, number: u64, rest: &[u8]| {
        bytes.push(tag);
        bytes.extend(number.to_be_bytes());
        bytes.extend(rest);
    };
    // Rising integers give rising bytes, which keeps a sink's index compact.
    let ordered = |value: i64| value.cast_unsigned() ^ (1 << 63);
    for cell in change.key() {
        match cell {
            Cell::Null => put(0, 0, &[]),
            Cell::Integer(value) => put(1, ordered(*value), &[]),
            Cell::Real(value) => put(2, (value + 0.0).to_bits(), &[]),
            Cell::Text(text) => put(3, text.len() as u64, text),
            Cell::Blob(blob) => put(4, blob.len() as u64, blob),
        }
    }
    if let Some(rowid) = change.rowid {
        put(5, ordered(rowid), &[]);
    }
    bytes
}

/// A change's row for people: `rowid 5`, or its key as SQL after `label`.
pub(crate) fn show_key(change: &Change, label: &str) -> String {
    let by_key = || format!("{label}{}", Cell::show_all(change.key()));
    change.rowid.map_or_else(by_key, |rowid| format!("rowid {rowid}"))
}

/// A row that a sink can never take: its index among those given, and why.
pub type Refusal = (usize, String);

/// Small texts by key, in which the relay keeps marks, node status, and waiting and dead letters.
///
/// Keys have at most 200 bytes, and texts at most 17 MiB.
pub trait Records: Send {
    /// The record with this key.
    fn get(&mut self, key: &str) -> Outcome<Option<String>>;
    /// Writes a record, or with `None` removes it.
    fn set(&mut self, key: &str, text: Option<&str>) -> Outcome;
    /// Replaces a record with what `change` makes of it, unless that is `None`. No other process may write
    /// the record in between; `change` may be called again to ensure that.
    fn update(
        &mut self,
        key: &str,
        change: &mut dyn FnMut(Option<String>) -> Outcome<Option<String>>,
    ) -> Outcome;
    /// The keys that start with `prefix`, in order.
    fn keys(&mut self, prefix: &str) -> Outcome<Vec<String>>;
    /// Holds a node's name until this is dropped, or fails with [`Failure::NodeTaken`]. The holder calls it
    /// again before each delivery.
    fn claim(&mut self, node: &str) -> Outcome;
}

impl dyn Records + '_ {
    /// A record that is JSON.
    pub(crate) fn load<T: DeserializeOwned>(&mut self, key: &str) -> Outcome<Option<T>> {
        Ok(self.get(key)?.map(|text| from_json(key, text)).transpose()?)
    }

    /// Changes such a record in one step, since consumers share it. Returns what it then is.
    pub(crate) fn amend<T>(&mut self, key: &str, blank: &T, change: impl Fn(&mut T)) -> Outcome<T>
    where
        T: Clone + PartialEq + Serialize + DeserializeOwned,
    {
        let mut value = blank.clone();
        self.update(key, &mut |text| {
            let known = text.map_or_else(|| Ok(blank.clone()), |text| from_json(key, text))?;
            value.clone_from(&known);
            change(&mut value);
            Ok((value != known).then(|| to_json(&value)))
        })?;
        Ok(value)
    }
}

/// A store of many nodes' rows.
///
/// Events arrive at least once and in any order, perhaps through several processes. To end equal to its
/// sources, a sink keeps for each (node, table, [`row_key`]) the event at the highest [`Position`], the later
/// one of a tie, and remembers deletes.
///
/// Calls must reach the disk in the order made, or together. After a call fails, whatever was not committed
/// may be lost; the relay then makes those calls again.
pub trait Sink: Send {
    /// Applies one node's changes, passing over those below their table's floor.
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>>;

    /// Hears of a node's tables when a snapshot ends, so that those with no rows can exist too.
    fn declare(&mut self, tables: &[Arc<Layout>]) -> Outcome {
        let _ = tables;
        Ok(())
    }

    /// Hears of a snapshot's rows that were dead-lettered. The row stored under each one's key, if it is older,
    /// takes its position and is otherwise left as it is, so that the snapshot's floor spares it.
    fn keep(&mut self, node: &str, rows: &[Row]) -> Outcome;

    /// Raises the floor of a node's table, or with `None` of all its tables, for good. Rows and remembered
    /// deletes below the floor are erased.
    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome;

    /// The same, for a sink that may refuse to erase a row. Returns a delete at `floor` for each such row, with
    /// the reason, to be dead-lettered.
    #[doc(hidden)]
    fn raise_floor_or_refuse(
        &mut self,
        node: &str,
        table: Option<&str>,
        floor: Position,
    ) -> Outcome<Vec<(Row, String)>> {
        self.raise_floor(node, table, floor).map(|()| Vec::new())
    }

    /// Returns once every call so far would survive a power cut.
    fn commit(&mut self) -> Outcome;

    /// Where the relay's own records go. [`FileRecords`] serves a sink that has no place for them.
    fn records(&mut self) -> &mut dyn Records;

    /// The next of a node's live rows of a table; none at the end. `cursor` starts empty, and is the sink's own.
    ///
    /// Without this, the sink cannot be verified, and rows that it holds are not lifted to a new version.
    fn read_back(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Row>> {
        let _ = (node, table, cursor);
        Err(Failure::Unsupported("this kind of sink cannot be read back".into()))
    }

    /// The same rows, for a comparison. Only a sink that keeps hashes in place of rows has its own.
    #[doc(hidden)]
    fn digests(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Digest>> {
        let mut hasher = RowHasher::default();
        Ok(self.read_back(node, table, cursor)?.iter().map(|row| hasher.digest(row)).collect())
    }

    /// The tables in which a node may have live rows.
    ///
    /// Without this, rows of a table that the node no longer captures go unnoticed.
    fn tables(&mut self, node: &str) -> Outcome<Vec<String>> {
        let _ = node;
        Ok(Vec::new())
    }
}

/// The layout of a stored row that was spoiled by hand, and must still count as a row.
fn no_columns(table: &str) -> Arc<Layout> {
    Arc::new(Layout { table: table.into(), version: 0, columns: Vec::new(), key: Vec::new() })
}

/// The rowid that ends `key`, if the [`row_key`] of `change` is only its start.
fn rowid_in(key: &[u8], change: &Change) -> Option<i64> {
    let [5, rowid @ ..] = key.strip_prefix(&row_key(change)[..])? else { return None };
    Some((u64::from_be_bytes(rowid.try_into().ok()?) ^ (1 << 63)).cast_signed())
}
