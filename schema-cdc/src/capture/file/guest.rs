//! Reading a database that belongs to another user.
//!
//! Even a read-only connection creates a missing `-wal` and `-shm` file. They would be ours, and the application
//! could not write them.

use std::path::Path;

use rusqlite::{Connection, ErrorCode};
use schema_core::Result;

use crate::sql::{self, Mode};

/// Whether the files that we create beside the database will be its owner's. SQLite hands over those of root.
#[cfg(unix)]
pub(super) fn acts_as_owner(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let user = nix::unistd::geteuid();
    user.is_root() || path.metadata().is_ok_and(|file| file.uid() == user.as_raw())
}

/// New files take their permissions from the folder.
#[cfg(not(unix))]
pub(super) fn acts_as_owner(_: &Path) -> bool {
    true
}

/// Opens a database that has a rollback journal, or whose write-ahead log is there.
pub(super) fn open_shared(path: &Path) -> Result<Connection> {
    sql::open(path, Mode::Read, Some("readonly_shm=1"))
}

/// Opens the file alone, with no locks. What is read is valid only if nothing wrote the database meanwhile.
pub(super) fn open_unlocked(path: &Path) -> Result<Connection> {
    sql::open(path, Mode::Read, Some("immutable=1"))
}

/// With locks off, SQLite refuses a file in WAL mode before it creates anything. Reading the header ourselves
/// would drop this process's locks on the file.
pub(super) fn is_in_wal_mode(path: &Path) -> Result<bool> {
    let read = sql::open(path, Mode::Read, Some("nolock=1"))?.execute_batch("PRAGMA schema_version");
    Ok(read.is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::CannotOpen)))
}

/// If the application closes just as we open, SQLite creates an empty log before it misses the `-shm` file.
/// Returns whether there was one.
pub(super) fn remove_stray_wal(real: &Path) -> bool {
    let wal = sql::wal_path(real);
    wal.metadata().is_ok_and(|wal| wal.len() == 0)
        && acts_as_owner(&wal)
        && !sql::beside(real, "-shm").exists()
        && std::fs::remove_file(wal).is_ok()
}
