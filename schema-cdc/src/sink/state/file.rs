//! The relay's records in a SQLite file, and node names taken by file locks.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use file_id::FileId;
use rusqlite::Connection;
use schema_core::backend::check_format;

use super::Records;
use crate::sql::{self, BUSY_TIMEOUT, Mode, Queries};
use crate::{Failure, Outcome, System};

const FORMAT_VERSION: u32 = 1;
const SELECT: &str = "SELECT record FROM _sink_records WHERE `key` = ?";
const UPSERT: &str = "INSERT INTO _sink_records VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2";

/// [`Records`] in a SQLite file, for a sink that has no room for them. Each is on disk when `set` returns.
pub struct FileRecords {
    pub(in crate::sink) connection: Connection,
    /// Whether writes wait for a commit of the SQLite sink, whose file this is.
    pub(in crate::sink) is_batched: bool,
    path: PathBuf,
    file: FileId,
    claims: HashMap<String, File>,
}

impl FileRecords {
    /// Opens the file at `path`, creating it if it is missing.
    pub fn open(path: impl AsRef<Path>) -> Outcome<Self> {
        Self::open_as(path.as_ref(), true)
    }

    /// Without `create`, a file that no sink has written is refused.
    pub(in crate::sink) fn open_as(path: &Path, create: bool) -> Outcome<Self> {
        let connection = sql::connect(path, if create { Mode::Create } else { Mode::Write }, BUSY_TIMEOUT)?;
        if create && connection.is_readonly(rusqlite::MAIN_DB)? {
            return Err(Failure::fatal(format_args!(
                "{} is read-only for this user; give the user write access to it and its folder",
                path.display()
            )));
        }
        if !connection.has("_sink_records")? {
            if !create {
                return Err(Failure::fatal(format_args!(
                    "{} is not a sink: no agent or consumer has written to it",
                    path.display()
                )));
            }
            connection.first::<String>("PRAGMA journal_mode = WAL", [])?;
            connection.writing(|| {
                connection.script(
                    "CREATE TABLE IF NOT EXISTS _sink_records (`key` TEXT PRIMARY KEY, record TEXT NOT NULL)",
                )?;
                connection.run("INSERT OR IGNORE INTO _sink_records VALUES ('format', ?)", [FORMAT_VERSION])
            })?;
        }
        connection.script("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864")?;
        // One batch of scattered updates fills the default log, and each page would then be written twice.
        connection.script("PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8192")?;
        let path = fs::canonicalize(path).map_err(|error| Failure::of_bad_file(path, error))?;
        let file = file_id::get_file_id(&path).map_err(|error| Failure::of_bad_file(&path, error))?;
        let mut records = Self { connection, is_batched: false, path, file, claims: HashMap::new() };
        check_format("the sink", records.get("format")?.unwrap_or_default(), FORMAT_VERSION)?;
        Ok(records)
    }

    /// Runs `work`, first opening the batch's transaction if there is to be one. A failure rolls all of it back.
    pub(in crate::sink) fn write<T>(&self, work: impl FnOnce(&Connection) -> Outcome<T>) -> Outcome<T> {
        if self.connection.is_autocommit() {
            self.check_still_there()?;
        }
        if self.is_batched && self.connection.is_autocommit() {
            self.connection.run("BEGIN IMMEDIATE", []).map_err(|error| self.failed(error.into()))?;
        }
        work(&self.connection).map_err(|failure| self.failed(failure))
    }

    /// Writes to a file that has lost its name would succeed and be lost. Opening the new one is not safe
    /// either, while other processes may share the old one's `-wal` and `-shm` with it.
    fn check_still_there(&self) -> Outcome {
        if file_id::get_file_id(&self.path).is_ok_and(|file| file == self.file) {
            return Ok(());
        }
        let advice = "it was deleted or replaced while in use; stop whatever else has it open, remove the old \
                      `-wal` and `-shm` files beside it, and start again";
        Err(Failure::fatal(advice).at(self.path.display()))
    }

    pub(in crate::sink) fn failed(&self, failure: Failure) -> Failure {
        sql::roll_back(&self.connection);
        failure.at(self.path.display())
    }
}

impl Records for FileRecords {
    fn get(&mut self, key: &str) -> Outcome<Option<String>> {
        self.connection.first(SELECT, [key]).map_err(|error| self.failed(error.into()))
    }

    fn set(&mut self, key: &str, text: Option<&str>) -> Outcome {
        self.write(|connection| {
            match text {
                Some(text) => connection.run(UPSERT, [key, text]),
                None => connection.run("DELETE FROM _sink_records WHERE `key` = ?", [key]),
            }?;
            Ok(())
        })
    }

    fn update(
        &mut self,
        key: &str,
        change: &mut dyn FnMut(Option<String>) -> Outcome<Option<String>>,
    ) -> Outcome {
        self.write(|connection| {
            let mut work = || {
                if let Some(text) = change(connection.first(SELECT, [key])?)? {
                    connection.run(UPSERT, [key, &text])?;
                }
                Ok(())
            };
            if self.is_batched { work() } else { connection.writing(work) }
        })
    }

    fn keys(&mut self, prefix: &str) -> Outcome<Vec<String>> {
        let select =
            "SELECT `key` FROM _sink_records WHERE `key` >= ?1 AND `key` < ?1 || char(1114111) ORDER BY 1";
        self.connection.all(select, [prefix], |row| row.get(0)).map_err(|error| self.failed(error.into()))
    }

    fn release(&mut self, node: &str) {
        self.claims.remove(node);
    }

    /// The system releases the lock when its process dies, so a killed agent can start again at once.
    fn claim(&mut self, node: &str) -> Outcome {
        if self.claims.contains_key(node) {
            return Ok(());
        }
        let folder = sql::beside(&self.path, "-nodes");
        let io = |error| Failure::of_file(&folder, error);
        fs::create_dir_all(&folder).map_err(io)?;
        let lock =
            File::create(folder.join(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(node.as_bytes()))))
                .map_err(io)?;
        match lock.try_lock() {
            Ok(()) => self.claims.insert(node.to_owned(), lock),
            Err(TryLockError::WouldBlock) => return Err(Failure::NodeTaken(node.to_owned())),
            Err(TryLockError::Error(error)) => return Err(io(error)),
        };
        Ok(())
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::from(sql::describe(&error)).caused_by(System::Database, error)
    }
}
