//! Reading through a session.

use rusqlite::Statement;
use schema_core::backend::{EncodedRow, Source, Visit};
use schema_core::codec::KeyBuf;
use schema_core::{Result, Table};

use super::file::Sqlite;
use super::link::Link;
use super::rows::SqliteRows;
use super::session::Session;
use super::statements::{Purpose, Statements};
use crate::sql::OrFail;

impl Session<'_> {
    /// Visits the row, if any, that a statement selects once `bind` has given it its parameters.
    #[inline]
    fn lookup<V: Visit>(
        &self,
        at: usize,
        purpose: Purpose,
        bind: impl FnOnce(&Statements, &mut Statement<'_>) -> Result<()>,
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        let connection = self.connection();
        let Sqlite { guard, tables, .. } = self.engine;
        // A transaction was checked when it began.
        let is_alone = connection.is_autocommit();
        let found = connection.with(self.engine.statement(at, purpose), |statement| {
            bind(&tables[at], statement)?;
            let found = visit_first(&tables[at], statement, visit);
            if is_alone && found.is_ok() {
                guard.check_after(statement, connection, tables)?;
            }
            found
        });
        if is_alone && found.is_err() {
            guard.check(connection, tables)?;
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
        = SqliteRows<'r, &'r Link>
    where
        Self: 'r;

    fn table(&self, table: usize) -> &Table {
        self.engine.table(table)
    }

    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>> {
        let get = self.engine.statement(table, Purpose::Get { keys_only: false });
        let table = &self.engine.tables[table];
        self.connection().with(get, |statement| {
            table.bind_key(statement, key)?;
            statement.raw_query().next().or_fail()?.map(|row| table.encode(row)).transpose()
        })
    }

    #[inline]
    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>> {
        let purpose = Purpose::Get { keys_only: V::KEYS_ONLY };
        self.lookup(table, purpose, |table, statement| table.bind_key(statement, key), visit)
    }

    fn visit_rows<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>> {
        let get = self.engine.statement(table, Purpose::Get { keys_only: V::KEYS_ONLY });
        let table = &self.engine.tables[table];
        let mut rows = Vec::with_capacity(keys.len());
        self.connection().with(get, |statement| {
            for key in keys {
                table.bind_key(statement, key)?;
                rows.push(visit_first(table, statement, visit)?);
            }
            Ok(rows)
        })
    }

    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>> {
        if !self.table(table).indexes[index].is_native_to_sql() {
            return self.rows()?.first_with(table, index, value, visit);
        }
        let purpose = Purpose::Find(index);
        self.lookup(table, purpose, |table, statement| table.bind_index_value(statement, index, value), visit)
    }

    fn rows(&self) -> Result<Self::Rows<'_>> {
        Ok(SqliteRows::new(self.engine, self.connection()))
    }
}
