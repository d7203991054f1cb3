//! Turning capture on and off, and out of a migration's way.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use schema_core::changes::no_log;
use schema_core::{Error, Result};

use super::filter::{Filter, Selection};
use super::handle::Handle;
use super::install;
use super::name::Name;
use super::opened::Role;
use super::select::{self, Report};
use crate::sql;
use crate::sql::introspect;

/// Starts capturing a file's changes, in one transaction. If it already captures just that, nothing is written.
/// The journal mode is left alone.
pub fn enable(path: impl AsRef<Path>, selection: &Selection) -> Result<Report> {
    let file = Handle::open(path.as_ref(), Role::Writer)?;
    let is_current = file.reading(|connection, _| {
        let is_stored = wanted_filter(connection, selection)?.is_saved(connection)?;
        Ok(is_stored && !install::has_drifted(connection)?)
    })?;
    if !is_current {
        file.writing(|connection| {
            refuse_if_migrating(path.as_ref())?;
            // Worked out again under the lock, or another call's exclusions could be lost.
            install::renew_after(connection, &[], || wanted_filter(connection, selection)?.save(connection))
        })?;
    }
    report(&file)
}

/// Ships tables and columns, each `TABLE` or `TABLE.COLUMN`, that were withheld as possible copies of excluded ones.
pub fn release(path: impl AsRef<Path>, names: &[String]) -> Result<Report> {
    let file = Handle::open(path.as_ref(), Role::Writer)?;
    file.writing(|connection| {
        refuse_if_migrating(path.as_ref())?;
        install::renew_after(connection, &[], || {
            let mut filter = Filter::load(connection)?.ok_or_else(no_log)?;
            filter.excluded.release(&Name::all(connection)?, names)?;
            filter.save(connection)
        })
    })?;
    report(&file)
}

fn wanted_filter(connection: &Connection, selection: &Selection) -> Result<Filter> {
    let filter = Filter::load_or_default(connection)?.with(selection, connection)?;
    for name in filter.excluded.names() {
        let shape = introspect::shape(connection, &name.table)?;
        let is_key =
            shape.key.iter().any(|part| name.column.as_ref() == Some(&shape.columns[part.column].name));
        if is_key && selection.exclude.iter().any(|asked| asked.eq_ignore_ascii_case(&name.to_string())) {
            return Err(Error::Invalid(format!(
                "`{name}` is part of the key, which every change needs; exclude the whole table instead"
            )));
        }
    }
    Ok(filter)
}

fn report(file: &Handle) -> Result<Report> {
    file.reading(|connection, _| {
        Ok(select::sources(connection, &Filter::load(connection)?.ok_or_else(no_log)?)?.1)
    })
}

/// Removes everything that capture added to a file, changes not yet delivered included.
pub fn disable(path: impl AsRef<Path>) -> Result<()> {
    Handle::open(path.as_ref(), Role::Writer)?.writing(|connection| {
        refuse_if_migrating(path.as_ref())?;
        install::uninstall(connection)
    })?;
    // Most files were never migrated, and an empty lock file does no harm.
    let _ = lock_path(path.as_ref()).and_then(std::fs::remove_file);
    Ok(())
}

/// What a file captures, or would capture with no filter if capture is off; and whether it is on. Only reads.
pub fn inspect(path: impl AsRef<Path>) -> Result<(Report, bool)> {
    read_schema(path.as_ref(), |connection| {
        let stored = Filter::load(connection)?;
        let filter = stored.clone().map_or_else(|| wanted_filter(connection, &Selection::default()), Ok)?;
        Ok((select::sources(connection, &filter)?.1, stored.is_some()))
    })
}

/// Runs `work` in one read transaction, and leaves nothing behind in the application's folder.
pub(crate) fn read_schema<T>(path: &Path, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    Handle::open(path, Role::Reader)?.reading(|connection, _| work(connection))
}

/// Keeps the triggers out of a file while another program changes its schema. They would fail `DROP COLUMN`.
///
/// If this is dropped unfinished, or its process is killed, the next reader of the log puts them back.
pub struct Migration {
    file: Handle,
    lock: File,
}

impl Migration {
    /// Drops the triggers, and keeps readers of the log from healing the file.
    pub fn begin(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = Handle::open(path, Role::Writer)?;
        file.reading(|connection, _| Filter::load(connection))?.ok_or_else(no_log)?;
        refuse_if_migrating(path)?;
        let lock = lock_path(path).and_then(File::create).and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.map_err(|error| Error::open(path, error))?;
        file.writing(install::drop_triggers)?;
        // The migration may want the file to itself.
        file.forget();
        Ok(Self { file, lock })
    }

    /// Makes triggers for the new schema. Readers snapshot every table, since writes went unseen.
    pub fn finish(self) -> Result<Report> {
        self.file.writing(|connection| install::renew_after(connection, &[], || Ok(())))?;
        report(&self.file)
    }
}

impl Drop for Migration {
    /// Closing is not enough while a process that another thread is starting shares the handle.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// A file of its own, since closing any handle to the database would drop SQLite's locks on it.
fn lock_path(path: &Path) -> std::io::Result<PathBuf> {
    Ok(sql::beside(&path.canonicalize()?, "-migrate"))
}

pub(super) fn refuse_if_migrating(path: &Path) -> Result<()> {
    match lock_path(path).and_then(File::open).map(|lock| lock.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => {
            Err(Error::Busy("`schema-cdc migrate` is changing its schema".into()))
        }
        _ => Ok(()),
    }
}
