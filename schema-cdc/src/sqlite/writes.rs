//! Writing through a session.

use schema_core::backend::{Op, Writes};
use schema_core::{Error, Result};

use super::link::Fixed;
use super::segments::{self, Segment};
use super::session::Session;
use super::statements::Purpose;
use crate::sql::{self, OrFail, Queries};

/// A statement keeps SQLite's copy of its last row, up to this size.
const KEPT_BYTES: usize = 128 << 10;

impl Session<'_> {
    /// After an error, some rows of a range may be gone.
    #[inline]
    pub(super) fn apply_one(&self, op: Op<'_>) -> Result<()> {
        let link = self.connection();
        let engine = self.engine;
        match op {
            Op::Put { table, key, value, replace } => {
                link.with(engine.statement(table, Purpose::Put { replace }), |statement| {
                    let result = engine.tables[table].put(link, statement, key, value, replace);
                    if key.len() + value.len() > KEPT_BYTES {
                        statement.clear_bindings();
                    }
                    result
                })
            }
            Op::Delete { table, key } => link.with(engine.statement(table, Purpose::Delete), |statement| {
                engine.tables[table].bind_key(statement, key)?;
                statement.raw_execute().or_fail().map(drop)
            }),
            Op::DeleteRange { table, span } => {
                let segments = segments::of_span(engine.tables[table].table(), None, span)?;
                segments.iter().try_for_each(|segment| self.delete_segment(table, segment))
            }
        }
    }

    fn delete_segment(&self, at: usize, &Segment { condition, ref parameters }: &Segment) -> Result<()> {
        let link = self.connection();
        let table = self.engine.tables[at].table();
        let delete = |purpose, cells: &[_]| {
            link.with(self.engine.statement(at, purpose), |statement| {
                sql::bind_all(statement, cells)?;
                statement.raw_execute().or_fail().map(drop)
            })
        };
        if !table.cdc {
            return delete(Purpose::DeleteRange(condition), parameters);
        }
        // One `DELETE` would log the rows in the order of their rowids, and both backends log them in key order.
        let scan = Purpose::Scan { index: None, condition, reverse: false, keys_only: true };
        let keys: Vec<_> = link.with(self.engine.statement(at, scan), |statement| {
            sql::bind_all(statement, parameters)?;
            let keys = statement.raw_query().mapped(|row| Ok(sql::cells(row, 0..table.key_len)));
            keys.collect::<Result<_, _>>().or_fail()
        })?;
        keys.iter().try_for_each(|key| delete(Purpose::Delete, key))
    }
}

impl Writes for Session<'_> {
    fn apply(&mut self, op: Op<'_>) -> Result<()> {
        // SQLite rolls back by itself on some errors, a full disk among them. This write would then commit alone.
        if self.connection().is_autocommit() {
            return Err(Error::Engine("an earlier error rolled the transaction back".into()));
        }
        if !matches!(op, Op::DeleteRange { .. }) {
            return self.apply_one(op);
        }
        // The caller may go on after an error, so the rows must fail as one. That costs a copy of each page.
        let connection = self.connection();
        connection.run("SAVEPOINT range", [])?;
        let deleted = self.apply_one(op);
        let undone = if deleted.is_err() { connection.run("ROLLBACK TO range", []) } else { Ok(0) };
        deleted.and(undone).and_then(|_| connection.run("RELEASE range", [])).map(drop)
    }

    fn commit(self) -> Result<()> {
        self.connection().execute(Fixed::Commit)?;
        self.finish_write()
    }
}
