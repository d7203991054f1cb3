//! A table's stored descriptor.

mod rows;

use serde::{Deserialize, Serialize};

pub use rows::IndexValue;

use crate::{Descriptor, Error, Member, Result};

/// Everything needed to read a table. Each database stores these, as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// The table's name.
    pub name: String,
    /// The declared version.
    pub version: u32,
    /// Whether rows are exactly the bytes of their codecs.
    pub raw: bool,
    /// Whether changes are logged.
    pub cdc: bool,
    /// How many of the first columns are the key.
    pub key_len: usize,
    /// The key's fields, then the others.
    pub columns: Vec<Member>,
    /// The indexes, in order of declaration.
    pub indexes: Vec<TableIndex>,
}

/// An index of a [`Table`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableIndex {
    /// The index's name.
    pub name: String,
    /// Whether two rows may not share a value.
    pub unique: bool,
    /// The names of the indexed columns.
    pub columns: Vec<String>,
}

/// The size of a table. RocksDB's figures are estimates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TableStats {
    /// The number of rows.
    pub rows: u64,
    /// The bytes that the rows and their indexes take.
    pub bytes: u64,
}

impl Table {
    /// The table that a struct declares.
    pub fn of(descriptor: &Descriptor) -> Result<Self> {
        let index = |index: &crate::IndexDescriptor| TableIndex {
            name: index.name.into(),
            unique: index.unique,
            columns: index.columns.iter().map(|&name| name.into()).collect(),
        };
        Ok(Self {
            name: descriptor.name.into(),
            version: descriptor.version,
            raw: descriptor.raw,
            cdc: descriptor.cdc,
            key_len: descriptor.key_len,
            columns: (descriptor.columns)().map_err(|error| Error::unstorable(descriptor.name, error))?,
            indexes: descriptor.indexes.iter().map(index).collect(),
        })
    }

    /// The key's columns.
    pub fn key(&self) -> &[Member] {
        &self.columns[..self.key_len]
    }

    /// The columns outside the key.
    pub fn values(&self) -> &[Member] {
        &self.columns[self.key_len..]
    }

    /// Whether there is a column with this name that is never captured.
    pub fn is_private(&self, name: &str) -> bool {
        self.position(name).is_some_and(|at| self.columns[at].private)
    }

    /// The position of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

/// For backends.
#[doc(hidden)]
impl Table {
    /// The columns that order an index, or else the table itself.
    pub fn ordering(&self, index: Option<usize>) -> Vec<&Member> {
        self.ordered(index).collect()
    }

    /// [`Table::ordering`], one by one.
    #[inline]
    pub fn ordered(&self, index: Option<usize>) -> impl Iterator<Item = &Member> {
        let (key, names) = index.map_or((self.key(), &[][..]), |at| (&[], &self.indexes[at].columns));
        key.iter().chain(names.iter().filter_map(|name| Some(&self.columns[self.position(name)?])))
    }

    /// The table less the layouts of its `postcard` types, on which no stored byte or cell depends.
    #[must_use]
    pub fn untraced(&self) -> Self {
        let mut table = self.clone();
        table.columns.iter_mut().for_each(|column| column.shape.forget_traces());
        table
    }

    /// The error for a row of this table that does not decode.
    pub fn corrupt(&self, key: String, reason: impl std::fmt::Display) -> Error {
        Error::Corrupt { table: self.name.clone(), key, reason: reason.to_string() }
    }

    /// The error for a row of this table that cannot be migrated.
    pub fn unmigratable(&self, key: String, reason: impl std::fmt::Display) -> Error {
        Error::Migration { table: self.name.clone(), key, reason: reason.to_string() }
    }

    /// The error for a value that this table cannot hold.
    pub fn unstorable(&self, reason: impl std::fmt::Display) -> Error {
        Error::unstorable(&self.name, reason)
    }

    /// The error for an `insert` of a key that is taken.
    pub fn key_exists(&self, key: &[u8]) -> Error {
        Error::KeyExists { table: self.name.clone(), key: self.show(None, key) }
    }

    /// The error for a value that another row has under a unique index.
    pub fn unique_violation(&self, index: usize, value: &[u8]) -> Error {
        Error::UniqueViolation {
            index: self.indexes[index].name.clone(),
            value: self.show(Some(index), value),
        }
    }

    /// Names the row with `key` in an error of a migration's write, if the row is to blame.
    pub fn blame(&self, key: impl FnOnce() -> String, error: Error) -> Error {
        match error {
            Error::KeyExists { key: new, .. } => {
                self.unmigratable(key(), format_args!("an earlier row was also converted to the key {new}"))
            }
            Error::UniqueViolation { .. } => self.unmigratable(key(), error),
            Error::Corrupt { reason, .. } => self.unmigratable(key(), reason),
            other => other,
        }
    }
}
