//! A row on its way into a sink, or out of one.

use std::sync::Arc;

use schema_core::changes::{Change, Layout};

use crate::protocol::{Position, RowHasher, row_key};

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
    /// Where the change stands in its node's history.
    pub fn position(&self) -> Position {
        Position { epoch: self.epoch, sequence: self.change.position }
    }

    pub(super) fn digest(&self, hasher: &mut RowHasher) -> Digest {
        let hash = hasher.hash(&self.change).wrapping_add(self.checksum_offset);
        Digest { key: row_key(&self.change), position: self.position(), hash, version: self.version }
    }
}

/// A row, reduced to what tells whether it equals its source's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digest {
    pub(crate) key: Vec<u8>,
    pub(crate) position: Position,
    /// The hash of the row as its node has it, plus the stamps of the steps that lifted it.
    pub(crate) hash: u64,
    /// The schema version that the node sent it in.
    pub(crate) version: Option<u32>,
}

/// The layout of a stored row that was spoiled by hand, and must still count as a row.
pub(super) fn no_columns(table: &str) -> Arc<Layout> {
    Arc::new(Layout { table: table.into(), version: 0, columns: Vec::new(), key: Vec::new() })
}
