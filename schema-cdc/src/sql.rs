//! What every use of SQLite here shares: connections, names, values and errors.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, Statement};
use schema_core::backend::{FORMAT_KEY, FORMAT_VERSION, Placement, check_format, from_json};
use schema_core::{Affinity, Cell, CellRef, Error, Result};

/// The table of a store's bookkeeping records.
pub(crate) const STORE_RECORDS: &str = "_schema";

/// How the names of an unfinished copy's table and triggers start.
pub(crate) const COPY_PREFIX: &str = "_schema_rewrite";

/// The marks that SQLite accepts around a name.
pub(crate) const QUOTES: [char; 5] = ['"', '\'', '`', '[', ']'];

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

/// The write-ahead log of a file whose links are resolved. Unlike the file and its `-shm`, it holds no locks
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

#[allow(clippy::needless_pass_by_value, reason = "made for `map_err`")]
pub(crate) fn convert(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::Busy("another connection keeps it locked; try again when that has committed".into())
        }
        _ => Error::Engine(error.to_string()),
    }
}

/// Turns SQLite's error into ours.
pub(crate) trait OrFail<T> {
    fn or_fail(self) -> Result<T>;
}

impl<T> OrFail<T> for rusqlite::Result<T> {
    #[inline]
    fn or_fail(self) -> Result<T> {
        self.map_err(convert)
    }
}

/// Short forms of the calls that bookkeeping makes.
pub(crate) trait Queries {
    /// Runs statements that are run once.
    fn script(&self, sql: &str) -> Result<()>;
    /// Runs one statement, and returns the number of rows that it changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;
    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>>;
    /// The first column of the first row.
    fn first<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.all(sql, params, |row| row.get(0))?.into_iter().next())
    }
    /// Whether a table, index, view or trigger has this name.
    fn has(&self, name: &str) -> Result<bool> {
        Ok(self.first::<bool>("SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE", [name])?.is_some())
    }
    /// Runs `work` in a write transaction, which an error rolls back.
    fn writing<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>;
    /// Runs `work` in a read transaction.
    fn reading<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>;
}

impl Queries for Connection {
    fn script(&self, sql: &str) -> Result<()> {
        self.execute_batch(sql).or_fail()
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.prepare_cached(sql).and_then(|mut statement| statement.execute(params)).or_fail()
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)
            .and_then(|mut statement| statement.query_map(params, read)?.collect())
            .or_fail()
    }

    fn writing<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        in_transaction(self, "BEGIN IMMEDIATE", work)
    }

    fn reading<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        in_transaction(self, "BEGIN", work)
    }
}

fn in_transaction<T, E: From<Error>>(
    connection: &Connection,
    begin: &str,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    connection.run(begin, [])?;
    let result = work().and_then(|output| Ok(connection.run("COMMIT", []).map(|_| output)?));
    roll_back(connection);
    result
}

/// Ends the open transaction, if there is one.
pub(crate) fn roll_back(connection: &Connection) {
    if !connection.is_autocommit() {
        // SQLite ends the transaction even when this reports an error.
        let _ = connection.run("ROLLBACK", []);
    }
}

/// A name as SQL. Unlike double quotes, backticks never turn an unknown name into a string.
pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(crate) fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    show: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}

/// `?, ?, ?`.
pub(crate) fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}

#[inline]
pub(crate) fn cell<'r>(row: &'r Row<'_>, at: usize) -> CellRef<'r> {
    match row.get_ref_unwrap(at) {
        ValueRef::Null => CellRef::Null,
        ValueRef::Integer(value) => CellRef::Integer(value),
        ValueRef::Real(value) => CellRef::Real(value),
        ValueRef::Text(value) => CellRef::Text(value),
        ValueRef::Blob(value) => CellRef::Blob(value),
    }
}

pub(crate) fn cells(row: &Row<'_>, columns: std::ops::Range<usize>) -> Vec<Cell> {
    columns.map(|at| cell(row, at).into()).collect()
}

/// Binds the parameter at position `at`, counted from 0.
#[inline]
pub(crate) fn bind(statement: &mut Statement<'_>, at: usize, cell: CellRef<'_>) -> Result<()> {
    let value = match cell {
        CellRef::Null => ValueRef::Null,
        CellRef::Integer(value) => ValueRef::Integer(value),
        CellRef::Real(value) => ValueRef::Real(value),
        CellRef::Text(value) => ValueRef::Text(value),
        CellRef::Blob(value) => ValueRef::Blob(value),
    };
    statement.raw_bind_parameter(at + 1, value).or_fail()
}

pub(crate) fn bind_all<'c>(
    statement: &mut Statement<'_>,
    cells: impl IntoIterator<Item = &'c Cell>,
) -> Result<()> {
    cells.into_iter().enumerate().try_for_each(|(at, cell)| bind(statement, at, cell.view()))
}

/// The affinity of a declared type, by SQLite's rules.
pub(crate) fn affinity(declared: &str, is_strict: bool) -> Affinity {
    let declared = declared.to_ascii_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    match () {
        () if has(&["INT"]) => Affinity::Integer,
        () if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
        () if has(&["BLOB"]) || declared.is_empty() || (is_strict && declared == "ANY") => Affinity::Blob,
        () if has(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
        () => Affinity::Numeric,
    }
}

/// A store's records whose keys start with `prefix`, each with the rest of its key.
pub(crate) fn store_records<T: serde::de::DeserializeOwned>(
    connection: &Connection,
    prefix: &str,
) -> Result<Vec<(String, T)>> {
    if !connection.has(STORE_RECORDS)? {
        return Ok(Vec::new());
    }
    let select = "SELECT `key`, `record` FROM _schema WHERE instr(`key`, ?) = 1 ORDER BY 1";
    let records: Vec<(String, String)> =
        connection.all(select, [prefix], |row| row.try_into()).map_err(|error| match error {
            Error::Engine(cause) if cause.contains("no such column") => {
                Error::Foreign { table: STORE_RECORDS.into(), reason: "the store needs that name".into() }
            }
            other => other,
        })?;
    records
        .into_iter()
        .map(|(key, text)| Ok((key[prefix.len()..].to_owned(), from_json(&key, text)?)))
        .collect()
}

/// The tables that structs declare in this file.
pub(crate) fn declared_tables(connection: &Connection) -> Result<Vec<Placement>> {
    for (_, version) in store_records::<serde_json::Value>(connection, FORMAT_KEY)? {
        check_format("the store", version, FORMAT_VERSION)?;
    }
    Ok(store_records(connection, Placement::KEY)?.into_iter().map(|(_, placement)| placement).collect())
}
