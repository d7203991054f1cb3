//! Many nodes' tables in one SQLite file.
//!
//! Each table keeps its name and its columns, which are untyped so that values keep their storage class. It
//! holds live rows only: deletes are remembered in a table of their own.

mod additions;
mod floors;
mod reader;
mod tables;
mod writer;

use std::path::Path;
use std::sync::Arc;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;
use schema_core::changes::Layout;

use super::{FileRecords, Position, Records, Refusal, Row, Sink};
use crate::sql::Queries;
use crate::{Failure, Outcome};
use additions::{Additions, Attempt};
use tables::Targets;
use writer::TableWriter;

/// A queryable copy of every node's tables, each with the added column `_node`.
pub struct SqliteSink {
    file: FileRecords,
    targets: Targets,
    additions: Additions,
}

/// `_sink_floors` also has the position of each table's newest tombstone.
const BOOKKEEPING: &str = "
    CREATE TABLE IF NOT EXISTS _sink_layouts (id INTEGER PRIMARY KEY, tbl TEXT NOT NULL, layout TEXT NOT NULL UNIQUE);
    CREATE TABLE IF NOT EXISTS _sink_floors (node TEXT, is_table INT, tbl TEXT, epoch INT, seq INT,
        deleted_epoch INT DEFAULT 0, deleted_seq INT DEFAULT 0, PRIMARY KEY (node, is_table, tbl)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS _sink_tombstones (node TEXT, tbl TEXT, `key` BLOB, epoch INT, seq INT,
        PRIMARY KEY (node, tbl, `key`)) WITHOUT ROWID";

impl SqliteSink {
    /// Opens the file at `path`. Without `create`, it must be a sink already.
    pub fn open(path: impl AsRef<Path>, create: bool) -> Outcome<Self> {
        let mut file = FileRecords::open_as(path.as_ref(), create)?;
        if !file.connection.has("_sink_tombstones")? {
            file.connection.writing(|| file.connection.script(BOOKKEEPING))?;
        }
        file.connection.script("PRAGMA foreign_keys = OFF")?;
        file.is_batched = true;
        Ok(Self { file, targets: Targets::default(), additions: Additions::default() })
    }

    /// Commits what came before, if a refusal could take that with it.
    fn guard_against_rollback(&mut self) -> Outcome {
        self.file.write(|connection| self.additions.refresh(connection))?;
        if self.additions.may_roll_back { self.commit() } else { Ok(()) }
    }

    /// Whether a refusal has ended the transaction. If that was not foreseen, the caller's earlier work is lost too.
    fn was_rolled_back(&mut self) -> Outcome<bool> {
        let was_rolled_back = self.file.connection.is_autocommit();
        if was_rolled_back && !self.additions.may_roll_back {
            self.additions.may_roll_back = true;
            return Err(self.file.failed(Failure::transient("a refused row rolled its batch back")));
        }
        Ok(was_rolled_back)
    }

    /// Writes rows, and returns those that are refused. It stops at a refusal that ends the transaction.
    fn write_rows(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        self.file.write(|connection| {
            // Widening a table changes its statements, so all are widened first.
            let mut layouts: Vec<&Arc<Layout>> = Vec::new();
            for layout in rows.iter().map(|row| &row.change.layout) {
                if !layouts.iter().any(|known| Arc::ptr_eq(known, layout)) {
                    layouts.push(layout);
                }
            }
            let mut writers = Vec::<(&Arc<Layout>, Attempt<TableWriter<'_>>)>::new();
            for (layout, target) in layouts.iter().zip(self.targets.prepare(connection, &layouts)?) {
                let writer = match target {
                    Ok(target) => Ok(TableWriter::new(connection, node, layout, target, &self.additions)?),
                    Err(reason) => Err(reason.clone()),
                };
                writers.push((layout, writer));
            }
            // Two layouts of one table share its tombstones, so neither may rely on what it read at the start.
            let is_mixed =
                layouts.iter().enumerate().any(|(at, a)| layouts[..at].iter().any(|b| a.table == b.table));
            let mut refusals = Vec::new();
            for (index, row) in rows.iter().enumerate() {
                let written =
                    match writers.iter_mut().find(|(layout, _)| Arc::ptr_eq(layout, &row.change.layout)) {
                        Some((_, Ok(writer))) => writer.write(row, is_mixed)?,
                        // A later snapshot has replaced a row below the floor, so nothing is refused.
                        Some((layout, Err(reason))) => {
                            let (floor, _) = writer::floors(connection, node, &layout.table)?;
                            if row.position().signed() < floor { Ok(()) } else { Err(reason.clone()) }
                        }
                        None => unreachable!("every layout has a writer"),
                    };
                if let Err(reason) = written {
                    refusals.push((index, reason));
                    if connection.is_autocommit() {
                        return Ok(refusals);
                    }
                }
            }
            writers.into_iter().filter_map(|(_, writer)| writer.ok()).try_for_each(TableWriter::finish)?;
            Ok(refusals)
        })
    }
}

impl Sink for SqliteSink {
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        let mut refusals = Vec::new();
        let mut start = 0;
        while start < rows.len() {
            self.guard_against_rollback()?;
            let mut found = self.write_rows(node, &rows[start..])?;
            let mut end = rows.len();
            // A refusal that rolled back took the rows before it along, so those are written again without it.
            if self.was_rolled_back()?
                && let Some((index, reason)) = found.pop()
            {
                found = self.apply(node, &rows[start..start + index])?;
                found.push((index, reason));
                end = start + index + 1;
            }
            refusals.extend(found.into_iter().map(|(index, reason)| (start + index, reason)));
            start = end;
        }
        Ok(refusals)
    }

    fn declare(&mut self, layouts: &[Arc<Layout>]) -> Outcome {
        self.file.write(|connection| {
            self.targets.prepare(connection, &layouts.iter().collect::<Vec<_>>()).map(drop)
        })
    }

    fn keep(&mut self, node: &str, rows: &[Row]) -> Outcome {
        self.guard_against_rollback()?;
        self.file.write(|connection| {
            // The operator's trigger that refused a row might refuse this too, though no value changes.
            connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
            let moved = writer::move_up(connection, node, rows);
            connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
            moved
        })?;
        self.was_rolled_back().map(drop)
    }

    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome {
        let Some((row, reason)) = self.erase_below(node, table, floor)?.pop() else { return Ok(()) };
        Err(self.file.failed(Failure::fatal(format_args!(
            "a row of `{}` cannot be deleted: {reason}; drop the trigger that refuses it, and try again",
            row.change.layout.table
        ))))
    }

    fn raise_floor_or_refuse(
        &mut self,
        node: &str,
        table: Option<&str>,
        floor: Position,
    ) -> Outcome<Vec<(Row, String)>> {
        self.erase_below(node, table, floor)
    }

    fn commit(&mut self) -> Outcome {
        if self.file.connection.is_autocommit() {
            return Ok(());
        }
        self.file.write(|connection| Ok(connection.run("COMMIT", []).map(drop)?))
    }

    fn records(&mut self) -> &mut dyn Records {
        &mut self.file
    }

    fn read_back(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Row>> {
        reader::read_back(&self.file.connection, node, table, cursor)
            .map_err(|failure| self.file.failed(failure))
    }

    fn tables(&mut self, node: &str) -> Outcome<Vec<String>> {
        tables::of_node(&self.file.connection, node).map_err(|failure| self.file.failed(failure))
    }
}
