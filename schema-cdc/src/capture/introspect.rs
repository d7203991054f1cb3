//! What SQLite says about a file's tables.

use rusqlite::Connection;
use schema_core::{Affinity, Result};

use crate::sql::{self, OrFail, Queries, join, quote};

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
        !["BINARY", "NOCASE", "RTRIM"].iter().any(|built_in| built_in.eq_ignore_ascii_case(&self.collation))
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

/// The ordinary tables, and the virtual ones, which cannot have triggers. Both are in order of name.
pub(crate) fn table_names(connection: &Connection) -> Result<(Vec<String>, Vec<String>)> {
    let list = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = ? ORDER BY name";
    let [mut tables, virtuals] =
        ["table", "virtual"].map(|kind| connection.all(list, [kind], |row| row.get::<_, String>(0)));
    let virtuals = virtuals?;
    // Without its module, SQLite cannot tell which tables hold a virtual table's data.
    let unknown =
        virtuals.iter().filter(|name| connection.prepare(&format!("SELECT * FROM {}", quote(name))).is_err());
    let mut hidden: Vec<_> = unknown.map(|name| format!("{}_", name.to_ascii_lowercase())).collect();
    hidden.extend(["sqlite_", "_cdc_", sql::COPY_PREFIX].map(String::from));
    if let Ok(tables) = &mut tables {
        tables.retain(|name| {
            name != sql::STORE_RECORDS
                && !hidden.iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix))
        });
    }
    Ok((tables?, virtuals))
}

pub(crate) fn shape(connection: &Connection, table: &str) -> Result<Shape> {
    let (name, without_rowid, is_strict): (String, bool, bool) = connection
        .query_row(
            "SELECT name, wr, strict FROM pragma_table_list(?) WHERE schema = 'main'",
            [table],
            |row| row.try_into(),
        )
        .or_fail()?;
    let described =
        "SELECT name, type, `notnull`, dflt_value, hidden > 1, pk FROM pragma_table_xinfo(?) ORDER BY cid";
    let described = connection.all(described, [table], |row| {
        let affinity = sql::affinity(&row.get::<_, String>(1)?, is_strict);
        let column = Column {
            name: row.get(0)?,
            affinity,
            not_null: row.get(2)?,
            default: row.get(3)?,
            is_generated: row.get(4)?,
        };
        Ok((column, row.get::<_, bool>(5)?))
    })?;
    let (mut key, mut uniques) = (Vec::new(), Vec::new());
    let indexes = "SELECT list.name, origin = 'pk', (SELECT sql FROM sqlite_master WHERE type = 'index' AND name = list.name) \
                   FROM pragma_index_list(?) AS list WHERE `unique` ORDER BY 1";
    for (name, is_key, sql) in connection.all::<(String, bool, _)>(indexes, [table], |row| row.try_into())? {
        let terms = "SELECT cid, coll, `desc` FROM pragma_index_xinfo(?) WHERE `key` ORDER BY seqno";
        let terms = connection.all(terms, [&name], |row| {
            Ok((usize::try_from(row.get::<_, i64>(0)?).ok(), row.get(1)?, row.get(2)?))
        })?;
        if is_key {
            key.extend(terms.into_iter().filter_map(|(column, collation, descending)| {
                Some(Part { column: column?, collation, descending })
            }));
        } else {
            uniques.push(Unique {
                name,
                sql,
                terms: terms.into_iter().map(|(column, collation, _)| (column, collation)).collect(),
            });
        }
    }
    // Only a key that is the rowid has no index.
    let rowid_key = described.iter().position(|(_, in_key)| *in_key).filter(|_| key.is_empty());
    key.extend(rowid_key.map(|column| Part { column, collation: "BINARY".into(), descending: false }));
    let columns = described.into_iter().map(|(column, _)| column).collect();
    Ok(Shape { name, columns, key, key_is_rowid: rowid_key.is_some(), has_rowid: !without_rowid, uniques })
}

/// The statement that made a table, or nothing if there is none.
pub(crate) fn definition(connection: &Connection, table: &str) -> Result<String> {
    let select = "SELECT sql FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type = 'table'";
    Ok(connection.first(select, [table])?.unwrap_or_default())
}

/// A virtual column may call a function that only the application has.
pub(crate) fn can_read(connection: &Connection, shape: &Shape, column: &str) -> bool {
    !shape.columns.iter().any(|real| real.is_generated && real.name == column)
        || connection.prepare(&format!("SELECT {} FROM {}", quote(column), quote(&shape.name))).is_ok()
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
