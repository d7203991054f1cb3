//! Running statements and transactions, with our errors.

use rusqlite::{Connection, ErrorCode, Params, Row};
use schema_core::{Error, Result};

#[allow(clippy::needless_pass_by_value, reason = "made for `map_err`")]
pub(crate) fn convert(error: rusqlite::Error) -> Error {
    describe(&error)
}

/// SQLite's error as ours.
pub(crate) fn describe(error: &rusqlite::Error) -> Error {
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
