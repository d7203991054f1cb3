//! The policy for a file of release 0.1.0: what its triggers log, and nothing more.
//!
//! That release kept chosen and excluded names in the view. Each also had a trigger that never fired, in which
//! SQLite recorded renames.

use std::collections::BTreeSet;

use rusqlite::Connection;
use schema_core::Result;
use schema_core::backend::from_json;
use serde::Deserialize;

use super::outbox;
use super::state::{State, VIEW};
use crate::capture::policy::{Name, Unlisted, Word};
use crate::sql::{self, Queries, expression};

#[derive(Default, Deserialize)]
struct Filter {
    all_tables: bool,
    tables: Vec<Word>,
    excluded: Exclusions,
}

#[derive(Default, Deserialize)]
struct Exclusions {
    names: Vec<Secret>,
    /// Those that were renamed away.
    former: Vec<Secret>,
}

#[derive(Deserialize)]
struct Secret {
    table: Word,
    column: Option<Word>,
    /// What it may be a copy of, if it was withheld and not excluded.
    like: Option<String>,
}

pub fn from_view(connection: &Connection, text: String) -> Result<State> {
    let mut filter: Filter = from_json(VIEW, text)?;
    let renamed = renamed_secrets(connection, &filter.excluded.names)?;
    filter.excluded.names.extend(renamed);
    convert(connection, &filter)
}

/// Exclusions outlived a dropped view.
pub fn from_triggers(connection: &Connection) -> Result<Option<State>> {
    let excluded = Exclusions { names: renamed_secrets(connection, &[])?, former: Vec::new() };
    if excluded.names.is_empty() {
        return Ok(None);
    }
    convert(connection, &Filter { all_tables: true, tables: Vec::new(), excluded }).map(Some)
}

/// What the `listed` secrets are called now.
fn renamed_secrets(connection: &Connection, listed: &[Secret]) -> Result<Vec<Secret>> {
    let select = "SELECT CAST(substr(name, 15) AS INTEGER), tbl_name, sql FROM sqlite_master \
                  WHERE type = 'trigger' AND name GLOB '_cdc_excluded_*'";
    let secret = |(index, table, sql): (u32, String, String)| {
        let column = expression::names(&sql).skip_while(|word| word != "OF").nth(1);
        let like = listed.get(index as usize).and_then(|secret| secret.like.clone());
        Secret { table: Word(table), column: column.filter(|column| column != "_cdc_table").map(Word), like }
    };
    Ok(connection.all(select, [], |row| row.try_into())?.into_iter().map(secret).collect())
}

fn convert(connection: &Connection, filter: &Filter) -> Result<State> {
    let mut state = State::default();
    let mut secrets = BTreeSet::new();
    for Secret { table, column, like } in filter.excluded.names.iter().chain(&filter.excluded.former) {
        let name = column.clone().map_or(Name::Table(table.clone()), |it| Name::Column(table.clone(), it));
        if like.is_none() {
            state.policy.exclude.insert(name.clone());
        }
        secrets.insert(name);
    }
    state.is_chosen = filter.all_tables || !filter.tables.is_empty() || !state.policy.exclude.is_empty();
    for stored in sql::declared_tables(connection)? {
        let private = stored.table.columns.iter().filter(|column| column.private);
        secrets
            .extend(private.map(|it| Name::Column(Word(stored.table.name.clone()), Word(it.name.clone()))));
    }
    // A chosen table is then withheld, and not ignored, if the record of its columns was lost.
    state.shipments.shipped.extend(filter.tables.iter().map(|table| (table.clone(), Vec::new())));
    for layout in outbox::captured(connection)? {
        let columns = layout.columns.iter().map(|column| Word(column.name.clone())).collect();
        state.shipments.shipped.insert(Word(layout.table.clone()), columns);
    }
    if !filter.all_tables {
        state.policy.unlisted = Unlisted::Ignore;
    } else if secrets.is_empty() {
        state.policy.ship.insert(Name::every_table());
        return Ok(state);
    }
    for (table, columns) in &state.shipments.shipped {
        let whole = Name::Table(table.clone());
        if secrets.contains(&whole) {
            continue;
        }
        if secrets.iter().any(|secret| secret.touches(table)) {
            let columns = columns.iter().map(|column| Name::Column(table.clone(), column.clone()));
            state.policy.ship.extend(columns.filter(|column| !secrets.contains(column)));
        } else if filter.all_tables || filter.tables.contains(table) {
            state.policy.ship.insert(whole);
        }
    }
    Ok(state)
}
