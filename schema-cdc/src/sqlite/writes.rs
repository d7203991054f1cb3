//! Writing through a session.

use schema_core::backend::{Op, Source, Writes, counter_key, from_json};
use schema_core::{Error, Result};

use super::ddl;
use super::link::Fixed;
use super::segments::{self, Segment};
use super::session::Session;
use super::side::Side;
use super::statements::Purpose;
use crate::sql::{self, OrFail, Queries};

/// A statement keeps SQLite's copy of its last row, up to this size.
const KEPT_BYTES: usize = 128 << 10;

impl Session<'_> {
    /// SQLite rolls back by itself on some errors, a full disk among them. The next write would then commit alone.
    #[inline]
    fn check_open(&self) -> Result<()> {
        if self.connection().is_autocommit() {
            return Err(Error::Engine("an earlier error rolled the transaction back".into()));
        }
        Ok(())
    }

    /// After an error, some rows of a range may be gone.
    #[inline]
    pub(super) fn apply_one(&self, op: Op<'_>) -> Result<()> {
        let (Op::Put { table, .. } | Op::Delete { table, .. } | Op::DeleteRange { table, .. }) = op;
        let Some(side) = self.side(table) else { return self.write_rows(op) };
        if let Op::Put { key, value, replace, .. } = op {
            side.admit(key, value, replace)?;
        }
        self.write_rows(op)?;
        side.refresh()
    }

    #[inline]
    fn side(&self, at: usize) -> Option<Side<'_>> {
        let table = &self.engine.tables[at];
        table.has_side_tables.then(|| Side { link: self.connection(), at, table })
    }

    #[inline]
    fn write_rows(&self, op: Op<'_>) -> Result<()> {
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
        if matches!(op, Op::DeleteRange { .. }) {
            // The caller may go on after an error, so the rows must fail as one. That costs a copy of each page.
            return self.attempt(|session| session.apply_one(op));
        }
        self.check_open()?;
        self.apply_one(op)
    }

    fn savepoint(&mut self) -> Result<()> {
        self.check_open()?;
        self.connection().run("SAVEPOINT attempt", []).map(drop)
    }

    fn roll_back(&mut self) -> Result<()> {
        self.connection().run("ROLLBACK TO attempt", []).map(drop)
    }

    fn release(&mut self) -> Result<()> {
        self.connection().run("RELEASE attempt", []).map(drop)
    }

    fn counter(&self, table: usize) -> Result<u64> {
        let key = counter_key(&self.table(table).name);
        let record =
            self.connection().first::<String>("SELECT `record` FROM _schema WHERE `key` = ?", [&key])?;
        record.map_or(Ok(0), |text| from_json(&key, text))
    }

    fn set_counter(&mut self, table: usize, last: u64) -> Result<()> {
        self.check_open()?;
        ddl::set_record(self.connection(), &counter_key(&self.table(table).name), &last)
    }

    fn commit(self) -> Result<()> {
        self.check_open()?;
        // Other programs, and their triggers and cascades, may have written to tables that this commit has not.
        (0..self.engine.tables.len()).filter_map(|at| self.side(at)).try_for_each(Side::refresh)?;
        self.connection().execute(Fixed::Commit)?;
        self.finish_write()
    }
}
