//! Putting the outbox and the triggers in a file, and keeping them in step with its schema.

use rusqlite::Connection;
use schema_core::Result;

use super::filter::{self, Filter};
use super::outbox::{self, Images};
use super::renewal::Renewal;
use super::select;
use super::source::Source;
use crate::sql::Queries;

/// The tables that are useless without each other.
const TABLES: [&str; 3] = ["_cdc_log", "_cdc_images", "_cdc_state"];

pub(crate) fn is_enabled(connection: &Connection) -> Result<bool> {
    connection.has(filter::VIEW)
}

/// Turns capture on for the tables marked `cdc`, unless it is on already.
pub(crate) fn enable_declared(connection: &Connection) -> Result<()> {
    if is_enabled(connection)? { Ok(()) } else { Filter::load_or_default(connection)?.save(connection) }
}

pub(super) fn schema_version(connection: &Connection) -> Result<i64> {
    Ok(connection.first("PRAGMA schema_version", [])?.unwrap_or_default())
}

fn is_whole(connection: &Connection) -> Result<bool> {
    for table in TABLES {
        if !connection.has(table)? {
            return Ok(false);
        }
    }
    has_its_rows(connection)
}

/// Whether none of our tables was emptied. There are no images only if no table is captured.
pub(super) fn has_its_rows(connection: &Connection) -> Result<bool> {
    let select = "SELECT 1 WHERE EXISTS (SELECT 1 FROM _cdc_log) AND EXISTS (SELECT 1 FROM _cdc_state) \
                  AND (EXISTS (SELECT 1 FROM _cdc_images) OR NOT ( \
                      EXISTS (SELECT 1 FROM _cdc_log WHERE tag <> 0) \
                      OR EXISTS (SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name GLOB '_cdc_[0-9]*')))";
    Ok(connection.first::<bool>(select, [])?.is_some())
}

/// Whether the triggers must be made anew.
pub(crate) fn has_drifted(connection: &Connection) -> Result<bool> {
    if !is_enabled(connection)? {
        return Ok(false);
    }
    let filter = Filter::load_or_default(connection)?;
    // Most files have no secret, and need not have every table looked into at each open.
    if filter.excluded.is_empty() {
        return was_altered(connection);
    }
    Ok(current_sources(connection, &filter)?.is_none())
}

/// The tables that the triggers capture, unless they have [drifted](has_drifted).
pub(super) fn current_sources(connection: &Connection, filter: &Filter) -> Result<Option<Vec<Source>>> {
    if was_altered(connection)? {
        return Ok(None);
    }
    let (sources, _) = select::sources(connection, filter)?;
    let is_current = filter.excluded.is_empty() || !logs_a_secret(connection, &sources)?;
    Ok(is_current.then_some(sources))
}

/// Whether someone else changed the schema. Intact triggers prove nothing: one may have been dropped and made
/// again, and `VACUUM` renumbers rowids.
fn was_altered(connection: &Connection) -> Result<bool> {
    let recorded = "SELECT 1 FROM _cdc_state WHERE schema_version = ?";
    Ok(!is_whole(connection)? || connection.first::<bool>(recorded, [schema_version(connection)?])?.is_none())
}

/// The triggers of release 0.1.0 log the columns that are computed from a secret one.
fn logs_a_secret(connection: &Connection, sources: &[Source]) -> Result<bool> {
    let mut secrets =
        sources.iter().flat_map(|source| source.secrets.iter().map(|column| (&source.shape.name, column)));
    let logged = outbox::captured(connection)?;
    Ok(secrets.any(|(table, column)| {
        logged.iter().any(|layout| layout.table == *table && layout.position(column).is_some())
    }))
}

/// Runs `change` with the triggers out of its way, and makes them anew in the same transaction. Readers
/// snapshot the `touched` tables and those whose image changed; all tables, if the schema had drifted.
pub(crate) fn change_schema(
    connection: &Connection,
    touched: &[String],
    change: impl FnOnce() -> Result<()>,
) -> Result<()> {
    connection.writing(|| {
        renew_after(connection, touched, || {
            drop_triggers(connection)?;
            change()
        })
    })
}

/// The same in the caller's transaction, for a change that the triggers are not in the way of.
pub(super) fn renew_after(
    connection: &Connection,
    touched: &[String],
    change: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let has_drifted = !is_enabled(connection)? || has_drifted(connection)?;
    change()?;
    let Some(filter) = Filter::load(connection)? else { return Ok(()) };
    let may_have_missed = |table: &str| has_drifted || touched.iter().any(|touched| touched == table);
    Installation::plan(connection, filter, may_have_missed)?.apply(connection)
}

