//! Turning capture on and off, changing its policy, and taking it out of a migration's way.

use std::path::Path;

use rusqlite::Connection;
use schema_core::Result;
use schema_core::changes::no_log;

use super::file::{Handle, MigrationLock, Role};
use super::policy::{Decision, Policy, Schema, Selection, Unlisted};
use super::triggers::install::{self, Installation};
use super::triggers::sidecar::{self, Update};
use super::triggers::state::State;
use super::triggers::stored::Stored;
use super::triggers::survey::{Report, Survey};

/// Starts capturing a file's changes, or adds to its policy, in one transaction. The first call with an empty
/// selection ships every table, later ones too. If nothing would change, nothing is written.
pub fn enable(path: impl AsRef<Path>, selection: &Selection) -> Result<Report> {
    edit(path.as_ref(), |connection| {
        Survey::after(connection, stored_or_everything(connection)?, |state, schema| {
            if !state.is_chosen && selection.tables.is_empty() && selection.exclude.is_empty() {
                // In a store, what is withheld may be a `private` field under another name.
                let decision = Decision::new(&state.policy.with_structs(schema), schema, &state.shipments);
                if !state.shipments.shipped.is_empty() && !decision.unshipped.is_empty() {
                    return Ok(());
                }
                state.policy.ship = Policy::everything().ship;
                state.policy.unlisted = Unlisted::Withhold;
            }
            state.is_chosen = true;
            state.policy.select(selection, schema, &state.shipments)
        })
    })
}

/// The same with a whole policy, which replaces the file's. The exclusions of both stay in force.
pub fn enable_with(path: impl AsRef<Path>, policy: &Policy) -> Result<Report> {
    edit(path.as_ref(), |connection| {
        Survey::after(connection, stored_or_everything(connection)?, |state, schema| {
            state.is_chosen = true;
            state.policy.replace(policy, schema)
        })
    })
}

/// Ships tables and columns, each `TABLE` or `TABLE.COLUMN`. Nothing else removes an exclusion.
pub fn release(path: impl AsRef<Path>, names: &[String]) -> Result<Report> {
    let release = |state: &mut State, schema: &Schema| {
        state.is_chosen = true;
        state.releases += 1;
        state.policy.release(names, schema, &state.shipments)
    };
    edit(path.as_ref(), |connection| {
        Survey::after(connection, Stored::find(connection)?.ok_or_else(no_log)?, release)
    })
}

/// The policy in force, with what `cdc` structs and `private` fields add to it. Only reads.
pub fn installed_policy(path: impl AsRef<Path>) -> Result<Policy> {
    read_schema(path.as_ref(), |connection| Ok(survey(connection)?.policy))
}

/// Whether capture is on, and [`enable_with`] would leave its policy as it is. Only reads.
pub fn has_policy(path: impl AsRef<Path>, policy: &Policy) -> Result<bool> {
    read_schema(path.as_ref(), |connection| {
        let Some(installed) = Survey::of(connection)? else { return Ok(false) };
        let wanted = Survey::after(connection, installed.stored, |state, schema| {
            state.policy.replace(policy, schema)
        })?;
        Ok(wanted.policy == installed.policy)
    })
}

/// What a file captures, or would capture after a plain [`enable`] if capture is off; and whether it is on.
/// Only reads.
pub fn inspect(path: impl AsRef<Path>) -> Result<(Report, bool)> {
    read_schema(path.as_ref(), |connection| match Survey::of(connection)? {
        Some(survey) => Ok((survey.report, true)),
        None => {
            Ok((Survey::after(connection, stored_or_everything(connection)?, |_, _| Ok(()))?.report, false))
        }
    })
}

/// Removes everything that capture added to a file and beside it, changes not yet delivered included.
pub fn disable(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let file = Handle::open(path, Role::Writer)?;
    file.writing(|connection| {
        MigrationLock::refuse_if_taken(path)?;
        install::uninstall(connection)
    })?;
    MigrationLock::remove_file(path);
    // A reader may have written it again before the commit.
    file.reading(|connection, _| sidecar::remove(connection))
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
    _lock: MigrationLock,
}

impl Migration {
    /// Drops the triggers, and keeps readers of the log from healing the file.
    pub fn begin(path: impl AsRef<Path>) -> Result<Self> {
        // The migration may drop all that we added, so the sidecar must be up to date.
        edit(path.as_ref(), survey)?;
        let file = Handle::open(path.as_ref(), Role::Writer)?;
        let lock = MigrationLock::take(path.as_ref())?;
        file.writing(install::drop_triggers)?;
        // The migration may want the file to itself.
        file.forget();
        Ok(Self { file, _lock: lock })
    }

    /// Makes triggers for the new schema. Readers snapshot every table, since writes went unseen.
    pub fn finish(self) -> Result<Report> {
        self.file
            .writing(|connection| Installation::plan(connection, survey(connection)?)?.apply(connection))?;
        finish(&self.file)
    }
}

fn survey(connection: &Connection) -> Result<Survey> {
    Survey::of(connection)?.ok_or_else(no_log)
}

fn stored_or_everything(connection: &Connection) -> Result<Stored> {
    let everything = State { policy: Policy::everything(), ..State::default() };
    Ok(Stored::find(connection)?.unwrap_or(Stored { state: everything, ..Stored::default() }))
}

/// Installs what is `wanted`, unless the file has it.
fn edit(path: &Path, wanted: impl Fn(&Connection) -> Result<Survey>) -> Result<Report> {
    let file = Handle::open(path, Role::Writer)?;
    let is_installed = file.reading(|connection, _| install::is_current(connection, &wanted(connection)?))?;
    if !is_installed {
        file.writing(|connection| {
            MigrationLock::refuse_if_taken(path)?;
            // Worked out again under the lock, or another call's exclusions could be lost.
            Installation::plan(connection, wanted(connection)?)?.apply(connection)
        })?;
    }
    finish(&file)
}

fn finish(file: &Handle) -> Result<Report> {
    sidecar::refresh(|| file.reading(|connection, _| Update::plan(connection)))?;
    file.reading(|connection, _| Ok(survey(connection)?.report))
}
