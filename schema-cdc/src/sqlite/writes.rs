//! Writing through a session.

use rusqlite::{CachedStatement, Connection};
use schema_core::backend::{Op, Writes};
use schema_core::{Error, Result};

use super::segments::{self, Segment};
use super::session::Session;
use super::statements::Statements;
use crate::sql::{self, OrFail, Queries, quote};

impl Session<'_> {
    /// Applies writes in order; after an error, some may be left. A run of like writes shares one lookup of its statement.
    pub(super) fn apply_all<'o>(&self, ops: impl Iterator<Item = Op<'o>>) -> Result<()> {
        let (connection, tables) = (self.connection(), &self.engine.tables);
        let mut last: Option<(&str, CachedStatement<'_>)> = None;
        for op in ops {
            let (table, sql) = match op {
                Op::Put { table, replace, .. } => (&tables[table], tables[table].put_sql(replace)),
                Op::Delete { table, .. } => (&tables[table], tables[table].delete_sql()),
                Op::DeleteRange { table, span } => {
                    let (table, segments) =
                        (&tables[table], segments::of_span(tables[table].table(), None, span)?);
                    segments.iter().try_for_each(|segment| delete_segment(connection, table, segment))?;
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

impl Writes for Session<'_> {
    fn apply(&mut self, op: Op<'_>) -> Result<()> {
        // SQLite rolls back by itself on some errors, a full disk among them. This write would then commit alone.
        if self.connection().is_autocommit() {
            return Err(Error::Engine("an earlier error rolled the transaction back".into()));
        }
        if !matches!(op, Op::DeleteRange { .. }) {
            return self.apply_all([op].into_iter());
        }
        // The caller may go on after an error, so the rows must fail as one. That costs a copy of each page.
        let connection = self.connection();
        connection.run("SAVEPOINT range", [])?;
        let deleted = self.apply_all([op].into_iter());
        let undone = if deleted.is_err() { connection.run("ROLLBACK TO range", []) } else { Ok(0) };
        deleted.and(undone).and_then(|_| connection.run("RELEASE range", [])).map(drop)
    }

    fn commit(self) -> Result<()> {
        self.connection().run("COMMIT", [])?;
        self.finish_write()
    }
}
