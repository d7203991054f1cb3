//! Runs of deleted keys that a forward scan can seek past.
//!
//! RocksDB steps over each tombstone until a compaction removes it, so taking the first row of a queue again and
//! again would be quadratic. A scan whose seek was slow notes how far it had to go, and the next one that starts
//! at the same key seeks there. A put into such a gap shortens it before the commit.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use schema_core::backend::WriterGuard;

use crate::families::Family;

/// Each put is compared with all the gaps of its family.
const GAPS_PER_FAMILY: usize = 16;
/// About a hundred tombstones. A quicker seek is not worth a gap.
const SLOW_SEEK: Duration = Duration::from_micros(10);

/// Where a run of keys ends.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum End {
    Before(Vec<u8>),
    Never,
}

/// What holds for the keys from a gap's start to `end`, ever since commit number `since`.
struct Fact {
    end: End,
    since: u64,
}

struct Gap {
    start: Vec<u8>,
    /// No key is stored there.
    empty: Fact,
    /// No key was put there. So a scan can prove it empty even though commits came while it ran.
    quiet: Fact,
}

#[derive(Default)]
struct FamilyGaps {
    /// Until a key is deleted, neither scans nor puts look at `gaps`.
    has_deletes: AtomicBool,
    /// The one noted last is last.
    gaps: RwLock<VecDeque<Gap>>,
}

/// The gaps of one store.
pub(crate) struct Gaps {
    families: Vec<FamilyGaps>,
    /// The last commit that has begun to shorten gaps.
    begun: AtomicU64,
    /// The last commit whose write has returned.
    finished: AtomicU64,
}

/// The gaps as one reader may use them.
#[derive(Clone, Copy)]
pub(crate) struct GapsAsOf<'a> {
    gaps: &'a Gaps,
    as_of: u64,
}

/// One scan's first seek.
pub(crate) struct Seek<'a> {
    reader: GapsAsOf<'a>,
    family: &'a FamilyGaps,
    started: Instant,
}

impl Gaps {
    pub(crate) fn new(families: usize) -> Self {
        let families = std::iter::repeat_with(FamilyGaps::default).take(families).collect();
        Self { families, begun: AtomicU64::new(0), finished: AtomicU64::new(0) }
    }

    /// Call it before RocksDB's snapshot is taken.
    #[inline]
    pub(crate) fn now(&self) -> GapsAsOf<'_> {
        GapsAsOf { gaps: self, as_of: self.finished.load(Ordering::Acquire) }
    }

    /// Notes what the next commit writes: each key that it puts, and `None` for each delete.
    #[inline]
    pub(crate) fn will_write<'k>(
        &self,
        _: &WriterGuard<'_, ()>,
        writes: impl Iterator<Item = (Family, Option<&'k [u8]>)>,
    ) {
        self.begun.store(self.finished.load(Ordering::Relaxed) + 1, Ordering::Release);
        for (family, put) in writes {
            let family = &self.families[family.place()];
            match (put, family.has_deletes.load(Ordering::Relaxed)) {
                (None, false) => family.has_deletes.store(true, Ordering::Release),
                (Some(key), true) => family.gaps.write().iter_mut().for_each(|gap| gap.exclude(key)),
                _ => {}
            }
        }
    }

    /// Notes that the commit's write has returned, with or without an error.
    pub(crate) fn has_written(&self, _: &WriterGuard<'_, ()>) {
        self.finished.store(self.begun.load(Ordering::Relaxed), Ordering::Release);
    }
}

impl Gap {
    fn exclude(&mut self, key: &[u8]) {
        if key < &self.start[..] {
            return;
        }
        for fact in [&mut self.empty, &mut self.quiet] {
            if !matches!(&fact.end, End::Before(end) if &end[..] <= key) {
                fact.end = End::Before(key.to_vec());
            }
        }
    }

    /// Takes in that a scan as of commit `as_of` found no key before `end`.
    fn prove(&mut self, end: &End, as_of: u64, begun: u64) {
        let end = end.min(&self.quiet.end);
        if self.quiet.since <= as_of && *end > self.empty.end {
            // The scan's snapshot may have had later commits too, up to the one that was begun last.
            self.empty = Fact { end: end.clone(), since: begun };
        }
    }
}

impl<'a> GapsAsOf<'a> {
    /// Whether the family can have any.
    #[inline]
    pub(crate) fn may_be_in(self, family: Family) -> bool {
        self.gaps.families[family.place()].has_deletes.load(Ordering::Acquire)
    }

    pub(crate) fn seek(self, family: Family) -> Seek<'a> {
        Seek { reader: self, family: &self.gaps.families[family.place()], started: Instant::now() }
    }
}

impl Seek<'_> {
    /// How far past `start` no key is stored.
    pub(crate) fn known_end(&self, start: &[u8]) -> Option<End> {
        let gaps = self.family.gaps.read();
        let gap = gaps.iter().find(|gap| gap.start == start)?;
        (gap.empty.since <= self.reader.as_of).then(|| gap.empty.end.clone())
    }

    /// Notes that the scan found no key from `start` to `end`.
    pub(crate) fn finish(self, start: Vec<u8>, end: impl FnOnce() -> End) {
        if self.started.elapsed() < SLOW_SEEK {
            return;
        }
        let end = end();
        let mut gaps = self.family.gaps.write();
        let begun = self.reader.gaps.begun.load(Ordering::Acquire);
        let quiet = || Fact { end: End::Never, since: begun };
        let known = gaps.iter().position(|gap| gap.start == start).and_then(|at| gaps.remove(at));
        let mut gap = known.unwrap_or_else(|| Gap {
            empty: Fact { end: End::Before(start.clone()), since: 0 },
            quiet: quiet(),
            start,
        });
        gap.prove(&end, self.reader.as_of, begun);
        gap.quiet = quiet();
        gap.prove(&end, self.reader.as_of, begun);
        if gaps.len() == GAPS_PER_FAMILY {
            gaps.pop_front();
        }
        gaps.push_back(gap);
    }
}
