//! A store's connection, which keeps its statements by what they are for.
//!
//! rusqlite keeps them by their text, at 1,400 instructions a use. That is a quarter of a get in a transaction, and
//! a scan would have to put its text together each time.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use rusqlite::{Connection, PrepFlags, Row, Statement};
use schema_core::Result;
use slab::Slab;

use super::statements::{Purpose, Statements};
use crate::sql::OrFail;

/// A statement that names no table.
#[derive(Clone, Copy)]
pub(super) enum Fixed {
    BeginRead,
    BeginWrite,
    Commit,
    Rollback,
    SchemaVersion,
    /// It opens no table, but makes SQLite load a changed schema as reading one does.
    Pin,
}

impl Fixed {
    fn sql(self) -> &'static str {
        match self {
            Self::BeginRead => "BEGIN",
            Self::BeginWrite => "BEGIN IMMEDIATE",
            Self::Commit => "COMMIT",
            Self::Rollback => "ROLLBACK",
            Self::SchemaVersion => "PRAGMA schema_version",
            Self::Pin => "SELECT (SELECT 1 FROM sqlite_master WHERE 0)",
        }
    }
}

/// A statement, named without its text.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'t> {
    Fixed(Fixed),
    /// With the table's position in the catalog.
    Of(usize, &'t Statements, Purpose),
}

impl Wanted<'_> {
    #[cold]
    fn compile(self, connection: &Connection) -> Result<Box<Statement<'_>>> {
        let sql = match self {
            Self::Fixed(fixed) => fixed.sql().into(),
            Self::Of(_, table, purpose) => table.sql(purpose),
        };
        connection.prepare_with_flags(&sql, PrepFlags::SQLITE_PREPARE_PERSISTENT).map(Box::new).or_fail()
    }
}

/// A statement is taken out of its slot while it is used, since the caller's code may run meanwhile and want it too.
type Slot<'c> = Option<Box<Statement<'c>>>;

#[derive(Default)]
struct Cache<'c> {
    /// The slot of each fixed statement, and of those of each table.
    fixed: [Option<usize>; Fixed::Pin as usize + 1],
    tables: Vec<Vec<(Purpose, usize)>>,
    slots: Slab<Slot<'c>>,
}

impl Cache<'_> {
    #[inline]
    fn slot(&mut self, wanted: Wanted<'_>) -> usize {
        match wanted {
            Wanted::Fixed(fixed) => {
                *self.fixed[fixed as usize].get_or_insert_with(|| self.slots.insert(None))
            }
            Wanted::Of(table, _, purpose) => {
                if self.tables.len() <= table {
                    self.tables.resize(table + 1, Vec::new());
                }
                let known = &mut self.tables[table];
                let found = known.iter().find(|(other, _)| *other == purpose).map(|(_, slot)| *slot);
                found.unwrap_or_else(|| known.push_mut((purpose, self.slots.insert(None))).1)
            }
        }
    }
}

type Shared<'c> = RefCell<Cache<'c>>;

self_cell::self_cell!(
    struct Cached {
        owner: Connection,
        #[not_covariant]
        dependent: Shared,
    }
);

/// A connection and its statements.
pub struct Link(Cached);

#[allow(unsafe_code, reason = "a link passes between threads, and a statement alone may not")]
// SAFETY: a statement is not `Send` only because its connection could stay behind. These move with theirs, which is
// `Send`, and none is lent for longer than the link is borrowed.
unsafe impl Send for Link {}

/// A query that is read a row at a time. It must be given to [`Link::stop`].
pub(super) struct Running {
    slot: usize,
    /// The slot that its statement goes back to.
    home: usize,
}

impl Link {
    pub(super) fn new(connection: Connection) -> Self {
        Self(Cached::new(connection, |_| RefCell::default()))
    }

    /// Runs a statement that has no parameters and no rows.
    #[inline]
    pub(super) fn execute(&self, fixed: Fixed) -> Result<()> {
        self.with(Wanted::Fixed(fixed), |statement| statement.raw_execute().or_fail().map(drop))
    }

    /// Lends a statement, which has the parameters of its last use.
    #[inline]
    pub(super) fn with<R>(
        &self,
        wanted: Wanted<'_>,
        work: impl FnOnce(&mut Statement<'_>) -> Result<R>,
    ) -> Result<R> {
        self.lend(self.prepare(wanted)?, work)
    }

    /// Starts a query, once `bind` has given it its parameters.
    pub(super) fn start(
        &self,
        wanted: Wanted<'_>,
        bind: impl FnOnce(&mut Statement<'_>) -> Result<()>,
    ) -> Result<Running> {
        let home = self.prepare(wanted)?;
        self.lend(home, bind)?;
        self.0.with_dependent(|_, cache| {
            let slots = &mut cache.borrow_mut().slots;
            let statement = slots[home].take();
            Ok(Running { slot: slots.insert(statement), home })
        })
    }

    /// What `read` makes of the next row. After the last one or an error of SQLite's, the query would start over.
    #[inline]
    pub(super) fn step<R>(
        &self,
        running: &Running,
        read: impl FnOnce(&Row<'_>) -> Result<R>,
    ) -> Result<Option<R>> {
        // Dropping the rows would end the query.
        self.lend(running.slot, |statement| {
            ManuallyDrop::new(statement.raw_query()).next().or_fail()?.map(read).transpose()
        })
    }

    #[allow(clippy::needless_pass_by_value, reason = "its slot may go to another")]
    pub(super) fn stop(&self, running: Running) {
        self.0.with_dependent(|_, cache| {
            let slots = &mut cache.borrow_mut().slots;
            let mut statement = slots.remove(running.slot).expect("it is not lent");
            drop(statement.raw_query());
            slots[running.home] = Some(statement);
        });
    }

    /// Compiles a statement unless it is cached, and returns its slot.
    #[inline]
    fn prepare(&self, wanted: Wanted<'_>) -> Result<usize> {
        self.0.with_dependent(|connection, shared| {
            let mut shared = shared.borrow_mut();
            let slot = shared.slot(wanted);
            if shared.slots[slot].is_none() {
                shared.slots[slot] = Some(wanted.compile(connection)?);
            }
            Ok(slot)
        })
    }

    #[inline]
    fn lend<R>(&self, slot: usize, work: impl FnOnce(&mut Statement<'_>) -> Result<R>) -> Result<R> {
        self.0.with_dependent(|_, cache| {
            let taken = cache.borrow_mut().slots[slot].take().expect("it is prepared, and not lent twice");
            work(&mut std::mem::DropGuard::new(taken, |statement| {
                cache.borrow_mut().slots[slot] = Some(statement);
            }))
        })
    }
}

impl Deref for Link {
    type Target = Connection;

    #[inline]
    fn deref(&self) -> &Connection {
        self.0.borrow_owner()
    }
}
