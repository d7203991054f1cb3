//! Erasing the rows that a snapshot did not send again.

use schema_core::changes::{Op, now_ms};

use super::SqliteSink;
use super::additions::{Attempt, all_or_nothing, attempt};
use super::tables::{self, OF_SOURCE};
use crate::Outcome;
use crate::sink::{Position, Row, Sink};
use crate::sql::{Queries, quote};

const IS_AS_HIGH: &str = "SELECT 1 FROM _sink_floors \
    WHERE node = ?1 AND is_table = (?2 NOT NULL) AND tbl = coalesce(?2, '') AND (epoch, seq) >= (?3, ?4)";
const RAISE: &str = "INSERT INTO _sink_floors (node, is_table, tbl, epoch, seq) \
    VALUES (?1, ?2 NOT NULL, coalesce(?2, ''), ?3, ?4) \
    ON CONFLICT DO UPDATE SET epoch = ?3, seq = ?4 WHERE (epoch, seq) < (?3, ?4)";
const ERASE_TOMBSTONES: &str =
    "DELETE FROM _sink_tombstones WHERE node = ? AND tbl = ? AND (epoch, seq) < (?, ?)";

impl SqliteSink {
    /// Raises a floor. Returns a delete for each row below it that could not be erased, with the reason.
    pub(super) fn erase_below(
        &mut self,
        node: &str,
        table: Option<&str>,
        floor: Position,
    ) -> Outcome<Vec<(Row, String)>> {
        let (epoch, seq) = floor.signed();
        let tables = self.file.write(|connection| {
            let is_as_high = connection.first::<bool>(IS_AS_HIGH, (node, table, epoch, seq))?.is_some();
            if is_as_high { Ok(Vec::new()) } else { tables::made(connection, table) }
        })?;
        let mut refused = Vec::new();
        for table in &tables {
            if self.erase_at_once(node, table, floor)?.is_err() {
                refused.extend(self.erase_one_by_one(node, table, floor)?);
            }
        }
        // The floor goes last. The steps above may commit, and one that is recorded is not raised again.
        self.file.write(|connection| {
            for table in &tables {
                connection.run(ERASE_TOMBSTONES, (node, table, epoch, seq))?;
            }
            connection.run(RAISE, (node, table, epoch, seq))?;
            Ok(refused)
        })
    }

    fn erase_at_once(&mut self, node: &str, table: &str, floor: Position) -> Outcome<Attempt> {
        let (epoch, seq) = floor.signed();
        let delete =
            format!("DELETE FROM {} WHERE {OF_SOURCE} AND (_cdc_epoch, _cdc_seq) < (?3, ?4)", quote(table));
        self.guard_against_rollback()?;
        let erased = self.file.write(|connection| {
            all_or_nothing(connection, || {
                attempt(connection.execute(&delete, (node, table, epoch, seq)).map(drop))
            })
        })?;
        self.was_rolled_back().map(|_| erased)
    }

    fn erase_one_by_one(&mut self, node: &str, table: &str, floor: Position) -> Outcome<Vec<(Row, String)>> {
        let mut refused = Vec::new();
        let mut cursor = Vec::new();
        while let mut rows = self.read_back(node, table, &mut cursor)?
            && !rows.is_empty()
        {
            // A row that was added by hand has no columns, so no change can name it.
            rows.retain(|row| row.position() < floor && !row.change.layout.columns.is_empty());
            let deletes: Vec<_> = rows.into_iter().map(|row| delete_at(floor, row)).collect();
            let refusals = self.apply(node, &deletes)?;
            refused.extend(refusals.into_iter().map(|(index, reason)| (deletes[index].clone(), reason)));
        }
        Ok(refused)
    }
}

fn delete_at(floor: Position, mut row: Row) -> Row {
    row.epoch = floor.epoch;
    row.change.position = floor.sequence;
    row.change.time_ms = now_ms();
    row.change.op = Op::Delete;
    row.change.before = row.change.after.take();
    row
}
