//! Tables and columns by name, and following them through renames.
//!
//! A *tracer* is a trigger that does nothing, but whose text SQLite rewrites on a rename.

use rusqlite::Connection;
use schema_core::backend::Placement;
use schema_core::{Result, Table};
use serde::{Deserialize, Serialize};

use crate::sql::{Queries, quote};
use crate::sql::{expression, introspect};

/// Stands for the column in the tracer of a whole table.
const NO_COLUMN: &str = "_cdc_table";

pub(super) fn create_tracer(
    connection: &Connection,
    name: &str,
    table: &str,
    column: Option<&str>,
) -> Result<()> {
    let (table, column) = (quote(table), quote(column.unwrap_or(NO_COLUMN)));
    connection.script(&format!(
        "CREATE TRIGGER {name} AFTER UPDATE OF {column} ON {table} WHEN 0 BEGIN SELECT 0; END"
    ))
}

/// The number of each tracer whose name starts with `prefix`, and what it is on now.
pub(super) fn tracers(connection: &Connection, prefix: &str) -> Result<Vec<(u32, Name)>> {
    let select = "SELECT CAST(substr(name, length(?1) + 1) AS INTEGER), tbl_name, sql FROM sqlite_master \
                  WHERE type = 'trigger' AND instr(name, ?1) = 1 ORDER BY 1";
    let traced = |(index, table, sql): (u32, String, String)| {
        let column = expression::names(&sql).skip_while(|word| word != "OF").nth(1);
        (index, Name { table, column: column.filter(|column| column != NO_COLUMN), ..Name::default() })
    };
    Ok(connection.all(select, [prefix], |row| row.try_into())?.into_iter().map(traced).collect())
}

/// Gives each of the `names` that exists a tracer, numbered by its index.
pub(super) fn trace(connection: &Connection, prefix: &str, names: &[Name]) -> Result<()> {
    let known = if names.is_empty() { Vec::new() } else { Name::all(connection)? };
    names.iter().enumerate().filter(|(_, name)| known.contains(name)).try_for_each(|(index, name)| {
        create_tracer(connection, &format!("{prefix}{index}"), &name.table, name.column.as_deref())
    })
}

/// The struct that declares a table. SQLite finds the table whatever its case, so the struct still does.
pub(super) fn owner<'d>(declared: &'d [Placement], table: &str) -> Option<&'d Table> {
    declared.iter().map(|stored| &stored.table).find(|owner| owner.name.eq_ignore_ascii_case(table))
}

/// Whether `part` is whole words of `name`, as `token` is of `new_token`, `newToken` and `token2`.
pub(super) fn has_words(name: &str, part: &str) -> bool {
    let is_boundary = |at: usize| {
        let mut rest = name[at..].chars();
        let (Some(left), Some(right)) = (name[..at].chars().next_back(), rest.next()) else { return true };
        !(left.is_alphabetic() && right.is_alphabetic())
            || (right.is_uppercase() && (left.is_lowercase() || rest.next().is_some_and(char::is_lowercase)))
    };
    (0..name.len()).any(|at| {
        let end = at + part.len();
        name.get(at..end).is_some_and(|found| found.eq_ignore_ascii_case(part))
            && is_boundary(at)
            && is_boundary(end)
    })
}

/// A table, or one of its columns.
#[derive(Default, Clone, Serialize, Deserialize)]
pub(super) struct Name {
    pub table: String,
    pub column: Option<String>,
    /// The exclusion that this may be a copy of, if it is only withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub like: Option<String>,
    /// Whether it is a `private` field, perhaps under another name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.table, other.column.as_deref())
    }
}

impl Name {
    pub(super) fn is(&self, table: &str, column: Option<&str>) -> bool {
        self.table.eq_ignore_ascii_case(table) && self.has_column(column)
    }

    pub(super) fn has_column(&self, column: Option<&str>) -> bool {
        match (&self.column, column) {
            (Some(own), Some(column)) => own.eq_ignore_ascii_case(column),
            (own, column) => own.is_none() && column.is_none(),
        }
    }

    /// Whether it is a secret itself, and not just a possible copy of one.
    pub(super) fn is_original(&self) -> bool {
        self.like.is_none() || self.is_private
    }

    /// Why it is not shipped, unless the operator excluded it.
    pub(super) fn why_withheld(&self) -> Option<String> {
        let original = self.like.as_ref()?;
        Some(if self.is_private {
            format!("`{self}`: it is the private `{original}`, renamed; to ship it, use `schema-cdc release`")
        } else {
            format!("`{self}`: it may be a copy of `{original}`; if not, ship it with `schema-cdc release`")
        })
    }

    /// Every table and column in the file.
    pub(super) fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut names = Vec::new();
        for table in introspect::tables(connection)?.ordinary {
            let columns = introspect::shape(connection, &table)?.columns.into_iter();
            let columns = columns.map(|column| Some(column.name)).chain([None]);
            names.extend(columns.map(|column| Self { table: table.clone(), column, ..Self::default() }));
        }
        Ok(names)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.table)?;
        self.column.iter().try_for_each(|column| write!(f, ".{column}"))
    }
}
