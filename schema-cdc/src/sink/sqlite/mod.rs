//! Many nodes' tables in one SQLite file.
//!
//! Each table keeps its name and its columns, which are untyped so that values keep their storage class. It
//! holds live rows only: deletes are remembered in a table of their own.

mod reader;
mod tables;
mod writer;

use std::path::Path;
use std::sync::Arc;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER;
use schema_core::changes::Layout;

use super::{FileRecords, Position, Records, Refusal, Row, Sink};
use crate::Outcome;
use crate::sql::{Queries, quote};
use tables::{OF_SOURCE, Targets};
use writer::TableWriter;

/// A queryable copy of every node's tables, each with the added column `_node`.
pub struct SqliteSink {
    file: FileRecords,
    targets: Targets,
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
        Ok(Self { file, targets: Targets::default() })
    }
}

impl Sink for SqliteSink {
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        self.file.write(|connection| {
            let (mut writers, mut refusals) =
                (Vec::<(&Arc<Layout>, Result<TableWriter<'_>, String>)>::new(), Vec::new());
            // Widening a table changes its statements, so all are widened first.
            let mut layouts: Vec<&Arc<Layout>> = Vec::new();
            for layout in rows.iter().map(|row| &row.change.layout) {
                if !layouts.iter().any(|known| Arc::ptr_eq(known, layout)) {
                    layouts.push(layout);
                }
            }
            for (layout, target) in layouts.iter().zip(self.targets.prepare(connection, &layouts)?) {
                let writer = match target {
                    Ok(target) => Ok(TableWriter::new(connection, node, layout, target)?),
                    Err(reason) => Err(reason.clone()),
                };
                writers.push((layout, writer));
            }
            // Two layouts of one table share its tombstones, so neither may rely on what it read at the start.
            let is_mixed =
                layouts.iter().enumerate().any(|(at, a)| layouts[..at].iter().any(|b| a.table == b.table));
            for (index, row) in rows.iter().enumerate() {
                let refusal =
                    match writers.iter_mut().find(|(layout, _)| Arc::ptr_eq(layout, &row.change.layout)) {
                        Some((_, Ok(writer))) => writer.write(row, is_mixed)?,
                        // A later snapshot has taken the place of a row below the floor, so nothing is refused.
                        Some((layout, Err(reason))) => {
                            let (floor, _) = writer::floors(connection, node, &layout.table)?;
                            (row.position().signed() >= floor).then(|| reason.clone())
                        }
                        None => unreachable!("every layout has a writer"),
                    };
                refusals.extend(refusal.map(|reason| (index, reason)));
            }
            writers.into_iter().filter_map(|(_, writer)| writer.ok()).try_for_each(TableWriter::finish)?;
            Ok(refusals)
        })
    }

    fn declare(&mut self, layouts: &[Arc<Layout>]) -> Outcome {
        self.file.write(|connection| {
            self.targets.prepare(connection, &layouts.iter().collect::<Vec<_>>()).map(drop)
        })
    }

    fn keep(&mut self, node: &str, rows: &[Row]) -> Outcome {
        self.file.write(|connection| {
            // The operator's trigger that refused a row might refuse this too, though no value changes.
            connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
            let moved = writer::move_up(connection, node, rows);
            connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
            moved
        })
    }

    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome {
        let (epoch, seq) = floor.signed();
        self.file.write(|connection| {
            let raise = "INSERT INTO _sink_floors (node, is_table, tbl, epoch, seq) VALUES (?1, ?2 NOT NULL, coalesce(?2, ''), ?3, ?4) \
                         ON CONFLICT DO UPDATE SET epoch = ?3, seq = ?4 WHERE (epoch, seq) < (?3, ?4)";
            if connection.run(raise, (node, table, epoch, seq))? == 0 {
                return Ok(());
            }
            for table in tables::made(connection, table)? {
                let rows = format!("DELETE FROM {} WHERE {OF_SOURCE} AND (_cdc_epoch, _cdc_seq) < (?3, ?4)", quote(&table));
                connection.run(&rows, (node, &table, epoch, seq))?;
                connection.run("DELETE FROM _sink_tombstones WHERE node = ? AND tbl = ? AND (epoch, seq) < (?, ?)", (node, &table, epoch, seq))?;
            }
            Ok(())
        })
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
