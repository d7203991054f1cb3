//! Stopping a store whose file a newer program has migrated. No lock keeps that program out, as RocksDB's does.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use rusqlite::{Connection, Statement, StatementStatus};
use schema_core::{Error, Result};

use super::link::{Fixed, Link, Wanted};
use super::statements::Statements;
use crate::sql::{self, OrFail};

pub(super) struct VersionGuard {
    /// A `schema_version` under which the stored tables were ours.
    checked: AtomicI64,
    refusal: OnceLock<Error>,
}

impl VersionGuard {
    /// Call it before the stored tables are compared with ours.
    pub(super) fn new(connection: &Connection) -> Result<Self> {
        let schema: i64 =
            connection.pragma_query_value(None, "schema_version", |row| row.get(0)).or_fail()?;
        Ok(Self { checked: schema.into(), refusal: OnceLock::new() })
    }

    /// Fails if a table is stored at a later version than ours. It reads the file.
    pub(super) fn check(&self, connection: &Link, tables: &[Statements]) -> Result<()> {
        let pragma = Wanted::Fixed(Fixed::SchemaVersion);
        let schema: i64 =
            connection.with(pragma, |pragma| pragma.query_row([], |row| row.get(0)).or_fail())?;
        if schema == self.checked.load(Ordering::Relaxed) {
            return Ok(());
        }
        for stored in sql::declared_tables(connection)?.into_iter().map(|placement| placement.table) {
            let mut ours = tables.iter().map(Statements::table);
            if let Some(ours) = ours.find(|ours| ours.name == stored.name && ours.version < stored.version) {
                let newer = Error::NewerDatabase {
                    table: stored.name,
                    stored: stored.version,
                    version: ours.version,
                };
                return Err(self.refusal.get_or_init(|| newer).clone());
            }
        }
        self.checked.store(schema, Ordering::Relaxed);
        Ok(())
    }

    /// The same check after a single read, whose cost it would double. A changed schema makes SQLite compile the
    /// statement again, so the file is checked only after a compilation.
    #[inline]
    pub(super) fn check_after(
        &self,
        statement: &Statement<'_>,
        connection: &Link,
        tables: &[Statements],
    ) -> Result<()> {
        let was_compiled = statement.reset_status(StatementStatus::RePrepare) > 0
            || statement.get_status(StatementStatus::Run) == 1;
        match self.refusal.get() {
            Some(refusal) => Err(refusal.clone()),
            None if was_compiled => self.check(connection, tables),
            None => Ok(()),
        }
    }
}
