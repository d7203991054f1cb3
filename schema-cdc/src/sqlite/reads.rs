//! Reading through a session.

use rusqlite::Statement;
use schema_core::Result;
use schema_core::backend::{Source, Visit};
use schema_core::codec::KeyBuf;

use super::file::Sqlite;
use super::rows::SqliteRows;
use super::session::Session;
use super::statements::Statements;
use crate::sql::OrFail;

impl Session<'_> {
    /// Visits the row, if any, that `sql` selects once `bind` has given it its parameters.
    #[inline]
    fn lookup<V: Visit>(
        &self,
        table: &Statements,
        sql: &str,
        bind: impl FnOnce(&mut Statement<'_>) -> Result<()>,
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        let (connection, Sqlite { guard, tables, .. }) = (self.connection(), self.engine);
        let prepared = connection.prepare_cached(sql).or_fail();
        let mut statement =
            prepared.map_err(|error| guard.check(connection, tables).err().unwrap_or(error))?;
        bind(&mut statement)?;
        let found = visit_first(table, &mut statement, visit);
        // A transaction was checked when it began.
        if connection.is_autocommit() {
            guard.check_after(&statement, found.is_err(), connection, tables)?;
        }
        found
    }
}

#[inline]
fn visit_first<V: Visit>(
    table: &Statements,
    statement: &mut Statement<'_>,
    visit: &mut V,
) -> Result<Option<V::Output>> {
    statement.raw_query().next().or_fail()?.map(|row| table.visit(row, visit)).transpose()
}

impl Source for Session<'_> {
    type Rows<'r>
        = SqliteRows<'r>
    where
        Self: 'r;

    #[inline]
    fn get<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        let table = &self.engine.tables[table];
        self.lookup(table, table.get(V::KEYS_ONLY), |statement| table.bind_row(statement, key, None), visit)
    }

    fn multi_get<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        let table = &self.engine.tables[table];
        let mut statement = self.connection().prepare_cached(table.get(V::KEYS_ONLY)).or_fail()?;
        let mut rows = Vec::with_capacity(keys.len());
        for key in keys {
            table.bind_row(&mut statement, key, None)?;
            rows.push(visit_first(table, &mut statement, visit)?);
        }
        Ok(rows)
    }

    fn find<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        let table = &self.engine.tables[table];
        self.lookup(
            table,
            &table.find[index],
            |statement| table.bind_index_value(statement, index, value),
            visit,
        )
    }

    fn rows(&self) -> Result<SqliteRows<'_>> {
        SqliteRows::new(self.into())
    }
}
