//! What must never be shipped, whatever it is called later.
//!
//! Each excluded table or column has a *tracer*: a trigger that does nothing, but whose text SQLite rewrites
//! on a rename. A rebuild loses the tracer, so whatever may be a copy is withheld until `enable` runs again.

use rusqlite::Connection;
use schema_core::Result;
use serde::{Deserialize, Serialize};

use super::expression;
use super::introspect::{self, Shape};
use crate::sql::{Queries, quote};

pub(super) const TRACER: &str = "_cdc_excluded_";
/// Stands for the column in the tracer of a whole table.
const NO_COLUMN: &str = "_cdc_table";

/// A table, or one of its columns.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Name {
    pub table: String,
    pub column: Option<String>,
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.table, other.column.as_deref())
    }
}

impl Name {
    fn is(&self, table: &str, column: Option<&str>) -> bool {
        self.table.eq_ignore_ascii_case(table) && self.has_column(column)
    }

    fn has_column(&self, column: Option<&str>) -> bool {
        match (&self.column, column) {
            (Some(own), Some(column)) => own.eq_ignore_ascii_case(column),
            (own, column) => own.is_none() && column.is_none(),
        }
    }

    /// Every table and column in the file.
    pub(super) fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut names = Vec::new();
        for table in introspect::table_names(connection)?.0 {
            let columns = introspect::shape(connection, &table)?.columns.into_iter();
            let columns = columns.map(|column| Some(column.name)).chain([None]);
            names.extend(columns.map(|column| Self { table: table.clone(), column }));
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

#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
pub(super) struct Exclusions {
    /// Each has the tracer with its index, while it exists.
    names: Vec<Name>,
    /// Names that were renamed away. A migration may bring them back.
    former: Vec<Name>,
    /// The tables that the file had when `enable` last ran.
    reviewed: Vec<String>,
}

impl Exclusions {
    pub(super) fn names(&self) -> &[Name] {
        &self.names
    }

    pub(super) fn contains(&self, table: &str, column: Option<&str>) -> bool {
        self.names.iter().any(|name| name.is(table, column))
    }

    /// Adds `more`, and takes the file as it is, which has the `known` names, as seen by the operator.
    pub(super) fn review(&mut self, known: &[Name], more: Vec<Name>) {
        self.add(more);
        self.retire(|name| !known.contains(name));
        let tables = known.iter().filter(|name| name.column.is_none() && !self.names.is_empty());
        self.reviewed = tables.map(|name| name.table.clone()).collect();
    }

    fn add(&mut self, more: Vec<Name>) {
        for name in more {
            self.former.retain(|former| *former != name);
            if !self.names.contains(&name) {
                self.names.push(name);
            }
        }
    }

    fn retire(&mut self, is_gone: impl Fn(&Name) -> bool) {
        self.former.extend(self.names.extract_if(.., |name| is_gone(name)));
    }

    /// Catches up with the renames that the tracers have seen.
    pub(super) fn follow(&mut self, connection: &Connection) -> Result<()> {
        let select = "SELECT CAST(substr(name, length(?1) + 1) AS INTEGER), tbl_name, sql FROM sqlite_master \
                      WHERE type = 'trigger' AND instr(name, ?1) = 1 ORDER BY 1";
        let tracers: Vec<(u32, String, String)> = connection.all(select, [TRACER], |row| row.try_into())?;
        if tracers.is_empty() && self.former.is_empty() {
            return Ok(());
        }
        let (known, mut renamed, mut found) = (Name::all(connection)?, Vec::new(), Vec::new());
        for (index, table, sql) in tracers {
            let column = expression::names(&sql).skip_while(|word| word != "OF").nth(1);
            let name = Name { table, column: column.filter(|column| column != NO_COLUMN) };
            renamed.extend(self.names.get(index as usize).filter(|old| **old != name).cloned());
            found.push(name);
        }
        self.retire(|name| renamed.contains(name));
        found.extend(self.former.iter().filter(|name| known.contains(name)).cloned());
        found.retain(|name| known.contains(name) || !self.former.contains(name));
        self.add(found);
        Ok(())
    }

    /// Creates the tracers, of which the file has none.
    pub(super) fn trace(&self, connection: &Connection) -> Result<()> {
        let known = if self.names.is_empty() { Vec::new() } else { Name::all(connection)? };
        self.names.iter().enumerate().filter(|(_, name)| known.contains(name)).try_for_each(
            |(index, name)| {
                connection.script(&format!(
                    "CREATE TRIGGER {TRACER}{index} AFTER UPDATE OF {} ON {} WHEN 0 BEGIN SELECT 0; END",
                    quote(name.column.as_deref().unwrap_or(NO_COLUMN)),
                    quote(&name.table)
                ))
            },
        )
    }

    /// An excluded name whose table is not among `tables`.
    pub(super) fn lost_table(&self, tables: &[String]) -> Option<&Name> {
        self.names.iter().find(|name| !tables.iter().any(|table| table.eq_ignore_ascii_case(&name.table)))
    }

    /// An excluded column that this table no longer has.
    pub(super) fn lost_column(&self, shape: &Shape) -> Option<&Name> {
        let is_gone = |name: &Name| shape.columns.iter().all(|column| !name.has_column(Some(&column.name)));
        let mut columns = self.names.iter().filter(|name| name.column.is_some());
        columns.find(|name| name.table.eq_ignore_ascii_case(&shape.name) && is_gone(name))
    }

    /// What this table or column may be a copy of, if its table is new. Rebuilds copy `t` to `new_t` or the like.
    pub(super) fn original(&self, table: &str, column: Option<&str>) -> Option<&Name> {
        if self.reviewed.iter().any(|reviewed| reviewed.eq_ignore_ascii_case(table)) {
            return None;
        }
        let is_alike = |name: &Name| table.to_ascii_lowercase().contains(&name.table.to_ascii_lowercase());
        self.names.iter().find(|name| name.has_column(column) && (column.is_some() || is_alike(name)))
    }
}
