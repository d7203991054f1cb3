//! Positions in a node's history, and those below which nothing counts any more.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Where a change stands in its node's history. Of two events for one row, the one at the higher position is the newer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// Rises whenever the node starts over with a snapshot, as after a restore.
    pub epoch: u64,
    /// The position in the node's log.
    pub sequence: u64,
}

impl Position {
    /// As SQLite keeps it.
    pub(crate) fn signed(self) -> (i64, i64) {
        (self.epoch.cast_signed(), self.sequence.cast_signed())
    }
}

/// All of a node's floors. For a table, `None` stands for all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Floors {
    all_tables: Position,
    tables: BTreeMap<String, Position>,
}

impl Floors {
    pub(crate) fn of(&self, table: Option<&str>) -> Position {
        table
            .and_then(|table| self.tables.get(table))
            .map_or(self.all_tables, |own| self.all_tables.max(*own))
    }

    pub(crate) fn raise(&mut self, table: Option<&str>, floor: Position) {
        match table {
            Some(table) => drop(self.tables.insert(table.to_owned(), floor.max(self.of(Some(table))))),
            None => self.all_tables = floor.max(self.all_tables),
        }
        self.tables.retain(|_, own| *own > self.all_tables);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Option<&str>, Position)> {
        self.tables.iter().map(|(table, own)| (Some(&table[..]), *own)).chain([(None, self.all_tables)])
    }
}
