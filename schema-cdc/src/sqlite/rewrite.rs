//! Filling a copy of a table, in transactions that each save their place. Its rows are converted, or go over
//! as they are for the sake of a new index.

mod dependents;
mod verbatim;

use rusqlite::Connection;
use schema_core::backend::{BATCH_BYTES, BATCH_ROWS, PENDING, Placement};
use schema_core::{Action, Cell, Error, Result, Step};
use serde::{Deserialize, Serialize};

pub(super) use dependents::{carried_over, keep_working};

use super::statements::{Purpose, Statements};
use super::{ddl, segments};
use crate::Options;
use crate::sql::{self, COPY_PREFIX, OrFail, Queries, quote};

/// A copy in the making.
#[derive(Serialize, Deserialize)]
pub(super) struct Pending {
    pub target: Placement,
    /// The key of the last row converted.
    last_key: Option<Vec<Cell>>,
    rows: u64,
    #[serde(default)]
    is_verbatim: bool,
    /// What [`source`] gave at the start.
    #[serde(default)]
    source: Vec<String>,
}

/// The SQL of the old table and of our triggers on it. Those see every write, but no `ALTER TABLE`.
fn source(connection: &Connection, step: &Step) -> Result<Vec<String>> {
    let select = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE \
                  AND (type = 'table' OR instr(name, ?) = 1) ORDER BY name";
    connection.all(select, [&step.table().name, COPY_PREFIX], |row| row.get(0))
}

/// Whether the step builds an index over more rows than one batch holds.
pub(super) fn is_long_index_build(connection: &Connection, step: &Step) -> Result<bool> {
    let beyond = format!("SELECT 1 FROM {} LIMIT 1 OFFSET {BATCH_ROWS}", quote(&step.table().name));
    Ok(step.action == Action::Alter && step.reads_rows() && connection.first::<bool>(&beyond, [])?.is_some())
}

/// The step's own copy, unless that is stale. A program of another version may have started a different one.
pub(super) fn pending(connection: &Connection, step: &Step) -> Result<Option<Pending>> {
    let (saved, source) = (sql::store_records::<Pending>(connection, PENDING)?, source(connection, step)?);
    Ok(saved.into_iter().map(|(_, pending)| pending).find(|pending| {
        pending.target.table == *step.table()
            && pending.is_verbatim == (step.action == Action::Alter)
            && pending.source == source
    }))
}

/// The copies' tables and triggers, but for those that the `copied` steps can go on with.
pub(super) fn leftovers(connection: &Connection, copied: &[&Step]) -> Result<Vec<(String, String)>> {
    let parts =
        "SELECT type, name FROM sqlite_master WHERE instr(name, ?) = 1 AND type IN ('table', 'trigger')";
    let mut parts: Vec<(String, String)> = connection.all(parts, [COPY_PREFIX], |row| row.try_into())?;
    for step in copied {
        if pending(connection, step)?.is_some() {
            parts.retain(|(_, name)| name.split('@').nth(1) != Some(&step.table().name));
        }
    }
    Ok(parts)
}

/// Drops the [`leftovers`].
pub(super) fn discard(connection: &Connection, copied: &[&Step]) -> Result<()> {
    for (kind, name) in &leftovers(connection, copied)? {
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
pub(super) fn start(connection: &Connection, step: &Step, stored: &Placement) -> Result<()> {
    let (table, key) = (step.table(), format!("{PENDING}{}", step.table().name));
    let target = ddl::place(connection, table, None, format!("{COPY_PREFIX}@{}", table.name))?;
    let is_verbatim = step.action == Action::Alter;
    if is_verbatim {
        verbatim::create(connection, stored, &target)?;
    } else {
        ddl::create_table(connection, &target, &carried_over(connection, &stored.table, table)?)?;
    }
    (0..table.indexes.len()).try_for_each(|at| ddl::create_index(connection, &target, at))?;
    for event in ["INSERT", "UPDATE", "DELETE"] {
        connection.script(&format!(
            "CREATE TRIGGER {} BEFORE {event} ON {} BEGIN DELETE FROM _schema WHERE `key` = {}; END",
            quote(&format!("{}@{event}", target.rows)),
            quote(&table.name),
            Cell::from(&key[..])
        ))?;
    }
    let source = source(connection, step)?;
    ddl::set_record(connection, &key, Some(&Pending { target, last_key: None, rows: 0, is_verbatim, source }))
}

/// Copies the rows that are left, or stops if the saved place is removed meanwhile. Returns `false` if rows
/// that go over as they are break a constraint.
pub(super) fn copy(
    connection: &Connection,
    step: &Step,
    stored: &Placement,
    options: &Options,
) -> Result<bool> {
    let (source, name, mut fits) = (Statements::new(stored.clone()), &step.table().name, true);
    while let Some(rows) = connection.writing(|| {
        let Some(mut pending) = pending(connection, step)? else { return Ok::<_, Error>(None) };
        let before = pending.rows;
        if pending.is_verbatim {
            let copied = verbatim::copy_batch(connection, &stored.rows, &pending.target.rows, before)?;
            (pending.rows, fits) = (before + copied.unwrap_or_default(), copied.is_some());
        } else {
            convert_batch(connection, step, &source, &mut pending)?;
        }
        ddl::set_record(connection, &format!("{PENDING}{name}"), Some(&pending))?;
        Ok((pending.rows > before).then_some(pending.rows))
    })? {
        options.report(name, rows);
    }
    Ok(fits)
}

fn convert_batch(
    connection: &Connection,
    step: &Step,
    source: &Statements,
    pending: &mut Pending,
) -> Result<()> {
    let (old, new, target) = (source.table(), step.table(), Statements::new(pending.target.clone()));
    let mut insert = connection.prepare_cached(&target.sql(Purpose::Put { replace: false })).or_fail()?;
    let (enough, mut bytes) = (pending.rows + BATCH_ROWS as u64, 0);
    for segment in segments::after_key(old, pending.last_key.as_deref()) {
        let scan =
            Purpose::Scan { index: None, condition: segment.condition, reverse: false, keys_only: false };
        let mut select = connection.prepare_cached(&source.sql(scan)).or_fail()?;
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
    added.retain(|(name, _)| !name.starts_with(COPY_PREFIX) && !stored.indexes.contains(name));
    connection.script(&format!("DROP TABLE {}", quote(&stored.rows)))?;
    ddl::rename(connection, &target.rows, &stored.rows)?;
    let table = &target.table;
    for (name, sql) in added {
        // A trigger that names a missing column is accepted, and would fail every later write.
        let restored = connection
            .script(&sql)
            .and_then(|()| crate::sql::introspect::try_writes(connection, &stored.rows));
        restored.map_err(|error| Error::MigrationRefused {
            table: table.name.clone(),
            reason: format!("`{name}`, which another program added to it, does not fit the new shape ({error}); drop it first"),
        })?;
    }
    ddl::set_record(connection, &format!("{PENDING}{}", table.name), None::<&()>)?;
    target.rows.clone_from(&stored.rows);
    Ok(target)
}
