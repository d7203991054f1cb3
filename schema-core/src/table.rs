//! A table's stored descriptor, and what can be done to its rows without the Rust type.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::codec::{
    Cell, CellRef, CodecError, CodecResult, Decoder, EncodedRow, Encoder, KeyBuf, KeyDecoder, KeyEncoder,
    PackedDecoder, PackedEncoder, from_cell, json, split_version, to_cell, transcode,
};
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

/// One row's value under an index.
pub struct IndexValue {
    /// The indexed fields, in bytes that sort as they do.
    pub bytes: KeyBuf,
    /// Whether no other row may have these bytes.
    pub exclusive: bool,
}

/// Something done to each column of a stored row, whichever format the column is in.
trait EachColumn {
    fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult;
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

    /// The position of the column with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The columns that order an index, or else the table itself.
    pub fn ordering(&self, index: Option<usize>) -> Vec<&Member> {
        self.ordered(index).collect()
    }

    #[inline]
    fn ordered(&self, index: Option<usize>) -> impl Iterator<Item = &Member> {
        let (key, names) = index.map_or((self.key(), &[][..]), |at| (&[], &self.indexes[at].columns));
        key.iter().chain(names.iter().filter_map(|name| Some(&self.columns[self.position(name)?])))
    }

    /// The error for a row of this table that does not decode.
    pub fn corrupt(&self, key: String, reason: impl std::fmt::Display) -> Error {
        Error::Corrupt { table: self.name.clone(), key, reason: reason.to_string() }
    }

