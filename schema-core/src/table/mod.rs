//! A table's stored descriptor.

mod index;
mod rows;

use serde::{Deserialize, Serialize};

pub use index::{IndexValue, TableIndex};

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
    /// The column that says when a row expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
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
        let unstorable = |error| Error::unstorable(descriptor.name, error);
        let columns = (descriptor.columns)().map_err(unstorable)?;
        let indexes = descriptor
            .indexes
            .iter()
            .map(|index| TableIndex::of(index, &columns, descriptor.key_len).map_err(unstorable));
        let indexes = indexes.collect::<Result<_>>()?;
        Ok(Self {
            name: descriptor.name.into(),
            version: descriptor.version,
            raw: descriptor.raw,
            cdc: descriptor.cdc,
            expires: descriptor.expiry.as_ref().map(|expiry| expiry.column.into()),
            key_len: descriptor.key_len,
            columns,
            indexes,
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
        let (members, names) = match index.map(|at| &self.indexes[at]) {
            None => (self.key(), &[][..]),
            Some(index) if index.parts.is_empty() => (&[][..], &index.columns[..]),
            Some(index) => (&index.parts[..], &[][..]),
        };
        members.iter().chain(names.iter().filter_map(|name| Some(&self.columns[self.position(name)?])))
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

    /// The error for a store that is open while another program changes this table's indexes.
    pub fn indexes_changed(&self) -> Error {
        let table = &self.name;
        Error::Invalid(format!(
            "another program changed the indexes of table `{table}`; open the store again"
        ))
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
            Error::Corrupt { reason, .. } | Error::Unstorable { reason, .. } => {
                self.unmigratable(key(), reason)
            }
            other => other,
        }
    }
}
