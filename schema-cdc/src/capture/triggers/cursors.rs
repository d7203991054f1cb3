//! The table of saved cursors.
//!
//! It always has a sentinel row, whose name is not text. That tells a table that was emptied from one with no cursors.

use rusqlite::Connection;
use schema_core::Result;
use schema_core::backend::{from_json, to_json};
use schema_core::changes::Bookmark;

use crate::sql::Queries;

pub type Cursors = Vec<(String, Bookmark)>;

/// Whether the table was neither dropped nor emptied.
pub fn are_intact(connection: &Connection) -> Result<bool> {
    Ok(connection.has("_cdc_cursors")? && has_sentinel(connection)?)
}

/// The same for a table that is known to exist.
pub fn has_sentinel(connection: &Connection) -> Result<bool> {
    Ok(connection.first::<bool>("SELECT 1 FROM _cdc_cursors WHERE name = x''", [])?.is_some())
}

/// Makes the table intact, and adds those of the `lost` cursors that it lacks.
pub fn restore(connection: &Connection, lost: &Cursors) -> Result<()> {
    connection.script(
        "CREATE TABLE IF NOT EXISTS _cdc_cursors (name TEXT PRIMARY KEY, bookmark TEXT NOT NULL) WITHOUT ROWID;
         INSERT OR IGNORE INTO _cdc_cursors VALUES (x'', '{}')",
    )?;
    for (name, bookmark) in lost {
        connection.run("INSERT OR IGNORE INTO _cdc_cursors VALUES (?, ?)", (name, to_json(bookmark)))?;
    }
    Ok(())
}

pub fn read(connection: &Connection) -> Result<Cursors> {
    let select = "SELECT name, bookmark FROM _cdc_cursors WHERE name <> x'' ORDER BY name";
    let saved: Vec<(String, String)> = connection.all(select, [], |row| row.try_into())?;
    saved.into_iter().map(|(name, text)| from_json(&name, text).map(|bookmark| (name, bookmark))).collect()
}

/// Saves a cursor, or with `None` removes it.
pub fn save(connection: &Connection, name: &str, bookmark: Option<&Bookmark>) -> Result<()> {
    match bookmark {
        Some(bookmark) => {
            connection.run("REPLACE INTO _cdc_cursors VALUES (?, ?)", (name, to_json(bookmark)))
        }
        None => connection.run("DELETE FROM _cdc_cursors WHERE name = ?", [name]),
    }
    .map(drop)
}
