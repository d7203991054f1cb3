//! Creating and widening the sink's tables.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rusqlite::Connection;
use schema_core::backend::{from_json, to_json};
use schema_core::changes::{Column, Layout};

use super::additions::attempt;
use crate::Outcome;
use crate::sql::{Queries, join, placeholders, quote};

/// The columns that a row gets besides its own and `_node`.
pub(super) const OWN_COLUMNS: [&str; 6] =
    ["_cdc_key", "_cdc_epoch", "_cdc_seq", "_cdc_layout", "_cdc_version", "_cdc_offset"];
/// Picks the rows of the node `?1` and its table `?2`. SQLite's names ignore case, so two tables may share one.
pub(super) const OF_SOURCE: &str =
    "_node = ?1 AND coalesce(_cdc_layout, 0) NOT IN (SELECT id FROM _sink_layouts WHERE tbl <> ?2)";
/// SQLite's limit.
const MAX_COLUMNS: usize = 2000;
/// Layouts that are refused leave the file as it is, and would otherwise gather without end.
const MAX_KNOWN: usize = 4096;

/// A table that has every column of a layout.
pub(super) struct Target {
    /// The layout's number in `_sink_layouts`.
    pub layout: i64,
    /// The statement that writes a row of the layout, unless a newer one is there.
    pub upsert: String,
}

/// A layout's table, or why its rows can never be stored.
type Fit = Result<Target, String>;

/// The layouts that the file is known to fit. Finding that out takes longer than writing a small frame.
#[derive(Default)]
pub(super) struct Targets {
    known: HashMap<Arc<Layout>, Fit>,
    /// The file's [`stamp`] when they were found.
    stamp: [Option<i64>; 3],
}

impl Targets {
    /// Makes each layout's table fit it. `connection` is in a write transaction.
    pub(super) fn prepare(
        &mut self,
        connection: &Connection,
        layouts: &[&Arc<Layout>],
    ) -> Outcome<Vec<&Fit>> {
        if self.stamp != stamp(connection)? || self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        if !layouts.iter().all(|layout| self.known.contains_key(*layout)) {
            let mut known = std::mem::take(&mut self.known);
            let (found, now) = (prepare(connection, layouts)?, stamp(connection)?);
            if self.stamp != now {
                known.clear();
            }
            known.extend(layouts.iter().map(|layout| Arc::clone(layout)).zip(found));
            *self = Self { known, stamp: now };
        }
        Ok(layouts.iter().map(|layout| &self.known[*layout]).collect())
    }
}

/// Moves when another connection commits, and when this one adds or rolls back a column or a layout.
fn stamp(connection: &Connection) -> Outcome<[Option<i64>; 3]> {
    Ok([
        connection.first("PRAGMA data_version", [])?,
        connection.first("PRAGMA schema_version", [])?,
        connection.first("SELECT id FROM _sink_layouts ORDER BY id DESC LIMIT 1", [])?,
    ])
}

fn prepare(connection: &Connection, layouts: &[&Arc<Layout>]) -> Outcome<Vec<Fit>> {
    let refusals = layouts.iter().map(|layout| widen(connection, layout)).collect::<Outcome<Vec<_>>>()?;
    let target = |(layout, refusal): (&&Arc<Layout>, Option<String>)| match refusal {
        Some(reason) => Ok(Err(reason)),
        None => target(connection, layout).map(Ok),
    };
    layouts.iter().zip(refusals).map(target).collect()
}

pub(super) fn columns(connection: &Connection, table: &str) -> Outcome<Vec<String>> {
    // Built-in virtual tables, such as `dbstat`, have columns too.
    if !connection.has(table)? {
        return Ok(Vec::new());
    }
    Ok(connection.all("SELECT name FROM pragma_table_info(?)", [table], |row| row.get(0))?)
}

/// Whether a table with these columns is the sink's.
pub(super) fn is_made(columns: &[String]) -> bool {
    columns.iter().any(|name| name == "_cdc_key")
}

/// The sink's tables, or `only` that one.
pub(super) fn made(connection: &Connection, only: Option<&str>) -> Outcome<Vec<String>> {
    let select = "SELECT DISTINCT tbl FROM _sink_layouts WHERE tbl = coalesce(?, tbl) \
                  AND EXISTS (SELECT 1 FROM pragma_table_info(tbl) WHERE name = '_cdc_key')";
    Ok(connection.all(select, [only], |row| row.get(0))?)
}

pub(super) fn is_own(name: &str) -> bool {
    OWN_COLUMNS.iter().chain(&["_node"]).any(|own| own.eq_ignore_ascii_case(name))
}

