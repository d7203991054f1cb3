//! A captured table: which of its columns are shipped, and what tells its rows apart.

use std::sync::Arc;

use rusqlite::Connection;
use schema_core::changes::{Column, Layout};
use schema_core::{Affinity, Cell, Result, Table};
use serde::{Deserialize, Serialize};

use super::exclusions::Name;
use super::filter::Filter;
use super::introspect::{self, Shape};
use super::warnings;
use crate::sql::{self, join, quote};

/// What a file captures.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The captured tables, with the columns that are shipped.
    pub tables: Vec<Arc<Layout>>,
    /// Each table or column that was selected but is not shipped, and why.
    pub skipped: Vec<String>,
    /// Writes to this schema that triggers may miss.
    pub warnings: Vec<String>,
}

/// The values of one image in the outbox: the layout's columns, then perhaps the rowid.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Image {
    pub layout: Arc<Layout>,
    /// Whether the key may be missing or hold `NULL`, so that the rowid is logged for such rows.
    pub has_rowid: bool,
}

impl Image {
    pub(super) fn width(&self) -> usize {
        self.layout.columns.len() + usize::from(self.has_rowid)
    }

    /// The key among one row's `values`, then the logged rowid.
    pub(super) fn identity<'v>(&'v self, values: &'v [Cell]) -> impl Iterator<Item = &'v Cell> {
        self.layout.key.iter().map(|at| &values[*at]).chain(values.last().filter(|_| self.has_rowid))
    }
}

/// Whose connection runs a statement. Only the writer's has the application's collations.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Writer,
    Reader,
}

/// Which values of a key column SQLite holds equal to a value of other bytes.
#[derive(PartialEq)]
pub(super) enum Aliases {
    None,
    /// The one whole real that an integer column leaves a real.
    LeastInteger,
    Any,
}

pub(super) struct Source {
    pub shape: Shape,
    pub image: Image,
}

/// The tables that the filter captures now. `before` is what was captured until now.
pub(super) fn select(
    connection: &Connection,
    filter: &Filter,
    before: &[Arc<Layout>],
) -> Result<(Vec<Source>, Report)> {
    let ((tables, virtuals), declared) =
        (introspect::table_names(connection)?, sql::declared_tables(connection)?);
    let (mut sources, mut report) = (Vec::new(), Report::default());
    let exists = |name: &String| tables.iter().any(|table| table.eq_ignore_ascii_case(name));
    let virtuals = virtuals.iter().filter(|name| filter.selects(name));
    report.skipped.extend(virtuals.map(|name| format!("`{name}`: a virtual table cannot have triggers")));
    report.skipped.extend(
        filter.named_tables().iter().filter(|name| !exists(name)).map(|name| format!("`{name}`: it is gone")),
    );
    // What was excluded may live on under another name, so nothing like it is shipped until the operator has looked.
    let withheld = |what: String, excluded: &Name| {
        format!(
            "{what}: it may be the excluded `{excluded}` under another name; if not, run `schema-cdc enable` again"
        )
    };
    let (excluded, lost_table) = (&filter.excluded, filter.excluded.lost_table(&tables));
    for name in &tables {
        let declared = declared.iter().map(|stored| &stored.table).find(|table| table.name == *name);
        if !(filter.selects(name) || declared.is_some_and(|table| table.cdc)) || excluded.contains(name, None)
        {
            continue;
        }
        let before = before.iter().find(|layout| layout.table.eq_ignore_ascii_case(name));
        let original = |column: Option<&str>| excluded.original(name, column).filter(|_| declared.is_none());
        if let Some(suspect) = lost_table.filter(|_| before.is_none()).or_else(|| original(None)) {
            report.skipped.push(withheld(format!("`{name}`"), suspect));
            continue;
        }
        let shape = introspect::shape(connection, name)?;
        let lost_column = excluded.lost_column(&shape);
        let mut is_shipped = |column: &str| {
            if excluded.contains(name, Some(column)) {
                return false;
            }
            let is_new = || before.is_none_or(|layout| layout.position(column).is_none());
            let why_not = match lost_column.filter(|_| is_new()).or_else(|| original(Some(column))) {
                Some(suspect) => withheld(format!("`{name}.{column}`"), suspect),
                None if introspect::can_read(connection, &shape, column) => return true,
                None => format!("`{name}.{column}`: only the application can compute it"),
            };
            report.skipped.push(why_not);
            false
        };
        match image(&shape, declared, &mut is_shipped) {
            Ok(image) => {
                report.tables.push(image.layout.clone());
                report.warnings.extend(warnings::of(connection, &shape)?);
                sources.push(Source { shape, image });
            }
            Err(why) => report.skipped.push(format!("`{name}`: {why}")),
        }
    }
    Ok((sources, report))
}

