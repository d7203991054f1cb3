//! A table in a fixed number of sums: rows are spread over buckets by key, and their hashes are added up.

use std::sync::Arc;

use schema_core::changes::{Change, Layout, hash_cells};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::sink::row_key;

pub(super) const BUCKETS: usize = 1 << 14;

pub(super) struct Checksums {
    seed: u64,
    sums: Vec<u64>,
    /// The last row's layout, and the hash of its names.
    names: Option<(Arc<Layout>, u64)>,
}

/// A row's share of its bucket's checksum.
pub(super) fn row_hash(change: &Change) -> u64 {
    hash_cells(change.row()).wrapping_add(hash_names(&change.layout))
}

/// Equal values under other names are another row.
fn hash_names(layout: &Layout) -> u64 {
    layout.columns.iter().fold(0, |hash, column| xxh3_64_with_seed(column.name.as_bytes(), hash))
}

impl Checksums {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, sums: vec![0; BUCKETS], names: None }
    }

    #[allow(clippy::cast_possible_truncation, reason = "only the low bits are wanted")]
    pub(super) fn bucket(&self, change: &Change) -> usize {
        xxh3_64_with_seed(&row_key(change), self.seed) as usize % BUCKETS
    }

    /// Adds a row, and returns its bucket.
    pub(super) fn add(&mut self, change: &Change, offset: u64) -> usize {
        let bucket = self.bucket(change);
        self.names.take_if(|(layout, _)| !Arc::ptr_eq(layout, &change.layout));
        let (_, names) =
            self.names.get_or_insert_with(|| (change.layout.clone(), hash_names(&change.layout)));
        let hash = hash_cells(change.row()).wrapping_add(*names);
        self.sums[bucket] = self.sums[bucket].wrapping_add(hash).wrapping_add(offset);
        bucket
    }

    /// The buckets whose sums are not those of another side's [`Self::sparse`].
    pub(super) fn differing(&self, other: Vec<(u16, u64)>) -> impl Iterator<Item = usize> {
        let mut sums = self.sums.clone();
        for (bucket, sum) in other {
            sums[usize::from(bucket) % BUCKETS] ^= sum;
        }
        (0..BUCKETS).filter(move |bucket| sums[*bucket] != 0)
    }

    pub(super) fn sparse(&self) -> Vec<(u16, u64)> {
        (0..=u16::MAX).zip(self.sums.iter().copied()).filter(|(_, sum)| *sum != 0).collect()
    }
}
