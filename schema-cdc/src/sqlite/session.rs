//! One connection in use: a single read, a snapshot or a transaction.

use std::ops::Deref;

use schema_core::Result;
use schema_core::backend::{Visit, WriterGuard};

use super::file::Sqlite;
use super::link::{Fixed, Link};

/// A connection, which goes back to the engine with no transaction open.
pub struct Session<'a> {
    pub(super) engine: &'a Sqlite,
    lent: Lent<'a>,
}

enum Lent<'a> {
    Reader(Pooled<'a>),
    Writer(WriterGuard<'a, Link>),
}

impl<'a> Session<'a> {
    #[inline]
    pub(super) fn reader(engine: &'a Sqlite) -> Result<Self> {
        Ok(Self { engine, lent: Lent::Reader(Pooled::take(engine)?) })
    }

    /// For one lookup. Each commit empties the other connections' page caches, so the writer's is used if it is
    /// idle, and if none of the caller's code will run meanwhile.
    #[inline]
    pub(super) fn brief<V: Visit>(engine: &'a Sqlite, table: usize) -> Result<Self> {
        let is_all_ours = (V::MAY_ALLOCATE || V::KEYS_ONLY) && !engine.tables[table].has_user_codec;
        match is_all_ours.then(|| engine.idle_writer()).flatten() {
            Some(writer) => Ok(Self { engine, lent: Lent::Writer(writer) }),
            None => Self::reader(engine),
        }
    }

    pub(super) fn writer(engine: &'a Sqlite) -> Result<Self> {
        Ok(Self { engine, lent: Lent::Writer(engine.lock_writer()?) })
    }

    #[inline]
    pub(super) fn connection(&self) -> &Link {
        match &self.lent {
            Lent::Reader(reader) => reader,
            Lent::Writer(writer) => writer,
        }
    }

    /// Opens a transaction. `BEGIN` alone takes no snapshot; the guard's read does.
    pub(super) fn begin(self, begin: Fixed) -> Result<Self> {
        self.connection().execute(begin)?;
        self.engine.guard.check(self.connection(), &self.engine.tables).map(|()| self)
    }

    /// Lets the next writer in before waiting for the disk, so that they can share a sync.
    pub(super) fn finish_write(self) -> Result<()> {
        let engine = self.engine;
        engine.writing()?.bound_wal(self.connection());
        drop(self);
        engine.make_durable()
    }
}

impl Drop for Session<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.connection().is_autocommit() {
            // As `sql::roll_back`, with a statement that is quicker to find.
            let _ = self.connection().execute(Fixed::Rollback);
        }
    }
}

/// A reader's connection, which goes back to the pool. Unlike the writer's, it may pass to another thread.
pub struct Pooled<'a> {
    engine: &'a Sqlite,
    /// `None` only while being dropped.
    link: Option<Link>,
}

impl<'a> Pooled<'a> {
    #[inline]
    pub(super) fn take(engine: &'a Sqlite) -> Result<Self> {
        Ok(Self { engine, link: Some(engine.take_reader()?) })
    }
}

impl Deref for Pooled<'_> {
    type Target = Link;

    #[inline]
    fn deref(&self) -> &Link {
        self.link.as_ref().expect("it is not being dropped")
    }
}

impl Drop for Pooled<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(link) = self.link.take() {
            self.engine.readers.put(link);
        }
    }
}
