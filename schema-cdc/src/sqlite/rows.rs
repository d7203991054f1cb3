//! A scan: a connection, its statement and that statement's rows, owned together.

use maybe_owned::MaybeOwned;
use rusqlite::CachedStatement;
use schema_core::backend::{Query, Rows, Visit};
use schema_core::{Error, Result};
use self_cell::{MutBorrow, self_cell};

use super::segments::{self, Segment};
use super::session::Session;
use super::statements::Statements;
use crate::sql::{self, OrFail};

/// A session of the scan's own, with no transaction open; or a borrowed snapshot or transaction.
type Shared<'a> = MaybeOwned<'a, Session<'a>>;

type Stepping<'s> = rusqlite::Rows<'s>;

self_cell!(
    struct Running<'c> {
        owner: MutBorrow<CachedStatement<'c>>,
        #[not_covariant]
        dependent: Stepping,
    }
);

impl<'c> Running<'c> {
    fn new_query(statement: CachedStatement<'c>) -> Self {
        Self::new(MutBorrow::new(statement), |statement| statement.borrow_mut().raw_query())
    }
}

struct Reading<'c> {
    segment: Option<Running<'c>>,
    _pin: Option<Running<'c>>,
}

/// An unfinished statement holds the moment as a transaction would, without a `BEGIN` and a `ROLLBACK`. It must
/// read a table, which makes SQLite load a changed schema first: it cannot while a statement runs.
fn pin<'c>(session: &'c Session<'_>) -> Result<Running<'c>> {
    let (connection, engine) = (session.connection(), session.engine);
    let mut pin = Running::new_query(connection.prepare_cached("SELECT 1 FROM sqlite_master").or_fail()?);
    pin.with_dependent_mut(|_, rows| {
        rows.next().or_fail()?;
        let statement = rows.as_ref().ok_or_else(|| Error::Engine("the file has no tables".into()))?;
        engine.guard.check_after(statement, false, connection, &engine.tables)
    })?;
    Ok(pin)
}

self_cell!(
    struct Connected<'a> {
        owner: Shared<'a>,
        #[not_covariant]
        dependent: Reading,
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
    pub(super) fn new(session: Shared<'a>) -> Result<Self> {
        let connected = Connected::try_new(session, |session| {
            let pin = if let Shared::Owned(session) = session { pin(session).map(Some) } else { Ok(None) };
            pin.map(|pin| Reading { segment: None, _pin: pin })
        })?;
        Ok(Self { connected, table: None, waiting: Vec::new() })
    }
}

impl Rows for SqliteRows<'_> {
    fn start(&mut self, query: &Query, keys_only: bool) -> Result<()> {
        let table = &self.connected.borrow_owner().engine.tables[query.table];
        let order = table.order(query.index, query.reverse);
        self.waiting = segments::of_span(table.table(), query.index, &query.span)?;
        for segment in &mut self.waiting {
            segment.condition = [table.select(keys_only), &segment.condition, order].concat();
        }
        if !query.reverse {
            self.waiting.reverse();
        }
        self.table = Some(table);
        self.connected.with_dependent_mut(|_, reading| reading.segment = None);
        Ok(())
    }

    #[inline]
    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>> {
        let Some(table) = self.table else { return Ok(None) };
        self.connected.with_dependent_mut(|session, Reading { segment: running, .. }| {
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
                let mut statement = session.connection().prepare_cached(&segment.condition).or_fail()?;
                sql::bind_all(&mut statement, &segment.parameters)?;
                *running = Some(Running::new_query(statement));
            }
        })
    }
}
