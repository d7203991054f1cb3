//! The rows that an index scan points to. Small ones are fetched together, which is faster than a get for each.

use std::ops::Range;

use schema_core::Result;
use schema_core::backend::Visit;
use schema_core::codec::KeyBuf;

use super::Moment;
use crate::merged::Merged;
use crate::stored::Stored;

/// RocksDB would cut a longer list into runs of this many.
const FETCHED_ROWS: usize = 32;
/// Copying a larger row costs more than fetching it with others saves.
const SMALL_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct IndexedRows {
    keys: Vec<KeyBuf>,
    /// Where each key's value is in `bytes`, unless the row is missing.
    values: Vec<Option<Range<usize>>>,
    bytes: Vec<u8>,
    returned: usize,
    /// Whether the last row was fetched alone, and was small and not in the row cache. The first is fetched alone,
    /// since it may be all that is wanted, and so is the one after each group.
    is_group_due: bool,
}

impl IndexedRows {
    pub(super) fn next<V: Visit>(
        &mut self,
        entries: &mut Merged<'_>,
        moment: &Moment<'_>,
        table: &Stored,
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        if V::MAY_ALLOCATE && std::mem::take(&mut self.is_group_due) {
            self.fetch(entries, moment, table)?;
        }
        let mut read = |key: &[u8], value: &[u8]| table.visit(key, value, visit).map(Some);
        if let Some(value) = self.values.get(self.returned) {
            let key = &self.keys[self.returned];
            self.returned += 1;
            return read(key, &self.bytes[value.clone().ok_or_else(|| table.missing(key))?]);
        }
        let Some((_, key)) = entries.next()? else { return Ok(None) };
        if V::KEYS_ONLY {
            return read(key, &[]);
        }
        if let Some(row) = moment.recent().and_then(|recent| recent.get(table.rows, key)) {
            return read(key, row.value());
        }
        moment.follow::<V, _>(table, key, |value| {
            self.is_group_due = value.len() <= SMALL_BYTES;
            read(key, value)
        })
    }

    fn fetch(&mut self, entries: &mut Merged<'_>, moment: &Moment<'_>, table: &Stored) -> Result<()> {
        self.keys.clear();
        self.values.clear();
        self.bytes.clear();
        self.returned = 0;
        self.keys.reserve(FETCHED_ROWS);
        while self.keys.len() < FETCHED_ROWS
            && let Some((_, key)) = entries.next()?
        {
            self.keys.push(KeyBuf::from(key));
        }
        if self.keys.is_empty() {
            return Ok(());
        }
        moment.with_values(table.rows, &self.keys, |_, value| {
            let start = self.bytes.len();
            if start == 0 {
                self.bytes.reserve(value.map_or(0, <[u8]>::len).min(SMALL_BYTES) * (self.keys.len() + 1));
                self.values.reserve(FETCHED_ROWS);
            }
            self.bytes.extend_from_slice(value.unwrap_or_default());
            self.values.push(value.map(|_| start..self.bytes.len()));
            Ok(())
        })
    }
}
