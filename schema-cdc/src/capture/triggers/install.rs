//! Putting the outbox and the triggers in a file, and keeping them in step with its schema.

use rusqlite::Connection;
use schema_core::Result;
use schema_core::changes::Layout;

use super::cursors;
use super::outbox::{self, Images};
use super::renewal::Renewal;
use super::sidecar::{self, Update};
use super::state::{LEAST_SCHEMA_VERSION, State, VIEW, schema_version};
use super::stored::Stored;
use super::survey::Survey;
use crate::capture::policy::{Policy, Unlisted, Word};
use crate::sql::{Queries, quote};

/// The tables that are useless without each other.
const TABLES: [&str; 3] = ["_cdc_log", "_cdc_images", "_cdc_state"];

pub(crate) fn is_enabled(connection: &Connection) -> Result<bool> {
    connection.has(VIEW)
}

/// Turns capture on for the tables marked `cdc`, unless it is on already.
pub(crate) fn enable_declared(connection: &Connection) -> Result<()> {
    if Stored::find(connection)?.is_some() {
        return Ok(());
    }
    let policy = Policy { unlisted: Unlisted::Ignore, ..Policy::default() };
    State { policy, ..State::default() }.save(connection)
}

/// Whether capture is on, and any of it must be written anew.
pub(crate) fn has_drifted(connection: &Connection) -> Result<bool> {
    let Some(survey) = Survey::of(connection)? else { return Ok(false) };
    Ok(!is_current(connection, &survey)?)
}

/// Whether the file has all that the survey calls for.
pub(in crate::capture) fn is_current(connection: &Connection, survey: &Survey) -> Result<bool> {
    Ok(survey.is_saved() && cursors::are_intact(connection)? && triggers_match(connection, survey)?)
}

/// Whether the triggers have seen every write to the tables that ship, and log nothing else.
pub(in crate::capture) fn triggers_match(connection: &Connection, survey: &Survey) -> Result<bool> {
    if was_altered(connection)? {
        return Ok(false);
    }
    let shipped = &survey.decision.shipped;
    let is_shipped = |logged: &Layout| {
        let Some(columns) = shipped.get(&Word(logged.table.clone())) else { return false };
        logged.columns.iter().all(|logged| columns.iter().any(|column| column.0 == logged.name))
    };
    let logged = outbox::captured(connection)?;
    Ok(logged.len() == shipped.len() && logged.iter().all(|layout| is_shipped(layout)))
}

fn is_whole(connection: &Connection) -> Result<bool> {
    for table in TABLES {
        if !connection.has(table)? {
            return Ok(false);
        }
    }
    has_its_rows(connection)
}

/// Whether none of those tables was emptied. There are no images only if no table is captured.
pub(in crate::capture) fn has_its_rows(connection: &Connection) -> Result<bool> {
    let select = "SELECT 1 WHERE EXISTS (SELECT 1 FROM _cdc_log) AND EXISTS (SELECT 1 FROM _cdc_state) \
                  AND (EXISTS (SELECT 1 FROM _cdc_images) OR NOT ( \
                      EXISTS (SELECT 1 FROM _cdc_log WHERE tag <> 0) \
                      OR EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name GLOB '_cdc_[0-9]*')))";
    Ok(connection.first::<bool>(select, [])?.is_some())
}

/// Whether someone else changed the schema. Intact triggers prove nothing: one may have been dropped and made
/// again, and `VACUUM` renumbers rowids.
fn was_altered(connection: &Connection) -> Result<bool> {
    let recorded = "SELECT 1 FROM _cdc_state WHERE schema_version = ?";
    Ok(!is_whole(connection)? || connection.first::<bool>(recorded, [schema_version(connection)?])?.is_none())
}

/// Runs `change` with the triggers out of its way, and makes them anew in the same transaction. Readers
/// snapshot the `touched` tables and those whose image changed; all tables, if the schema had drifted.
pub(crate) fn change_schema(
    connection: &Connection,
    touched: &[String],
    change: impl FnOnce() -> Result<()>,
) -> Result<()> {
    connection.writing(|| {
        let before = Stored::find(connection)?;
        let had_drifted = was_altered(connection)?;
        drop_triggers(connection)?;
        change()?;
        let stored = if before.is_some() { before } else { Stored::find(connection)? };
        let Some(stored) = stored else { return Ok(()) };
        let survey = Survey::after(connection, stored, |_, _| Ok(()))?;
        let may_have_missed = |table: &str| had_drifted || touched.iter().any(|touched| touched == table);
        Installation::with_misses(connection, survey, may_have_missed)?.apply(connection)
    })?;
    sidecar::try_refresh(|| connection.reading(|| Update::plan(connection)));
    Ok(())
}

