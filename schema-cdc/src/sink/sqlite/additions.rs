//! What users add to the sink's file: indexes, triggers, generated columns and constraints.
//!
//! Any of these may raise an error for a row. That row is then refused, and must leave no trace.

use rusqlite::{Connection, ErrorCode, ffi};

use crate::Outcome;
use crate::sql::Queries;

/// The result of a step that a user's addition may refuse, with the reason.
pub(super) type Attempt<T = ()> = Result<T, String>;

/// Tells a refusal from a failure of the file itself, such as a lock or a full disk.
pub(super) fn attempt<T>(result: rusqlite::Result<T>) -> Outcome<Attempt<T>> {
    use rusqlite::Error::{SqlInputError, SqliteFailure};
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(SqliteFailure(cause, Some(reason)) | SqlInputError { error: cause, msg: reason, .. })
            if is_refusal(cause) =>
        {
            Ok(Err(reason))
        }
        Err(error) => Err(error.into()),
    }
}

fn is_refusal(cause: ffi::Error) -> bool {
    // `Unknown` is SQLite's code for any error in an expression or a name.
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch, Unknown};
    matches!(cause.code, Unknown | ConstraintViolation | TypeMismatch | TooBig)
        // A trigger that removes from a full-text index what was never in it gets this.
        || cause.extended_code.get() == ffi::SQLITE_CORRUPT_VTAB
}

/// Runs `work`, and undoes all of it if it is refused. SQLite itself keeps what a trigger did before some errors.
pub(super) fn all_or_nothing(
    connection: &Connection,
    work: impl FnOnce() -> Outcome<Attempt>,
) -> Outcome<Attempt> {
    connection.run("SAVEPOINT attempt", [])?;
    let result = work()?;
    // Unless the refusal has rolled back the whole transaction.
    if !connection.is_autocommit() {
        if result.is_err() {
            connection.run("ROLLBACK TO attempt", [])?;
        }
        connection.run("RELEASE attempt", [])?;
    }
    Ok(result)
}

/// The additions that writes must take care over. Without any, they take the fast path.
#[derive(Default)]
pub(super) struct Additions {
    schema_version: Option<i64>,
    tables_with_triggers: Vec<String>,
    /// Whether a refusal may end the transaction, by `RAISE(ROLLBACK)` or `ON CONFLICT ROLLBACK`.
    pub may_roll_back: bool,
}

impl Additions {
    /// Looks again if the schema has changed.
    pub(super) fn refresh(&mut self, connection: &Connection) -> Outcome {
        let schema_version = connection.first("PRAGMA schema_version", [])?;
        if schema_version != self.schema_version {
            let triggers = "SELECT DISTINCT tbl_name FROM sqlite_master WHERE type = 'trigger'";
            // A name that only contains the word costs some needless commits.
            let rollbacks = "SELECT 1 FROM sqlite_master WHERE sql LIKE '%rollback%'";
            *self = Self {
                schema_version,
                tables_with_triggers: connection.all(triggers, [], |row| row.get(0))?,
                may_roll_back: connection.first::<bool>(rollbacks, [])?.is_some(),
            };
        }
        Ok(())
    }

    pub(super) fn has_triggers(&self, table: &str) -> bool {
        self.tables_with_triggers.iter().any(|name| name.eq_ignore_ascii_case(table))
    }
}