fn image(
    shape: &Shape,
    declared: Option<&Table>,
    is_shipped: &mut dyn FnMut(&str) -> bool,
) -> Result<Image, String> {
    // A declared table's columns come in the struct's order, whatever order they were added in.
    let mut columns = declared.map_or_else(Vec::new, |table| Layout::of(table).columns);
    columns.retain(|column| shape.columns.iter().any(|real| real.name == column.name));
    let undeclared =
        shape.columns.iter().filter(|real| declared.is_none_or(|table| table.position(&real.name).is_none()));
    columns.extend(undeclared.map(|real| Column { name: real.name.clone(), affinity: real.affinity }));
    columns.retain(|column| is_shipped(&column.name));
    let mut layout = Layout {
        table: shape.name.clone(),
        version: declared.map_or(0, |table| table.version),
        columns,
        key: Vec::new(),
    };
    for name in shape.key.iter().map(|part| &shape.columns[part.column].name) {
        layout.key.push(
            layout
                .position(name)
                .ok_or_else(|| format!("its key column `{name}` is excluded, and a change needs its key"))?,
        );
    }
    let may_be_null = |part: &introspect::Part| !shape.columns[part.column].not_null;
    let has_rowid =
        shape.has_rowid && !shape.key_is_rowid && (shape.key.is_empty() || shape.key.iter().any(may_be_null));
    if shape.has_rowid && !shape.key_is_rowid && shape.rowid().is_none() {
        return Err("its columns hide every name of the rowid".into());
    }
    if let (Some(collation), false) = (shape.foreign_collation(), shape.has_rowid) {
        return Err(format!("it is stored in the order of `{collation}`, which only the application knows"));
    }
    Ok(Image { layout: Arc::new(layout), has_rowid })
}

impl Source {
    pub(super) fn layout(&self) -> &Arc<Layout> {
        &self.image.layout
    }

    /// `TABLE AS _row`. Without the alias, a table called `new` would hide a trigger's `NEW`.
    pub(super) fn from(&self) -> String {
        format!("{} AS _row", quote(&self.shape.name))
    }

    /// The name by which SQL reaches the rowid, if the table has one.
    pub(super) fn rowid(&self) -> Option<String> {
        if self.shape.key_is_rowid { self.key_names().next() } else { self.shape.rowid().map(String::from) }
    }

    pub(super) fn key_names(&self) -> impl Iterator<Item = String> {
        self.shape.key.iter().map(|part| quote(&self.shape.columns[part.column].name))
    }

    /// The SQL of each value in the image of `row`, which is `_row`, `OLD` or `NEW`.
    pub(super) fn values(&self, row: &str) -> Vec<String> {
        let mut values: Vec<_> =
            self.layout().columns.iter().map(|column| format!("{row}.{}", quote(&column.name))).collect();
        values.extend(self.logged_rowid(row));
        values
    }

    fn logged_rowid(&self, row: &str) -> Option<String> {
        let rowid = format!("{row}.{}", self.rowid().filter(|_| self.image.has_rowid)?);
        let lacks_key = join(self.key_names(), " OR ", |name| format!("{row}.{name} IS NULL"));
        Some(if lacks_key.is_empty() { rowid } else { format!("CASE WHEN {lacks_key} THEN {rowid} END") })
    }

    /// The SQL of what identifies `row`: its key, then its logged rowid.
    pub(super) fn identity(&self, row: &str) -> Vec<String> {
        self.key_names().map(|name| format!("{row}.{name}")).chain(self.logged_rowid(row)).collect()
    }

    pub(super) fn aliases(&self, part: &introspect::Part) -> Aliases {
        // A struct's key is never a real in an integer column.
        let is_typed = self.shape.key_is_rowid || self.layout().version > 0;
        match self.shape.columns[part.column].affinity {
            _ if !part.collation.eq_ignore_ascii_case("BINARY") => Aliases::Any,
            Affinity::Blob => Aliases::Any,
            Affinity::Integer | Affinity::Numeric if !is_typed => Aliases::LeastInteger,
            _ => Aliases::None,
        }
    }

    /// Conditions under which `_row` has exactly this key. `is` is `=`, or `IS` to match `NULL` too.
    pub(super) fn has_key(&self, key: &[String], is: &str) -> Vec<String> {
        self.has_key_on(Side::Writer, key, is)
    }

    fn has_key_on(&self, side: Side, key: &[String], is: &str) -> Vec<String> {
        let parts = self.shape.key.iter().zip(self.key_names()).zip(key);
        let same = |((part, name), value): ((&introspect::Part, String), &String)| {
            // The key's own collation comes first, so that its index is used.
            let collation =
                if side == Side::Reader && part.is_foreign() { "BINARY" } else { &part.collation };
            let collation = quote(collation);
            if self.aliases(part) == Aliases::None {
                return format!("_row.{name} {is} {value} COLLATE {collation}");
            }
            // After `=`, SQLite would put the value in the column's place, inside `typeof` too.
            let not_null = if is == "=" { format!(" AND {value} IS NOT NULL") } else { String::new() };
            format!(
                "_row.{name} IS {value} COLLATE {collation} AND _row.{name} IS {value} COLLATE BINARY \
                 AND typeof(_row.{name}) = typeof({value}){not_null}"
            )
        };
        parts.map(same).collect()
    }

    /// A condition that holds if the table has a row with this identity, byte for byte.
    pub(super) fn is_present(&self, side: Side, identity: &[String]) -> String {
        let exists = |conditions: Vec<String>| {
            format!("EXISTS (SELECT 1 FROM {} WHERE {})", self.from(), conditions.join(" AND "))
        };
        let (key, rowid) = identity.split_at(self.shape.key.len());
        let ([rowid], Some(name)) = (rowid, self.rowid()) else {
            return exists(self.has_key_on(side, key, "="));
        };
        let by_rowid =
            exists([vec![format!("_row.{name} = {rowid}")], self.has_key_on(side, key, "IS")].concat());
        if key.is_empty() {
            by_rowid
        } else {
            format!(
                "CASE WHEN {rowid} IS NULL THEN {} ELSE {by_rowid} END",
                exists(self.has_key_on(side, key, "="))
            )
        }
    }
}
