//! What must never be shipped, whatever it is called later.
//!
//! Each excluded table or column has a *tracer*: a trigger that does nothing, but whose text SQLite rewrites
//! on a rename. A rebuild loses the tracer, so whatever may be a copy is withheld: it is excluded
//! too, until it is released by name.

use std::sync::Arc;

use rusqlite::Connection;
use schema_core::changes::Layout;
use schema_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{expression, introspect};
use crate::sql::{Queries, join, quote};

pub(super) const TRACER: &str = "_cdc_excluded_";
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

/// The number, the table's present name and the SQL of each tracer whose name starts with `prefix`.
pub(super) fn tracers(connection: &Connection, prefix: &str) -> Result<Vec<(u32, String, String)>> {
    let select = "SELECT CAST(substr(name, length(?1) + 1) AS INTEGER), tbl_name, sql FROM sqlite_master \
                  WHERE type = 'trigger' AND instr(name, ?1) = 1 ORDER BY 1";
    connection.all(select, [prefix], |row| row.try_into())
}

/// A table, or one of its columns.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Name {
    pub table: String,
    pub column: Option<String>,
    /// The exclusion that this may be a copy of, if it is only withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub like: Option<String>,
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
            names.extend(columns.map(|column| Self { table: table.clone(), column, like: None }));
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

#[derive(Default, Clone, Serialize, Deserialize)]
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

    pub(super) fn find(&self, table: &str, column: Option<&str>) -> Option<&Name> {
        self.names.iter().find(|name| name.is(table, column))
    }

    /// Whether the name is excluded, or was while it existed.
    pub(super) fn ever_had(&self, table: &str, column: Option<&str>) -> bool {
        self.names.iter().chain(&self.former).any(|name| name.is(table, column))
    }

    /// Adds `more`, and takes the file, which has the `known` names, as the one that later copies differ from.
    pub(super) fn review(&mut self, known: &[Name], more: Vec<Name>) {
        self.add(more);
        self.retire(|name| !known.contains(name));
        let has_any = !(self.names.is_empty() && self.former.is_empty());
        let tables = known.iter().filter(|name| name.column.is_none() && has_any);
        self.reviewed = tables.map(|name| name.table.clone()).collect();
    }

    /// Stops withholding the `asked` names.
    pub(super) fn release(&mut self, known: &[Name], asked: &[String]) -> Result<()> {
        self.review(known, Vec::new());
        let is =
            |name: &Name, asked: &String| name.like.is_some() && name.to_string().eq_ignore_ascii_case(asked);
        if let Some(other) = asked.iter().find(|asked| !self.names.iter().any(|name| is(name, asked))) {
            let withheld = join(self.names.iter().filter(|name| name.like.is_some()), ", ", Name::to_string);
            let hint =
                if withheld.is_empty() { "nothing is".into() } else { format!("these are: {withheld}") };
            return Err(Error::Invalid(format!("`{other}` is not withheld as a possible copy; {hint}")));
        }
        self.names.retain(|name| !asked.iter().any(|asked| is(name, asked)));
        Ok(())
    }

    fn add(&mut self, more: Vec<Name>) {
        for mut name in more {
            // What the operator excluded never becomes merely withheld.
            let was = self.former.extract_if(.., |former| *former == name).last();
            name.like.take_if(|_| was.is_some_and(|was| was.like.is_none()));
            match self.names.iter_mut().find(|known| **known == name) {
                Some(known) => drop(known.like.take_if(|_| name.like.is_none())),
                None => self.names.push(name),
            }
        }
    }

    fn retire(&mut self, is_gone: impl Fn(&Name) -> bool) {
        self.former.extend(self.names.extract_if(.., |name| is_gone(name)));
    }

    /// Catches up with the renames that the tracers have seen.
    pub(super) fn follow(&mut self, connection: &Connection) -> Result<()> {
        let tracers = tracers(connection, TRACER)?;
        if tracers.is_empty() && self.former.is_empty() {
            return Ok(());
        }
        let (known, mut renamed, mut found) = (Name::all(connection)?, Vec::new(), Vec::new());
        for (index, table, sql) in tracers {
            let column = expression::names(&sql).skip_while(|word| word != "OF").nth(1);
            let old = self.names.get(index as usize);
            let like = old.and_then(|old| old.like.clone());
            let name = Name { table, column: column.filter(|column| column != NO_COLUMN), like };
            renamed.extend(old.filter(|old| **old != name).cloned());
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
                create_tracer(connection, &format!("{TRACER}{index}"), &name.table, name.column.as_deref())
            },
        )
    }

    /// Withholds each of the `known` names that may be a copy. `before` is what was captured until now.
    pub(super) fn withhold_copies(
        &mut self,
        known: &[Name],
        before: &[Arc<Layout>],
        is_declared: impl Fn(&str) -> bool,
    ) {
        // A rebuild has ended, and the rules for the table's columns take over.
        let asked: Vec<_> = self.names.iter().filter(|name| name.like.is_none()).cloned().collect();
        self.names
            .retain(|name| name.like.is_none() || !asked.iter().any(|asked| name.is(&asked.table, None)));
        let lost: Vec<_> = asked.iter().filter(|name| !known.contains(name)).collect();
        let lost_table = lost.iter().find(|lost| !known.iter().any(|name| name.is(&lost.table, None)));
        let copy = |name: &Name| {
            let layout = before.iter().find(|layout| layout.table.eq_ignore_ascii_case(&name.table));
            let successor = match (layout, &name.column) {
                (Some(layout), column) if column.iter().all(|column| layout.position(column).is_some()) => {
                    return None;
                }
                (_, None) => lost_table,
                (_, Some(_)) => lost.iter().find(|lost| lost.table.eq_ignore_ascii_case(&name.table)),
            };
            let original =
                successor.copied().or_else(|| self.namesake(name).filter(|_| !is_declared(&name.table)))?;
            let like = original.like.clone().unwrap_or_else(|| original.to_string());
            Some(Name { like: Some(like), ..name.clone() })
        };
        self.add(known.iter().filter(|name| !self.names.contains(name)).filter_map(copy).collect());
    }

    /// What is named like this table or column, if its table is new. Rebuilds copy `t` to `new_t` or the like.
    fn namesake(&self, new: &Name) -> Option<&Name> {
        if self.reviewed.iter().any(|reviewed| reviewed.eq_ignore_ascii_case(&new.table)) {
            return None;
        }
        let is_alike =
            |name: &Name| new.table.to_ascii_lowercase().contains(&name.table.to_ascii_lowercase());
        let is_secret = |name: &Name| name.column.is_some() && name.like.is_none();
        self.names
            .iter()
            .find(|name| name.has_column(new.column.as_deref()) && (is_secret(name) || is_alike(name)))
    }
}
