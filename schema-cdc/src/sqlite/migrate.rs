//! Carrying out a plan. One transaction switches every table over, capture triggers included, so until then
//! the previous program's database is whole.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use schema_core::backend::Placement;
use schema_core::{Action, Descriptor, Error, Plan, Result, Step};

use super::{adopt, ddl, rewrite};
use crate::Options;
use crate::capture::install;
use crate::sql::{self, Queries, quote};

/// The record of a long index build that has begun. `CREATE INDEX` is many times faster than a copy in saved steps,
/// so it goes first. It can neither report nor resume, so it gets one try, and none if progress is wanted.
const BUILDING: &str = "building";

pub(super) fn plan(
    connection: &Connection,
    tables: &[&'static Descriptor],
    options: &Options,
) -> Result<Plan> {
    connection.reading(|| {
        let is_foreign = |table: &_| adopt::is_foreign(connection, table);
        let plan = Plan::new(tables, sql::declared_tables(connection)?, options, is_foreign)?;
        for step in plan.steps.iter().filter(|step| step.action == Action::Rewrite) {
            step.stored.iter().try_for_each(|stored| {
                rewrite::carried_over(connection, &stored.table, step.table()).map(drop)
            })?;
        }
        Ok(plan)
    })
}

/// Returns where the catalog's tables are once the file matches it.
pub(super) fn run(
    connection: &Connection,
    tables: &[&'static Descriptor],
    options: &Options,
) -> Result<Vec<Placement>> {
    // Another process may open or write the file between any two transactions, so each round plans anew.
    const ROUNDS: usize = 5;
    let is_building = || sql::store_records::<()>(connection, BUILDING).map(|records| !records.is_empty());
    let builds_in_steps = options.wants_progress() || is_building()?;
    for round in 0..ROUNDS {
        let plan = plan(connection, tables, options)?;
        use_wal(connection)?;
        let lacks_capture =
            plan.steps.iter().any(|step| step.table().cdc) && !install::is_enabled(connection)?;
        let was_cut_short = builds_in_steps && is_building()?;
        if plan.is_empty()
            && !lacks_capture
            && !was_cut_short
            && !install::has_drifted(connection)?
            && rewrite::leftovers(connection, &[])?.is_empty()
        {
            return Ok(plan.steps.into_iter().filter_map(|step| step.stored).collect());
        }
        // With foreign keys on, dropping a rewritten table would delete the rows that refer to it.
        connection.script("PRAGMA foreign_keys = OFF")?;
        let mut copied = Vec::new();
        for step in &plan.steps {
            let is_long_build = rewrite::is_long_index_build(connection, step)?;
            if is_long_build {
                ddl::set_record(connection, BUILDING, Some(&()))?;
            }
            // If another program's writes keep spoiling the copy, `CREATE INDEX` gets through by locking it out.
            if step.action == Action::Rewrite || (is_long_build && builds_in_steps && round < 2) {
                copied.push(step);
            }
        }
        let result = fill_copies(connection, &plan, &copied, options)
            .and_then(|copied| switch(connection, &plan, &copied, options));
        let is_refused = matches!(result, Err(Error::Migration { .. } | Error::MigrationRefused { .. }));
        if is_refused {
            install::change_schema(connection, &[], || rewrite::discard(connection, &[]))?;
        }
        // Only a kill calls for steps. If the record cannot go, the next build is merely slower.
        if (is_refused || (result.is_err() && !builds_in_steps)) && is_building() == Ok(true) {
            let _ = ddl::set_record(connection, BUILDING, None::<&()>);
        }
        result?;
    }
    Err(Error::Busy("another program keeps writing to a table that must be rewritten; stop it first".into()))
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
    if backon::BlockingRetryable::retry(switch, pause)
        .when(|error| matches!(error, Error::Busy(_)) && Instant::now() < deadline)
        .call()?
        .as_deref()
        != Some("wal")
    {
        return Err(Error::Engine("the file system does not support SQLite's write-ahead log".into()));
    }
    Ok(())
}

/// Returns the steps whose copies are to be switched to. An index that the rows break is left to [`alter`],
/// which names the row.
fn fill_copies<'p>(
    connection: &Connection,
    plan: &Plan,
    copied: &[&'p Step],
    options: &Options,
) -> Result<Vec<&'p Step>> {
    if copied.is_empty() {
        return Ok(Vec::new());
    }
    let tables = || copied.iter().filter_map(|step| Some((*step, step.stored.as_ref()?)));
    install::change_schema(connection, &[], || {
        rewrite::discard(connection, copied)?;
        for (step, stored) in tables() {
            if is_current(connection, plan)? && rewrite::pending(connection, step)?.is_none() {
                rewrite::start(connection, step, stored)?;
            }
        }
        Ok(())
    })?;
    // A batch that a power cut loses is simply done again.
    connection.script("PRAGMA synchronous = NORMAL")?;
    let mut filled = Vec::new();
    for (step, stored) in tables() {
        filled.extend(rewrite::copy(connection, step, stored, options)?.then_some(step));
    }
    Ok(filled)
}

/// Whether the stored tables are still those that the plan was made for.
fn is_current(connection: &Connection, plan: &Plan) -> Result<bool> {
    let stored = sql::declared_tables(connection)?;
    Ok(plan.steps.iter().all(|step| {
        stored.iter().find(|stored| stored.table.name == step.table().name) == step.stored.as_ref()
    }))
}

/// Changes nothing if the plan or a copy has gone stale.
fn switch(connection: &Connection, plan: &Plan, copied: &[&Step], options: &Options) -> Result<()> {
    let changed: Vec<_> = plan.steps.iter().filter(|step| step.action != Action::Keep).collect();
    let names: Vec<_> =
        changed.iter().filter(|step| step.needs_snapshot()).map(|step| step.table().name.clone()).collect();
    connection.script("PRAGMA synchronous = FULL")?;
    install::change_schema(connection, &names, || {
        if !is_current(connection, plan)? {
            return Ok(());
        }
        rewrite::discard(connection, copied)?;
        let mut saved = Vec::new();
        for step in &changed {
            saved.push(rewrite::pending(connection, step)?);
        }
        if saved.iter().flatten().count() < copied.len() {
            return Ok(());
        }
        ddl::create_records(connection)?;
        // A program that has the file open looks at the records only when SQLite's own schema has changed.
        connection.script("CREATE VIEW _schema_touch AS SELECT 1; DROP VIEW _schema_touch")?;
        ddl::set_record(connection, BUILDING, None::<&()>)?;
        let rewritten: Vec<_> = copied.iter().map(|step| &step.table().name[..]).collect();
        rewrite::keep_working(connection, &rewritten, || {
            changed.iter().zip(saved).try_for_each(|(step, copy)| {
                let placement = match (copy, &step.stored) {
                    (Some(copy), Some(stored)) => rewrite::swap(connection, stored, copy.target)?,
                    _ => alter(connection, step, options)?,
                };
                ddl::set_record(connection, &placement.key(), Some(&placement))
            })
        })?;
        if plan.steps.iter().any(|step| step.table().cdc) {
            install::enable_declared(connection)
        } else {
            Ok(())
        }
    })
}

/// Creates, adopts or extends a table, and builds its new indexes.
fn alter(connection: &Connection, step: &Step, options: &Options) -> Result<Placement> {
    let (table, stored) = (step.table(), step.stored.as_ref());
    let placement = ddl::place(connection, table, stored, table.name.clone())?;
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
    for (at, _) in placement
        .indexes
        .iter()
        .enumerate()
        .filter(|(_, index)| stored.is_none_or(|stored| !stored.indexes.contains(index)))
    {
        ddl::create_index(connection, &placement, at)?;
    }
    if step.reads_rows() {
        let rows = connection.first::<i64>(&format!("SELECT count(*) FROM {}", quote(&table.name)), [])?;
        options.report(&table.name, rows.unwrap_or_default().cast_unsigned());
    }
    Ok(placement)
}

pub(super) fn drop_retired(connection: &Connection, name: &str) -> Result<bool> {
    let Some(stored) = sql::declared_tables(connection)?.into_iter().find(|stored| stored.table.name == name)
    else {
        return Ok(false);
    };
    connection.script("PRAGMA foreign_keys = OFF")?;
    let dropped = install::change_schema(connection, &[], || {
        connection.script(&format!("DROP TABLE IF EXISTS {}", quote(&stored.rows)))?;
        ddl::set_record(connection, &stored.key(), None::<&()>)
    });
    connection.script("PRAGMA foreign_keys = ON").and(dropped).map(|()| true)
}
