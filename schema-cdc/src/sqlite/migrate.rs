//! Carrying out a plan. One transaction switches every table over, capture triggers included, so until then
//! the previous program's database is whole.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use schema_core::backend::Placement;
use schema_core::{Action, Descriptor, Error, Plan, Result, Step};

use super::progress::IndexProgress;
use super::{adopt, ddl, rewrite, side};
use crate::Options;
use crate::capture::install;
use crate::sql::{self, Queries, quote};

/// Another process may open or write the file between any two transactions, so each attempt plans anew.
const ATTEMPTS: usize = 5;

pub(super) fn plan(
    connection: &Connection,
    tables: &[&'static Descriptor],
    options: &Options,
) -> Result<Plan> {
    connection.reading(|| {
        let is_foreign = |table: &_| adopt::is_foreign(connection, table);
        let plan = Plan::new(tables, sql::declared_tables(connection)?, options, is_foreign)?;
        for (step, stored) in rewrites(&plan) {
            rewrite::carried_over(connection, &stored.table, step.table())?;
        }
        Ok(plan)
    })
}

/// The steps that rewrite a table, each with the table as it is stored.
fn rewrites(plan: &Plan) -> impl Iterator<Item = (&Step, &Placement)> {
    let steps = plan.steps.iter().filter(|step| step.action == Action::Rewrite);
    steps.filter_map(|step| Some((step, step.stored.as_ref()?)))
}

/// Migrates until the file matches the catalog, and returns the plan that then has nothing to do.
pub(super) fn run(
    connection: &mut Connection,
    tables: &[&'static Descriptor],
    options: &Options,
) -> Result<Plan> {
    for _ in 0..ATTEMPTS {
        let plan = plan(connection, tables, options)?;
        use_wal(connection)?;
        let lacks_capture =
            plan.steps.iter().any(|step| step.table().cdc) && !install::is_enabled(connection)?;
        if plan.is_empty()
            && !lacks_capture
            && !install::has_drifted(connection)?
            && rewrite::leftovers(connection, &[])?.is_empty()
            && with_broken_side_tables(connection, &plan)?.is_empty()
        {
            return Ok(plan);
        }
        // With foreign keys on, dropping a rewritten table would delete the rows that refer to it.
        connection.script("PRAGMA foreign_keys = OFF")?;
        let rewritten: Vec<_> = rewrites(&plan).map(|(step, _)| step).collect();
        let result = IndexProgress::report_during(connection, options, |connection, progress| {
            fill_copies(connection, &plan, &rewritten, options)?;
            switch(connection, &plan, &rewritten, options, progress)
        });
        if matches!(result, Err(Error::Migration { .. } | Error::MigrationRefused { .. })) {
            install::change_schema(connection, &[], || rewrite::discard(connection, &[]))?;
        }
        result?;
    }
    Err(Error::Busy("another program keeps writing to a table that must be rewritten; stop it first".into()))
}

/// The unchanged tables whose side tables must be built again.
fn with_broken_side_tables<'p>(connection: &Connection, plan: &'p Plan) -> Result<Vec<&'p Placement>> {
    let mut broken = Vec::new();
    for stored in plan.steps.iter().filter(|step| step.action == Action::Keep).flat_map(|step| &step.stored) {
        if !side::is_intact(connection, stored)? {
            broken.push(stored);
        }
    }
    Ok(broken)
}

fn use_wal(connection: &Connection) -> Result<()> {
    // Two first opens can both want the lock for this, and SQLite then fails one without waiting.
    let switch = || connection.first::<String>("PRAGMA journal_mode = WAL", []);
    let patience = connection.first::<u32>("PRAGMA busy_timeout", [])?.unwrap_or_default();
    let deadline = Instant::now() + Duration::from_millis(patience.into());
    let pause = backon::ConstantBuilder::new()
        .with_delay(Duration::from_millis(10))
        .with_jitter()
        .without_max_times();
    let mode = backon::BlockingRetryable::retry(switch, pause)
        .when(|error| matches!(error, Error::Busy(_)) && Instant::now() < deadline)
        .call()?;
    if mode.as_deref() != Some("wal") {
        return Err(Error::Engine("the file system does not support SQLite's write-ahead log".into()));
    }
    Ok(())
}

/// Converts the rows of each rewritten table into a copy, going on from any saved position.
fn fill_copies(connection: &Connection, plan: &Plan, rewritten: &[&Step], options: &Options) -> Result<()> {
    if rewritten.is_empty() {
        return Ok(());
    }
    install::change_schema(connection, &[], || {
        rewrite::discard(connection, rewritten)?;
        for (step, stored) in rewrites(plan) {
            if is_current(connection, plan)? && rewrite::pending(connection, step)?.is_none() {
                rewrite::start(connection, step, stored)?;
            }
        }
        Ok(())
    })?;
    // A batch that a power cut loses is simply done again.
    connection.script("PRAGMA synchronous = NORMAL")?;
    rewrites(plan).try_for_each(|(step, stored)| rewrite::copy(connection, step, stored, options))
}

