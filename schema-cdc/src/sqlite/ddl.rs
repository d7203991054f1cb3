//! The SQL that creates and alters a declared table.

use rusqlite::Connection;
use schema_core::backend::{FORMAT_KEY, FORMAT_VERSION, Placement, free_name, to_json};
use schema_core::{Affinity, Cell, Error, Member, Result, Shape, Table};

use super::segments::{sorted, with_key};
use super::statements::names;
use crate::sql::{self, Queries, SIDE_PREFIX, join, quote};

pub(super) fn set_record(connection: &Connection, key: &str, record: &impl serde::Serialize) -> Result<()> {
    connection.run("REPLACE INTO _schema VALUES (?, ?)", (key, to_json(record))).map(drop)
}

pub(super) fn remove_record(connection: &Connection, key: &str) -> Result<()> {
    connection.run("DELETE FROM _schema WHERE `key` = ?", [key]).map(drop)
}

pub(super) fn create_records(connection: &Connection) -> Result<()> {
    connection.script(
        "CREATE TABLE IF NOT EXISTS _schema (`key` TEXT PRIMARY KEY, `record` TEXT NOT NULL) WITHOUT ROWID",
    )?;
    set_record(connection, FORMAT_KEY, &FORMAT_VERSION)
}

/// The SQL names of `table`: `rows` for itself, and a free one for each index that `kept` lacks.
pub(super) fn choose_names(
    connection: &Connection,
    table: &Table,
    kept: Option<&Placement>,
    rows: String,
) -> Result<Placement> {
    let names = connection.all("SELECT name FROM sqlite_master", [], |row| row.get::<_, String>(0))?;
    let is_taken = |name: &str| names.iter().any(|taken| taken.eq_ignore_ascii_case(name));
    let placement = Placement::next(table, kept, rows, |name| {
        let is_native = table.indexes.iter().any(|index| index.name == name && index.is_native_to_sql());
        let name = if is_native { name.to_owned() } else { format!("{SIDE_PREFIX}@{name}") };
        free_name(&name, table.version, is_taken)
    });
    // Rows here carry no version, so no earlier descriptor is needed.
    Ok(Placement { history: Vec::new(), ..placement })
}

/// The legacy rename leaves views and other tables alone, rather than follow it or fail on a missing table.
pub(super) fn rename(connection: &Connection, from: &str, to: &str) -> Result<()> {
    let renamed = connection.script(&format!(
        "PRAGMA legacy_alter_table = ON; ALTER TABLE {} RENAME TO {}",
        quote(from),
        quote(to)
    ));
    renamed.and(connection.script("PRAGMA legacy_alter_table = OFF"))
}

/// A key that always fits SQLite's own is the rowid. Otherwise rows live in the key's tree, unless they
/// are likely to be large: a seek reads every large row that it passes in such a tree.
pub(super) fn create_table(
    connection: &Connection,
    placement: &Placement,
    constraints: &[String],
) -> Result<()> {
    let table = &placement.table;
    let key_is_rowid = matches!(table.key(), [Member { shape: Shape::Int(..=64) | Shape::Uint(..=32), .. }]);
    let is_large = |column: &Member| {
        matches!(
            column.shape.present(),
            Shape::Bytes
                | Shape::Json
                | Shape::Postcard
                | Shape::TracedPostcard(_)
                | Shape::Custom
                | Shape::List(_)
                | Shape::Array(..)
                | Shape::Set(_)
                | Shape::Map(..)
        )
    };
    let has_rowid = key_is_rowid || table.values().iter().any(is_large);
    let mut columns = Vec::new();
    for (at, column) in table.columns.iter().enumerate() {
        // `INTEGER` would make a lone key the rowid, which cannot store the blob of a large `u64`.
        let avoid_rowid =
            at < table.key_len && has_rowid && !key_is_rowid && affinity(table, column) == Affinity::Integer;
        columns.push(define(
            connection,
            table,
            column,
            if avoid_rowid { "INT" } else { affinity(table, column).sql() },
        )?);
    }
    connection.script(&format!(
        "CREATE TABLE {} ({}, PRIMARY KEY ({}){}){}",
        quote(&placement.rows),
        columns.join(", "),
        sorted(table.key(), false),
        join(constraints, "", |constraint| format!(", {constraint}")),
        if has_rowid { "" } else { " WITHOUT ROWID" }
    ))
}

