//! Keeping readers from putting the triggers back while a migration runs.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use schema_core::{Error, Result};

use crate::sql;

/// A lock on a file of its own, since closing any handle to the database would drop SQLite's locks on it.
pub struct MigrationLock(File);

impl MigrationLock {
    pub fn take(database: &Path) -> Result<Self> {
        Self::refuse_if_taken(database)?;
        let locked = path(database).and_then(File::create).and_then(|file| file.lock().map(|()| file));
        locked.map(Self).map_err(|error| Error::open(database, error))
    }

    pub fn refuse_if_taken(database: &Path) -> Result<()> {
        match path(database).and_then(File::open).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => {
                Err(Error::Busy("`schema-cdc migrate` is changing its schema".into()))
            }
            _ => Ok(()),
        }
    }

    pub fn remove_file(database: &Path) {
        // Most databases were never migrated, and an empty lock file does no harm.
        let _ = path(database).and_then(std::fs::remove_file);
    }
}

impl Drop for MigrationLock {
    /// Closing is not enough while a process that another thread is starting shares the handle.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn path(database: &Path) -> std::io::Result<PathBuf> {
    Ok(sql::beside(&database.canonicalize()?, "-migrate"))
}
