//! Bringing the triggers in step with the schema, touching only the tables that need it.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::Connection;
use schema_core::backend::to_json;
use schema_core::{Error, Result};

use super::outbox::{self, Images};
use super::statements;
use super::survey::Survey;
use crate::sql::definitions::{Definitions, Trigger};
use crate::sql::{Queries, introspect, quote};

/// What must be written. Working it out only reads, so it needs no write lock.
#[derive(Default)]
pub(super) struct Renewal {
    stale_triggers: Vec<String>,
    /// Each table whose triggers are made, with their statements.
    new_triggers: Vec<(String, Vec<String>)>,
    /// The images that come into use, by number, as JSON.
    new_images: Vec<(i64, String)>,
    retired_images: Vec<i64>,
    /// The tables that readers must snapshot.
    snapshots: Vec<String>,
}

impl Renewal {
    /// Readers will snapshot the tables whose image changes, and those that they `may_have_missed` writes to.
    pub(super) fn plan(
        connection: &Connection,
        survey: &Survey,
        images: &Images,
        may_have_missed: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut renewal = Self::default();
        let mut installed = Definitions::read(connection)?.triggers;
        let numbers: HashMap<_, _> = images.iter().map(|(id, (image, _))| (to_json(image), *id)).collect();
        let mut last_number = images.keys().copied().max().unwrap_or(0);
        let mut in_use = HashSet::new();
        for source in &survey.sources {
            let table = &source.shape.name;
            let image = to_json(&source.image);
            let number = numbers.get(&image).copied().unwrap_or_else(|| {
                last_number += 1;
                last_number
            });
            in_use.insert(number);
            let is_new = images.get(&number).is_none_or(|(_, is_current)| !is_current);
            if is_new {
                renewal.new_images.push((number, image));
            }
            if is_new || may_have_missed(table) {
                renewal.snapshots.push(table.clone());
            }
            let wanted = statements::create(source, number);
            let key = table.to_ascii_lowercase();
            if installed.get(&key).is_some_and(|found| are_installed(found, &wanted)) {
                installed.remove(&key);
            } else {
                renewal.new_triggers.push((table.clone(), wanted));
            }
        }
        let stale = installed.into_values().flatten().filter(Trigger::is_ours);
        renewal.stale_triggers = stale.map(|trigger| trigger.name).collect();
        let mut gone: BTreeSet<_> = survey.newly_retired.iter().map(|table| &table.0).collect();
        for (number, (image, is_current)) in images {
            if *is_current && !in_use.contains(number) {
                renewal.retired_images.push(*number);
                gone.insert(&image.layout.table);
            }
        }
        for source in &survey.sources {
            gone.remove(&source.shape.name);
        }
        renewal.snapshots.extend(gone.into_iter().cloned());
        Ok(renewal)
    }

    pub(super) fn apply(&self, connection: &Connection) -> Result<()> {
        for name in &self.stale_triggers {
            connection.script(&format!("DROP TRIGGER {}", quote(name)))?;
        }
        for number in &self.retired_images {
            connection.run("UPDATE _cdc_images SET is_current = 0 WHERE id = ?", [number])?;
        }
        for (number, image) in &self.new_images {
            connection.run("REPLACE INTO _cdc_images VALUES (?, ?, 1)", (number, image))?;
        }
        for (table, statements) in &self.new_triggers {
            create_triggers(connection, table, statements)?;
        }
        self.snapshots.iter().try_for_each(|table| outbox::mark(connection, Some(table)))
    }
}

/// Ours must be the newest, so that they fire before the application's, which could cut them short.
fn are_installed(found: &[Trigger], wanted: &[String]) -> bool {
    found.iter().skip_while(|trigger| !trigger.is_ours()).map(|trigger| &trigger.sql).eq(wanted)
}

fn create_triggers(connection: &Connection, table: &str, statements: &[String]) -> Result<()> {
    // A write that needs the application's own functions cannot be compiled here, with or without triggers.
    let could_write = introspect::try_writes(connection, table).is_ok();
    let created = statements.iter().try_for_each(|statement| connection.script(statement));
    created
        .and_then(|()| if could_write { introspect::try_writes(connection, table) } else { Ok(()) })
        .map_err(|error| {
            Error::Invalid(format!("triggers would break writes to `{table}` ({error}); exclude it"))
        })
}
