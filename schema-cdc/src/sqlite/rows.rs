//! A scan: a connection, and the queries that are running on it.

use std::ops::Deref;

use rusqlite::Row;
use schema_core::Result;
use schema_core::backend::{Position, Query, Rows, Span, Visit};

use super::file::Sqlite;
use super::link::{Fixed, Link, Running, Wanted};
use super::segments::{self, Segments};
use super::session::Pooled;
use super::side::{Side, SideRows};
use super::statements::{Purpose, Statements};
use crate::sql;

/// A scan in progress.
pub struct SqliteRows<'a, L: Deref<Target = Link>> {
    engine: &'a Sqlite,
    /// The scan's own, with no transaction open; or that of a snapshot or a transaction.
    link: L,
    /// An unfinished statement keeps a snapshot open as a transaction would, without a `BEGIN` and a `ROLLBACK`.
    pin: Option<Running>,
    segment: Option<Running>,
    /// The segments still to read, the next one last.
    waiting: Segments,
    /// In place of segments, if the index is kept in a side table.
    side: Option<Box<SideRows>>,
    table: usize,
    index: Option<usize>,
    reverse: bool,
}

impl<'a> SqliteRows<'a, Pooled<'a>> {
    /// A scan of the file as it is now, on a connection of its own.
    pub(super) fn pinned(engine: &'a Sqlite) -> Result<Self> {
        let mut rows = Self::new(engine, Pooled::take(engine)?);
        let link = &*rows.link;
        let pin = rows.pin.insert(link.start(Wanted::Fixed(Fixed::Pin), |_| Ok(()))?);
        link.step(pin, |row| engine.guard.check_after(row.as_ref(), link, &engine.tables))?;
        Ok(rows)
    }
}

impl<'a, L: Deref<Target = Link>> SqliteRows<'a, L> {
    pub(super) fn new(engine: &'a Sqlite, link: L) -> Self {
        let waiting = Segments::new();
        Self {
            engine,
            link,
            pin: None,
            segment: None,
            waiting,
            side: None,
            table: 0,
            index: None,
            reverse: false,
        }
    }

    /// Visits the first row that has this value under an index.
    pub(super) fn first_with<V: Visit>(
        mut self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        let fields = self.engine.tables[table].table().ordered(Some(index)).count();
        self.start(&Query {
            table,
            index: Some(index),
            span: Span::within(value, fields, false),
            reverse: false,
        })?;
        self.next(visit)
    }

    /// What `read` makes of the next row.
    #[inline]
    fn step<R>(
        &mut self,
        keys_only: bool,
        mut read: impl FnMut(&Statements, &Row<'_>) -> Result<R>,
    ) -> Result<Option<R>> {
        loop {
            if let Some(running) = &self.segment {
                let table = &self.engine.tables[self.table];
                if let Some(found) = self.link.step(running, |row| read(table, row))? {
                    return Ok(Some(found));
                }
            }
            if !self.advance(keys_only)? {
                return Ok(None);
            }
        }
    }

    /// Moves on to the next segment, if there is one.
    fn advance(&mut self, keys_only: bool) -> Result<bool> {
        self.stop_segment();
        let Some(segment) = self.waiting.pop() else { return Ok(false) };
        let scan = Purpose::Scan {
            index: self.index,
            condition: segment.condition,
            reverse: self.reverse,
            keys_only,
        };
        let scan = self.engine.statement(self.table, scan);
        let link = &*self.link;
        self.segment = Some(link.start(scan, |statement| sql::bind_all(statement, &segment.parameters))?);
        Ok(true)
    }

    fn stop_segment(&mut self) {
        if let Some(mut side) = self.side.take() {
            side.stop(&self.link);
        }
        if let Some(running) = self.segment.take() {
            self.link.stop(running);
        }
    }
}

impl<L: Deref<Target = Link>> Drop for SqliteRows<'_, L> {
    fn drop(&mut self) {
        self.stop_segment();
        if let Some(pin) = self.pin.take() {
            self.link.stop(pin);
        }
    }
}

impl<L: Deref<Target = Link>> Rows for SqliteRows<'_, L> {
    fn start(&mut self, query: &Query) -> Result<()> {
        self.stop_segment();
        (self.table, self.index, self.reverse) = (query.table, query.index, query.reverse);
        let table = self.engine.tables[query.table].table();
        if let Some(index) = query.index.filter(|index| !table.indexes[*index].is_native_to_sql()) {
            let side = Side { link: &self.link, at: self.table, table: &self.engine.tables[self.table] };
            self.side = Some(Box::new(SideRows::start(side, index, &query.span, query.reverse)?));
            return Ok(());
        }
        self.waiting = segments::of_span(table, query.index, &query.span)?;
        if !query.reverse {
            self.waiting.reverse();
        }
        Ok(())
    }

    #[inline]
    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>> {
        if let Some(rows) = &mut self.side {
            let side = Side { link: &self.link, at: self.table, table: &self.engine.tables[self.table] };
            let found = rows.next(side, V::KEYS_ONLY, |row| side.table.visit(row, visit))?;
            return Ok(found.map(|(_, output)| output));
        }
        self.step(V::KEYS_ONLY, |table, row| table.visit(row, visit))
    }

    fn next_position(&mut self) -> Result<Option<Position>> {
        if let Some(rows) = &mut self.side {
            let side = Side { link: &self.link, at: self.table, table: &self.engine.tables[self.table] };
            return Ok(rows.next(side, true, |_| Ok(()))?.map(|(position, ())| position));
        }
        let index = self.index;
        self.step(index.is_none(), |table, row| table.position(row, index))
    }
}
