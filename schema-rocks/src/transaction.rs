//! Writes that keep rows, indexes and the log in step.

use schema_core::backend::{
    EncodedRow, Op, Source, Span, Visit, WriterGuard, Writes, counter_key, from_json, to_json,
};
use schema_core::codec::KeyBuf;
use schema_core::{Result, Table};

use crate::META_FAMILY;
use crate::families::Family;
use crate::log::Record;
use crate::moment::{Moment, RocksRows};
use crate::primary::Primary;
use crate::stored::{IndexEntry, Stored};

/// Staged writes, and the right to commit them.
pub struct RocksTransaction<'a> {
    pub(crate) moment: Moment<'a>,
    pub(crate) primary: &'a Primary,
    pub(crate) guard: WriterGuard<'a, ()>,
}

impl Writes for RocksTransaction<'_> {
    fn apply(&mut self, op: Op<'_>) -> Result<()> {
        let tables = self.moment.tables;
        match op {
            Op::Put { table, key, value, replace } => self.moment.put(&tables[table], key, value, replace),
            Op::Delete { table, key } => self.moment.delete(&tables[table], key),
            Op::DeleteRange { table, span } => self.moment.delete_range(&tables[table], span),
        }
    }

    fn savepoint(&mut self) -> Result<()> {
        self.moment.staged.savepoint();
        Ok(())
    }

    fn roll_back(&mut self) -> Result<()> {
        self.moment.staged.roll_back();
        Ok(())
    }

    fn release(&mut self) -> Result<()> {
        self.moment.staged.release();
        Ok(())
    }

    fn counter(&self, table: usize) -> Result<u64> {
        let key = counter_key(&self.table(table).name);
        let family = self.moment.families.find(META_FAMILY)?;
        Ok(self.moment.with_value(family, key.as_bytes(), |text| from_json(&key, text))?.unwrap_or(0))
    }

    fn set_counter(&mut self, table: usize, last: u64) -> Result<()> {
        let key = counter_key(&self.table(table).name);
        let family = self.moment.families.find(META_FAMILY)?;
        self.moment.staged.set(family, key, Some(to_json(&last).as_bytes()));
        Ok(())
    }

    fn commit(self) -> Result<()> {
        let staged = &self.moment.staged;
        staged.keys().for_each(|(family, key)| self.primary.recent.will_write(&self.guard, family, key));
        self.primary.gaps.will_write(&self.guard, staged.puts_and_deletes());
        self.primary.commit(self.guard, staged.to_batch(&self.moment.families), &staged.log)
    }
}

/// A stored row on its way out, and the index entries that go with it.
struct Outgoing {
    value: Vec<u8>,
    entries: Vec<(Family, Vec<u8>)>,
}

