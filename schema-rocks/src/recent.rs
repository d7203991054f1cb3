//! Small rows that are read again and again, kept above RocksDB, whose quickest get takes a microsecond.
//!
//! Commits are numbered. Before one is written, it stamps a slot for each of its keys. A kept row is good as long
//! as its slot has no stamp later than both the row's own read and the reader's moment. So writers never touch the
//! rows, and a reader that is overtaken by a write can keep nothing stale.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rocksdb::ReadOptions;
use schema_core::Result;
use schema_core::backend::WriterGuard;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::families::{Families, Family};
use crate::row_cache::{CachedRow, RowCache};

/// Keys share the slots, so a write also costs this share of the other rows a fresh read.
const SLOTS: usize = 1 << 14;
/// Few enough to stay in the processor's nearest cache.
const KEPT_WORDS: usize = 1 << 12;
/// A larger row takes longer to copy than to find.
const SMALL_BYTES: usize = 8 << 10;

/// One store's use of the cache.
pub(crate) struct Recent {
    rows: Arc<RowCache>,
    families: Vec<FamilyState>,
    slots: Box<[Slot]>,
    /// The last commit whose write has returned.
    visible: AtomicU64,
}

struct FamilyState {
    /// No other family has it, in this store or any other.
    id: u64,
    /// The last commit that deleted a range.
    cleared: AtomicU64,
    may_be_kept: bool,
    /// A bit for the hash of each row that was ever kept, which spares most other reads the search.
    kept: OnceLock<Box<[AtomicU64]>>,
}

#[derive(Default)]
struct Slot {
    written: AtomicU64,
    /// The tag of the last row that RocksDB had to find. Keeping only a row that comes twice spares the cold reads.
    missed: AtomicU32,
}

/// The part of a hash that tells the keys of one slot apart.
#[inline]
fn tag(hash: u64) -> u32 {
    (hash >> 32) as u32
}

/// The word and the bit of a hash in [`FamilyState::kept`].
#[inline]
fn kept_bit(kept: &[AtomicU64], hash: u64) -> (&AtomicU64, u64) {
    (&kept[(tag(hash) / u64::BITS) as usize % KEPT_WORDS], 1 << (tag(hash) % u64::BITS))
}

/// The cache as one reader may use it.
#[derive(Clone, Copy)]
pub(crate) struct RecentAsOf<'a> {
    recent: &'a Recent,
    as_of: u64,
}

impl Recent {
    /// `may_be_kept` has an item for each family.
    pub(crate) fn new(rows: Arc<RowCache>, may_be_kept: impl Iterator<Item = bool>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let family = |may_be_kept| FamilyState {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            cleared: AtomicU64::new(0),
            may_be_kept,
            kept: OnceLock::new(),
        };
        Self {
            rows,
            families: may_be_kept.map(family).collect(),
            slots: std::iter::repeat_with(Slot::default).take(SLOTS).collect(),
            visible: AtomicU64::new(0),
        }
    }

    /// Call it before RocksDB is read, or its snapshot taken.
    #[inline]
    pub(crate) fn now(&self) -> RecentAsOf<'_> {
        RecentAsOf { recent: self, as_of: self.visible.load(Ordering::Acquire) }
    }

    /// Notes that the next commit writes this key, or with `None` any of the family's.
    #[inline]
    pub(crate) fn will_write(&self, _: &WriterGuard<'_, ()>, family: Family, key: Option<&[u8]>) {
        let family = &self.families[family.place()];
        let stamp = key.map_or(&family.cleared, |key| &self.slot(family, key).1.written);
        stamp.store(self.visible.load(Ordering::Relaxed) + 1, Ordering::Release);
    }

    /// Notes that the commit's write has returned, with or without an error.
    pub(crate) fn has_written(&self, _: &WriterGuard<'_, ()>) {
        self.visible.fetch_add(1, Ordering::Release);
    }

    #[inline]
    #[allow(clippy::cast_possible_truncation, reason = "only the low bits are used")]
    fn slot(&self, family: &FamilyState, key: &[u8]) -> (u64, &Slot) {
        let hash = xxh3_64_with_seed(key, family.id);
        (hash, &self.slots[hash as usize % SLOTS])
    }
}

impl RecentAsOf<'_> {
    /// [`Families::with_value`], from the cache if possible. Keeping a row allocates.
    #[inline]
    pub(crate) fn with_value<R>(
        self,
        families: &Families,
        family: Family,
        key: &[u8],
        options: &ReadOptions,
        may_keep: bool,
        read: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<Option<R>> {
        if let Some(row) = self.get(family, key) {
            return read(row.value()).map(Some);
        }
        families.with_value(family, key, options, |value| {
            if may_keep {
                self.offer(family, key, value);
            }
            read(value)
        })
    }

    /// The row, if it is kept and RocksDB would give this reader the same.
    #[allow(clippy::inline_always, reason = "the call would be a twentieth of a get that finds nothing")]
    #[inline(always)]
    pub(crate) fn get(self, family: Family, key: &[u8]) -> Option<CachedRow> {
        let family = &self.recent.families[family.place()];
        let (kept, (hash, slot)) = (family.kept.get()?, self.recent.slot(family, key));
        let (word, bit) = kept_bit(kept, hash);
        (word.load(Ordering::Relaxed) & bit != 0).then(|| self.search(family, key, hash, slot))?
    }

    fn search(self, family: &FamilyState, key: &[u8], hash: u64, slot: &Slot) -> Option<CachedRow> {
        self.recent.rows.0.get(&hash).filter(|row| {
            row.owner == family.id
                && row.key_and_value[..row.key_len] == *key
                && last_write(family, slot) <= row.as_of.min(self.as_of)
        })
    }

    /// Tells of a value that RocksDB has given this reader.
    #[inline]
    pub(crate) fn offer(self, family: Family, key: &[u8], value: &[u8]) {
        let family = &self.recent.families[family.place()];
        if !family.may_be_kept || key.len() + value.len() > SMALL_BYTES {
            return;
        }
        let (hash, slot) = self.recent.slot(family, key);
        if slot.missed.load(Ordering::Relaxed) != tag(hash) {
            slot.missed.store(tag(hash), Ordering::Relaxed);
        } else if last_write(family, slot) <= self.as_of {
            let key_and_value = [key, value].concat().into();
            let row = CachedRow { owner: family.id, as_of: self.as_of, key_len: key.len(), key_and_value };
            self.recent.rows.0.insert(hash, row);
            let kept = family.kept.get_or_init(|| (0..KEPT_WORDS).map(|_| AtomicU64::new(0)).collect());
            let (word, bit) = kept_bit(kept, hash);
            word.fetch_or(bit, Ordering::Relaxed);
        }
    }
}

#[inline]
fn last_write(family: &FamilyState, slot: &Slot) -> u64 {
    slot.written.load(Ordering::Acquire).max(family.cleared.load(Ordering::Acquire))
}
