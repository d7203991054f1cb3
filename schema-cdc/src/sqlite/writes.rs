//! Writing through a session.

use schema_core::backend::{Op, Writes};
use schema_core::{Error, Result};
use smallvec::SmallVec;

use super::link::Fixed;
use super::segments::{self, Segment};
use super::session::Session;
use super::statements::{GROUP, Purpose, is_refusal};
use crate::sql::{self, OrFail, Queries};

/// Larger rows gain nothing from a group.
const SMALL_BYTES: usize = 2048;
/// The parameters that a statement may have in any SQLite.
const MOST_PARAMETERS: usize = 999;
/// A statement keeps SQLite's copy of its last row, unless that is larger.
const KEPT_BYTES: usize = 128 << 10;

impl Session<'_> {
    /// Applies writes in order, like ones in groups. Returns `false` if a group was refused, which does not say for
    /// which row. After that or an error, some writes may be left.
    pub(super) fn apply_in_groups<'o>(&self, ops: impl Iterator<Item = Op<'o>>) -> Result<bool> {
        let (mut waiting, mut kind) = (SmallVec::<[Op<'o>; GROUP]>::new(), None);
        for op in ops {
            let next_kind = self.group_of(op);
            if next_kind != kind {
                waiting.drain(..).try_for_each(|op| self.apply_one(op))?;
                kind = next_kind;
            }
            let Some((table, replace)) = kind else {
                self.apply_one(op)?;
                continue;
            };
            waiting.push(op);
            if waiting.len() == GROUP && !self.put_group(table, replace, waiting.drain(..))? {
                return Ok(false);
            }
        }
        waiting.into_iter().try_for_each(|op| self.apply_one(op)).map(|()| true)
    }

    /// What a write must share with the others of its group, if it can be in one.
    fn group_of(&self, op: Op<'_>) -> Option<(usize, bool)> {
        let Op::Put { table: at, key, value, replace } = op else { return None };
        let table = self.engine.tables[at].table();
        let fits = table.columns.len() * GROUP <= MOST_PARAMETERS && key.len() + value.len() <= SMALL_BYTES;
        // On a table with triggers, SQLite would first copy a group's rows aside.
        (fits && !table.cdc).then_some((at, replace))
    }

    fn put_group<'o>(&self, table: usize, replace: bool, puts: impl Iterator<Item = Op<'o>>) -> Result<bool> {
        self.connection().with(self.engine.statement(table, Purpose::PutGroup { replace }), |statement| {
            for (number, op) in puts.enumerate() {
                let Op::Put { key, value, .. } = op else { unreachable!("only puts are grouped") };
                self.engine.tables[table].bind_row(statement, number, key, Some(value))?;
            }
            match statement.raw_execute() {
                Err(error) if is_refusal(&error) => Ok(false),
                other => other.or_fail().map(|_| true),
            }
        })
    }

    /// After an error, some rows of a range may be gone.
    pub(super) fn apply_one(&self, op: Op<'_>) -> Result<()> {
        let (link, engine) = (self.connection(), self.engine);
        match op {
            Op::Put { table, key, value, replace } => {
                link.with(engine.statement(table, Purpose::Put { replace }), |statement| {
                    let result = engine.tables[table].put(link, statement, key, value, replace);
                    if value.len() > KEPT_BYTES {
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

    fn delete_segment(&self, at: usize, Segment { condition, parameters }: &Segment) -> Result<()> {
        let (link, table, condition) = (self.connection(), self.engine.tables[at].table(), *condition);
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
