//! Stopping a store whose file a newer program has migrated. No lock keeps that program out, as RocksDB's does.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use rusqlite::{Connection, Statement, StatementStatus};
use schema_core::{Error, Placement, Result, Table};

use super::link::{Fixed, Link, Wanted};
use super::side;
use super::side_sql::side_indexes;
use super::statements::Statements;
use crate::Options;
use crate::sql::{self, OrFail};

pub(super) struct VersionGuard {
    /// A `schema_version` under which the stored tables were ours.
    checked: AtomicI64,
    refusal: OnceLock<Error>,
    is_read_only: bool,
}

impl VersionGuard {
    /// Call it before the stored tables are compared with ours.
    pub(super) fn new(connection: &Connection, options: &Options) -> Result<Self> {
        let schema: i64 =
            connection.pragma_query_value(None, "schema_version", |row| row.get(0)).or_fail()?;
        Ok(Self { checked: schema.into(), refusal: OnceLock::new(), is_read_only: options.read_only })
    }

    /// Fails if a table is stored at a later version than ours, or with other side tables. It reads the file.
    pub(super) fn check(&self, connection: &Link, tables: &[Statements]) -> Result<()> {
        let pragma = Wanted::Fixed(Fixed::SchemaVersion);
        let schema: i64 =
            connection.with(pragma, |pragma| pragma.query_row([], |row| row.get(0)).or_fail())?;
        if schema == self.checked.load(Ordering::Relaxed) {
            return Ok(());
        }
        for stored in sql::declared_tables(connection)? {
            let mut ours = tables.iter().map(|table| &table.placement);
            if let Some(ours) = ours.find(|ours| ours.table.name == stored.table.name)
                && let Some(refusal) = self.compare(connection, ours, &stored)?
            {
                return Err(self.refusal.get_or_init(|| refusal).clone());
            }
        }
        self.checked.store(schema, Ordering::Relaxed);
        Ok(())
    }

    fn compare(
        &self,
        connection: &Connection,
        ours: &Placement,
        stored: &Placement,
    ) -> Result<Option<Error>> {
        let Table { name, version, .. } = &ours.table;
        if *version < stored.table.version {
            return Ok(Some(Error::NewerDatabase {
                table: name.clone(),
                stored: stored.table.version,
                version: *version,
            }));
        }
        let has_ours = side_indexes(ours).all(|at| stored.has_index_of(ours, at));
        // We would take rows off the list of stale ones without giving them their entries in the others.
        let refreshes = !self.is_read_only && side_indexes(ours).next().is_some();
        let would_neglect = refreshes && side_indexes(stored).any(|at| !ours.has_index_of(stored, at));
        let is_usable = has_ours && !would_neglect && side::is_intact(connection, ours)?;
        Ok((!is_usable).then(|| ours.table.indexes_changed()))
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
