//! A scan: a session, and the queries that are running on it.

use maybe_owned::MaybeOwned;
use rusqlite::Row;
use schema_core::Result;
use schema_core::backend::{Position, Query, Rows, Visit};

use super::link::{Fixed, Running, Wanted};
use super::segments::{self, Segments};
use super::session::Session;
use super::statements::{Purpose, Statements};
use crate::sql;

/// A scan in progress.
pub struct SqliteRows<'a> {
    /// The scan's own, with no transaction open; or a borrowed snapshot or transaction.
    session: MaybeOwned<'a, Session<'a>>,
    /// An unfinished statement keeps a snapshot open as a transaction would, without a `BEGIN` and a `ROLLBACK`.
    pin: Option<Running>,
    segment: Option<Running>,
    /// The segments still to read, the next one last.
    waiting: Segments,
    table: usize,
    index: Option<usize>,
    reverse: bool,
}

impl<'a> SqliteRows<'a> {
    pub(super) fn new(session: MaybeOwned<'a, Session<'a>>) -> Result<Self> {
        let waiting = Segments::new();
        let mut rows =
            Self { session, pin: None, segment: None, waiting, table: 0, index: None, reverse: false };
        if let MaybeOwned::Owned(session) = &rows.session {
            let link = session.connection();
            let engine = session.engine;
            let pin = rows.pin.insert(link.start(Wanted::Fixed(Fixed::Pin), |_| Ok(()))?);
            link.step(pin, |row| engine.guard.check_after(row.as_ref(), link, &engine.tables))?;
        }
        Ok(rows)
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
                let table = &self.session.engine.tables[self.table];
                if let Some(found) = self.session.connection().step(running, |row| read(table, row))? {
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
        let scan = self.session.engine.statement(self.table, scan);
        let link = self.session.connection();
        self.segment = Some(link.start(scan, |statement| sql::bind_all(statement, &segment.parameters))?);
        Ok(true)
    }

    fn stop_segment(&mut self) {
        if let Some(running) = self.segment.take() {
            self.session.connection().stop(running);
        }
    }
}

impl Drop for SqliteRows<'_> {
    fn drop(&mut self) {
        self.stop_segment();
        if let Some(pin) = self.pin.take() {
            self.session.connection().stop(pin);
        }
    }
}

impl Rows for SqliteRows<'_> {
    fn start(&mut self, query: &Query) -> Result<()> {
        self.stop_segment();
        (self.table, self.index, self.reverse) = (query.table, query.index, query.reverse);
        let table = self.session.engine.tables[query.table].table();
        self.waiting = segments::of_span(table, query.index, &query.span)?;
        if !query.reverse {
            self.waiting.reverse();
        }
        Ok(())
    }

    #[inline]
    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>> {
        self.step(V::KEYS_ONLY, |table, row| table.visit(row, visit))
    }

    fn next_position(&mut self) -> Result<Option<Position>> {
        let index = self.index;
        self.step(index.is_none(), |table, row| table.position(row, index))
    }
}
