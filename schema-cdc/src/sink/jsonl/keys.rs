//! The keys of the rows that a reader of the lines holds, so that one which a snapshot lacks can get its delete,
//! and their hashes, so that they can be compared with the source.

use std::sync::Arc;

use rusqlite::Connection;
use schema_core::Cell;
use schema_core::changes::{Change, Column, Layout, Op, now_ms};
use serde::{Deserialize, Serialize};

use crate::protocol::{Position, RowHasher, row_key};
use crate::sink::{Digest, Row};
use crate::sql::Queries;
use crate::{Failure, Outcome};

const CREATE: &str =
    "CREATE TABLE IF NOT EXISTS _sink_keys (node TEXT, tbl TEXT, `key` BLOB, epoch INT, seq INT,
    identity BLOB, PRIMARY KEY (node, tbl, `key`)) WITHOUT ROWID";
const OLDER: &str = "WHERE node = ?1 AND tbl = ?2 AND `key` = ?3 AND (epoch, seq) < (?4, ?5)";

/// What becomes of a row's key, unless that is at a higher position already.
#[derive(Clone, Copy)]
pub(super) enum Edit {
    Add,
    MoveUp,
    Remove,
}

pub(super) fn prepare(connection: &Connection) -> Outcome {
    if !connection.has("_sink_keys")? {
        connection.writing(|| connection.script(CREATE))?;
    }
    Ok(())
}

pub(super) fn edit(connection: &Connection, edit: Edit, node: &str, rows: &[&Row]) -> Outcome {
    let mut statement = connection.prepare_cached(&match edit {
        Edit::Add => format!(
            "INSERT INTO _sink_keys VALUES (?1, ?2, ?3, ?4, ?5, ?6) \
             ON CONFLICT DO UPDATE SET epoch = ?4, seq = ?5, identity = ?6 {OLDER}"
        ),
        Edit::MoveUp => format!("UPDATE _sink_keys SET epoch = ?4, seq = ?5 {OLDER}"),
        Edit::Remove => format!("DELETE FROM _sink_keys {OLDER}"),
    })?;
    let mut hasher = RowHasher::default();
    for row in rows {
        let (change, (epoch, seq)) = (&row.change, row.position().signed());
        let table = &change.layout.table;
        match edit {
            Edit::Add => {
                let digest = row.digest(&mut hasher);
                statement.execute((node, table, &digest.key, epoch, seq, identity(change, &digest)?))
            }
            Edit::MoveUp | Edit::Remove => statement.execute((node, table, row_key(change), epoch, seq)),
        }?;
    }
    Ok(())
}

/// What is stored of a row. One that was stored with no hash is only its [`Key`].
#[derive(Serialize, Deserialize)]
struct Identity<K = Key> {
    key: K,
    hash: u64,
    version: Option<u32>,
}

/// The key's columns with their values, and the rowid. It is written from references.
#[derive(Serialize, Deserialize)]
struct Key<Part = (Column, Cell)> {
    parts: Vec<Part>,
    rowid: Option<i64>,
}

fn identity(change: &Change, digest: &Digest) -> Outcome<Vec<u8>> {
    let parts = change.layout.key.iter().map(|at| &change.layout.columns[*at]).zip(change.key()).collect();
    let key = Key { parts, rowid: change.rowid };
    postcard::to_stdvec(&Identity { key, hash: digest.hash, version: digest.version }).map_err(Failure::fatal)
}

/// The digests of some of a table's rows, in order, starting after the key `cursor`.
pub(super) fn digests(
    connection: &Connection,
    node: &str,
    table: &str,
    cursor: &mut Vec<u8>,
) -> Outcome<Vec<Digest>> {
    let select = "SELECT `key`, identity, epoch, seq FROM _sink_keys WHERE node = ? AND tbl = ? AND `key` > ? ORDER BY `key` LIMIT 4096";
    let found: Vec<(Vec<u8>, Vec<u8>, i64, i64)> =
        connection.all(select, (node, table, &cursor[..]), |row| row.try_into())?;
    if let Some((last, ..)) = found.last() {
        cursor.clone_from(last);
    }
    let digest = |(key, identity, epoch, seq): (Vec<u8>, Vec<u8>, i64, i64)| {
        // A row that was stored with no hash differs, and gets one when its table is sent again.
        let (hash, version) = postcard::from_bytes(&identity)
            .map_or((1, None), |stored: Identity| (stored.hash, stored.version));
        Digest {
            key,
            position: Position { epoch: epoch.cast_unsigned(), sequence: seq.cast_unsigned() },
            hash,
            version,
        }
    };
    Ok(found.into_iter().map(digest).collect())
}

/// The tables in which a node has rows.
pub(super) fn tables(connection: &Connection, node: &str) -> Outcome<Vec<String>> {
    Ok(connection.all("SELECT DISTINCT tbl FROM _sink_keys WHERE node = ?", [node], |row| row.get(0))?)
}

/// A delete at `floor` for some of the keys below it, in order, starting after that of `last`.
pub(super) fn deletes(
    connection: &Connection,
    node: &str,
    table: Option<&str>,
    floor: Position,
    last: Option<&Row>,
) -> Outcome<Vec<Row>> {
    let select = format!(
        "SELECT tbl, identity FROM _sink_keys WHERE node = ?1 AND {} AND (epoch, seq) < (?4, ?5) \
         ORDER BY tbl, `key` LIMIT 4096",
        if table.is_some() { "tbl = ?2 AND `key` > ?3" } else { "(tbl, `key`) > (?2, ?3)" }
    );
    let start = (table.unwrap_or_default(), Vec::new());
    let (from, key) = last.map_or(start, |row| (&row.change.layout.table, row_key(&row.change)));
    let (epoch, seq) = floor.signed();
    let found = connection.all(&select, (node, from, key, epoch, seq), |row| row.try_into())?;
    found.into_iter().map(|found| delete(found, floor)).collect()
}

/// A delete at `floor` for the key of `row`, if that is still below it.
pub(super) fn delete_of(
    connection: &Connection,
    node: &str,
    row: &Row,
    floor: Position,
) -> Outcome<Option<Row>> {
    let (select, (epoch, seq)) = (format!("SELECT tbl, identity FROM _sink_keys {OLDER}"), floor.signed());
    let parameters = (node, &row.change.layout.table, row_key(&row.change), epoch, seq);
    connection
        .all(&select, parameters, |row| row.try_into())?
        .pop()
        .map(|found| delete(found, floor))
        .transpose()
}

fn delete((table, identity): (String, Vec<u8>), floor: Position) -> Outcome<Row> {
    let Key { parts, rowid }: Key = postcard::from_bytes(&identity).map_err(Failure::fatal)?;
    let (columns, cells): (Vec<_>, _) = parts.into_iter().unzip();
    let change = Change {
        position: floor.sequence,
        time_ms: now_ms(),
        op: Op::Delete,
        layout: Arc::new(Layout { table, version: 0, key: (0..columns.len()).collect(), columns }),
        before: Some(cells),
        after: None,
        rowid,
    };
    Ok(Row { epoch: floor.epoch, change, version: None, checksum_offset: 0 })
}
