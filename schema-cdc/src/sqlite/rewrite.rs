//! Converting a table's rows into a copy, in transactions that each save how far they got.

mod dependents;

use rusqlite::Connection;
use schema_core::backend::{BATCH_BYTES, BATCH_ROWS, PENDING, Placement};
use schema_core::{Cell, Error, Result, Step};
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
    /// Set by release 0.1.0 on a copy that it made to build an index. Such a copy is discarded.
    #[serde(default, skip_serializing)]
    is_verbatim: bool,
    /// What [`source`] gave at the start.
    source: Vec<String>,
}

/// The SQL of the old table and of our triggers on it. Those see every write, but no `ALTER TABLE`.
fn source(connection: &Connection, step: &Step) -> Result<Vec<String>> {
    let select = "SELECT sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE \
                  AND (type = 'table' OR instr(name, ?) = 1) ORDER BY name";
    connection.all(select, [&step.table().name, COPY_PREFIX], |row| row.get(0))
}

fn pending_key(table: &str) -> String {
    format!("{PENDING}{table}")
}

/// The table that a copy, or one of its triggers, was made for.
fn original_of(name: &str) -> &str {
    name.split('@').nth(1).unwrap_or_default()
}

/// The step's own copy, unless that is stale. A program of another version may have started a different one.
pub(super) fn pending(connection: &Connection, step: &Step) -> Result<Option<Pending>> {
    let saved = sql::store_records::<Pending>(connection, PENDING)?;
    let source = source(connection, step)?;
    Ok(saved.into_iter().map(|(_, pending)| pending).find(|pending| {
        pending.target.table == *step.table() && !pending.is_verbatim && pending.source == source
    }))
}

/// The copies' tables and triggers, but for those that the `rewritten` steps can go on with.
pub(super) fn leftovers(connection: &Connection, rewritten: &[&Step]) -> Result<Vec<(String, String)>> {
    let parts =
        "SELECT type, name FROM sqlite_master WHERE instr(name, ?) = 1 AND type IN ('table', 'trigger')";
    let mut parts: Vec<(String, String)> = connection.all(parts, [COPY_PREFIX], |row| row.try_into())?;
    for step in rewritten {
        if pending(connection, step)?.is_some() {
            parts.retain(|(_, name)| original_of(name) != step.table().name);
        }
    }
    Ok(parts)
}

/// Drops the [`leftovers`].
pub(super) fn discard(connection: &Connection, rewritten: &[&Step]) -> Result<()> {
    for (kind, name) in &leftovers(connection, rewritten)? {
        connection.script(&format!("DROP {kind} IF EXISTS {}", quote(name)))?;
        ddl::remove_record(connection, &pending_key(original_of(name)))?;
    }
    Ok(())
}

/// Creates the empty copy. Any write to the old table removes the saved position, since the copy would miss it.
pub(super) fn start(connection: &Connection, step: &Step, stored: &Placement) -> Result<()> {
    let table = step.table();
    let key = pending_key(&table.name);
    let target = ddl::choose_names(connection, table, None, format!("{COPY_PREFIX}@{}", table.name))?;
    ddl::create_table(connection, &target, &carried_over(connection, &stored.table, table)?)?;
    let mut native = (0..table.indexes.len()).filter(|at| table.indexes[*at].is_native_to_sql());
    native.try_for_each(|at| ddl::create_index(connection, &target, at))?;
    for event in ["INSERT", "UPDATE", "DELETE"] {
        connection.script(&format!(
            "CREATE TRIGGER {} BEFORE {event} ON {} BEGIN DELETE FROM _schema WHERE `key` = {}; END",
            quote(&format!("{}@{event}", target.rows)),
            quote(&table.name),
            Cell::from(&key[..])
        ))?;
    }
    let source = source(connection, step)?;
    ddl::set_record(
        connection,
        &key,
        &Pending { target, last_key: None, rows: 0, is_verbatim: false, source },
    )
}

/// Converts the rows that are left, or stops if the saved position is removed meanwhile.
pub(super) fn copy(
    connection: &Connection,
    step: &Step,
    stored: &Placement,
    options: &Options,
) -> Result<()> {
    let source = Statements::new(stored.clone());
    let name = &step.table().name;
    let next_batch = || -> Result<Option<u64>> {
        let Some(mut pending) = pending(connection, step)? else { return Ok(None) };
        let before = pending.rows;
        convert_batch(connection, step, &source, &mut pending)?;
        ddl::set_record(connection, &pending_key(name), &pending)?;
        Ok((pending.rows > before).then_some(pending.rows))
    };
    while let Some(rows) = connection.writing(next_batch)? {
        options.report(name, rows);
    }
    Ok(())
}

fn convert_batch(
    connection: &Connection,
    step: &Step,
    source: &Statements,
    pending: &mut Pending,
) -> Result<()> {
    let old = source.table();
    let new = step.table();
    let target = Statements::new(pending.target.clone());
    let mut insert = connection.prepare_cached(&target.sql(Purpose::Put { replace: false })).or_fail()?;
    let enough = pending.rows + BATCH_ROWS as u64;
    let mut bytes = 0;
    for segment in segments::after_key(old, pending.last_key.as_deref()) {
        let scan =
            Purpose::Scan { index: None, condition: segment.condition, reverse: false, keys_only: false };
        let mut select = connection.prepare_cached(&source.sql(scan)).or_fail()?;
        sql::bind_all(&mut select, &segment.parameters)?;
        let mut rows = select.raw_query();
        while let Some(row) = rows.next().or_fail()? {
            let shown =
                old.key().iter().enumerate().map(|(at, part)| part.shape.shown_in_key(sql::cell(row, at)));
            let lifted = shown.collect::<Result<Vec<_>, _>>().and_then(|key| {
                let cell = |at: usize| key.get(at).map_or_else(|| sql::cell(row, at), Cell::view);
                step.lineage.lift(old.version, |column| old.position(&column.name).map(cell))
            });
            let lifted = lifted.map_err(|error| new.unmigratable(source.show_key(row), error))?;
            let written = target.put(connection, &mut insert, &lifted.key, &lifted.value, false);
            written.map_err(|error| new.blame(|| source.show_key(row), error))?;
            pending.rows += 1;
            pending.last_key = Some(sql::cells(row, 0..old.key_len));
            bytes += lifted.value.len();
            if pending.rows == enough || bytes >= BATCH_BYTES {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Replaces the old table with the finished copy, keeping the indexes and triggers that others added.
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
    ddl::remove_record(connection, &pending_key(&table.name))?;
    target.rows.clone_from(&stored.rows);
    Ok(target)
}
