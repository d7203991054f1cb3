//! How a database differs from the newest version.

use std::fmt;
use std::path::Path;

use schema_core::Cell;
use schema_core::changes::Layout;
use serde::Serialize;

use super::Shapes;
use super::descriptor::is_same_shape;
use super::folder::Versions;
use crate::Outcome;
use crate::sql::join;

/// One change from the newest version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The table.
    pub table: String,
    /// What changed.
    pub change: String,
    /// What must be declared or written, unless the change is safe.
    pub needs: Option<String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.needs {
            None => write!(f, "{}: {}: safe", self.table, self.change),
            Some(needs) => write!(f, "{}: {}: needs {needs}", self.table, self.change),
        }
    }
}

/// Loads every version in `dir`. Returns the version that the shapes match, if any, and how they differ from
/// the newest.
pub fn check(shapes: &Shapes, dir: impl AsRef<Path>) -> Outcome<(Option<u32>, Vec<Difference>)> {
    let versions = Versions::load(dir)?;
    Ok((versions.version_of(&shapes.layouts()), differences(&versions, shapes)))
}

pub(super) fn differences(versions: &Versions, shapes: &Shapes) -> Vec<Difference> {
    let newest = versions.newest().unwrap_or(0);
    let mut found = Vec::new();
    for (layout, defaults) in &shapes.tables {
        let changes = match versions.stage(&layout.table, newest) {
            Some(stage) if is_same_shape(&stage.layout, layout) => continue,
            Some(stage) => of_table(&stage.layout, layout, defaults),
            None => vec![("table added".into(), None)],
        };
        found.extend(changes.into_iter().map(|(change, needs)| Difference {
            table: layout.table.clone(),
            change,
            needs,
        }));
    }
    let tables = || shapes.tables.iter().map(|(layout, _)| &layout.table);
    let added = either(tables().filter(|table| versions.stage(table, newest).is_none()));
    for table in versions.tables_in(newest).filter(|table| tables().all(|kept| kept != *table)) {
        let needs = added.as_ref().map(|added| {
            format!(
                "an answer: was it renamed to {added}? Versions do not rename tables, so older nodes' rows \
                 would stay in `{table}`, and queries must read both"
            )
        });
        let change = if needs.is_some() { "table is gone" } else { "table dropped" };
        found.push(Difference { table: table.clone(), change: change.into(), needs });
    }
    found
}

/// The names as alternatives, unless there are none.
fn either<'n>(names: impl Iterator<Item = &'n String>) -> Option<String> {
    Some(join(names, " or ", |name| format!("`{name}`"))).filter(|names| !names.is_empty())
}

/// The names of the columns that `layout` has and `other` lacks.
fn only_in<'l>(layout: &'l Layout, other: &Layout) -> impl Iterator<Item = &'l String> {
    layout.columns.iter().map(|column| &column.name).filter(|name| other.position(name).is_none())
}

fn of_table(old: &Layout, new: &Layout, defaults: &[Option<Cell>]) -> Vec<(String, Option<String>)> {
    let gone = either(only_in(old, new));
    let added = either(only_in(new, old));
    let of_gone = |name| match &added {
        None => (format!("column `{name}` dropped, NULL in the sink from then on"), None),
        Some(added) => (
            format!("column `{name}` is gone"),
            Some(format!(
                "an answer: was it renamed to {added}? Unless `renamed_from` or a script says so, its values \
                 become NULL in the sink"
            )),
        ),
    };
    let mut changes: Vec<_> = only_in(old, new).map(of_gone).collect();
    for (column, default) in new.columns.iter().zip(defaults) {
        let name = &column.name;
        changes.extend(match (old.position(name).map(|at| old.columns[at].affinity), default) {
            (Some(before), _) if before == column.affinity => None,
            (Some(before), _) => {
                let needs = "a script, unless older rows may keep their values as they are".into();
                Some((
                    format!("column `{name}` was {}, is now {}", before.sql(), column.affinity.sql()),
                    Some(needs),
                ))
            }
            (None, _) if let Some(gone) = &gone => Some((
                format!("column `{name}` added"),
                Some(format!("`renamed_from` if it was {gone}, or else a `default` or a script")),
            )),
            (None, None) => Some((format!("column `{name}` added"), Some("a `default` or a script".into()))),
            (None, Some(default)) => Some((format!("column `{name}` added, {default} in older rows"), None)),
        });
    }
    let key = |layout: &Layout| {
        layout.key.iter().map(|at| layout.columns[*at].name.clone()).collect::<Vec<_>>().join(", ")
    };
    if key(old) != key(new) {
        let needs =
            "`renamed_from` if its columns were only renamed, or else a new name for the table".into();
        changes.push((format!("the key was ({}), is now ({})", key(old), key(new)), Some(needs)));
    }
    if old.version != new.version {
        changes.push((format!("the struct's version was {}, is now {}", old.version, new.version), None));
    }
    changes
}
