//! The bookkeeping that both backends store about a table.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Table};

/// The bookkeeping key of [`FORMAT_VERSION`].
pub const FORMAT_KEY: &str = "format";
/// The version of the key, row and bookkeeping formats.
pub const FORMAT_VERSION: u32 = 1;

/// Refuses `what` unless its stored format version is the known one.
pub fn check_format(what: &str, stored: impl std::fmt::Display, known: u32) -> Result<()> {
    if stored.to_string() == known.to_string() {
        return Ok(());
    }
    Err(Error::format(what, format_args!("it has format {stored}, and this release knows {known}; upgrade")))
}

/// A table and where its rows are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The current descriptor.
    pub table: Table,
    /// Earlier descriptors that some rows may still have.
    pub history: Vec<Table>,
    /// The column family or SQL table.
    pub rows: String,
    /// The column family or SQL index of each index.
    pub indexes: Vec<String>,
}

#[doc(hidden)]
impl Placement {
    /// The start of each placement's bookkeeping key, which the table's name ends.
    pub const KEY: &str = "table/";

    /// The bookkeeping key.
    pub fn key(&self) -> String {
        format!("{}{}", Self::KEY, self.table.name)
    }

    /// Every column family, or the SQL table and indexes.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.rows).chain(&self.indexes)
    }

    /// Keeps only the indexes that `table` declares, in its order, since their handles are positions.
    pub(crate) fn keep_indexes_of(&mut self, table: &Table) {
        let home = |index| self.indexes.get(self.table.indexes.iter().position(|stored| stored == index)?);
        (self.table.indexes, self.indexes) =
            table.indexes.iter().filter_map(|index| Some((index.clone(), home(index)?.clone()))).unzip();
    }

    /// Whether the index at position `at` of `other` is here too, and in the same place.
    pub fn has_index_of(&self, other: &Self, at: usize) -> bool {
        let wanted = (&other.table.indexes[at], &other.indexes[at]);
        self.table.indexes.iter().zip(&self.indexes).any(|index| index == wanted)
    }

    /// Where `table` goes if its rows stay in `kept`, or else in `rows`. Indexes that `kept` has stay too;
    /// `place` names the home of each other.
    pub fn next(
        table: &Table,
        kept: Option<&Self>,
        rows: String,
        mut place: impl FnMut(&str) -> String,
    ) -> Self {
        let index = |index: &crate::TableIndex| {
            let home = kept.and_then(|kept| {
                Some(&kept.indexes[kept.table.indexes.iter().position(|old| old == index)?])
            });
            home.cloned().unwrap_or_else(|| place(&index.name))
        };
        let earlier = kept.into_iter().flat_map(|kept| kept.history.iter().chain([&kept.table]));
        Self {
            indexes: table.indexes.iter().map(index).collect(),
            history: earlier.filter(|old| old.version < table.version).cloned().collect(),
            table: table.clone(),
            rows,
        }
    }
}

/// `name` if it is free, or else `name@version` or the first free one after that.
pub fn free_name(name: &str, version: u32, taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    for suffix in u64::from(version)..=u64::MAX {
        if !taken(&candidate) {
            break;
        }
        candidate = format!("{name}@{suffix}");
    }
    candidate
}

/// A bookkeeping record as text.
pub fn to_json(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("bookkeeping records are plain data")
}

/// Reads the bookkeeping record stored under `key`.
pub fn from_json<T: DeserializeOwned>(key: &str, text: impl AsRef<[u8]>) -> Result<T> {
    serde_json::from_slice(text.as_ref())
        .map_err(|error| Error::format(format_args!("the record `{key}`"), error))
}
