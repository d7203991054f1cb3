//! One opening of an application's database. Nothing here waits for a lock.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use schema_core::{Error, Result};

use super::guest;
use super::stamp::Stamp;
use super::write_lock::{self, WriteLock};
use crate::sql::introspect;
use crate::sql::{self, Mode, Queries};

/// What a database is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Writer,
    Reader,
    /// Reading beside a store that has the file open in this process.
    Hosted,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// As the application opens it. So if it is the last to close, it moves the write-ahead log into the file.
    Full,
    ReadOnly,
    /// [Another user's file](guest), with locks.
    Guest,
    /// Another user's file, with none.
    Unlocked,
}

pub(super) struct Opened {
    /// Declared first, so that `connection` is the last to close.
    observer: Option<Connection>,
    pub connection: Connection,
    pub kind: Kind,
    /// SQLite's `data_version` at the last look, which moves when another connection commits.
    data_version: Option<i64>,
}

impl Opened {
    pub(super) fn new(path: &Path, role: Role, stamp: &Stamp) -> Result<Self> {
        let opened = |connection, kind| {
            introspect::stand_in_for_collations(&connection)?;
            Ok(Self { observer: None, connection, kind, data_version: None })
        };
        if role == Role::Hosted {
            return opened(sql::open(path, Mode::Read, None)?, Kind::ReadOnly);
        }
        let connection = sql::open(path, Mode::Write, None)?;
        let may_write = !connection.is_readonly(rusqlite::MAIN_DB).unwrap_or_default();
        if may_write && (role == Role::Writer || guest::acts_as_owner(path)) {
            opened(connection, Kind::Full)
        } else if role == Role::Writer {
            Err(read_only(path))
        } else if stamp.wal.is_none() && guest::is_in_wal_mode(path)? {
            opened(guest::open_unlocked(path)?, Kind::Unlocked)
        } else {
            opened(guest::open_shared(path)?, Kind::Guest)
        }
    }

    /// Whether another connection has committed since the last call. In a transaction, this takes its read lock.
    pub(super) fn has_new_commit(&mut self) -> Result<bool> {
        let now = self.connection.first("PRAGMA data_version", [])?;
        Ok(std::mem::replace(&mut self.data_version, now) != now)
    }

    pub(super) fn try_begin_write(&mut self, lock: &mut WriteLock, path: &Path) -> Result<()> {
        lock.try_begin(&self.connection, &mut self.observer, path)
    }

    /// Whether no commit can be under way. One shows in the write-ahead log before it is synced, and only then
    /// becomes visible, with no sign in the file system.
    pub(super) fn has_no_writer(&self) -> bool {
        self.kind == Kind::Full && self.connection.script("BEGIN IMMEDIATE; ROLLBACK").is_ok()
    }

    /// Closes a file whose path now leads to another, and so may the names of its journal and log. SQLite would
    /// apply a log that is left there to the new file, so one that nobody else has written is emptied.
    pub(super) fn close_replaced(self, is_wal_ours: bool) {
        if is_wal_ours && self.kind == Kind::Full {
            let _ = write_lock::empty_wal(&self.connection);
        }
        for connection in self.observer.iter().chain([&self.connection]) {
            let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

pub(super) fn read_only(path: &Path) -> Error {
    Error::open(path, "it is read-only for this user; give the user write access to it and its folder")
}
