//! A scan: a connection, its statement and that statement's rows, owned together.

use rusqlite::CachedStatement;
use schema_core::Result;
use schema_core::backend::{Query, Rows, Visit};
use self_cell::{MutBorrow, self_cell};

use super::segments::{self, Segment};
use super::session::Session;
use super::statements::Statements;
use crate::sql::{self, OrFail};

pub(super) enum Shared<'a> {
    Owned(Session<'a>),
    Borrowed(&'a Session<'a>),
}

impl<'a> Shared<'a> {
    fn get(&self) -> &Session<'a> {
        match self {
            Self::Owned(session) => session,
            Self::Borrowed(session) => session,
        }
    }
}

type Stepping<'s> = rusqlite::Rows<'s>;

self_cell!(
    struct Running<'c> {
        owner: MutBorrow<CachedStatement<'c>>,
        #[not_covariant]
        dependent: Stepping,
    }
);

type MaybeRunning<'c> = Option<Running<'c>>;

self_cell!(
    struct Connected<'a> {
        owner: Shared<'a>,
        #[not_covariant]
        dependent: MaybeRunning,
    }
);

/// A scan in progress.
pub struct SqliteRows<'a> {
    connected: Connected<'a>,
    table: Option<&'a Statements>,
    /// The segments still to read, the next one last. Each condition is a whole query.
    waiting: Vec<Segment>,
}

impl<'a> SqliteRows<'a> {
    pub(super) fn new(session: Shared<'a>) -> Self {
        Self { connected: Connected::new(session, |_| None), table: None, waiting: Vec::new() }
    }
}

impl Rows for SqliteRows<'_> {
    fn start(&mut self, query: &Query, keys_only: bool) -> Result<()> {
        let table = &self.connected.borrow_owner().get().engine.tables[query.table];
        let order = table.order(query.index, query.reverse);
        self.waiting = segments::of_span(table.table(), query.index, &query.span)?;
        for segment in &mut self.waiting {
            segment.condition = [table.select(keys_only), &segment.condition, order].concat();
        }
        if !query.reverse {
            self.waiting.reverse();
        }
        self.table = Some(table);
        self.connected.with_dependent_mut(|_, running| *running = None);
        Ok(())
    }

    #[inline]
    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>> {
        let Some(table) = self.table else { return Ok(None) };
        self.connected.with_dependent_mut(|session, running| {
            loop {
                if let Some(running) = running {
                    let found = running.with_dependent_mut(|_, rows| {
                        rows.next().or_fail()?.map(|row| table.visit(row, visit)).transpose()
                    });
                    if !matches!(found, Ok(None)) {
                        return found;
                    }
                }
                *running = None;
                let Some(segment) = self.waiting.pop() else { return Ok(None) };
                let mut statement =
                    session.get().connection().prepare_cached(&segment.condition).or_fail()?;
                sql::bind_all(&mut statement, &segment.parameters)?;
                *running = Some(Running::new(MutBorrow::new(statement), |statement| {
                    statement.borrow_mut().raw_query()
                }));
            }
        })
    }
}
