//! Whether every row decodes and every index agrees, holding one row at a time.

use schema_core::Result;
use schema_core::backend::Engine;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::Inspected;
use crate::moment::Moment;
use crate::stored::IndexEntry;

/// A digest of an index's entries that ignores their order, so that comparing two takes no lookups.
#[derive(Clone, Copy, Default, PartialEq)]
struct EntrySum(u128);

impl EntrySum {
    fn add(&mut self, entry: &[u8], key: &[u8]) {
        self.0 = self.0.wrapping_add(xxh3_128_with_seed(entry, xxh3_64(key)));
    }
}

impl Inspected<'_> {
    /// Hands each fault to `report`, calls `on_row` for each row, and returns the number of rows.
    /// Of a computed index, it can verify only that each entry names a row.
    pub fn check(self, mut on_row: impl FnMut(), mut report: impl FnMut(String)) -> Result<u64> {
        let stored = self.stored();
        let moment = self.engine.snapshot()?;
        let mut count = 0;
        let mut expected = vec![EntrySum::default(); stored.indexes.len()];
        let mut json = Vec::new();
        let mut rows = moment.sweep(stored.rows, (Vec::new(), None));
        while let Some((key, value)) = rows.next()? {
            count += 1;
            on_row();
            if let Err(error) = self.to_json(key, value, &mut json) {
                report(error.to_string());
                continue;
            }
            self.entries(key, value)?.iter().for_each(|entry| expected[entry.index].add(&entry.key, key));
        }
        let mut suspects = Vec::new();
        for (index, expected) in expected.into_iter().enumerate() {
            if self.sum(&moment, index)? != expected {
                suspects.push(index);
            }
        }
        self.find_missing(&moment, &suspects, &mut report)?;
        for index in suspects {
            let mut entries = moment.sweep(stored.indexes[index], (Vec::new(), None));
            while let Some((entry, key)) = entries.next()? {
                if self.is_stray(&moment, index, entry, key)? {
                    report(self.fault(index, "has a stray entry for", key));
                }
            }
        }
        Ok(count)
    }

    fn sum(self, moment: &Moment<'_>, index: usize) -> Result<EntrySum> {
        let mut sum = EntrySum::default();
        let mut entries = moment.sweep(self.stored().indexes[index], (Vec::new(), None));
        while let Some((entry, key)) = entries.next()? {
            sum.add(entry, key);
        }
        Ok(sum)
    }

    /// Looks up each entry that the rows should have in the `suspects`.
    fn find_missing(
        self,
        moment: &Moment<'_>,
        suspects: &[usize],
        mut report: impl FnMut(String),
    ) -> Result<()> {
        if suspects.iter().all(|index| self.table().indexes[*index].is_opaque()) {
            return Ok(());
        }
        let stored = self.stored();
        let mut rows = moment.sweep(stored.rows, (Vec::new(), None));
        while let Some((key, value)) = rows.next()? {
            if self.is_corrupt(key, value) {
                continue;
            }
            for entry in self.entries(key, value)?.iter().filter(|entry| suspects.contains(&entry.index)) {
                if moment.with_value(stored.indexes[entry.index], &entry.key, |owner| Ok(owner == key))?
                    != Some(true)
                {
                    report(self.fault(entry.index, "has no entry for", key));
                }
            }
        }
        Ok(())
    }

    fn entries(self, key: &[u8], value: &[u8]) -> Result<Vec<IndexEntry>> {
        self.stored().index_entries(key, value).map_err(|error| self.stored().corrupt(key, error))
    }

    /// Such a row was reported already, and cannot say which entries are its own.
    fn is_corrupt(self, key: &[u8], value: &[u8]) -> bool {
        self.to_json(key, value, &mut Vec::new()).is_err()
    }

    fn is_stray(self, moment: &Moment<'_>, index: usize, entry: &[u8], key: &[u8]) -> Result<bool> {
        let is_own = |value: &[u8]| {
            Ok(self.table().indexes[index].is_opaque()
                || self.is_corrupt(key, value)
                || self.entries(key, value)?.iter().any(|own| own.index == index && own.key == entry))
        };
        Ok(moment.with_value(self.stored().rows, key, is_own)? != Some(true))
    }

    fn fault(self, index: usize, what: &str, key: &[u8]) -> String {
        let table = self.table();
        let (index, key) = (&table.indexes[index].name, table.show(None, key));
        format!("index `{index}` {what} row {key} of table `{}`; drop the index and add it again", table.name)
    }
}