/// All that must be written for a file to capture what a survey found. Planning it needs no write lock.
pub(in crate::capture) struct Installation {
    stored: Stored,
    renewal: Renewal,
    basis: Basis,
}

/// What a plan depends on.
#[derive(PartialEq)]
struct Basis {
    schema_version: i64,
    is_whole: bool,
    was_altered: bool,
}

impl Basis {
    fn read(connection: &Connection) -> Result<Self> {
        Ok(Self {
            schema_version: schema_version(connection)?,
            is_whole: is_whole(connection)?,
            was_altered: was_altered(connection)?,
        })
    }
}

impl Installation {
    pub fn plan(connection: &Connection, survey: Survey) -> Result<Self> {
        let was_altered = was_altered(connection)?;
        Self::with_misses(connection, survey, |_| was_altered)
    }

    fn with_misses(
        connection: &Connection,
        survey: Survey,
        may_have_missed: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let basis = Basis::read(connection)?;
        let images = if basis.is_whole { outbox::images(connection)? } else { Images::new() };
        let renewal = Renewal::plan(connection, &survey, &images, may_have_missed)?;
        Ok(Self { stored: survey.stored, renewal, basis })
    }

    /// Writes nothing if the file has changed since the plan, or another reader has mended it.
    pub fn apply(&self, connection: &Connection) -> Result<()> {
        if Basis::read(connection)? != self.basis {
            return Ok(());
        }
        let Stored { state, saved, lost_cursors, .. } = &self.stored;
        if saved.as_ref() != Some(state) {
            state.save(connection)?;
        }
        if !self.basis.is_whole {
            drop_tables(connection)?;
            outbox::create(connection)?;
            connection.script(
                "CREATE TABLE _cdc_images (id INTEGER PRIMARY KEY, image TEXT NOT NULL, is_current INTEGER NOT NULL);
                 CREATE TABLE _cdc_state (schema_version INTEGER); INSERT INTO _cdc_state VALUES (NULL)",
            )?;
        }
        cursors::restore(connection, lost_cursors)?;
        self.renewal.apply(connection)?;
        let known = saved.as_ref().map(|saved| &saved.unshipped);
        let may_have_changed = self.basis.was_altered && !state.unshipped.is_empty();
        if known.map_or(may_have_changed, |known| *known != state.unshipped) {
            // This wakes the readers, though no table may have changed.
            outbox::mark(connection, None)?;
        }
        // An agent that renews the triggers shows no report.
        for name in state.unshipped.iter().filter(|name| known.is_none_or(|known| !known.contains(name))) {
            log::warn!("`{name}` is {}", name.state);
        }
        record_version(connection)
    }
}

pub(in crate::capture) fn drop_triggers(connection: &Connection) -> Result<()> {
    let ours = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB '_cdc_*'";
    let names = connection.all(ours, [], |row| row.get::<_, String>(0))?;
    names.iter().try_for_each(|name| connection.script(&format!("DROP TRIGGER {}", quote(name))))
}

pub(in crate::capture) fn uninstall(connection: &Connection) -> Result<()> {
    drop_triggers(connection)?;
    drop_tables(connection)?;
    connection.script(&format!("DROP TABLE IF EXISTS _cdc_cursors; DROP VIEW IF EXISTS {VIEW}"))?;
    // Before the commit, or a reader would put everything back.
    sidecar::remove(connection)
}

fn drop_tables(connection: &Connection) -> Result<()> {
    TABLES.iter().try_for_each(|table| connection.script(&format!("DROP TABLE IF EXISTS {table}")))
}

fn record_version(connection: &Connection) -> Result<()> {
    if let version @ 0..LEAST_SCHEMA_VERSION = schema_version(connection)? {
        connection.script(&format!("PRAGMA schema_version = {}", version + LEAST_SCHEMA_VERSION))?;
    }
    connection.run("UPDATE _cdc_state SET schema_version = ?", [schema_version(connection)?]).map(drop)
}