/// The mending of a file that has drifted, worked out before the write lock is taken.
pub(super) struct Repair {
    installation: Installation,
    schema_version: i64,
    was_altered: bool,
}

impl Repair {
    pub(super) fn plan(connection: &Connection, filter: Filter) -> Result<Self> {
        Ok(Self {
            installation: Installation::plan(connection, filter, |_| true)?,
            schema_version: schema_version(connection)?,
            was_altered: was_altered(connection)?,
        })
    }

    /// Writes nothing if the file has changed again, or another reader has mended it.
    pub(super) fn apply(&self, connection: &Connection) -> Result<()> {
        let still_holds = schema_version(connection)? == self.schema_version
            && was_altered(connection)? == self.was_altered
            && is_whole(connection)? == self.installation.is_whole;
        if still_holds { self.installation.apply(connection) } else { Ok(()) }
    }
}

/// All that must be written for a file to capture what its filter selects.
struct Installation {
    /// The filter, unless the file has it already.
    unsaved: Option<Filter>,
    is_whole: bool,
    renewal: Renewal,
}

impl Installation {
    fn plan(connection: &Connection, filter: Filter, may_have_missed: impl Fn(&str) -> bool) -> Result<Self> {
        let is_whole = is_whole(connection)?;
        let images = if is_whole { outbox::images(connection)? } else { Images::new() };
        let renewal = Renewal::plan(connection, &filter, &images, may_have_missed)?;
        // The tracers of exclusions may have been lost with their tables.
        let is_saved = filter.excluded.is_empty() && filter.is_saved(connection)?;
        Ok(Self { unsaved: (!is_saved).then_some(filter), is_whole, renewal })
    }

    fn apply(&self, connection: &Connection) -> Result<()> {
        if let Some(filter) = &self.unsaved {
            #[cfg(feature = "relay")]
            warn_of_withheld(connection, filter)?;
            filter.save(connection)?;
        }
        if !self.is_whole {
            drop_tables(connection)?;
            outbox::create(connection)?;
            connection.script(
                "CREATE TABLE _cdc_images (id INTEGER PRIMARY KEY, image TEXT NOT NULL, is_current INTEGER NOT NULL);
                 CREATE TABLE _cdc_state (schema_version INTEGER); INSERT INTO _cdc_state VALUES (NULL)",
            )?;
        }
        connection.script("CREATE TABLE IF NOT EXISTS _cdc_cursors (name TEXT PRIMARY KEY, bookmark TEXT NOT NULL) WITHOUT ROWID")?;
        self.renewal.apply(connection)?;
        record_version(connection)
    }
}

/// An agent that renews the triggers shows no report, and sinks are about to lose these values if they had them.
#[cfg(feature = "relay")]
fn warn_of_withheld(connection: &Connection, filter: &Filter) -> Result<()> {
    let stored = Filter::stored(connection)?.unwrap_or_default().excluded;
    let new = filter.excluded.names().iter().filter(|name| !stored.names().contains(name));
    new.filter_map(super::name::Name::why_withheld).for_each(|why| log::warn!("not capturing {why}"));
    Ok(())
}

/// Drops the triggers that log. Tracers stay, to follow the renames that may come.
pub(super) fn drop_triggers(connection: &Connection) -> Result<()> {
    filter::drop_triggers(connection, |name| !filter::is_tracer(name))
}

pub(super) fn uninstall(connection: &Connection) -> Result<()> {
    filter::drop_triggers(connection, |_| true)?;
    drop_tables(connection)?;
    connection.script(&format!("DROP TABLE IF EXISTS _cdc_cursors; DROP VIEW IF EXISTS {}", filter::VIEW))
}

fn drop_tables(connection: &Connection) -> Result<()> {
    TABLES.iter().try_for_each(|table| connection.script(&format!("DROP TABLE IF EXISTS {table}")))
}

/// A file loaded from a dump has new rowids, and counts its schema's versions from zero, one for each object.
/// Ours is kept far above that, so that such a file is seen to have drifted.
fn record_version(connection: &Connection) -> Result<()> {
    const FLOOR: i64 = 1 << 20;
    if let version @ 0..FLOOR = schema_version(connection)? {
        connection.script(&format!("PRAGMA schema_version = {}", version + FLOOR))?;
    }
    connection.run("UPDATE _cdc_state SET schema_version = ?", [schema_version(connection)?]).map(drop)
}
