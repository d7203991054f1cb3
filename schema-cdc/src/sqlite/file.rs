//! The open file: one writer, a pool of readers, and the path of a write to the disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::Connection;
use schema_core::backend::{GroupSync, Idle, TemporaryFolder, Writer, WriterGuard};
use schema_core::changes::Watchers;
use schema_core::{Durability, Error, Result};

use super::link::{Link, Wanted};
use super::log_bound::LogBound;
use super::statements::{Purpose, Statements};
use super::tuning::Tuning;
use super::version_guard::VersionGuard;
use super::wal::WalBound;
use crate::sql::{self, Mode, Queries};

/// The engine behind [`SqliteStore`](crate::SqliteStore).
pub struct Sqlite {
    pub(super) tables: Vec<Statements>,
    pub(super) guard: VersionGuard,
    pub(super) path: PathBuf,
    pub(super) tuning: Tuning,
    pub(super) watchers: Watchers,
    // Closed before the writer, which as the last connection folds the write-ahead log into the file.
    pub(super) readers: Idle<Link>,
    pub(super) writing: Option<Writing>,
    pub(super) _temporary: Option<TemporaryFolder>,
}

/// SQLite would sync each commit before it releases the lock. So it commits with `synchronous = NORMAL`, which
/// differs from `FULL` only in that sync, and the writers share one sync of the write-ahead log afterwards.
pub(super) struct Writing {
    connection: Writer<Link>,
    wal: File,
    bound: Mutex<WalBound>,
    /// `None` if no table of the catalog is `cdc`.
    log_bound: Option<Mutex<LogBound>>,
    sync: GroupSync,
    durability: Durability,
}

impl Writing {
    pub(super) fn new(
        connection: Link,
        real: &Path,
        durability: Durability,
        log_bound: Option<LogBound>,
    ) -> Result<Self> {
        connection
            .script("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; SELECT 1 FROM sqlite_master")?;
        let wal = File::options()
            .write(true)
            .open(sql::wal_path(real))
            .map_err(|error| Error::open(real, error))?;
        let bound = Mutex::new(WalBound::new(&connection)?);
        Ok(Self {
            connection: Writer::new(connection),
            wal,
            bound,
            log_bound: log_bound.map(Mutex::new),
            sync: GroupSync::default(),
            durability,
        })
    }

    #[inline]
    pub(super) fn bound_log(&self, connection: &Connection) -> Result<()> {
        self.log_bound.as_ref().map_or(Ok(()), |bound| bound.lock().enforce(connection))
    }

    pub(super) fn bound_wal(&self, connection: &Connection) {
        self.bound.lock().enforce(connection, &self.wal);
    }
}

impl Sqlite {
    #[inline]
    pub(super) fn statement(&self, table: usize, purpose: Purpose) -> Wanted<'_> {
        Wanted::Of(table, &self.tables[table], purpose)
    }

    #[inline]
    pub(super) fn take_reader(&self) -> Result<Link> {
        self.readers.take().map_or_else(|| self.tuning.connect(&self.path, Mode::Read).map(Link::new), Ok)
    }

    pub(super) fn writing(&self) -> Result<&Writing> {
        self.writing.as_ref().ok_or(Error::ReadOnly)
    }

    pub(super) fn lock_writer(&self) -> Result<WriterGuard<'_, Link>> {
        let writing = self.writing()?;
        let guard = writing.connection.lock()?;
        writing.sync.check().map(|()| guard)
    }

    #[inline]
    pub(super) fn idle_writer(&self) -> Option<WriterGuard<'_, Link>> {
        self.writing.as_ref()?.connection.try_lock()
    }

    pub(super) fn make_durable(&self) -> Result<()> {
        if self.writing()?.durability == Durability::Synced { self.sync() } else { Ok(()) }
    }

    pub(super) fn sync(&self) -> Result<()> {
        let writing = self.writing()?;
        writing.sync.wait(writing.sync.committed(), || writing.wal.sync_data())
    }
}
