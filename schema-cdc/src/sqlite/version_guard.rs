//! Stopping a store whose file a newer program has migrated. No lock keeps that program out, as RocksDB's does.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use rusqlite::{Statement, StatementStatus};
use schema_core::{Error, Result};

use super::link::{Fixed, Link, Wanted};
use super::statements::Statements;
use crate::sql::{self, OrFail};

pub(super) struct VersionGuard {
    /// A `schema_version` under which the stored tables were ours.
    checked: AtomicI64,
    refusal: OnceLock<Error>,
}

fn schema_version(connection: &Link) -> Result<i64> {
    connection
        .with(Wanted::Fixed(Fixed::SchemaVersion), |pragma| pragma.query_row([], |row| row.get(0)).or_fail())
}

impl VersionGuard {
    /// Call it before the stored tables are compared with ours.
    pub(super) fn new(connection: &Link) -> Result<Self> {
        Ok(Self { checked: schema_version(connection)?.into(), refusal: OnceLock::new() })
    }

    /// Fails if a table is stored at a later version than ours. It reads the file.
    pub(super) fn check(&self, connection: &Link, tables: &[Statements]) -> Result<()> {
        let schema = schema_version(connection)?;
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

    /// The same after a lone read that succeeded, which a look at the file would double. A changed schema makes
    /// SQLite compile the statement again, so only a read that was compiled needs the look.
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