// Each write reads and checks first and stages last, so that one that fails leaves nothing behind.
impl Moment<'_> {
    pub(crate) fn put(&mut self, table: &Stored, key: &[u8], value: &[u8], replace: bool) -> Result<()> {
        if replace && table.is_plain() {
            self.staged.set(table.rows, key, Some(value));
            return Ok(());
        }
        let old = self.outgoing(table, key)?;
        if old.is_some() && !replace {
            return Err(table.table().key_exists(key));
        }
        let (before, stale) = old.map_or((None, Vec::new()), |old| (Some(old.value), old.entries));
        let record = Record::change(table, key, before.as_deref(), Some(value))?;
        self.reindex(table, key, value, stale)?;
        self.staged.set(table.rows, key, Some(value));
        self.staged.log.extend(record);
        Ok(())
    }

    /// Gives a row its index entries in place of the `stale` ones.
    pub(crate) fn reindex(
        &mut self,
        table: &Stored,
        key: &[u8],
        value: &[u8],
        mut stale: Vec<(Family, Vec<u8>)>,
    ) -> Result<()> {
        let entries = table.index_entries(key, value).map_err(|error| table.table().unstorable(error))?;
        let mut fresh = Vec::with_capacity(entries.len());
        stale.sort_unstable();
        let mut is_kept = vec![false; stale.len()];
        for IndexEntry { index, key: entry, exclusive } in entries {
            let family = table.indexes[index];
            if let Ok(kept) = stale.binary_search_by(|stale| (stale.0, &stale.1).cmp(&(family, &entry))) {
                is_kept[kept] = true;
            } else if exclusive && self.with_value(family, &entry, |_| Ok(()))?.is_some() {
                return Err(table.table().unique_violation(index, &entry));
            } else {
                fresh.push((family, entry));
            }
        }
        for ((family, entry), _) in stale.into_iter().zip(is_kept).filter(|(_, is_kept)| !is_kept) {
            self.staged.set(family, entry, None);
        }
        for (family, entry) in fresh {
            self.staged.set(family, entry, Some(key));
        }
        Ok(())
    }

    fn delete(&mut self, table: &Stored, key: &[u8]) -> Result<()> {
        if table.is_plain() {
            self.staged.set(table.rows, key, None);
        } else if let Some(old) = self.outgoing(table, key)? {
            self.remove(table, key, old)?;
        }
        Ok(())
    }

    fn delete_range(&mut self, table: &Stored, span: &Span) -> Result<()> {
        let Some((start, end)) = span.byte_range() else { return Ok(()) };
        if table.is_plain() {
            let stored_end =
                if end.is_some() { end.clone() } else { self.families.key_past_last(table.rows)? };
            self.staged.clear(table.rows, start, end.as_deref(), stored_end);
            return Ok(());
        }
        let mut doomed = Vec::new();
        let mut rows = self.iterate(table.rows, (start, end));
        while let Some((key, value)) = rows.next()? {
            doomed.push((key.to_vec(), self.with_entries(table, key, value)?));
        }
        drop(rows);
        doomed.into_iter().try_for_each(|(key, old)| self.remove(table, &key, old))
    }

    fn remove(&mut self, table: &Stored, key: &[u8], old: Outgoing) -> Result<()> {
        self.staged.log.extend(Record::change(table, key, Some(&old.value), None)?);
        for (family, entry) in old.entries {
            self.staged.set(family, entry, None);
        }
        self.staged.set(table.rows, key, None);
        Ok(())
    }

    fn outgoing(&self, table: &Stored, key: &[u8]) -> Result<Option<Outgoing>> {
        self.with_value(table.rows, key, |value| self.with_entries(table, key, value))
    }

    fn with_entries(&self, table: &Stored, key: &[u8], value: &[u8]) -> Result<Outgoing> {
        let mut entries = Vec::new();
        if let Ok(known) = table.index_entries(key, value) {
            entries.extend(known.into_iter().map(|entry| (table.indexes[entry.index], entry.key)));
        } else {
            // A corrupt row cannot say where its entries are, but it must be possible to be rid of it.
            for &family in &table.indexes {
                let mut all = self.iterate(family, (Vec::new(), None));
                while let Some((entry, owner)) = all.next()? {
                    entries.extend((owner == key).then(|| (family, entry.to_vec())));
                }
            }
        }
        Ok(Outgoing { value: if table.table().cdc { value.to_vec() } else { Vec::new() }, entries })
    }
}

impl Source for RocksTransaction<'_> {
    type Rows<'r>
        = RocksRows<'r>
    where
        Self: 'r;

    fn table(&self, table: usize) -> &Table {
        self.moment.table(table)
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        self.moment.encoded_row(table, key)
    }

    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        self.moment.visit_row(table, key, visit)
    }

    fn visit_rows<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        self.moment.visit_rows(table, keys, visit)
    }

    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        self.moment.visit_unique(table, index, value, visit)
    }

    fn rows(&self) -> Result<RocksRows<'_>> {
        self.moment.rows()
    }
}