/// The affinity of the column that stores a field.
pub(super) fn affinity(table: &Table, column: &Member) -> Affinity {
    if table.is_packed(column) { Affinity::Blob } else { column.shape.affinity() }
}

/// Adds the columns that `stored` lacks.
pub(super) fn add_columns(connection: &Connection, placement: &Placement, stored: &Table) -> Result<()> {
    for column in placement.table.columns.iter().filter(|column| stored.position(&column.name).is_none()) {
        let column = define(connection, &placement.table, column, column.shape.affinity().sql())?;
        connection.script(&format!("ALTER TABLE {} ADD COLUMN {column}", quote(&placement.rows)))?;
    }
    Ok(())
}

fn define(connection: &Connection, table: &Table, column: &Member, kind: &str) -> Result<String> {
    let default = match column.default_cell().map_err(|error| table.unstorable(error))? {
        None => String::new(),
        // Where SQLite would parse the digits to another double, the exact bits go in instead.
        Some(real @ Cell::Real(value))
            if connection.first::<f64>(&format!("SELECT {real}"), [])?.map(f64::to_bits)
                != Some(value.to_bits()) =>
        {
            format!(" DEFAULT {}", Cell::Blob(value.to_be_bytes().into()))
        }
        Some(cell) => format!(" DEFAULT ({cell})"),
    };
    let required = if column.shape.is_nullable() && !table.is_packed(column) { "" } else { " NOT NULL" };
    Ok(format!("{} {kind}{required}{default}", quote(&column.name)))
}

/// Creates an index. If the rows break it, the error names the first that does.
pub(super) fn create_index(connection: &Connection, placement: &Placement, at: usize) -> Result<()> {
    let table = &placement.table;
    let index = &table.indexes[at];
    let rows = quote(&placement.rows);
    let indexed = table.ordering(Some(at));
    // Listing the key keeps equal values in key order, where the table is not in that order itself.
    let has_own_rowid = connection.first::<bool>(
        "SELECT 1 FROM pragma_index_list(?1) AS list, pragma_index_xinfo(list.name) WHERE origin = 'pk' AND cid = -1",
        [&placement.rows],
    )?;
    let columns = if has_own_rowid.is_some() && !index.unique {
        with_key(table, indexed.clone())
    } else {
        indexed.clone()
    };
    let unique = if index.unique { "UNIQUE " } else { "" };
    match connection.execute_batch(&format!(
        "CREATE {unique}INDEX {} ON {rows} ({})",
        quote(&placement.indexes[at]),
        sorted(columns, false)
    )) {
        Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::ConstraintViolation) => {}
        other => return other.map_err(sql::convert),
    }
    let key = names(table.key());
    let order = sorted(table.key(), false);
    let value = names(indexed.iter().copied());
    let present = join(&indexed, " AND ", |column| format!("{} IS NOT NULL", quote(&column.name)));
    let second = format!(
        "SELECT {key}, {value} FROM (SELECT *, row_number() OVER (PARTITION BY {value} ORDER BY {order}) AS `_rank@` \
         FROM {rows} WHERE {present}) WHERE `_rank@` = 2 ORDER BY {order} LIMIT 1"
    );
    let cells =
        connection.all(&second, [], |row| Ok(sql::cells(row, 0..table.key_len + indexed.len())))?.concat();
    let (key, value) = cells.split_at(table.key_len.min(cells.len()));
    let violation = Error::UniqueViolation { index: index.name.clone(), value: Cell::show_all(value) };
    Err(table.blame(|| table.show_stored_key(key), violation))
}
