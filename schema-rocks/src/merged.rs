//! A RocksDB iterator with a transaction's own writes laid over it.

use std::cmp::Ordering;
use std::collections::btree_map;

use rocksdb::{DBRawIteratorWithThreadMode, ReadOptions};
use schema_core::Result;

use crate::engine_error;
use crate::families::{Db, Family};
use crate::gaps::{End, GapsAsOf, Seek};
use crate::secondary::Held;
use crate::staged::{Changes, bounds};

/// The lowest key, and the lowest key past the end if there is one.
pub(crate) type ByteRange = (Vec<u8>, Option<Vec<u8>>);

type StagedKeys<'a> = btree_map::Range<'a, Vec<u8>, Option<Vec<u8>>>;

type Entries<'a> = DBRawIteratorWithThreadMode<'a, Db>;

self_cell::self_cell!(
    struct StoredEntries<'a> {
        owner: Held<'a>,
        #[covariant]
        dependent: Entries,
    }
);

#[derive(Clone, Copy)]
pub(crate) enum Direction<'a> {
    Forward(Option<GapsAsOf<'a>>),
    Backward,
}

/// Goes to the first key from `start` on, past any gap that starts there. `bound` is the iterator's upper bound.
fn seek_past_gap(entries: &mut Entries<'_>, start: Vec<u8>, bound: Option<Vec<u8>>, seek: Seek<'_>) {
    match seek.known_end(&start) {
        None => entries.seek(&start),
        Some(End::Before(end)) => entries.seek(end),
        // An iterator that has not moved has no entries.
        Some(End::Never) => return,
    }
    if entries.status().is_ok() {
        seek.finish(start, || entries.key().map(<[u8]>::to_vec).or(bound).map_or(End::Never, End::Before));
    }
}

pub(crate) struct Merged<'a> {
    stored: StoredEntries<'a>,
    /// Whether `stored` stands on an entry that has been returned or passed over.
    spent: bool,
    reverse: bool,
    staged: Option<(&'a Changes, StagedKeys<'a>)>,
}

impl<'a> Merged<'a> {
    pub(crate) fn new(
        families: Held<'a>,
        family: Family,
        mut options: ReadOptions,
        changes: Option<&'a Changes>,
        (start, end): ByteRange,
        direction: Direction<'_>,
    ) -> Self {
        let (reverse, gaps) = match direction {
            Direction::Forward(gaps) => (false, gaps.filter(|gaps| gaps.may_be_in(family))),
            Direction::Backward => (true, None),
        };
        let bound = gaps.and_then(|_| end.clone());
        let staged =
            changes.map(|changes| (changes, changes.keys.range::<[u8], _>(bounds(&start, end.as_deref()))));
        // A prefix extractor set through `Tuning` must not cut scans short.
        options.set_total_order_seek(true);
        if let Some(end) = end {
            options.set_iterate_upper_bound(end);
        }
        let seek_to = if reverse { None } else { Some(start.clone()) };
        if reverse {
            options.set_iterate_lower_bound(start);
        }
        let stored = StoredEntries::new(families, |families| {
            let mut stored = families.db().raw_iterator_cf_opt(families.handle(family), options);
            match (seek_to, gaps) {
                (Some(start), Some(gaps)) => seek_past_gap(&mut stored, start, bound, gaps.seek(family)),
                (Some(start), None) => stored.seek(start),
                (None, _) => stored.seek_to_last(),
            }
            stored
        });
        Self { stored, spent: false, reverse, staged }
    }

    /// The next key and its value.
    #[inline]
    pub(crate) fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.staged.is_none() {
            self.pass_spent();
        } else if let Some(entry) = self.next_staged()? {
            return Ok(Some(entry));
        }
        let entries = self.stored.borrow_dependent();
        match entries.item() {
            // An iterator that fails just ends, so its end proves nothing without this.
            None => entries.status().map_err(engine_error).map(|()| None),
            item => {
                self.spent = true;
                Ok(item)
            }
        }
    }

    #[inline]
    fn pass_spent(&mut self) {
        if std::mem::take(&mut self.spent) {
            self.stored
                .with_dependent_mut(|_, stored| if self.reverse { stored.prev() } else { stored.next() });
        }
    }

    /// The next entry if it is a staged one. Otherwise `stored` is left on the next entry.
    fn next_staged(&mut self) -> Result<Option<(&'a [u8], &'a [u8])>> {
        loop {
            self.pass_spent();
            let entries = self.stored.borrow_dependent();
            let Some((changes, staged)) = &mut self.staged else { break };
            let mut after = staged.clone();
            let next_staged = if self.reverse { after.next_back() } else { after.next() };
            let order = match (entries.key(), next_staged) {
                (None, None) => break,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => entries.status().map_err(engine_error).map(|()| Ordering::Greater)?,
                (Some(stored), Some((key, _))) if self.reverse => key[..].cmp(stored),
                (Some(stored), Some((key, _))) => stored.cmp(key),
            };
            if order.is_lt() && !entries.key().is_some_and(|key| changes.is_cleared(key)) {
                break;
            }
            self.spent = order.is_le();
            if order.is_ge() {
                *staged = after;
                if let Some((key, Some(value))) = next_staged {
                    return Ok(Some((key, value)));
                }
            }
        }
        Ok(None)
    }
}
