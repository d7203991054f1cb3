//! Taking the write lock of an application's database without harming the application.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use schema_core::{Error, Result};

use crate::sql::{self, Mode, OrFail, Queries};

/// Attempts at the write lock for one transaction.
#[derive(Default)]
pub(super) struct WriteLock {
    attempts: u32,
    /// The length of a write-ahead log that could not be emptied, because someone reads from it.
    pinned_at: Option<i64>,
}

impl WriteLock {
    /// Begins a write transaction if the lock is free, and is otherwise [`Error::Busy`]. `observer` keeps a second
    /// connection to the file between calls. The caller syncs the write-ahead log after the commit.
    pub(super) fn try_begin(
        &mut self,
        connection: &Connection,
        observer: &mut Option<Connection>,
        path: &Path,
    ) -> Result<()> {
        self.attempts += 1;
        if connection.first::<String>("PRAGMA journal_mode", [])?.is_some_and(|mode| mode == "wal") {
            let observer = match observer {
                Some(observer) => observer,
                None => observer.insert(sql::open(path, Mode::Write, None)?),
            };
            self.begin_with_wal(connection, observer)
        } else {
            self.begin_with_journal(connection)
        }
    }

    /// A writer that waits for readers keeps new ones out. So most attempts do not wait, and none waits long.
    fn begin_with_journal(&self, connection: &Connection) -> Result<()> {
        const WAIT_FOR_READERS: Duration = Duration::from_millis(10);
        connection.script("PRAGMA synchronous = FULL")?;
        if self.attempts.is_multiple_of(16) {
            connection.busy_timeout(WAIT_FOR_READERS).or_fail()?;
        }
        let begun = connection.script("BEGIN EXCLUSIVE");
        connection.busy_timeout(Duration::ZERO).or_fail().and(begun)
    }

    /// Up to 3.51.2, SQLite corrupts a database if another connection's commit rewinds the write-ahead log just
    /// as a checkpoint starts. A commit does that when all of the log has been checkpointed. So we then empty the
    /// log first, by a checkpoint of our own, which no other can overlap.
    fn begin_with_wal(&mut self, connection: &Connection, observer: &Connection) -> Result<()> {
        // Neither a sync nor a checkpoint belongs in our commit.
        connection.script("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0")?;
        // This loads the observer's schema, which is slow, before the lock is taken.
        checkpoint(observer, "NOOP")?;
        connection.script("BEGIN IMMEDIATE")?;
        let would_rewind = |wal: Wal| wal.frames != 0 && wal.frames == wal.checkpointed;
        let wal = checkpoint(observer, "NOOP")?;
        if !would_rewind(wal) || self.pinned_at == Some(wal.frames) {
            return Ok(());
        }
        sql::roll_back(connection);
        self.pinned_at = Some(empty_wal(connection)?).filter(|frames| *frames > 0);
        Err(Error::Busy("another connection keeps it locked for a checkpoint".into()))
    }
}

/// Moves the write-ahead log into the file and cuts it to nothing, unless another connection is in the way.
/// Returns the number of frames left, or -1 if another checkpoint is running.
pub(super) fn empty_wal(connection: &Connection) -> Result<i64> {
    checkpoint(connection, "TRUNCATE").map(|wal| wal.frames)
}

#[derive(Clone, Copy)]
struct Wal {
    frames: i64,
    checkpointed: i64,
}

fn checkpoint(connection: &Connection, mode: &str) -> Result<Wal> {
    let read = |row: &rusqlite::Row<'_>| Ok(Wal { frames: row.get(1)?, checkpointed: row.get(2)? });
    connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], read).or_fail()
}
