//! What a comparison needs of a row.

use std::sync::Arc;

use schema_core::changes::{Change, Layout, hash_cells};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Row, row_key};

/// A row, reduced to what tells whether it equals its source's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digest {
    pub(crate) key: Vec<u8>,
    /// The hash of the row as its node has it, plus the stamps of the steps that lifted it.
    pub(crate) hash: u64,
    /// The schema version that the node sent it in.
    pub(crate) version: Option<u32>,
}

/// Hashes rows' values and column names: equal values under other names are another row.
#[derive(Default)]
pub(crate) struct RowHasher {
    /// The last row's layout, and the hash of its names.
    names: Option<(Arc<Layout>, u64)>,
}

impl RowHasher {
    pub(crate) fn hash(&mut self, change: &Change) -> u64 {
        self.names.take_if(|(layout, _)| !Arc::ptr_eq(layout, &change.layout));
        let (_, names) = self.names.get_or_insert_with(|| {
            let columns = change.layout.columns.iter();
            (
                change.layout.clone(),
                columns.fold(0, |hash, column| xxh3_64_with_seed(column.name.as_bytes(), hash)),
            )
        });
        hash_cells(change.row()).wrapping_add(*names)
    }

    pub(super) fn digest(&mut self, row: &Row) -> Digest {
        let hash = self.hash(&row.change).wrapping_add(row.checksum_offset);
        Digest { key: row_key(&row.change), hash, version: row.version }
    }
}
