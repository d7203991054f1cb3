//! Applying one node's changes to one table, so that the highest position wins.

use rusqlite::{CachedStatement, Connection};
use schema_core::Cell;
use schema_core::changes::Layout;

use super::additions::{Additions, Attempt, all_or_nothing, attempt};
use super::tables::{self, OWN_COLUMNS, Target};
use crate::Outcome;
use crate::sink::{Row, row_key};
use crate::sql::{self, Queries, quote};

type Numbers = (i64, i64);

/// The floor of a node's table, and the position of its newest tombstone.
pub(super) fn floors(connection: &Connection, node: &str, table: &str) -> Outcome<(Numbers, Numbers)> {
    let select = "SELECT epoch, seq, deleted_epoch, deleted_seq FROM _sink_floors \
                  WHERE node = ?1 AND (is_table, tbl) IN (VALUES (0, ''), (1, ?2))";
    let found: Vec<(Numbers, Numbers)> = connection
        .all(select, [node, table], |row| Ok(((row.get(0)?, row.get(1)?), (row.get(2)?, row.get(3)?))))?;
    Ok(found.into_iter().fold(Default::default(), |a, b| (b.0.max(a.0), b.1.max(a.1))))
}

/// Gives the stored row with the key of each of `rows` its position, if that is higher.
pub(super) fn move_up(connection: &Connection, node: &str, rows: &[Row]) -> Outcome {
    for run in rows.chunk_by(|a, b| a.change.layout.table == b.change.layout.table) {
        let table = &run[0].change.layout.table;
        if !tables::is_made(&tables::columns(connection, table)?) {
            continue;
        }
        let update = format!(
            "UPDATE {} SET _cdc_epoch = ?3, _cdc_seq = ?4 \
             WHERE _node = ?1 AND _cdc_key = ?2 AND (_cdc_epoch, _cdc_seq) < (?3, ?4)",
            quote(table)
        );
        for row in run {
            let (epoch, seq) = row.position().signed();
            let parameters = (node, row_key(&row.change), epoch, seq);
            // If even this is refused, the floor erases the row. Its letter has the one that replaces it.
            let _ = attempt(
                connection.prepare_cached(&update).and_then(|mut update| update.execute(parameters)),
            )?;
        }
    }
    Ok(())
}

pub(super) struct TableWriter<'w> {
    connection: &'w Connection,
    node: &'w str,
    table: &'w str,
    layout: i64,
    floor: Numbers,
    /// The newest tombstone. A change above it, as nearly all are, need not look for one.
    deleted: Numbers,
    has_deleted: bool,
    has_triggers: bool,
    /// A trigger that names something missing keeps its statement from being prepared at all.
    upsert: Attempt<CachedStatement<'w>>,
    delete: Attempt<CachedStatement<'w>>,
    bury: CachedStatement<'w>,
}

impl<'w> TableWriter<'w> {
    pub(super) fn new(
        connection: &'w Connection,
        node: &'w str,
        layout: &'w Layout,
        target: &Target,
        additions: &Additions,
    ) -> Outcome<Self> {
        let (table, name) = (&layout.table[..], quote(&layout.table));
        let (floor, deleted) = floors(connection, node, table)?;
        let delete = format!(
            "DELETE FROM {name} WHERE _node = ? AND _cdc_key = ? AND (_cdc_epoch, _cdc_seq) <= (?, ?)"
        );
        let bury = "INSERT INTO _sink_tombstones VALUES (?1, ?2, ?3, ?4, ?5) \
                    ON CONFLICT DO UPDATE SET epoch = ?4, seq = ?5 WHERE (epoch, seq) < (?4, ?5)";
        let mut upsert = attempt(connection.prepare_cached(&target.upsert))?;
        if let Ok(upsert) = &mut upsert {
            upsert.raw_bind_parameter(1, node)?;
        }
        Ok(Self {
            connection,
            node,
            table,
            layout: target.layout,
            floor,
            deleted,
            has_deleted: false,
            has_triggers: additions.has_triggers(table),
            upsert,
            delete: attempt(connection.prepare_cached(&delete))?,
            bury: connection.prepare_cached(bury)?,
        })
    }

    /// Applies a change, or says why it can never be. With `is_shared`, others write the table meanwhile.
    pub(super) fn write(&mut self, row: &Row, is_shared: bool) -> Outcome<Attempt> {
        if row.position().signed() < self.floor {
            return Ok(Ok(()));
        }
        let connection = self.connection;
        let has_triggers = self.has_triggers;
        let mut write = || match &row.change.after {
            Some(cells) => self.upsert(row, cells, is_shared),
            None => self.delete(row),
        };
        if has_triggers { all_or_nothing(connection, write) } else { write() }
    }

    fn upsert(&mut self, row: &Row, cells: &[Cell], is_shared: bool) -> Outcome<Attempt> {
        let position @ (epoch, seq) = row.position().signed();
        let key = row_key(&row.change);
        let is_buried = "SELECT 1 FROM _sink_tombstones WHERE node = ? AND tbl = ? AND `key` = ? AND (epoch, seq) > (?, ?)";
        if (is_shared || position < self.deleted)
            && self.connection.first::<bool>(is_buried, (self.node, self.table, &key, epoch, seq))?.is_some()
        {
            return Ok(Ok(()));
        }
        let upsert = match &mut self.upsert {
            Ok(upsert) => upsert,
            Err(reason) => return Ok(Err(reason.clone())),
        };
        upsert.raw_bind_parameter(2, &key)?;
        let own = [
            Some(epoch),
            Some(seq),
            Some(self.layout),
            row.version.map(i64::from),
            Some(row.checksum_offset.cast_signed()),
        ];
        (3..).zip(own).try_for_each(|(at, number)| upsert.raw_bind_parameter(at, number))?;
        (1 + OWN_COLUMNS.len()..).zip(cells).try_for_each(|(at, cell)| sql::bind(upsert, at, cell.view()))?;
        attempt(upsert.raw_execute().map(drop))
    }

    fn delete(&mut self, row: &Row) -> Outcome<Attempt> {
        let position @ (epoch, seq) = row.position().signed();
        let key = row_key(&row.change);
        let delete = match &mut self.delete {
            Ok(delete) => delete,
            Err(reason) => return Ok(Err(reason.clone())),
        };
        self.deleted = self.deleted.max(position);
        self.has_deleted = true;
        let deleted = delete.execute((self.node, &key, epoch, seq));
        attempt(deleted.and_then(|_| self.bury.execute((self.node, self.table, &key, epoch, seq))).map(drop))
    }

    pub(super) fn finish(self) -> Outcome {
        let save = "INSERT INTO _sink_floors VALUES (?1, 1, ?2, 0, 0, ?3, ?4) \
                    ON CONFLICT DO UPDATE SET deleted_epoch = ?3, deleted_seq = ?4 WHERE (deleted_epoch, deleted_seq) < (?3, ?4)";
        if self.has_deleted {
            self.connection.run(save, (self.node, self.table, self.deleted.0, self.deleted.1))?;
        }
        Ok(())
    }
}
