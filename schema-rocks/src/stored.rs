//! One table in an open database: its families, and its rows of every readable version.

use std::borrow::Cow;

use schema_core::backend::{Placement, Visit, split_version, to_json, visit_bytes};
use schema_core::codec::{CodecError, CodecResult};
use schema_core::{Cell, Error, Member, Result, Table};

use crate::families::{Families, Family};

pub(crate) struct Stored {
    pub placement: Placement,
    pub rows: Family,
    pub indexes: Vec<Family>,
    /// The hash by which the log names the current descriptor.
    pub id: [u8; 8],
    /// For each earlier version that only lacks the last fields, their defaults' bytes.
    missing_tails: Vec<(u32, Vec<u8>)>,
}

/// A row's entry in one index. The entry's value is the row's key.
#[derive(PartialEq)]
pub(crate) struct IndexEntry {
    /// The index's position in its table.
    pub index: usize,
    pub key: Vec<u8>,
    /// Whether the entry's key is the indexed value alone, so that a second row would collide.
    pub exclusive: bool,
}

impl Stored {
    pub(crate) fn new(placement: Placement, families: &Families) -> Result<Self> {
        let table = &placement.table;
        let tail = |old: &Table| {
            let (old, new) = (old.untraced(), table.untraced());
            let (kept, added) = new.columns.split_at_checked(old.columns.len())?;
            let same = kept
                .iter()
                .zip(&old.columns)
                .all(|(new, old)| new.name == old.name && new.shape == old.shape);
            let tail =
                Table { key_len: 0, columns: added.to_vec(), ..table.clone() }.encode_cells(|_| None).ok()?;
            Some((old.version, split_version(&tail.value).ok().filter(|_| same)?.1.to_vec()))
        };
        Ok(Self {
            rows: families.find(&placement.rows)?,
            indexes: placement.indexes.iter().map(|name| families.find(name)).collect::<Result<_>>()?,
            id: xxhash_rust::xxh3::xxh3_64(to_json(table).as_bytes()).to_be_bytes(),
            missing_tails: placement.history.iter().filter_map(tail).collect(),
            placement,
        })
    }

    #[inline]
    pub(crate) fn table(&self) -> &Table {
        &self.placement.table
    }

    /// Whether a write touches nothing but the row.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.indexes.is_empty() && !self.table().cdc
    }

    #[cold]
    pub(crate) fn corrupt(&self, key: &[u8], reason: impl std::fmt::Display) -> Error {
        self.table().corrupt(self.table().show(None, key), reason)
    }

    #[cold]
    pub(crate) fn missing(&self, key: &[u8]) -> Error {
        self.corrupt(key, "an index lists it, but it is missing")
    }

    #[inline]
    pub(crate) fn visit<V: Visit>(&self, key: &[u8], value: &[u8], visit: &mut V) -> Result<V::Output> {
        let (table, upgraded) = (self.table(), &mut None);
        let fields = match split_version(value) {
            _ if V::KEYS_ONLY => Ok(&[][..]),
            _ if table.raw => Ok(value),
            Ok((version, fields)) if version == table.version => Ok(fields),
            _ => self.current(key, value).and_then(|value| Ok(split_version(upgraded.insert(value))?.1)),
        };
        fields
            .and_then(|fields| visit_bytes(table.raw, key, fields, visit))
            .map_err(|error| self.corrupt(key, error))
    }

    /// The value as the current version would have stored it, but for the version that it starts with.
    pub(crate) fn current<'v>(&self, key: &[u8], value: &'v [u8]) -> CodecResult<Cow<'v, [u8]>> {
        let table = self.table();
        let version = if table.raw { table.version } else { split_version(value)?.0 };
        if version == table.version {
            return Ok(value.into());
        }
        if let Some((_, tail)) = self.missing_tails.iter().find(|(old, _)| *old == version) {
            return Ok([value, tail].concat().into());
        }
        let old = self.placement.history.iter().find(|old| old.version == version);
        let old = old.ok_or_else(|| {
            CodecError::new(format_args!("it claims version {version}, which the table never had"))
        })?;
        let cells = old.cells(key, value)?;
        Ok(table.encode_cells(|column| Some(cells[old.position(&column.name)?].view()))?.value.into())
    }

    pub(crate) fn cells(&self, key: &[u8], value: &[u8]) -> CodecResult<Vec<Cell>> {
        self.table().cells(key, &self.current(key, value)?)
    }

    pub(crate) fn index_entries(&self, key: &[u8], value: &[u8]) -> CodecResult<Vec<IndexEntry>> {
        if self.indexes.is_empty() {
            return Ok(Vec::new());
        }
        let values = self.table().index_values(key, &self.current(key, value)?)?;
        let entry = |value: &schema_core::backend::IndexValue| IndexEntry {
            index: value.index,
            key: [&value.bytes[..], if value.exclusive { &[] } else { key }].concat(),
            exclusive: value.exclusive,
        };
        Ok(values.iter().map(entry).collect())
    }

    /// The value as the log keeps it: current, and with each `private` field at its default.
    pub(crate) fn loggable<'v>(&self, key: &[u8], value: &'v [u8]) -> CodecResult<Cow<'v, [u8]>> {
        let table = self.table();
        if !table.columns.iter().any(|column| column.private) {
            return self.current(key, value);
        }
        let cells = self.cells(key, value)?;
        let public =
            |column: &Member| Some(cells[table.position(&column.name).filter(|_| !column.private)?].view());
        Ok(table.encode_cells(public)?.value.into())
    }
}
