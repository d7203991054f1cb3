//! What a sink does with rows.

use std::sync::Arc;

use schema_core::changes::Layout;

use super::state::{Records, State};
use super::{Digest, Row};
use crate::protocol::{Position, RowHasher};
use crate::{Failure, Outcome};

/// A row that a sink can never take: its index among those given, and why.
pub type Refusal = (usize, String);

/// A store of many nodes' rows.
///
/// Events arrive at least once and in any order, perhaps through several processes. To end equal to its
/// sources, a sink keeps for each (node, table, [`row_key`](super::row_key)) the event at the highest [`Position`], the later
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

    /// Where the relay's own records go. [`FileRecords`](super::FileRecords) serves a sink that has no room for them.
    fn records(&mut self) -> &mut dyn Records;

    /// The next of a node's live rows of a table; none at the end. `cursor` starts empty, and is the sink's own.
    ///
    /// Without this, the sink cannot be verified, and rows that it has are not lifted to a new version.
    fn read_back(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Row>> {
        let _ = (node, table, cursor);
        Err(Failure::Unsupported("this kind of sink cannot be read back".into()))
    }

    /// The same rows, for a comparison. Only a sink that keeps hashes instead of rows has its own.
    #[doc(hidden)]
    fn digests(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Digest>> {
        let mut hasher = RowHasher::default();
        Ok(self.read_back(node, table, cursor)?.iter().map(|row| row.digest(&mut hasher)).collect())
    }

    /// The tables in which a node may have live rows.
    ///
    /// Without this, rows of a table that the node no longer captures go unnoticed.
    fn tables(&mut self, node: &str) -> Outcome<Vec<String>> {
        let _ = node;
        Ok(Vec::new())
    }
}

impl dyn Sink + '_ {
    /// What the relay keeps in the sink besides rows.
    pub fn state(&mut self) -> State<'_> {
        State(self.records())
    }
}
