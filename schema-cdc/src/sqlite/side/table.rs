//! Keeping one table's entries in step with its rows.

use rusqlite::{Row, Statement};
use schema_core::backend::IndexValue;
use schema_core::codec::KeyBuf;
use schema_core::{Error, Result};

use crate::sql::OrFail;
use crate::sqlite::link::{Link, Wanted};
use crate::sqlite::side_sql::{SideSql, side_indexes};
use crate::sqlite::statements::{Purpose, Statements};

/// A table that has side tables, on one connection.
#[derive(Clone, Copy)]
pub(in crate::sqlite) struct Side<'a> {
    pub link: &'a Link,
    /// The table's position in the catalog.
    pub at: usize,
    pub table: &'a Statements,
}

/// A row's values under the indexes that are kept in side tables.
pub(super) fn side_values(table: &Statements, key: &[u8], value: &[u8]) -> Result<Vec<IndexValue>> {
    let table = table.table();
    let mut values = table.index_values(key, value).map_err(|error| table.unstorable(error))?;
    values.retain(|value| !table.indexes[value.index].is_native_to_sql());
    Ok(values)
}

pub(super) fn entry(value: &IndexValue, key: &[u8]) -> KeyBuf {
    let mut entry = value.bytes.clone();
    entry.extend_from_slice_copy(key);
    entry
}

/// The keys of the rows that an index lists under a value. `scan` is a forward [`SideSql::Scan`] with no end.
pub(super) fn owners(scan: &mut Statement<'_>, value: &IndexValue) -> Result<Vec<KeyBuf>> {
    let mut owners = Vec::new();
    let mut entries = scan.query([&value.bytes[..]]).or_fail()?;
    while let Some((entry, key)) = entries.next().or_fail()?.map(read_entry).transpose()?
        && entry.starts_with(&value.bytes)
    {
        owners.push(key);
    }
    Ok(owners)
}

/// An entry and its row's key.
pub(super) fn read_entry(row: &Row<'_>) -> Result<(KeyBuf, KeyBuf)> {
    let blob = |at| Ok(KeyBuf::from(row.get_ref(at)?.as_blob()?));
    blob(0).and_then(|entry| Ok((entry, blob(1)?))).or_fail()
}

impl<'a> Side<'a> {
    pub(super) fn statement(self, sql: SideSql) -> Wanted<'a> {
        Wanted::Of(self.at, self.table, Purpose::Side(sql))
    }

    fn execute(self, sql: SideSql, parameters: impl rusqlite::Params) -> Result<()> {
        self.link.with(self.statement(sql), |statement| statement.execute(parameters).or_fail().map(drop))
    }

    /// What `read` makes of the row with this key. An entry may outlive its row: `REPLACE` fires no trigger for
    /// the rows that it deletes.
    pub(super) fn with_row<R>(
        self,
        key: &[u8],
        keys_only: bool,
        read: impl FnOnce(&Row<'_>) -> Result<R>,
    ) -> Result<Option<R>> {
        self.link.with(Wanted::Of(self.at, self.table, Purpose::Get { keys_only }), |statement| {
            self.table.bind_key(statement, key)?;
            statement.raw_query().next().or_fail()?.map(read).transpose()
        })
    }

    /// Hands `take` the key and the values of each stale row, and returns how many there are. A row that is gone,
    /// or does not decode, has no values.
    pub(super) fn each_stale(
        self,
        mut take: impl FnMut(KeyBuf, Vec<IndexValue>) -> Result<()>,
    ) -> Result<usize> {
        self.link.with(self.statement(SideSql::Stale), |statement| {
            let mut count = 0;
            let mut stale = statement.raw_query();
            while let Some(row) = stale.next().or_fail()? {
                count += 1;
                let Ok(position) = self.table.position(row, None) else { continue };
                let values = self.with_row(&position.key, false, |row| {
                    Ok(self
                        .table
                        .encode(row)
                        .and_then(|row| side_values(self.table, &row.key, &row.value))
                        .ok())
                })?;
                take(position.key, values.flatten().unwrap_or_default())?;
            }
            Ok(count)
        })
    }

    /// Stores the entries of the stale rows.
    pub(in crate::sqlite) fn refresh(self) -> Result<()> {
        let count = self.each_stale(|key, values| {
            side_indexes(&self.table.placement)
                .try_for_each(|index| self.execute(SideSql::Remove(index), [&key[..]]))?;
            values.iter().try_for_each(|value| {
                self.execute(SideSql::Add(value.index), [&entry(value, &key)[..], &key[..]])
            })
        })?;
        if count == 0 { Ok(()) } else { self.execute(SideSql::ClearStale, []) }
    }

    /// Fails if a side table cannot take the row. Uniqueness is no SQL constraint here, since a duplicate that
    /// another program wrote would then fail every refresh.
    pub(in crate::sqlite) fn admit(self, key: &[u8], value: &[u8], replace: bool) -> Result<()> {
        let mut values = side_values(self.table, key, value)?;
        values.retain(|value| value.exclusive);
        if !values.is_empty() {
            self.refresh()?;
        }
        for unique in values {
            if let Some(violation) = self.violation(key, &unique)? {
                let earlier = self.table.conflict(self.link, key, value, replace, unique.index)?;
                return Err(earlier.unwrap_or(violation));
            }
        }
        Ok(())
    }

    fn violation(self, key: &[u8], value: &IndexValue) -> Result<Option<Error>> {
        let scan = SideSql::Scan { index: value.index, has_end: false, reverse: false };
        for owner in self.link.with(self.statement(scan), |scan| owners(scan, value))? {
            if owner[..] != *key && self.with_row(&owner, true, |_| Ok(()))?.is_some() {
                return Ok(Some(self.table.table().unique_violation(value.index, &value.bytes)));
            }
        }
        Ok(None)
    }
}
