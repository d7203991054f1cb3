//! Converting a table's rows into a copy, in transactions that each save their place.

mod dependents;

use rusqlite::Connection;
use schema_core::backend::{Placement, free_name};
use schema_core::{Cell, Error, Result, Step};
use serde::{Deserialize, Serialize};

pub(super) use dependents::keep_working;

use super::statements::Statements;
use super::{ddl, segments};
use crate::Options;
use crate::sql::{self, OrFail, Queries, quote};

const PENDING: &str = "pending/";
const PREFIX: &str = "_schema_rewrite";
const BATCH_ROWS: u64 = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// A copy in the making.
#[derive(Serialize, Deserialize)]
pub(super) struct Pending {
    pub target: Placement,
    /// The key of the last row done.
    last_key: Option<Vec<Cell>>,
    rows: u64,
}

/// The step's own copy. A program of another version may have started a different one.
pub(super) fn pending(connection: &Connection, step: &Step) -> Result<Option<Pending>> {
    Ok(sql::store_records::<Pending>(connection, PENDING)?
        .into_iter()
        .map(|(_, pending)| pending)
        .find(|pending| pending.target.table == *step.table()))
}

/// The copies' tables and triggers, but for those of the copies that `is_wanted`.
pub(super) fn leftovers(
    connection: &Connection,
    is_wanted: impl Fn(&Pending) -> bool,
) -> Result<Vec<(String, String)>> {
    let saved = sql::store_records::<Pending>(connection, PENDING)?;
    let wanted: Vec<_> =
        saved.iter().filter(|(_, pending)| is_wanted(pending)).map(|(name, _)| name).collect();
    let parts =
        "SELECT type, name FROM sqlite_master WHERE instr(name, ?) = 1 AND type IN ('table', 'trigger')";
    let mut parts: Vec<(String, String)> = connection.all(parts, [PREFIX], |row| row.try_into())?;
    parts.retain(|(_, name)| !wanted.iter().any(|table| name.split('@').nth(1) == Some(table)));
    Ok(parts)
}

pub(super) fn discard(connection: &Connection, leftovers: &[(String, String)]) -> Result<()> {
    for (kind, name) in leftovers {
        connection.script(&format!("DROP {kind} IF EXISTS {}", quote(name)))?;
        ddl::set_record(
            connection,
            &format!("{PENDING}{}", name.split('@').nth(1).unwrap_or_default()),
            None::<&()>,
        )?;
    }
    Ok(())
}

/// Creates the empty copy. Any write to the old table removes the saved place, since the copy would miss it.
pub(super) fn start(connection: &Connection, step: &Step) -> Result<()> {
    let (table, key) = (step.table(), format!("{PENDING}{}", step.table().name));
    let place = |name: &str| free_name(name, table.version, |name| connection.has(name).unwrap_or_default());
    let target = Placement::next(table, None, format!("{PREFIX}@{}", table.name), place);
    ddl::create_table(connection, &target, &dependents::constraints(connection, table)?)?;
    (0..table.indexes.len()).try_for_each(|at| ddl::create_index(connection, &target, at))?;
    for event in ["INSERT", "UPDATE", "DELETE"] {
        connection.script(&format!(
            "CREATE TRIGGER {} BEFORE {event} ON {} BEGIN DELETE FROM _schema WHERE `key` = {}; END",
            quote(&format!("{}@{event}", target.rows)),
            quote(&table.name),
            Cell::from(&key[..])
        ))?;
    }
    ddl::set_record(connection, &key, Some(&Pending { target, last_key: None, rows: 0 }))
}

/// Converts the rows that are left. Returns early if the saved place is removed meanwhile.
pub(super) fn copy(
    connection: &Connection,
    step: &Step,
    stored: &Placement,
    options: &Options,
) -> Result<()> {
    let (source, name) = (Statements::new(stored.clone()), &step.table().name);
    while let Some(rows) = connection.writing(|| {
        let Some(mut pending) = pending(connection, step)? else { return Ok::<_, Error>(None) };
        let before = pending.rows;
        copy_batch(connection, step, &source, &mut pending)?;
        ddl::set_record(connection, &format!("{PENDING}{name}"), Some(&pending))?;
        Ok((pending.rows > before).then_some(pending.rows))
    })? {
        options.report(name, rows);
    }
    Ok(())
}

fn copy_batch(
    connection: &Connection,
    step: &Step,
    source: &Statements,
    pending: &mut Pending,
) -> Result<()> {
    let (old, new, target) = (source.table(), step.table(), Statements::new(pending.target.clone()));
    let mut insert = connection.prepare_cached(target.put_sql(false)).or_fail()?;
    let (enough, mut bytes) = (pending.rows + BATCH_ROWS, 0);
    for segment in segments::after_key(old, pending.last_key.as_deref()) {
        let select =
            [source.select(false), &segment.condition, &segments::order_by(old, None, false)].concat();
        let mut select = connection.prepare_cached(&select).or_fail()?;
        sql::bind_all(&mut select, &segment.parameters)?;
        let mut rows = select.raw_query();
        while let Some(row) = rows.next().or_fail()? {
            let lifted =
                step.lineage.lift(old.version, |column| Some(sql::cell(row, old.position(&column.name)?)));
            let lifted = lifted.map_err(|error| new.unmigratable(source.show_key(row), error))?;
            let written = target.put(connection, &mut insert, &lifted.key, &lifted.value, false);
            written.map_err(|error| match error {
                Error::Unstorable { reason, .. } => new.unmigratable(source.show_key(row), reason),
                other => new.blame(|| source.show_key(row), other),
            })?;
            (pending.rows, pending.last_key) = (pending.rows + 1, Some(sql::cells(row, 0..old.key_len)));
            bytes += lifted.value.len();
            if pending.rows == enough || bytes >= BATCH_BYTES {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Puts the finished copy in the old table's place, with the indexes and triggers that others added to that.
pub(super) fn swap(connection: &Connection, stored: &Placement, mut target: Placement) -> Result<Placement> {
    let added = "SELECT name, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE AND type <> 'table' AND sql NOT NULL";
    let mut added: Vec<(String, String)> = connection.all(added, [&stored.rows], |row| row.try_into())?;
    added.retain(|(name, _)| !name.starts_with(PREFIX) && !stored.indexes.contains(name));
    // The legacy rename leaves views and other tables' triggers alone, rather than fail on the missing table.
    connection.script(&format!(
        "DROP TABLE {old}; PRAGMA legacy_alter_table = ON; ALTER TABLE {} RENAME TO {old}; PRAGMA legacy_alter_table = OFF",
        quote(&target.rows),
        old = quote(&stored.rows)
    ))?;
    let table = &target.table;
    for (name, sql) in added {
        // A trigger that names a missing column is accepted, and would fail every later write.
        let restored = connection
            .script(&sql)
            .and_then(|()| crate::capture::introspect::try_writes(connection, &stored.rows));
        restored.map_err(|error| Error::MigrationRefused {
            table: table.name.clone(),
            reason: format!("`{name}`, which another program added to it, does not fit the new shape ({error}); drop it first"),
        })?;
    }
    ddl::set_record(connection, &format!("{PENDING}{}", table.name), None::<&()>)?;
    target.rows.clone_from(&stored.rows);
    Ok(target)
}
