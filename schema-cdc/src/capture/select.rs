//! From the filter to the tables and columns that are shipped, and the reasons for the rest.

use std::sync::Arc;

use rusqlite::Connection;
use schema_core::changes::{Column, Layout};
use schema_core::{Result, Table};
use serde::Serialize;

use super::filter::Filter;
use super::name;
use super::source::{Image, Source};
use super::warnings;
use crate::sql;
use crate::sql::definitions::Definitions;
use crate::sql::expression;
use crate::sql::introspect::{self, Shape};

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

/// The tables that the filter captures now.
pub(super) fn sources(connection: &Connection, filter: &Filter) -> Result<(Vec<Source>, Report)> {
    let (listed, declared) = (introspect::tables(connection)?, sql::declared_tables(connection)?);
    let (tables, virtuals) = (&listed.ordinary, &listed.virtuals);
    let definitions = Definitions::read(connection)?;
    let (mut sources, mut report) = (Vec::new(), Report::default());
    let exists = |name: &String| tables.iter().any(|table| table.eq_ignore_ascii_case(name));
    let virtuals = virtuals.iter().filter(|name| filter.selects(name));
    report.skipped.extend(virtuals.map(|name| format!("`{name}`: a virtual table cannot have triggers")));
    report.skipped.extend(
        filter.named_tables().iter().filter(|name| !exists(name)).map(|name| format!("`{name}`: it is gone")),
    );
    let garbled = listed.garbled.iter().filter(|name| filter.selects(name));
    report.skipped.extend(garbled.map(|name| format!("`{name}`: its name is not UTF-8; rename it")));
    for name in tables {
        let declared = name::owner(&declared, name);
        if !(filter.selects(name) || declared.is_some_and(|table| table.cdc)) {
            continue;
        }
        if let Some(excluded) = filter.excluded.find(name, None) {
            report.skipped.extend(excluded.why_withheld());
            continue;
        }
        if let Some(owner) =
            listed.may_be_part_of(name).filter(|_| declared.is_none() && !filter.has_chosen(name))
        {
            report.skipped.push(format!(
                "`{name}`: it may be part of the virtual table `{owner}`; if not, ship it with `enable --table {name}`"
            ));
            continue;
        }
        let shape =
            introspect::shape_with(connection, name, |index| Ok(definitions.of(index).map(String::from)))?;
        if shape.has_garbled_name {
            report.skipped.push(format!("`{name}`: a column's name is not UTF-8; rename it"));
            continue;
        }
        let inputs = expression::of_generated(definitions.of(name.as_bytes()).unwrap_or_default(), &shape);
        let is_secret = |at: &usize| {
            let column = &shape.columns[*at].name;
            filter.excluded.find(name, Some(column)).is_some() || filter.excluded.is_private(name, column)
        };
        let secret_input = |column: &str| inputs.get(column).into_iter().flatten().copied().find(is_secret);
        let columns = shape.columns.iter().map(|column| &column.name).enumerate();
        let secrets = columns.filter(|(at, column)| is_secret(at) || secret_input(column).is_some());
        let secrets = secrets.map(|(_, column)| column.clone()).collect();
        let mut is_shipped = |column: &str| {
            if let Some(excluded) = filter.excluded.find(name, Some(column)) {
                report.skipped.extend(excluded.why_withheld());
                return false;
            }
            if filter.excluded.is_private(name, column) {
                return false;
            }
            let why_not = match secret_input(column) {
                Some(at) => {
                    format!("it is computed from `{}`, which is not captured", shape.columns[at].name)
                }
                None if introspect::can_read(connection, &shape, column) => return true,
                None => "only the application can compute it".into(),
            };
            report.skipped.push(format!("`{name}.{column}`: {why_not}"));
            false
        };
        match image(&shape, declared, &mut is_shipped) {
            Ok(image) => {
                report.tables.push(image.layout.clone());
                report.warnings.extend(warnings::of(&shape, definitions.triggers_on(name)));
                sources.push(Source { shape, image, secrets });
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
