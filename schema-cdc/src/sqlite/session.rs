//! One connection in use: a single read, a snapshot or a transaction.

use rusqlite::{CachedStatement, Connection, Statement};
use schema_core::backend::{Op, Source, Span, Visit, WriterGuard, Writes};
use schema_core::codec::KeyBuf;
use schema_core::{Error, Result};

use super::Sqlite;
use super::rows::{Shared, SqliteRows};
use super::segments::{self, Segment};
use super::statements::Statements;
use crate::sql::{self, OrFail, Queries, quote};

/// A connection, which goes back to the engine with no transaction open.
pub struct Session<'a> {
    pub(super) engine: &'a Sqlite,
    held: Held<'a>,
}

enum Held<'a> {
    /// `None` only while being dropped.
    Reader(Option<Box<Connection>>),
    Writer(WriterGuard<'a, Connection>),
}

impl<'a> Session<'a> {
    #[inline]
    pub(super) fn reader(engine: &'a Sqlite) -> Result<Self> {
        Ok(Self { engine, held: Held::Reader(Some(engine.take_reader()?)) })
    }

    pub(super) fn writer(engine: &'a Sqlite) -> Result<Self> {
        Ok(Self { engine, held: Held::Writer(engine.lock_writer()?) })
    }

    #[inline]
    pub(super) fn connection(&self) -> &Connection {
        match &self.held {
            Held::Reader(reader) => reader.as_ref().expect("the session is alive"),
            Held::Writer(writer) => writer,
        }
    }

    /// Opens a transaction. `BEGIN` alone fixes no moment; the guard's read does.
    pub(super) fn begin(self, begin: &str) -> Result<Self> {
        self.connection().run(begin, [])?;
        self.engine.guard.check(self.connection(), &self.engine.tables).map(|()| self)
    }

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

    /// Applies writes in order. A run of like writes shares one lookup of its statement.
    pub(super) fn apply_all<'o>(&self, ops: impl Iterator<Item = Op<'o>>) -> Result<()> {
        let (connection, tables) = (self.connection(), &self.engine.tables);
        let mut last: Option<(&str, CachedStatement<'_>)> = None;
        for op in ops {
            let (table, sql) = match op {
                Op::Put { table, replace, .. } => (&tables[table], tables[table].put_sql(replace)),
                Op::Delete { table, .. } => (&tables[table], tables[table].delete_sql()),
                Op::DeleteRange { table, span } => {
                    self.delete_range(&tables[table], span)?;
                    continue;
                }
            };
            let statement = match &mut last {
                Some((prepared, statement)) if std::ptr::eq(*prepared, sql) => statement,
                last => &mut last.insert((sql, connection.prepare_cached(sql).or_fail()?)).1,
            };
            if let Op::Put { key, value, replace, .. } = op {
                table.put(connection, statement, key, value, replace)?;
            } else if let Op::Delete { key, .. } = op {
                table.bind_row(statement, key, None)?;
                statement.raw_execute().or_fail()?;
            }
        }
        Ok(())
    }

    fn delete_range(&self, table: &Statements, span: &Span) -> Result<()> {
        let connection = self.connection();
        // The segments are separate statements, and must fail as one.
        connection.run("SAVEPOINT range", [])?;
        let deleted = segments::of_span(table.table(), None, span).and_then(|segments| {
            segments.iter().try_for_each(|segment| delete_segment(connection, table, segment))
        });
        let undone = if deleted.is_err() { connection.run("ROLLBACK TO range", []) } else { Ok(0) };
        deleted.and(undone).and_then(|_| connection.run("RELEASE range", [])).map(drop)
    }

    /// Lets the next writer in before waiting for the disk, so that they can share a sync.
    pub(super) fn finish_write(self) -> Result<()> {
        let engine = self.engine;
        drop(self);
        engine.make_durable()
    }
}

fn delete_segment(connection: &Connection, table: &Statements, segment: &Segment) -> Result<()> {
    let prepare = |sql: &str, parameters| {
        let mut statement = connection.prepare_cached(sql).or_fail()?;
        sql::bind_all(&mut statement, parameters).map(|()| statement)
    };
    if !table.table().cdc {
        let delete = format!("DELETE FROM {}{}", quote(&table.placement.rows), segment.condition);
        return prepare(&delete, &segment.parameters)?.raw_execute().or_fail().map(drop);
    }
    // One `DELETE` would log the rows in the order of their rowids, and both backends log them in key order.
    let select = [table.select(true), &segment.condition, &segments::order_by(table.table(), None, false)];
    let keys: rusqlite::Result<Vec<_>> = prepare(&select.concat(), &segment.parameters)?
        .raw_query()
        .mapped(|row| Ok(sql::cells(row, 0..table.table().key_len)))
        .collect();
    let mut delete = connection.prepare_cached(table.delete_sql()).or_fail()?;
    for key in keys.or_fail()? {
        sql::bind_all(&mut delete, &key)?;
        delete.raw_execute().or_fail()?;
    }
    Ok(())
}

#[inline]
fn visit_first<V: Visit>(
    table: &Statements,
    statement: &mut Statement<'_>,
    visit: &mut V,
) -> Result<Option<V::Output>> {
    statement.raw_query().next().or_fail()?.map(|row| table.visit(row, visit)).transpose()
}

impl Drop for Session<'_> {
    #[inline]
    fn drop(&mut self) {
        sql::roll_back(self.connection());
        if let Held::Reader(reader) = &mut self.held {
            self.engine.return_reader(reader.take());
        }
    }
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
        Ok(SqliteRows::new(Shared::Borrowed(self)))
    }
}

impl Writes for Session<'_> {
    fn apply(&mut self, op: Op<'_>) -> Result<()> {
        // SQLite rolls back by itself on some errors, a full disk among them. This write would then commit alone.
        if self.connection().is_autocommit() {
            return Err(Error::Engine("an earlier error rolled the transaction back".into()));
        }
        self.apply_all([op].into_iter())
    }

    fn commit(self) -> Result<()> {
        self.connection().run("COMMIT", [])?;
        self.finish_write()
    }
}
