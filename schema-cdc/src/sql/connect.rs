//! Opening a file, and naming the files beside it.

use std::fs::File;
use std::io::ErrorKind::{InvalidInput, NotFound, ReadOnlyFilesystem};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};
use schema_core::{Error, Result};

use super::queries::{Queries, convert};

/// How long a call waits for another process's lock.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Read,
    Write,
    Create,
}

/// Opens a file and checks that it is a database. Only [`Mode::Create`] makes a missing one.
pub(crate) fn connect(path: &Path, mode: Mode, busy_timeout: Duration) -> Result<Connection> {
    let connection = open(path, mode, None)?;
    let checked = connection
        .busy_timeout(busy_timeout)
        .and_then(|()| connection.prepare("SELECT 1 FROM sqlite_master").map(drop));
    checked.map_err(|error| as_open_error(path, convert(error)))?;
    Ok(connection)
}

/// Opens a file and reads nothing yet. The connection waits for no lock. `parameters` are those of a `file:` URI.
pub(crate) fn open(path: &Path, mode: Mode, parameters: Option<&str>) -> Result<Connection> {
    check_file(path, mode)?;
    // An absolute path is never taken for a URI or for `:memory:`.
    let mut name = std::path::absolute(path).map_err(|error| Error::open(path, error))?;
    let mut flags = match mode {
        Mode::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
        Mode::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
        Mode::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
    };
    if let Some(parameters) = parameters {
        let escaped = percent_encode(name.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        name = format!("file:{escaped}?{parameters}").into();
        flags |= OpenFlags::SQLITE_OPEN_URI;
    }
    let open = || {
        let connection = Connection::open_with_flags(&name, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::ZERO)?;
        connection.set_prepared_statement_cache_capacity(1024);
        Ok(connection)
    };
    open().map_err(|error| as_open_error(path, convert(error)))
}

/// Names the file in an error that its first use gave.
pub(crate) fn as_open_error(path: &Path, error: Error) -> Error {
    match error {
        Error::Busy(reason) => Error::Busy(format!("{}: {reason}", path.display())),
        Error::Engine(reason) | Error::Open { reason, .. } => Error::open(path, reason),
        other => other,
    }
}

/// Fails unless there is a file at `path`, or one is to be created and can be.
pub(crate) fn check_file(path: &Path, mode: Mode) -> Result<()> {
    if path.is_dir() {
        return Err(Error::open(path, "it is a folder, and a SQLite database is a file"));
    } else if mode != Mode::Create && !path.exists() {
        return Err(Error::open(path, "there is no database there to read"));
    }
    check_folder(path)
}

/// Fails unless there is a folder for a file at `path` to be in.
pub(crate) fn check_folder(path: &Path) -> Result<()> {
    if std::path::absolute(path).map_err(|error| Error::open(path, error))?.parent().is_some_and(Path::is_dir)
    {
        return Ok(());
    }
    Err(Error::open(path, "its folder does not exist; create the folder or correct the path"))
}

/// The write-ahead log of a file whose links are resolved. Unlike the file and its `-shm`, it has no locks
/// that closing a second descriptor would drop.
pub(crate) fn wal_path(real: &Path) -> PathBuf {
    beside(real, "-wal")
}

/// The path with `suffix` added to its last part.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Puts on disk the commits that are visible.
pub(crate) fn sync_wal(real: &Path) -> Result<()> {
    let wal = wal_path(real);
    // Only Windows needs write access for a sync.
    match File::options().read(true).write(cfg!(windows)).open(&wal).and_then(|wal| wal.sync_data()) {
        // The file has no such log, or is on a file system that has nothing to sync.
        Err(error) if matches!(error.kind(), NotFound | ReadOnlyFilesystem | InvalidInput) => Ok(()),
        synced => synced.map_err(|error| Error::Engine(format!("cannot sync {}: {error}", wal.display()))),
    }
}

/// The connection's file with its links resolved, unless the database is in memory.
pub(crate) fn path_of(connection: &Connection) -> Result<Option<PathBuf>> {
    let bytes = connection.all("PRAGMA database_list", [], |row| Ok(row.get_ref(2)?.as_bytes()?.to_vec()))?;
    let main = bytes.into_iter().next().filter(|path| !path.is_empty());
    #[cfg(unix)]
    let decode = <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec;
    #[cfg(not(unix))]
    let decode = String::from_utf8_lossy_owned;
    Ok(main.map(decode).map(PathBuf::from))
}

/// Gives a new file the database's permissions and, as far as this user may, its group and owner.
pub(crate) fn share_access(database: &Path, file: &File) -> std::io::Result<()> {
    let metadata = database.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, None, Some(metadata.gid()));
        let _ = fchown(file, Some(metadata.uid()), None);
    }
    file.set_permissions(metadata.permissions())
}
