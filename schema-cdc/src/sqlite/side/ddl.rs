//! Creating, filling and dropping side tables and their triggers.

use rusqlite::{Connection, Row};
use schema_core::Result;
use schema_core::backend::{BATCH_ROWS, Placement};

use super::table::{entry, owners, side_values};
use crate::Options;
use crate::sql::{OrFail, Queries, join, quote};
use crate::sqlite::segments::order_by;
use crate::sqlite::side_sql::{SideSql, side_indexes, stale_table};
use crate::sqlite::statements::{Statements, names};

/// Each kind of write, and the rows that it makes stale.
const EVENTS: [(&str, &[&str]); 3] =
    [("INSERT", &["NEW"]), ("UPDATE", &["OLD", "NEW"]), ("DELETE", &["OLD"])];

fn trigger(placement: &Placement, event: &str) -> String {
    format!("{}@{event}", stale_table(placement))
}

/// Whether the side tables can be trusted. A program that makes the table anew drops our triggers with the old one.
pub(in crate::sqlite) fn is_intact(connection: &Connection, placement: &Placement) -> Result<bool> {
    if side_indexes(placement).next().is_none() {
        return Ok(true);
    }
    let tables =
        side_indexes(placement).map(|at| placement.indexes[at].clone()).chain([stale_table(placement)]);
    let triggers = EVENTS.map(|(event, _)| (trigger(placement, event), placement.rows.clone()));
    for part in tables.map(|name| (name.clone(), name)).chain(triggers) {
        let find = "SELECT 1 FROM sqlite_master WHERE name = ? AND tbl_name = ? COLLATE NOCASE";
        if connection.first::<bool>(find, part)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Drops a table's side tables, and all that keeps them current.
pub(in crate::sqlite) fn drop_all(connection: &Connection, placement: &Placement) -> Result<()> {
    side_indexes(placement).try_for_each(|at| drop_table(connection, &placement.indexes[at]))?;
    for (event, _) in EVENTS {
        connection.script(&format!("DROP TRIGGER IF EXISTS {}", quote(&trigger(placement, event))))?;
    }
    drop_table(connection, &stale_table(placement))
}

fn drop_table(connection: &Connection, name: &str) -> Result<()> {
    connection.script(&format!("DROP TABLE IF EXISTS {}", quote(name)))
}

/// Gives a table the side tables of `target`, in place of those of `stored`.
pub(in crate::sqlite) fn conform(
    connection: &Connection,
    stored: Option<&Placement>,
    target: &Placement,
    options: &Options,
) -> Result<()> {
    let mut new: Vec<_> = side_indexes(target).collect();
    let all = new.len();
    if let Some(stored) = stored {
        if is_intact(connection, stored)? {
            new.retain(|at| !stored.has_index_of(target, *at));
        }
        if new.len() == all {
            drop_all(connection, stored)?;
        }
        let mut dropped = side_indexes(stored).filter(|at| !target.has_index_of(stored, *at));
        dropped.try_for_each(|at| drop_table(connection, &stored.indexes[at]))?;
    }
    if new.is_empty() {
        return Ok(());
    }
    if new.len() == all {
        watch_rows(connection, target)?;
    }
    for name in new.iter().map(|at| &target.indexes[*at]) {
        let by_row = quote(&format!("{name}@row"));
        let name = quote(name);
        connection.script(&format!(
            "CREATE TABLE {name} (entry BLOB PRIMARY KEY, `row` BLOB NOT NULL) WITHOUT ROWID; \
             CREATE INDEX {by_row} ON {name} (`row`)"
        ))?;
    }
    fill(connection, target, &new, options)
}

/// Creates the list of stale rows, and the triggers that add to it.
fn watch_rows(connection: &Connection, placement: &Placement) -> Result<()> {
    let key = placement.table.key();
    let stale = quote(&stale_table(placement));
    connection.script(&format!("CREATE TABLE {stale} ({0}, PRIMARY KEY ({0})) WITHOUT ROWID", names(key)))?;
    // The conflict clause of the other program's statement would override an `OR IGNORE`, so nothing may conflict.
    let add = |row: &&str| {
        let cells = join(key, ", ", |column| format!("{row}.{}", quote(&column.name)));
        let is_whole = join(key, " AND ", |column| format!("{row}.{} NOT NULL", quote(&column.name)));
        // The `+` takes away the column's affinity, which would keep SQLite from using the list's key.
        let is_same = join(key, " AND ", |column| format!("{0} = +{row}.{0}", quote(&column.name)));
        format!(
            "INSERT INTO {stale} SELECT {cells} WHERE {is_whole} AND NOT EXISTS (SELECT 1 FROM {stale} WHERE {is_same});"
        )
    };
    EVENTS.iter().try_for_each(|(event, rows)| {
        connection.script(&format!(
            "CREATE TRIGGER {} AFTER {event} ON {} BEGIN {} END",
            quote(&trigger(placement, event)),
            quote(&placement.rows),
            join(*rows, " ", add)
        ))
    })
}

/// Gives each row its entries in the `new` indexes. If the rows break one, the error names the first that does.
fn fill(connection: &Connection, placement: &Placement, new: &[usize], options: &Options) -> Result<()> {
    let table = &placement.table;
    let source = Statements::new(placement.clone());
    let prepare = |sql: SideSql| connection.prepare(&sql.sql(placement)).or_fail();
    let mut writers = Vec::new();
    for &index in new {
        let scan = SideSql::Scan { index, has_end: false, reverse: false };
        writers.push((index, prepare(scan)?, prepare(SideSql::Add(index))?));
    }
    let mut add_row = |row: &Row<'_>| {
        let row = source.encode(row)?;
        let values = side_values(&source, &row.key, &row.value)?;
        for (index, scan, add) in &mut writers {
            for value in values.iter().filter(|value| value.index == *index) {
                if value.exclusive && !owners(scan, value)?.is_empty() {
                    return Err(table.unique_violation(*index, &value.bytes));
                }
                add.execute([&entry(value, &row.key)[..], &row.key[..]]).or_fail()?;
            }
        }
        Ok(())
    };
    let mut select = connection.prepare(&(source.select(false) + &order_by(table, None, false))).or_fail()?;
    let mut rows = select.raw_query();
    let mut count = 0;
    while let Some(row) = rows.next().or_fail()? {
        add_row(row).map_err(|error| table.blame(|| source.show_key(row), error))?;
        count += 1;
        if count % BATCH_ROWS as u64 == 0 {
            options.report(&table.name, count);
        }
    }
    Ok(())
}
