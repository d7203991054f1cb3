//! What SQLite says about a file's tables.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use schema_core::{Affinity, Result};

use super::queries::{OrFail, Queries};
use super::records::{COPY_PREFIX, SIDE_PREFIX, STORE_RECORDS};
use super::text::{self, join, quote};
use super::values::affinity;

pub(crate) struct Shape {
    pub name: String,
    pub columns: Vec<Column>,
    /// The declared primary key, which a table may lack.
    pub key: Vec<Part>,
    /// Whether that key is the rowid under another name.
    pub key_is_rowid: bool,
    pub has_rowid: bool,
    /// Every unique index but the key's.
    pub uniques: Vec<Unique>,
    /// Whether a column's name is not UTF-8, so that no statement of ours can spell it.
    pub has_garbled_name: bool,
}

pub(crate) struct Column {
    pub name: String,
    pub affinity: Affinity,
    pub not_null: bool,
    /// The SQL of the default value.
    pub default: Option<String>,
    pub is_generated: bool,
}

/// A column in an index.
#[derive(Clone)]
pub(crate) struct Part {
    pub column: usize,
    pub collation: String,
    pub descending: bool,
}

pub(crate) struct Unique {
    pub name: String,
    /// Each term's column, unless it is an expression, and its collation.
    pub terms: Vec<(Option<usize>, String)>,
    /// The `CREATE INDEX` statement, unless a constraint made the index.
    pub sql: Option<String>,
}

impl Part {
    /// Whether the application defines the collation.
    pub(crate) fn is_foreign(&self) -> bool {
        !is_built_in(&self.collation)
    }
}

fn is_built_in(collation: &str) -> bool {
    ["BINARY", "NOCASE", "RTRIM"].iter().any(|built_in| built_in.eq_ignore_ascii_case(collation))
}

/// SQLite will not read a `WITHOUT ROWID` table unless it has the collation of every column, even of one that it
/// never compares. A connection with these stand-ins must not write the application's tables, or search by them.
pub(crate) fn stand_in_for_collations(connection: &Connection) -> Result<()> {
    connection.collation_needed(|connection, name| connection.create_collation(name, str::cmp)).or_fail()
}

/// A name from the schema, in which bytes that are not UTF-8 are replaced.
pub(crate) fn name_at(row: &Row<'_>, at: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(at)?.as_bytes()?).into_owned())
}

/// SQL from the schema, unless it is `NULL`.
pub(crate) fn sql_at(row: &Row<'_>, at: usize) -> rusqlite::Result<Option<String>> {
    Ok(row.get_ref(at)?.as_bytes_or_null()?.map(text::decode))
}

/// A file's own tables, each list in order of name.
#[derive(Default)]
pub(crate) struct Tables {
    /// Those that can have triggers.
    pub ordinary: Vec<String>,
    pub virtuals: Vec<String>,
    /// Those whose names are not UTF-8.
    pub garbled: Vec<String>,
    /// The virtual tables whose module only the application has.
    unknown: Vec<String>,
}

impl Tables {
    /// The virtual table that may keep its data in this one. Without its module, SQLite cannot tell.
    pub(crate) fn may_be_part_of(&self, table: &str) -> Option<&String> {
        let table = table.to_ascii_lowercase();
        self.unknown.iter().find(|name| table.starts_with(&format!("{}_", name.to_ascii_lowercase())))
    }
}

impl Shape {
    /// A collation of the key that the application defines.
    pub(crate) fn foreign_collation(&self) -> Option<&str> {
        self.key.iter().find(|part| part.is_foreign()).map(|part| &*part.collation)
    }

    /// A name of the rowid that no column hides.
    pub(crate) fn rowid(&self) -> Option<&'static str> {
        let is_free = |name: &&str| self.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(name));
        ["rowid", "_rowid_", "oid"].into_iter().find(is_free).filter(|_| self.has_rowid)
    }
}

pub(crate) fn tables(connection: &Connection) -> Result<Tables> {
    let list = "SELECT name, type = 'virtual' FROM pragma_table_list \
                WHERE schema = 'main' AND type IN ('table', 'virtual') ORDER BY name";
    let read = |row: &Row<'_>| Ok((name_at(row, 0)?, row.get_ref(0)?.as_str().is_ok(), row.get(1)?));
    let mut tables = Tables::default();
    for (name, is_utf8, is_virtual) in connection.all::<(_, _, bool)>(list, [], read)? {
        let lower = name.to_ascii_lowercase();
        if name == STORE_RECORDS
            || ["sqlite_", "_cdc_", COPY_PREFIX, SIDE_PREFIX].iter().any(|prefix| lower.starts_with(prefix))
        {
            continue;
        }
        if is_virtual {
            if connection.prepare(&format!("SELECT * FROM {}", quote(&name))).is_err() {
                tables.unknown.push(name.clone());
            }
            tables.virtuals.push(name);
        } else if is_utf8 {
            tables.ordinary.push(name);
        } else {
            tables.garbled.push(name);
        }
    }
    Ok(tables)
}