    /// The error for a row of this table that cannot be migrated.
    pub fn unmigratable(&self, key: String, reason: impl std::fmt::Display) -> Error {
        Error::Migration { table: self.name.clone(), key, reason: reason.to_string() }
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

    /// Hands each of a row's cells to `take`, with its position. With no `value`, only the key's.
    pub fn each_cell(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        take: impl FnMut(usize, CellRef<'_>),
    ) -> CodecResult {
        struct Cells<F>(F);
        impl<F: FnMut(usize, CellRef<'_>)> EachColumn for Cells<F> {
            #[inline]
            fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult {
                to_cell(&column.shape, from, |cell| self.0(at, cell))
            }
        }
        self.walk(key, value, &mut Cells(take))
    }

    /// A row's cells, in the order of the columns.
    pub fn cells(&self, key: &[u8], value: &[u8]) -> CodecResult<Vec<Cell>> {
        let mut cells = Vec::with_capacity(self.columns.len());
        self.each_cell(key, Some(value), |_, cell| cells.push(cell.into())).map(|()| cells)
    }

    /// Hands the first `fields` fields of a key, or of an index's value, to `take`.
    pub fn each_prefix_cell(
        &self,
        index: Option<usize>,
        prefix: &[u8],
        fields: usize,
        mut take: impl FnMut(CellRef<'_>),
    ) -> CodecResult {
        let mut bytes = KeyBuf::from_slice(prefix);
        let mut from = KeyDecoder::new(&mut bytes, self.raw && index.is_none());
        self.ordered(index)
            .take(fields)
            .try_for_each(|column| to_cell(&column.shape, &mut from, &mut take))?;
        from.finish()
    }

    /// A key, or an index's value, as errors show it.
    pub fn show(&self, index: Option<usize>, bytes: &[u8]) -> String {
        let mut cells = Vec::new();
        match self.each_prefix_cell(index, bytes, usize::MAX, |cell| cells.push(cell.into())) {
            Ok(()) => Cell::show_all(&cells),
            Err(_) => format!("with the bytes {}", Cell::Blob(bytes.to_vec())),
        }
    }

    /// Appends a row as a JSON object.
    pub fn write_json(&self, key: &[u8], value: &[u8], out: &mut Vec<u8>) -> CodecResult {
        struct Entries<'o>(&'o mut Vec<u8>);
        impl EachColumn for Entries<'_> {
            fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult {
                self.0.push(if at == 0 { b'{' } else { b',' });
                json::entry(&column.name, &column.shape, from, self.0)
            }
        }
        self.walk(key, Some(value), &mut Entries(out))?;
        out.push(b'}');
        Ok(())
    }

    /// Encodes the first fields of a key, each given as [`Table::write_json`] would show it.
    pub fn key_from_json(&self, fields: &[Value]) -> CodecResult<KeyBuf> {
        if fields.len() > self.key_len {
            return Err(CodecError::new(format_args!("the key has only {} fields", self.key_len)));
        }
        let mut key = KeyBuf::new();
        let mut to = KeyEncoder::new(&mut key, self.raw);
        for (column, field) in self.columns.iter().zip(fields) {
            json::read(&column.shape, field, &mut to).map_err(|error| error.in_field(&column.name))?;
        }
        Ok(key)
    }

    /// A row's value under each index.
    pub fn index_values(&self, key: &[u8], value: &[u8]) -> CodecResult<Vec<IndexValue>> {
        /// Encodes every indexed column once, and remembers where.
        struct Parts<'t> {
            table: &'t Table,
            bytes: KeyBuf,
            found: smallvec::SmallVec<[(usize, std::ops::Range<usize>, bool); 8]>,
        }
        impl EachColumn for Parts<'_> {
            fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult {
                if !self.table.indexes.iter().any(|index| index.columns.contains(&column.name)) {
                    return transcode(&column.shape, from, &mut crate::codec::Discard);
                }
                let start = self.bytes.len();
                let mut to = KeyEncoder::new(&mut self.bytes, false);
                transcode(&column.shape, from, &mut to)?;
                let is_none = to.wrote_none();
                self.found.push((at, start..self.bytes.len(), is_none));
                Ok(())
            }
        }
        let mut parts = Parts { table: self, bytes: KeyBuf::new(), found: smallvec::SmallVec::new() };
        self.walk(key, Some(value), &mut parts)?;
        let join = |index: &TableIndex| {
            let mut value = IndexValue { bytes: KeyBuf::new(), exclusive: index.unique };
            for name in &index.columns {
                for (_, range, is_none) in
                    parts.found.iter().filter(|part| self.columns[part.0].name == *name)
                {
                    value.bytes.extend_from_slice(&parts.bytes[range.clone()]);
                    value.exclusive &= !is_none;
                }
            }
            value
        };
        Ok(self.indexes.iter().map(join).collect())
    }

    /// Encodes a row from cells found by column name. A column with no cell takes its default.
    pub fn encode_cells<'c>(&self, cell: impl Fn(&Member) -> Option<CellRef<'c>>) -> CodecResult<EncodedRow> {
        fn write<'c>(
            columns: &[Member],
            cell: impl Fn(&Member) -> Option<CellRef<'c>>,
            to: &mut impl Encoder,
        ) -> CodecResult {
            columns.iter().try_for_each(|column| {
                match cell(column) {
                    Some(cell) => from_cell(&column.shape, cell, to),
                    None => json::read_default(column, to),
                }
                .map_err(|error| error.in_field(&column.name))
            })
        }
        let mut row = EncodedRow::default();
        write(self.key(), &cell, &mut KeyEncoder::new(&mut row.key, self.raw))?;
        if self.raw {
            let mut bytes = KeyBuf::new();
            write(self.values(), &cell, &mut KeyEncoder::new(&mut bytes, true))?;
            row.value = bytes.into_vec();
        } else {
            let mut to = PackedEncoder(&mut row.value);
            to.uint(self.version.into(), 32);
            write(self.values(), &cell, &mut to)?;
        }
        Ok(row)
    }

    fn walk(&self, key: &[u8], value: Option<&[u8]>, each: &mut impl EachColumn) -> CodecResult {
        fn all<'a>(
            columns: &[Member],
            first: usize,
            from: &mut impl Decoder<'a>,
            each: &mut impl EachColumn,
        ) -> CodecResult {
            (first..).zip(columns).try_for_each(|(at, column)| {
                each.column(at, column, from).map_err(|error| error.in_field(&column.name))
            })
        }
        let mut bytes = KeyBuf::from_slice(key);
        let mut from = KeyDecoder::new(&mut bytes, self.raw);
        all(self.key(), 0, &mut from, each)?;
        from.finish()?;
        match value {
            None => Ok(()),
            Some(value) if self.raw => {
                let mut from = KeyDecoder::Raw(value);
                all(self.values(), self.key_len, &mut from, each).and_then(|()| from.finish())
            }
            Some(value) => {
                let mut from = PackedDecoder(split_version(value)?.1);
                all(self.values(), self.key_len, &mut from, each).and_then(|()| from.finish())
            }
        }
    }
}

impl Member {
    /// The cell that rows without this column read as, if it has a default.
    pub fn default_cell(&self) -> CodecResult<Option<Cell>> {
        if self.default.is_none() {
            return Ok(None);
        }
        let (mut bytes, mut found) = (Vec::new(), None);
        json::read_default(self, &mut PackedEncoder(&mut bytes))?;
        to_cell(&self.shape, &mut PackedDecoder(&bytes), |cell| found = Some(cell.into()))?;
        Ok(found)
    }
}
