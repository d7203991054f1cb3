//! Whether every row decodes and every index agrees, holding one row at a time.

use schema_core::Result;
use schema_core::backend::Engine;

use super::Inspected;
use crate::families::Family;
use crate::moment::Moment;

impl Inspected<'_> {
    /// Hands each fault to `report`, calls `on_row` for each row, and returns the number of rows.
    pub fn check(self, mut on_row: impl FnMut(), mut report: impl FnMut(String)) -> Result<u64> {
        let (stored, moment) = (self.stored(), self.engine.snapshot()?);
        let (mut count, mut listed, mut json) = (0, vec![0; stored.indexes.len()], Vec::new());
        let mut rows = moment.sweep(stored.rows, (Vec::new(), None));
        while let Some((key, value)) = rows.next()? {
            count += 1;
            on_row();
            if let Err(error) = self.to_json(key, value, &mut json) {
                report(error.to_string());
                continue;
            }
            for (index, entry) in self.entries(key, value)?.iter().enumerate() {
                if moment.with_value(stored.indexes[index], entry, |owner| Ok(owner == key))? == Some(true) {
                    listed[index] += 1;
                } else {
                    report(self.fault(index, "has no entry for", key));
                }
            }
        }
        for (index, &family) in stored.indexes.iter().enumerate() {
            // If the rows account for every entry, none is stray, and counting costs no lookups.
            if count_keys(&moment, family)? == listed[index] {
                continue;
            }
            let mut entries = moment.sweep(family, (Vec::new(), None));
            while let Some((entry, key)) = entries.next()? {
                if self.is_stray(&moment, index, entry, key)? {
                    report(self.fault(index, "has a stray entry for", key));
                }
            }
        }
        Ok(count)
    }

    fn entries(self, key: &[u8], value: &[u8]) -> Result<Vec<Vec<u8>>> {
        let entries = self.stored().index_entries(key, value);
        let entries = entries.map_err(|error| self.stored().corrupt(key, error))?;
        Ok(entries.into_iter().map(|entry| entry.key).collect())
    }

    fn is_stray(self, moment: &Moment<'_>, index: usize, entry: &[u8], key: &[u8]) -> Result<bool> {
        // A corrupt row was reported already, and cannot say which entry is its own.
        let is_own = |value: &[u8]| {
            Ok(self.to_json(key, value, &mut Vec::new()).is_err()
                || self.entries(key, value)?[index] == entry)
        };
        Ok(moment.with_value(self.stored().rows, key, is_own)? != Some(true))
    }

    fn fault(self, index: usize, what: &str, key: &[u8]) -> String {
        let table = self.table();
        let (index, key) = (&table.indexes[index].name, table.show(None, key));
        format!("index `{index}` {what} row {key} of table `{}`; drop the index and add it again", table.name)
    }
}

fn count_keys(moment: &Moment<'_>, family: Family) -> Result<u64> {
    let (mut keys, mut count) = (moment.sweep(family, (Vec::new(), None)), 0);
    while keys.next()?.is_some() {
        count += 1;
    }
    Ok(count)
}
