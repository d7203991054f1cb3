//! A scan of a side table, with the entries of stale rows laid over it.

use std::collections::BTreeSet;

use rusqlite::Row;
use schema_core::Result;
use schema_core::backend::{Position, Span};
use schema_core::codec::KeyBuf;

use super::table::{Side, entry, read_entry};
use crate::sql::OrFail;
use crate::sqlite::link::{Link, Running};
use crate::sqlite::side_sql::SideSql;

/// It must be given to [`SideRows::stop`].
#[derive(Default)]
pub(in crate::sqlite) struct SideRows {
    stored: Option<Running>,
    /// An entry that was read from `stored`, and is not yet due.
    waiting: Option<(KeyBuf, KeyBuf)>,
    /// The keys of the rows whose stored entries do not count.
    stale: BTreeSet<KeyBuf>,
    /// Their true entries, the next one last.
    computed: Vec<(KeyBuf, KeyBuf)>,
    reverse: bool,
}

impl SideRows {
    pub(in crate::sqlite) fn start(side: Side<'_>, index: usize, span: &Span, reverse: bool) -> Result<Self> {
        let mut rows = Self { reverse, ..Self::default() };
        let Some((start, end)) = span.byte_range() else { return Ok(rows) };
        let is_inside =
            |entry: &KeyBuf| start[..] <= entry[..] && end.as_ref().is_none_or(|end| entry[..] < end[..]);
        side.each_stale(|key, values| {
            let entries = values.iter().filter(|value| value.index == index).map(|value| entry(value, &key));
            if rows.stale.insert(key.clone()) {
                rows.computed.extend(entries.filter(is_inside).map(|entry| (entry, key.clone())));
            }
            Ok(())
        })?;
        rows.computed.sort_unstable();
        if !reverse {
            rows.computed.reverse();
        }
        let select = side.statement(SideSql::Scan { index, has_end: end.is_some(), reverse });
        rows.stored = Some(side.link.start(select, |statement| {
            statement.raw_bind_parameter(1, &start).or_fail()?;
            end.as_ref().map_or(Ok(()), |end| statement.raw_bind_parameter(2, end).or_fail())
        })?);
        Ok(rows)
    }

    /// Where the next row stands, and what `read` makes of it.
    pub(in crate::sqlite) fn next<R>(
        &mut self,
        side: Side<'_>,
        keys_only: bool,
        mut read: impl FnMut(&Row<'_>) -> Result<R>,
    ) -> Result<Option<(Position, R)>> {
        while let Some((entry, key)) = self.next_entry(side.link)? {
            if let Some(output) = side.with_row(&key, keys_only, &mut read)? {
                return Ok(Some((Position { entry, key }, output)));
            }
        }
        Ok(None)
    }

    fn next_entry(&mut self, link: &Link) -> Result<Option<(KeyBuf, KeyBuf)>> {
        while self.waiting.is_none()
            && let Some(stored) = &self.stored
        {
            match link.step(stored, read_entry)? {
                Some(found) => self.waiting = Some(found).filter(|(_, key)| !self.stale.contains(key)),
                None => self.stop(link),
            }
        }
        let is_due = |computed: &mut (KeyBuf, KeyBuf)| {
            self.waiting.as_ref().is_none_or(|stored| (*computed < *stored) != self.reverse)
        };
        Ok(self.computed.pop_if(is_due).or_else(|| self.waiting.take()))
    }

    pub(in crate::sqlite) fn stop(&mut self, link: &Link) {
        if let Some(stored) = self.stored.take() {
            link.stop(stored);
        }
    }
}
