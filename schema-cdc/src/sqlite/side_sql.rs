//! The names and the SQL of a table's side tables.

use schema_core::backend::Placement;

use crate::sql::{SIDE_PREFIX, join, quote};

/// What a statement on a side table does. An index is given by its position.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SideSql {
    /// Selects the key of each stale row.
    Stale,
    ClearStale,
    /// Takes an entry and its row's key.
    Add(usize),
    /// Deletes the entries of one row.
    Remove(usize),
    /// Selects each entry and its row's key, from a start and perhaps up to an end.
    Scan {
        index: usize,
        has_end: bool,
        reverse: bool,
    },
}

/// The positions of the indexes that are kept in side tables.
pub(super) fn side_indexes(placement: &Placement) -> impl Iterator<Item = usize> {
    (0..placement.indexes.len()).filter(|at| !placement.table.indexes[*at].is_native_to_sql())
}

/// The table that lists the rows whose entries may be out of date.
pub(super) fn stale_table(placement: &Placement) -> String {
    format!("{SIDE_PREFIX}@{}@stale", placement.table.name)
}

impl SideSql {
    pub(super) fn sql(self, placement: &Placement) -> String {
        let stale = quote(&stale_table(placement));
        let entries = |index: usize| quote(&placement.indexes[index]);
        match self {
            Self::Stale => {
                format!(
                    "SELECT {} FROM {stale}",
                    join(placement.table.key(), ", ", |column| quote(&column.name))
                )
            }
            Self::ClearStale => format!("DELETE FROM {stale}"),
            Self::Add(index) => format!("INSERT INTO {} VALUES (?, ?)", entries(index)),
            Self::Remove(index) => format!("DELETE FROM {} WHERE `row` = ?", entries(index)),
            Self::Scan { index, has_end, reverse } => format!(
                "SELECT entry, `row` FROM {} WHERE entry >= ?{} ORDER BY entry{}",
                entries(index),
                if has_end { " AND entry < ?" } else { "" },
                if reverse { " DESC" } else { "" }
            ),
        }
    }
}
