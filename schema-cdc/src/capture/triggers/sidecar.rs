//! `DB-capture`, a copy of our state beside the database, for when a tool drops or empties what we added.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use schema_core::backend::to_json;
use schema_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::cursors::{self, Cursors};
use super::state::{self, State, View};
use crate::capture::policy::Name;
use crate::sql;

const SUFFIX: &str = "-capture";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Sidecar {
    pub state: State,
    pub schema_version: i64,
    pub cursors: Cursors,
}

impl Sidecar {
    /// A damaged sidecar is [`Error::Format`].
    pub fn read(connection: &Connection) -> Result<Option<Self>> {
        let Some(database) = sql::path_of(connection)? else { return Ok(None) };
        let path = sql::beside(&database, SUFFIX);
        if !path.is_file() {
            return Ok(None);
        }
        let bytes = fs::read(&path).map_err(|error| Error::open(&path, error))?;
        serde_json::from_slice(&bytes).map(Some).map_err(|error| {
            let fix = "remove it, and enable capture again with all of its exclusions";
            Error::format(path.display(), format_args!("it is damaged ({error}); {fix}"))
        })
    }

    /// The same for a database that has its own state, from which a damaged sidecar is written anew.
    pub fn read_unless_damaged(connection: &Connection) -> Result<Option<Self>> {
        match Self::read(connection) {
            Err(Error::Format { .. }) => Ok(None),
            read => read,
        }
    }

    /// The exclusions that `state` lacks and has not released: it is from a backup, or of another database.
    pub fn exclusions_beyond(&self, state: &State) -> Vec<Name> {
        if self.state.id == state.id && self.state.releases < state.releases {
            return Vec::new();
        }
        self.state.policy.exclude.difference(&state.policy.exclude).cloned().collect()
    }
}

/// What must be written for the sidecar to match the database.
pub struct Update {
    database: PathBuf,
    sidecar: Sidecar,
    /// Cursors are saved often, and are not worth a sync.
    changes_state: bool,
}

impl Update {
    /// `None` if the sidecar is up to date, or has something that the database is yet to get back.
    pub fn plan(connection: &Connection) -> Result<Option<Self>> {
        let Some(database) = sql::path_of(connection)? else { return Ok(None) };
        let View::Current(state) = View::read(connection)? else { return Ok(None) };
        let old = Sidecar::read_unless_damaged(connection)?;
        let has_more = old.as_ref().is_some_and(|old| !old.exclusions_beyond(&state).is_empty());
        if has_more || !cursors::are_intact(connection)? {
            return Ok(None);
        }
        let changes_state = old.as_ref().is_none_or(|old| old.state != state);
        let schema_version = state::schema_version(connection)?;
        let sidecar = Sidecar { state, schema_version, cursors: cursors::read(connection)? };
        Ok((old.as_ref() != Some(&sidecar)).then_some(Self { database, sidecar, changes_state }))
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        let mut partial = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        partial.write_all(to_json(&self.sidecar).as_bytes())?;
        sql::share_access(&self.database, partial.as_file())?;
        if self.changes_state {
            partial.as_file().sync_all()?;
        }
        partial.persist(path)?;
        Ok(())
    }
}

/// Brings the sidecar up to date. `plan` runs [`Update::plan`] in a read transaction, which ends before the write.
pub fn refresh(plan: impl Fn() -> Result<Option<Update>>) -> Result<()> {
    // Another process may have written a newer one just before us, so each write is checked.
    for _ in 0..3 {
        let Some(update) = plan()? else { break };
        // The sidecar must never be newer than the database on disk.
        sql::sync_wal(&update.database)?;
        let path = sql::beside(&update.database, SUFFIX);
        update
            .write(&path)
            .map_err(|error| Error::Engine(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}

/// The same for work that must go on without it, such as pruning the log of a full disk.
pub fn try_refresh(plan: impl Fn() -> Result<Option<Update>>) {
    if let Err(error) = refresh(plan) {
        log::warn!("the copy of the policy beside the database is out of date: {error}");
    }
}

pub fn remove(connection: &Connection) -> Result<()> {
    let Some(database) = sql::path_of(connection)? else { return Ok(()) };
    let path = sql::beside(&database, SUFFIX);
    match fs::remove_file(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::open(&path, error)),
        _ => Ok(()),
    }
}
