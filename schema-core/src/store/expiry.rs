//! Writes to tables whose rows expire. Backends see only ordinary deletes, so both log the same ones.

use std::time::SystemTime;

use super::paging::{first_readable, next_readable};
use crate::backend::{Op, Query, Rows, Source, Span, Writes};
use crate::codec::KeyBuf;
use crate::deadline::has_passed;
use crate::{Descriptor, Error, Result};

/// The expired rows that each put removes beside those in its way. With more than one, a backlog shrinks.
const PURGED_PER_PUT: usize = 2;

pub(super) const fn any_expires(tables: &[&Descriptor]) -> bool {
    let mut at = 0;
    while at < tables.len() && tables[at].expiry.is_none() {
        at += 1;
    }
    at < tables.len()
}

/// Whether a write must first look for expired rows.
pub(super) fn concerns(tables: &[&Descriptor], op: Op<'_>) -> bool {
    matches!(op, Op::Put { table, .. } if tables[table].expiry.is_some())
}

/// One transaction's view of expiry.
pub(super) struct Purger {
    tables: &'static [&'static Descriptor],
    pub now: SystemTime,
    /// The number of puts to each table, up to the last that expires and has had one.
    puts: Vec<usize>,
}

impl Purger {
    pub(super) fn new(tables: &'static [&'static Descriptor], now: SystemTime) -> Self {
        Self { tables, now, puts: Vec::new() }
    }

    /// Applies a write, once the expired rows that it would collide with are gone.
    #[inline]
    pub(super) fn apply(&mut self, writes: &mut impl Writes, op: Op<'_>) -> Result<()> {
        match op {
            Op::Put { table, key, value, .. } if concerns(self.tables, op) => {
                let expired = self.collisions(writes, table, key, value)?;
                if expired.is_empty() {
                    writes.apply(op)?;
                } else {
                    writes.attempt(|writes| {
                        delete_all(writes, table, &expired).and_then(|()| writes.apply(op))
                    })?;
                }
                self.puts.resize(self.puts.len().max(table + 1), 0);
                self.puts[table] += 1;
                Ok(())
            }
            _ => writes.apply(op),
        }
    }

    /// Removes the share of expired rows that the transaction's puts owe.
    #[inline]
    pub(super) fn finish(&self, writes: &mut impl Writes) -> Result<()> {
        let mut owed = self.puts.iter().enumerate().filter(|(_, puts)| **puts > 0);
        owed.try_for_each(|(table, puts)| self.purge(writes, table, puts * PURGED_PER_PUT).map(drop))
    }

    /// Deletes up to `most` expired rows, the oldest first. Returns how many.
    pub(super) fn purge(&self, writes: &mut impl Writes, table: usize, most: usize) -> Result<usize> {
        let index = Some(self.tables[table].indexes.len() - 1);
        let may_be_none = writes.table(table).ordered(index).any(|column| column.shape.is_nullable());
        let span = if may_be_none { Span::with_value() } else { Span::default() };
        let mut expired = Vec::new();
        let mut rows = writes.rows()?;
        rows.start(&Query { table, index, span, reverse: false })?;
        while expired.len() < most
            && let Some(position) = next_readable(&mut rows)?
        {
            match self.judge(writes, table, &position.key)? {
                Verdict::Expired => expired.push(position.key),
                Verdict::Live => break,
                Verdict::Unreadable => {}
            }
        }
        drop(rows);
        delete_all(writes, table, &expired).map(|()| expired.len())
    }

    /// The keys of the expired rows that have this row's key or one of its unique values.
    fn collisions(&self, source: &impl Source, at: usize, key: &[u8], value: &[u8]) -> Result<Vec<KeyBuf>> {
        let table = source.table(at);
        let mut expired = Vec::new();
        if self.judge(source, at, key)? == Verdict::Expired {
            expired.push(KeyBuf::from(key));
        }
        if !table.indexes.iter().any(|index| index.unique) {
            return Ok(expired);
        }
        let values = table.index_values(key, value).map_err(|error| table.unstorable(error))?;
        for value in values.iter().filter(|value| value.exclusive) {
            let index = Some(value.index);
            let span = Span::within(&value.bytes, table.ordered(index).count(), false);
            if let Some(owner) =
                first_readable(source.rows()?, &Query { table: at, index, span, reverse: false })?
                && owner.key[..] != *key
                && !expired.contains(&owner.key)
                && self.judge(source, at, &owner.key)? == Verdict::Expired
            {
                expired.push(owner.key);
            }
        }
        Ok(expired)
    }

    fn judge(&self, source: &impl Source, table: usize, key: &[u8]) -> Result<Verdict> {
        let expiry = self.tables[table].expiry.as_ref().expect("the table's rows expire");
        let row = match source.encoded_row(table, key) {
            Ok(Some(row)) => row,
            Ok(None) | Err(Error::Corrupt { .. }) => return Ok(Verdict::Unreadable),
            Err(error) => return Err(error),
        };
        Ok(match (expiry.deadline)(&row) {
            Ok(deadline) if has_passed(deadline, self.now) => Verdict::Expired,
            Ok(_) => Verdict::Live,
            Err(_) => Verdict::Unreadable,
        })
    }
}

#[derive(PartialEq)]
enum Verdict {
    Live,
    Expired,
    /// Missing or corrupt. A corrupt row is kept, and holds up nothing.
    Unreadable,
}

fn delete_all(writes: &mut impl Writes, table: usize, keys: &[KeyBuf]) -> Result<()> {
    keys.iter().try_for_each(|key| writes.apply(Op::Delete { table, key }))
}
