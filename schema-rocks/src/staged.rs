//! Writes held in memory until they commit as one batch.

use std::collections::BTreeMap;
use std::ops::Bound;

use rocksdb::WriteBatch;

use crate::families::{Families, Family};

#[derive(Default)]
pub(crate) struct Staged {
    families: BTreeMap<Family, Changes>,
    /// Encoded log records, which get their positions at commit.
    pub log: Vec<Vec<u8>>,
    savepoints: Vec<Savepoint>,
    /// What was overwritten since the first open savepoint, oldest first.
    undo: Vec<(Family, Undo)>,
    /// The families whose cleared ranges `undo` has had since a savepoint last began or ended.
    saved_ranges: Vec<Family>,
}

/// A state that the staged writes can go back to.
#[derive(Clone, Copy)]
struct Savepoint {
    undo_len: usize,
    log_len: usize,
}

/// Takes back one change to [`Changes`].
enum Undo {
    RemoveKey(Vec<u8>),
    RestoreKey(Vec<u8>, Option<Vec<u8>>),
    RestoreCleared(BTreeMap<Vec<u8>, Vec<u8>>),
}

/// What has been done to one family. The ranges were cleared before the keys were set.
#[derive(Default)]
pub(crate) struct Changes {
    pub keys: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// Each range's start and end. No two touch.
    cleared: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Changes {
    pub(crate) fn is_cleared(&self, key: &[u8]) -> bool {
        self.last_cleared_up_to(key).is_some_and(|(_, end)| key < &end[..])
    }

    fn last_cleared_up_to(&self, key: &[u8]) -> Option<(&Vec<u8>, &Vec<u8>)> {
        self.cleared.range::<[u8], _>((Bound::Unbounded, Bound::Included(key))).next_back()
    }

    fn add_cleared(&mut self, mut start: Vec<u8>, mut end: Vec<u8>) {
        while let Some((other, _)) =
            self.last_cleared_up_to(&end).filter(|(_, other_end)| **other_end >= start)
        {
            let other = other.clone();
            end = self.cleared.remove(&other).into_iter().fold(end, Ord::max);
            start = start.min(other);
        }
        self.cleared.insert(start, end);
    }
}

impl Staged {
    #[inline]
    pub(crate) fn of(&self, family: Family) -> Option<&Changes> {
        self.families.get(&family)
    }

    /// Sets a key, or with `None` deletes it.
    pub(crate) fn set(&mut self, family: Family, key: impl Into<Vec<u8>>, value: Option<&[u8]>) {
        let key = key.into();
        let undone_key = (!self.savepoints.is_empty()).then(|| key.clone());
        let old = self.families.entry(family).or_default().keys.insert(key, value.map(<[u8]>::to_vec));
        match (undone_key, old) {
            (Some(key), Some(old)) => self.undo.push((family, Undo::RestoreKey(key, old))),
            (Some(key), None) => self.undo.push((family, Undo::RemoveKey(key))),
            (None, _) => {}
        }
    }

    /// Starts to remember what is overwritten, until [`Staged::release`].
    pub(crate) fn savepoint(&mut self) {
        self.savepoints.push(Savepoint { undo_len: self.undo.len(), log_len: self.log.len() });
        self.saved_ranges.clear();
    }

    /// Goes back to the newest savepoint.
    pub(crate) fn roll_back(&mut self) {
        let savepoint = *self.savepoints.last().expect("a savepoint is open");
        self.saved_ranges.clear();
        self.log.truncate(savepoint.log_len);
        for (family, undo) in self.undo.drain(savepoint.undo_len..).rev() {
            let changes = self.families.entry(family).or_default();
            match undo {
                Undo::RemoveKey(key) => drop(changes.keys.remove(&key)),
                Undo::RestoreKey(key, value) => drop(changes.keys.insert(key, value)),
                Undo::RestoreCleared(cleared) => changes.cleared = cleared,
            }
        }
    }

    /// Ends the newest savepoint.
    pub(crate) fn release(&mut self) {
        self.savepoints.pop();
        self.saved_ranges.clear();
        if self.savepoints.is_empty() {
            self.undo.clear();
        }
    }

    /// Deletes from `start` up to `end`. `stored_end` is above every stored key in that range, if there are any.
    pub(crate) fn clear(
        &mut self,
        family: Family,
        start: Vec<u8>,
        end: Option<&[u8]>,
        stored_end: Option<Vec<u8>>,
    ) {
        let changes = self.families.entry(family).or_default();
        let doomed: Vec<_> =
            changes.keys.range::<[u8], _>(bounds(&start, end)).map(|(key, _)| key.clone()).collect();
        for key in doomed {
            if let Some(old) = changes.keys.remove(&key)
                && !self.savepoints.is_empty()
            {
                self.undo.push((family, Undo::RestoreKey(key, old)));
            }
        }
        if let Some(end) = stored_end.filter(|end| start < *end) {
            // One copy serves all the ranges that follow it in the same savepoint.
            if !self.savepoints.is_empty() && !self.saved_ranges.contains(&family) {
                self.saved_ranges.push(family);
                self.undo.push((family, Undo::RestoreCleared(changes.cleared.clone())));
            }
            changes.add_cleared(start, end);
        }
    }

    /// Each key that is set or deleted, and `None` for a family in which a range is.
    pub(crate) fn keys(&self) -> impl Iterator<Item = (Family, Option<&[u8]>)> {
        self.families.iter().flat_map(|(family, changes)| {
            let keys = changes.keys.keys().map(|key| Some(&key[..]));
            keys.chain((!changes.cleared.is_empty()).then_some(None)).map(|key| (*family, key))
        })
    }

    /// Each key that is set, and `None` for each key or range that is deleted.
    pub(crate) fn puts_and_deletes(&self) -> impl Iterator<Item = (Family, Option<&[u8]>)> {
        self.families.iter().flat_map(|(family, changes)| {
            let keys = changes.keys.iter().map(|(key, value)| value.as_ref().map(|_| &key[..]));
            keys.chain(changes.cleared.iter().map(|_| None)).map(|key| (*family, key))
        })
    }

    pub(crate) fn to_batch(&self, families: &Families) -> WriteBatch {
        let cleared = self.families.iter().flat_map(|(family, changes)| {
            changes.cleared.iter().map(|(start, end)| (*family, &start[..], &end[..]))
        });
        let sets = self.families.iter().flat_map(|(family, changes)| {
            changes.keys.iter().map(|(key, value)| (*family, &key[..], value.as_deref()))
        });
        families.batch(cleared, sets)
    }
}

pub(crate) fn bounds<'k>(
    start: &'k [u8],
    end: Option<&'k [u8]>,
) -> impl std::ops::RangeBounds<[u8]> + use<'k> {
    (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))
}