fn widen(connection: &Connection, layout: &Layout) -> Outcome<Option<String>> {
    let (table, lower) = (&layout.table, layout.table.to_ascii_lowercase());
    let hides_a_function = lower == "pragma_table_info";
    if hides_a_function || lower.starts_with("_sink_") || lower.starts_with("sqlite_") {
        return Ok(Some(format!(
            "the sink keeps the name `{table}` for itself; exclude the table on its node"
        )));
    }
    if let Some(column) = layout.columns.iter().find(|column| is_own(&column.name)) {
        let name = &column.name;
        return Ok(Some(format!(
            "the sink keeps the column name `{name}` for itself; rename it, or exclude `{table}.{name}` on its node"
        )));
    }
    let mut present = columns(connection, table)?;
    if !is_made(&present) && connection.has(table)? {
        return Ok(Some(format!(
            "the sink's file has a `{table}` that the sink did not make; rename or drop that"
        )));
    }
    let is_new = present.is_empty();
    if is_new {
        present.extend(OWN_COLUMNS.iter().chain(&["_node"]).map(|&name| name.to_owned()));
    }
    let missing: Vec<_> = layout
        .columns
        .iter()
        .filter(|column| !present.iter().any(|name| name.eq_ignore_ascii_case(&column.name)))
        .collect();
    if present.len() + missing.len() > MAX_COLUMNS {
        return Ok(Some(format!(
            "`{table}` would pass SQLite's {MAX_COLUMNS} columns; exclude some on its node"
        )));
    }
    if is_new {
        connection.script(&format!(
            "CREATE TABLE {} (_node TEXT NOT NULL{}, _cdc_key BLOB NOT NULL, _cdc_epoch INT NOT NULL, _cdc_seq INT NOT NULL, \
             _cdc_layout INT, _cdc_version INT, _cdc_offset INT, PRIMARY KEY (_node, _cdc_key))",
            quote(table),
            join(missing, "", |column| format!(", {}", quote(&column.name)))
        ))?;
    } else {
        let is_alias =
            |name: &str| ["rowid", "oid", "_rowid_"].iter().any(|alias| alias.eq_ignore_ascii_case(name));
        if missing.iter().any(|column| is_alias(&column.name)) {
            drop_rowid(connection, table, &present)?;
        }
        for Column { name, .. } in missing {
            let add = format!("ALTER TABLE {} ADD COLUMN {}", quote(table), quote(name));
            // A user's generated column may have the name.
            if let Err(reason) = attempt(connection.execute_batch(&add))? {
                return Ok(Some(format!(
                    "the column `{name}` cannot be added to the sink's `{table}`: {reason}"
                )));
            }
        }
    }
    Ok(None)
}

/// SQLite will not add a column named like the rowid to a table that has one. Tables start with a rowid all the
/// same, since large rows are slow without.
fn drop_rowid(connection: &Connection, table: &str, columns: &[String]) -> Outcome {
    const SUFFIX: &str = " WITHOUT ROWID";
    let select = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND sql NOT NULL ORDER BY type <> 'table', rowid";
    let definitions: Vec<String> = connection.all(select, [table], |row| row.get(0))?;
    let Some((create, attached)) = definitions.split_first().filter(|(create, _)| !create.ends_with(SUFFIX))
    else {
        return Ok(());
    };
    let (table, columns) = (quote(table), join(columns, ", ", |name| quote(name)));
    connection.script(&format!(
        "CREATE TABLE _sink_copy AS SELECT {columns} FROM {table}; DROP TABLE {table}; {create}{SUFFIX};
         INSERT INTO {table} ({columns}) SELECT * FROM _sink_copy; DROP TABLE _sink_copy"
    ))?;
    Ok(attached.iter().try_for_each(|sql| connection.script(sql))?)
}

/// The columns of a table's layouts, but for the layout `except`. Those that an operator added are in none, and
/// are left alone.
pub(super) fn brought(connection: &Connection, table: &str, except: i64) -> Outcome<Vec<String>> {
    let (select, mut names) =
        ("SELECT layout FROM _sink_layouts WHERE tbl = ? COLLATE NOCASE AND id <> ?", BTreeSet::new());
    for text in connection.all::<String>(select, (table, except), |row| row.get(0))? {
        names.extend(
            from_json::<Layout>("_sink_layouts", text)?.columns.into_iter().map(|column| column.name),
        );
    }
    Ok(names.into_iter().collect())
}

/// The tables in which a node has rows.
pub(super) fn of_node(connection: &Connection, node: &str) -> Outcome<Vec<String>> {
    let mut found = Vec::new();
    for table in made(connection, None)? {
        let has_row = format!("SELECT 1 FROM {} WHERE {OF_SOURCE} LIMIT 1", quote(&table));
        if connection.first::<bool>(&has_row, (node, &table))?.is_some() {
            found.push(table);
        }
    }
    Ok(found)
}

fn target(connection: &Connection, layout: &Layout) -> Outcome<Target> {
    let text = to_json(layout);
    let id = match connection.first("SELECT id FROM _sink_layouts WHERE layout = ?", [&text])? {
        Some(id) => id,
        None => connection
            .run("INSERT INTO _sink_layouts (tbl, layout) VALUES (?, ?)", [&layout.table, &text])
            .map(|_| connection.last_insert_rowid())?,
    };
    let mut others = brought(connection, &layout.table, id)?;
    if !others.is_empty() {
        let present = columns(connection, &layout.table)?;
        let is_other =
            |name: &String| layout.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(name));
        others.retain(|name| is_other(name) && present.iter().any(|known| known.eq_ignore_ascii_case(name)));
    }
    Ok(Target { layout: id, upsert: upsert(layout, &others) })
}

/// `others` are the columns that other layouts brought, which this one's rows leave `NULL`.
fn upsert(layout: &Layout, others: &[String]) -> String {
    let names = OWN_COLUMNS.iter().copied().chain(layout.columns.iter().map(|column| &column.name[..]));
    let columns: Vec<_> = names.map(quote).collect();
    format!(
        "INSERT INTO {} AS _row (_node, {}) VALUES ({}) ON CONFLICT (_node, _cdc_key) DO UPDATE SET {}{} \
         WHERE (excluded._cdc_epoch, excluded._cdc_seq) >= (_row._cdc_epoch, _row._cdc_seq)",
        quote(&layout.table),
        columns.join(", "),
        placeholders(1 + columns.len()),
        join(&columns[1..], ", ", |column| format!("{column} = excluded.{column}")),
        join(others, "", |column| format!(", {} = NULL", quote(column)))
    )
}
