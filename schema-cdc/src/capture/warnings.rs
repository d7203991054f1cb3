//! What a table's schema shows that capture may miss, or be slow at.

use rusqlite::Connection;
use schema_core::Result;

use super::expression;
use super::introspect::{Shape, Unique, name_at, sql_at};
use crate::sql::Queries;

pub(super) fn of(connection: &Connection, shape: &Shape) -> Result<Vec<String>> {
    let table = &shape.name;
    let unseen = |when: String| format!("`{table}`: {when} is not seen; `verify --repair` mends that");
    let indexes = shape.uniques.iter().filter(|unique| is_computed_late(unique, shape));
    let mut warnings: Vec<_> = indexes
        .map(|Unique { name, .. }| {
            unseen(format!(
                "if index `{name}` depends on an assigned rowid or a default, a REPLACE through it"
            ))
        })
        .collect();
    let select = "SELECT name, sql FROM sqlite_master \
                  WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE AND instr(name, '_cdc_') <> 1 ORDER BY 1";
    for (name, sql) in connection.all(select, [table], |row| Ok((name_at(row, 0)?, sql_at(row, 1)?)))? {
        if !shape.uniques.is_empty() && writes_first(&sql.unwrap_or_default(), table) {
            warnings.push(unseen(format!("a REPLACE of a row that trigger `{name}` has just made collide")));
        }
    }
    warnings.extend(shape.foreign_collation().map(|collation| {
        format!("`{table}`: only the application knows collation `{collation}`, so readers scan the table after each collision")
    }));
    Ok(warnings)
}

/// A BEFORE trigger does not yet know an assigned rowid, so it cannot tell what such an index will replace.
fn is_computed_late(unique: &Unique, shape: &Shape) -> bool {
    let (terms, condition) = unique.sql.as_ref().map_or_default(|sql| expression::of_index(sql, shape));
    let computed = terms.iter().zip(&unique.terms).filter(|(_, (column, _))| column.is_none());
    let mut read =
        computed.flat_map(|(term, _)| term.columns.iter().chain(condition.iter().flat_map(|it| &it.columns)));
    let is_generated = |column: usize| shape.columns[column].is_generated;
    read.any(|column| is_generated(*column) || (shape.key_is_rowid && *column == shape.key[0].column))
        || unique.terms.iter().any(|(column, _)| column.is_some_and(is_generated))
}

/// Whether a trigger runs before a write, and itself inserts into `table` or updates it.
fn writes_first(trigger: &str, table: &str) -> bool {
    let words: Vec<_> = expression::names(trigger).map(|word| word.to_ascii_lowercase()).collect();
    let (head, body) = words.split_at(words.iter().position(|word| word == "begin").unwrap_or(0));
    let leads = ["into", "update", "replace", "ignore", "abort", "fail", "rollback"];
    !head.iter().any(|word| word == "after")
        && body.windows(2).any(|pair| leads.contains(&&*pair[0]) && pair[1].eq_ignore_ascii_case(table))
}
