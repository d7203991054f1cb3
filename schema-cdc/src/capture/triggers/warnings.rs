//! What a table's schema shows that capture may miss, or be slow at.

use crate::sql::definitions::Trigger;
use crate::sql::expression;
use crate::sql::introspect::{Shape, Unique};

pub(super) fn of(shape: &Shape, triggers: &[Trigger]) -> Vec<String> {
    let table = &shape.name;
    let unseen = |when: String| format!("`{table}`: {when} is not seen; the audit mends that");
    let indexes = shape.uniques.iter().filter(|unique| is_computed_late(unique, shape));
    let mut warnings: Vec<_> = indexes
        .map(|Unique { name, .. }| {
            unseen(format!(
                "if index `{name}` depends on an assigned rowid or a default, a REPLACE through it"
            ))
        })
        .collect();
    for Trigger { name, sql } in triggers.iter().filter(|trigger| !trigger.is_ours()) {
        if !shape.uniques.is_empty() && writes_first(sql, table) {
            warnings.push(unseen(format!("a REPLACE of a row that trigger `{name}` has just made collide")));
        }
    }
    warnings.extend(shape.foreign_collation().map(|collation| {
        format!("`{table}`: only the application knows collation `{collation}`, so readers scan the table after each collision")
    }));
    warnings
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
