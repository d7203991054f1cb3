//! Putting the outbox and the triggers in a file, and keeping them in step with its schema.

use rusqlite::Connection;
use schema_core::backend::to_json;
use schema_core::{Error, Result};

use super::filter::{self, Filter};
use super::source::Source;
use super::{introspect, outbox, select, triggers};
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
    Ok(connection.first::<bool>("SELECT 1 FROM _cdc_log LIMIT 1", [])?.is_some())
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
    Ok(!is_whole(connection)?
        || connection.first("SELECT schema_version FROM _cdc_state", [])?
            != Some(schema_version(connection)?))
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
        let drifted = !is_enabled(connection)? || has_drifted(connection)?;
        drop_triggers(connection)?;
        change()?;
        let Some(filter) = Filter::load(connection)? else { return Ok(()) };
        #[cfg(feature = "relay")]
        warn_of_withheld(connection, &filter)?;
        filter.save(connection)?;
        install(connection, &filter, |table| drifted || touched.iter().any(|touched| touched == table))
    })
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

fn install(connection: &Connection, filter: &Filter, may_have_missed: impl Fn(&str) -> bool) -> Result<()> {
    let (sources, _) = select::sources(connection, filter)?;
    if !is_whole(connection)? {
        drop_tables(connection)?;
        outbox::create(connection)?;
        connection.script(
            "CREATE TABLE _cdc_images (id INTEGER PRIMARY KEY, image TEXT NOT NULL, is_current INTEGER NOT NULL);
             CREATE TABLE _cdc_state (schema_version INTEGER); INSERT INTO _cdc_state VALUES (NULL)",
        )?;
    }
    connection.script("CREATE TABLE IF NOT EXISTS _cdc_cursors (name TEXT PRIMARY KEY, bookmark TEXT NOT NULL) WITHOUT ROWID")?;
    let (images, mut gone) = (outbox::images(connection)?, outbox::captured(connection)?);
    connection.run("UPDATE _cdc_images SET is_current = 0", [])?;
    for source in &sources {
        let (table, known) =
            (&source.shape.name, images.iter().find(|(_, (image, _))| *image == source.image));
        connection.run(
            "REPLACE INTO _cdc_images VALUES (?, ?, 1)",
            (known.map(|(id, _)| id), to_json(&source.image)),
        )?;
        // A write that needs the application's own functions cannot be compiled here, with or without triggers.
        let could_write = introspect::try_writes(connection, table).is_ok();
        let created = connection.script(&triggers::create(source, connection.last_insert_rowid()));
        created
            .and_then(|()| if could_write { introspect::try_writes(connection, table) } else { Ok(()) })
            .map_err(|error| {
            Error::Invalid(format!(
                "triggers would break writes to `{table}` ({error}); pass over it with `enable --exclude`"
            ))
        })?;
        if may_have_missed(table) || known.is_none_or(|(_, (_, was_current))| !was_current) {
            outbox::mark(connection, Some(table))?;
        }
        gone.retain(|layout| layout.table != *table);
    }
    gone.sort_by(|a, b| a.table.cmp(&b.table));
    gone.iter().try_for_each(|layout| outbox::mark(connection, Some(&layout.table)))?;
    record_version(connection)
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
