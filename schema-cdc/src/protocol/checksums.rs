//! A table in a fixed number of sums: rows are spread over buckets by key, and their hashes are added up.

use schema_core::changes::Change;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{RowHasher, row_key};

pub(crate) const BUCKETS: usize = 1 << 14;

pub(crate) struct Checksums {
    seed: u64,
    sums: Vec<u64>,
    hasher: RowHasher,
}

impl Checksums {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, sums: vec![0; BUCKETS], hasher: RowHasher::default() }
    }

    /// The bucket of a [`row_key`].
    #[allow(clippy::cast_possible_truncation, reason = "only the low bits are wanted")]
    pub(crate) fn bucket(&self, key: &[u8]) -> usize {
        xxh3_64_with_seed(key, self.seed) as usize % BUCKETS
    }

    /// Adds a row, and returns its bucket.
    pub(crate) fn add(&mut self, change: &Change) -> usize {
        let hash = self.hasher.hash(change);
        self.add_hash(&row_key(change), hash)
    }

    /// The same, for a row that is hashed already.
    pub(crate) fn add_hash(&mut self, key: &[u8], hash: u64) -> usize {
        let bucket = self.bucket(key);
        self.sums[bucket] = self.sums[bucket].wrapping_add(hash);
        bucket
    }

    /// The buckets whose sums are not those of another side's [`Self::sparse`].
    pub(crate) fn differing(&self, other: Vec<(u16, u64)>) -> impl Iterator<Item = usize> {
        let mut sums = self.sums.clone();
        for (bucket, sum) in other {
            sums[usize::from(bucket) % BUCKETS] ^= sum;
        }
        (0..BUCKETS).filter(move |bucket| sums[*bucket] != 0)
    }

    pub(crate) fn sparse(&self) -> Vec<(u16, u64)> {
        (0..=u16::MAX).zip(self.sums.iter().copied()).filter(|(_, sum)| *sum != 0).collect()
    }
}
