//! The memory that holds recent rows.

use std::sync::Arc;

use quick_cache::Weighter;

/// What a row takes beside its bytes.
const OVERHEAD_BYTES: usize = 128;

/// The rows of every store that was opened with one `Tuning`, by the hash of store, family and key.
pub(crate) struct RowCache(pub quick_cache::sync::Cache<u64, CachedRow, ByBytes>);

impl RowCache {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(quick_cache::sync::Cache::with_weighter(bytes / (4 * OVERHEAD_BYTES), bytes as u64, ByBytes))
    }
}

#[derive(Clone)]
pub(crate) struct CachedRow {
    /// The family, by a number that no other has in any store.
    pub owner: u64,
    /// A commit that was visible when the row was read.
    pub as_of: u64,
    pub key_len: usize,
    pub key_and_value: Arc<[u8]>,
}

impl CachedRow {
    #[inline]
    pub(crate) fn value(&self) -> &[u8] {
        &self.key_and_value[self.key_len..]
    }
}

#[derive(Clone)]
pub(crate) struct ByBytes;

impl Weighter<u64, CachedRow> for ByBytes {
    fn weight(&self, _: &u64, row: &CachedRow) -> u64 {
        (OVERHEAD_BYTES + row.key_and_value.len()) as u64
    }
}