pub(crate) fn shape(connection: &Connection, table: &str) -> Result<Shape> {
    shape_with(connection, table, |index| {
        let select = "SELECT sql FROM sqlite_master WHERE type = 'index' AND name = ?";
        Ok(connection.all(select, [ValueRef::Text(index)], |row| sql_at(row, 0))?.pop().flatten())
    })
}

/// The same for a caller that has the statement of each index at hand.
pub(crate) fn shape_with(
    connection: &Connection,
    table: &str,
    index_sql: impl Fn(&[u8]) -> Result<Option<String>>,
) -> Result<Shape> {
    let (name, without_rowid, is_strict): (String, bool, bool) = connection
        .query_row(
            "SELECT name, wr, strict FROM pragma_table_list(?) WHERE schema = 'main'",
            [table],
            |row| row.try_into(),
        )
        .or_fail()?;
    let described =
        "SELECT name, type, `notnull`, dflt_value, hidden > 1, pk FROM pragma_table_xinfo(?) ORDER BY cid";
    let mut has_garbled_name = false;
    let described = connection.all(described, [table], |row| {
        has_garbled_name |= row.get_ref(0)?.as_str().is_err();
        let affinity = affinity(&name_at(row, 1)?, is_strict);
        let column = Column {
            name: name_at(row, 0)?,
            affinity,
            not_null: row.get(2)?,
            default: sql_at(row, 3)?,
            is_generated: row.get(4)?,
        };
        Ok((column, row.get::<_, bool>(5)?))
    })?;
    let (mut key, mut uniques) = (Vec::new(), Vec::new());
    let indexes = "SELECT name, origin = 'pk' FROM pragma_index_list(?) WHERE `unique` ORDER BY 1";
    let index = |row: &Row<'_>| Ok((row.get_ref(0)?.as_bytes()?.to_vec(), row.get(1)?));
    for (name, is_key) in connection.all::<(_, bool)>(indexes, [table], index)? {
        let terms = "SELECT cid, coll, `desc` FROM pragma_index_xinfo(?) WHERE `key` ORDER BY seqno";
        let terms = connection.all(terms, [ValueRef::Text(&name)], |row| {
            Ok((usize::try_from(row.get::<_, i64>(0)?).ok(), name_at(row, 1)?, row.get(2)?))
        })?;
        if is_key {
            key.extend(terms.into_iter().filter_map(|(column, collation, descending)| {
                Some(Part { column: column?, collation, descending })
            }));
        } else {
            uniques.push(Unique {
                sql: index_sql(&name)?,
                name: String::from_utf8_lossy_owned(name),
                terms: terms.into_iter().map(|(column, collation, _)| (column, collation)).collect(),
            });
        }
    }
    // Only a key that is the rowid has no index.
    let rowid_key = described.iter().position(|(_, in_key)| *in_key).filter(|_| key.is_empty());
    key.extend(rowid_key.map(|column| Part { column, collation: "BINARY".into(), descending: false }));
    let columns = described.into_iter().map(|(column, _)| column).collect();
    Ok(Shape {
        name,
        columns,
        key,
        key_is_rowid: rowid_key.is_some(),
        has_rowid: !without_rowid,
        uniques,
        has_garbled_name,
    })
}

/// The statement that made a table, or nothing if there is none.
pub(crate) fn definition(connection: &Connection, table: &str) -> Result<String> {
    let select = "SELECT sql FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type = 'table'";
    Ok(connection.all(select, [table], |row| sql_at(row, 0))?.pop().flatten().unwrap_or_default())
}

/// A virtual column may use a function or a collation that only the application has.
pub(crate) fn can_read(connection: &Connection, shape: &Shape, column: &str) -> bool {
    if !shape.columns.iter().any(|real| real.is_generated && real.name == column) {
        return true;
    }
    // A [stand-in](stand_in_for_collations) compiles, and shows only as `NAME-ENCODING` in the program.
    let compares_unknown = |row: &Row<'_>| {
        let is_comparison =
            ["Eq", "Ne", "Lt", "Le", "Gt", "Ge", "CollSeq"].contains(&row.get_ref(1)?.as_str()?);
        let operand = row.get_ref(5)?.as_str().unwrap_or_default();
        Ok(is_comparison && operand.rsplit_once('-').is_some_and(|(name, _)| !is_built_in(name)))
    };
    let explain = format!("EXPLAIN SELECT {} FROM {} NOT INDEXED", quote(column), quote(&shape.name));
    let program = connection.prepare(&explain).and_then(|mut explain| {
        explain.query_map([], compares_unknown)?.collect::<rusqlite::Result<Vec<_>>>()
    });
    program.is_ok_and(|steps| !steps.contains(&true))
}

/// Compiles each kind of write to a table. SQLite checks a trigger's names only then.
pub(crate) fn try_writes(connection: &Connection, table: &str) -> Result<()> {
    let columns =
        connection.all("SELECT name FROM pragma_table_info(?)", [table], |row| row.get::<_, String>(0))?;
    let (table, set) = (quote(table), join(&columns, ", ", |name| format!("{0} = {0}", quote(name))));
    [
        format!("INSERT INTO {table} DEFAULT VALUES"),
        format!("UPDATE {table} SET {set}"),
        format!("DELETE FROM {table}"),
    ]
    .iter()
    .try_for_each(|write| connection.prepare(write).map(drop).or_fail())
}