/// Whether the stored tables are still those that the plan was made for.
fn is_current(connection: &Connection, plan: &Plan) -> Result<bool> {
    let stored = sql::declared_tables(connection)?;
    Ok(plan.steps.iter().all(|step| {
        stored.iter().find(|stored| stored.table.name == step.table().name) == step.stored.as_ref()
    }))
}

/// Changes nothing if the plan or a copy has gone stale.
fn switch(
    connection: &Connection,
    plan: &Plan,
    rewritten: &[&Step],
    options: &Options,
    progress: &IndexProgress,
) -> Result<()> {
    let changed: Vec<_> = plan.steps.iter().filter(|step| step.action != Action::Keep).collect();
    let names: Vec<_> =
        changed.iter().filter(|step| step.needs_snapshot()).map(|step| step.table().name.clone()).collect();
    connection.script("PRAGMA synchronous = FULL")?;
    install::change_schema(connection, &names, || {
        if !is_current(connection, plan)? {
            return Ok(());
        }
        rewrite::discard(connection, rewritten)?;
        let mut saved = Vec::new();
        for step in &changed {
            saved.push(rewrite::pending(connection, step)?);
        }
        if saved.iter().flatten().count() < rewritten.len() {
            return Ok(());
        }
        ddl::create_records(connection)?;
        // A program that has the file open looks at the records only when SQLite's own schema has changed.
        connection.script("CREATE VIEW _schema_touch AS SELECT 1; DROP VIEW _schema_touch")?;
        // Release 0.1.0 left this record when it was killed during an index build.
        ddl::remove_record(connection, "building")?;
        let rewritten: Vec<_> = rewritten.iter().map(|step| &step.table().name[..]).collect();
        rewrite::keep_working(connection, &rewritten, || {
            changed.iter().zip(saved).try_for_each(|(step, copy)| {
                let placement = match (copy, &step.stored) {
                    (Some(copy), Some(stored)) => {
                        side::drop_all(connection, stored)?;
                        let mut placement = rewrite::swap(connection, stored, copy.target)?;
                        placement.table.take_functions(step.table());
                        side::conform(connection, None, &placement, options)?;
                        placement
                    }
                    _ => alter(connection, step, options, progress)?,
                };
                ddl::set_record(connection, &placement.key(), &placement)
            })
        })?;
        for stored in with_broken_side_tables(connection, plan)? {
            side::conform(connection, Some(stored), stored, options)?;
        }
        if plan.steps.iter().any(|step| step.table().cdc) {
            install::enable_declared(connection)
        } else {
            Ok(())
        }
    })
}

/// Creates, adopts or extends a table, and builds its new indexes.
fn alter(
    connection: &Connection,
    step: &Step,
    options: &Options,
    progress: &IndexProgress,
) -> Result<Placement> {
    let table = step.table();
    let stored = step.stored.as_ref();
    let placement = ddl::choose_names(connection, table, stored, table.name.clone())?;
    match stored {
        Some(stored) => {
            for dropped in stored.indexes.iter().filter(|index| !placement.indexes.contains(index)) {
                connection.script(&format!("DROP INDEX IF EXISTS {}", quote(dropped)))?;
            }
            ddl::add_columns(connection, &placement, &stored.table)?;
        }
        None if connection.first::<bool>("SELECT 1 FROM pragma_table_info(?)", [&table.name])?.is_some() => {
            adopt::check_rows(connection, step, &placement, options)?;
        }
        None => ddl::create_table(connection, &placement, &[])?,
    }
    let is_new = |at: &usize| stored.is_none_or(|stored| !stored.indexes.contains(&placement.indexes[*at]));
    side::conform(connection, stored, &placement, options)?;
    let native = (0..table.indexes.len()).filter(|at| table.indexes[*at].is_native_to_sql());
    let new: Vec<_> = native.filter(is_new).collect();
    let build = || new.iter().try_for_each(|at| ddl::create_index(connection, &placement, *at));
    if !step.reads_rows() {
        return build().map(|()| placement);
    }
    let rows = connection.first::<i64>(&format!("SELECT count(*) FROM {}", quote(&table.name)), [])?;
    let rows = rows.unwrap_or_default().cast_unsigned();
    if step.action == Action::Alter && !new.is_empty() {
        progress.track(&table.name, rows, new.len() as u64, build)?;
    } else {
        // An adoption, or the filling of a side table, has counted its rows up already.
        build()?;
    }
    options.report(&table.name, rows);
    Ok(placement)
}

pub(super) fn drop_retired(connection: &Connection, name: &str) -> Result<bool> {
    let Some(stored) = sql::declared_tables(connection)?.into_iter().find(|stored| stored.table.name == name)
    else {
        return Ok(false);
    };
    connection.script("PRAGMA foreign_keys = OFF")?;
    let dropped = install::change_schema(connection, &[], || {
        side::drop_all(connection, &stored)?;
        connection.script(&format!("DROP TABLE IF EXISTS {}", quote(&stored.rows)))?;
        ddl::remove_record(connection, &schema_core::backend::counter_key(name))?;
        ddl::remove_record(connection, &stored.key())
    });
    connection.script("PRAGMA foreign_keys = ON").and(dropped).map(|()| true)
}
