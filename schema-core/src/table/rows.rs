//! What backends and tools do to a table's rows without the Rust type.

use serde_json::Value;

use super::Table;
use crate::Member;
use crate::codec::key_cell::{from_packed, from_shown, to_shown, to_stored};
use crate::codec::{
    Cell, CellRef, CodecError, CodecResult, Decoder, EncodedRow, Encoder, KeyBuf, KeyDecoder, KeyEncoder,
    PackedDecoder, PackedEncoder, from_cell, from_narrower_cell, json, split_version, to_cell,
};

/// Something done to each column of a stored row, whichever format the column is in.
pub(super) trait EachColumn {
    fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult;
}

/// Writes each column outside the key, whichever format the row is in.
trait EachValue {
    fn value(&self, at: usize, column: &Member, to: &mut impl Encoder) -> CodecResult;
}

#[doc(hidden)]
impl Table {
    /// Hands each of a row's cells to `take` as SQLite stores it, with its position. With no `value`, only
    /// the key's.
    pub fn each_cell(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        take: impl FnMut(usize, CellRef<'_>),
    ) -> CodecResult {
        struct Stored<F>(usize, F);
        impl<F: FnMut(usize, CellRef<'_>)> EachColumn for Stored<F> {
            #[inline]
            fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult {
                let Self(key_len, take) = self;
                let take = |cell: CellRef<'_>| take(at, cell);
                if at < *key_len {
                    to_stored(&column.shape, from, take)
                } else {
                    to_cell(&column.shape, from, take)
                }
            }
        }
        self.walk(key, value, &mut Stored(self.key_len, take))
    }

    /// A row's cells as changes show them, in the order of the columns.
    pub fn cells(&self, key: &[u8], value: &[u8]) -> CodecResult<Vec<Cell>> {
        self.shown_cells(key, Some(value))
    }

    /// A key's cells as changes show them.
    pub fn key_cells(&self, key: &[u8]) -> CodecResult<Vec<Cell>> {
        self.shown_cells(key, None)
    }

    fn shown_cells(&self, key: &[u8], value: Option<&[u8]>) -> CodecResult<Vec<Cell>> {
        struct Shown(usize, Vec<Cell>);
        impl EachColumn for Shown {
            #[inline]
            fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult {
                let Self(key_len, cells) = self;
                let take = |cell: CellRef<'_>| cells.push(cell.into());
                if at < *key_len {
                    to_shown(&column.shape, from, take)
                } else {
                    to_cell(&column.shape, from, take)
                }
            }
        }
        let mut shown = Shown(self.key_len, Vec::with_capacity(self.columns.len()));
        self.walk(key, value, &mut shown).map(|()| shown.1)
    }

    /// Whether SQLite stores the column as a blob of its key bytes.
    #[inline]
    pub fn is_packed(&self, column: &Member) -> bool {
        column.shape.is_packed_in_key() && self.key().iter().any(|part| part.name == column.name)
    }

    /// Hands the first `fields` fields of a key, or of an index's value, to `take` as SQLite stores them.
    pub fn each_prefix_cell(
        &self,
        index: Option<usize>,
        prefix: &[u8],
        fields: usize,
        mut take: impl FnMut(CellRef<'_>),
    ) -> CodecResult {
        let spare = &mut KeyBuf::new();
        let mut from = KeyDecoder::new(prefix, self.raw && index.is_none(), spare);
        self.ordered(index)
            .take(fields)
            .try_for_each(|column| self.to_stored_cell(column, &mut from, &mut take))?;
        from.finish()
    }

    #[inline]
    fn to_stored_cell(
        &self,
        column: &Member,
        from: &mut KeyDecoder<'_>,
        take: impl FnMut(CellRef<'_>),
    ) -> CodecResult {
        if self.is_packed(column) {
            to_stored(&column.shape, from, take)
        } else {
            to_cell(&column.shape, from, take)
        }
    }

    /// A key, or an index's value, as errors show it.
    pub fn show(&self, index: Option<usize>, bytes: &[u8]) -> String {
        let cells = if index.is_some() { self.index_cells(index, bytes) } else { self.key_cells(bytes) };
        match cells {
            Ok(cells) => Cell::show_all(&cells),
            Err(_) => format!("with the bytes {}", Cell::Blob(bytes.to_vec())),
        }
    }

    fn index_cells(&self, index: Option<usize>, bytes: &[u8]) -> CodecResult<Vec<Cell>> {
        let spare = &mut KeyBuf::new();
        let mut from = KeyDecoder::new(bytes, false, spare);
        let mut cells = Vec::new();
        for column in self.ordered(index) {
            to_cell(&column.shape, &mut from, |cell| cells.push(cell.into()))?;
        }
        from.finish().map(|()| cells)
    }

    /// A key that SQLite stores as these cells, as errors show it.
    pub fn show_stored_key(&self, cells: &[Cell]) -> String {
        let show = |(column, cell): (&Member, &Cell)| {
            column.shape.shown_in_key(cell.view()).unwrap_or_else(|_| cell.clone())
        };
        Cell::show_all(&self.key().iter().zip(cells).map(show).collect::<Vec<_>>())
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

    /// Encodes a row from shown cells, found by column name. A column with no cell takes its default, and an
    /// integer's cell may be that of a narrower one.
    pub fn encode_cells<'c>(&self, cell: impl Fn(&Member) -> Option<CellRef<'c>>) -> CodecResult<EncodedRow> {
        struct Shown<F>(F);
        impl<'c, F: Fn(&Member) -> Option<CellRef<'c>>> EachValue for Shown<F> {
            fn value(&self, _: usize, column: &Member, to: &mut impl Encoder) -> CodecResult {
                match self.0(column) {
                    Some(cell) => from_narrower_cell(&column.shape, cell, to),
                    None => json::read_default(column, to),
                }
            }
        }
        Ok(EncodedRow { key: self.encode_key_cells(&cell)?, value: self.encode_values(&Shown(&cell))? })
    }

    /// The key of [`Table::encode_cells`].
    pub(crate) fn encode_key_cells<'c>(
        &self,
        cell: impl Fn(&Member) -> Option<CellRef<'c>>,
    ) -> CodecResult<KeyBuf> {
        self.encode_parts(None, |column, to| match cell(column) {
            Some(cell) => from_shown(&column.shape, cell, to),
            None => json::read_default(column, to),
        })
    }

    /// Encodes a row from the cells that SQLite stores, found by position.
    pub fn encode_stored<'c>(&self, cell: impl Fn(usize) -> CellRef<'c>) -> CodecResult<EncodedRow> {
        struct Stored<F>(F);
        impl<'c, F: Fn(usize) -> CellRef<'c>> EachValue for Stored<F> {
            fn value(&self, at: usize, column: &Member, to: &mut impl Encoder) -> CodecResult {
                from_cell(&column.shape, self.0(at), to)
            }
        }
        Ok(EncodedRow {
            key: self.encode_ordered(None, |column| self.position(&column.name).map(&cell))?,
            value: self.encode_values(&Stored(&cell))?,
        })
    }

    /// Encodes a key, or an index's value, from the cells that SQLite stores, found by column name.
    pub fn encode_ordered<'c>(
        &self,
        index: Option<usize>,
        cell: impl Fn(&Member) -> Option<CellRef<'c>>,
    ) -> CodecResult<KeyBuf> {
        self.encode_parts(index, |column, to| {
            let cell = cell(column).unwrap_or(CellRef::Null);
            if self.is_packed(column) {
                from_packed(&column.shape, cell, to)
            } else {
                from_cell(&column.shape, cell, to)
            }
        })
    }

    fn encode_parts(
        &self,
        index: Option<usize>,
        write: impl Fn(&Member, &mut KeyEncoder<'_>) -> CodecResult,
    ) -> CodecResult<KeyBuf> {
        let mut bytes = KeyBuf::new();
        let mut to = KeyEncoder::new(&mut bytes, self.raw && index.is_none());
        for column in self.ordered(index) {
            write(column, &mut to).map_err(|error| error.in_field(&column.name))?;
        }
        Ok(bytes)
    }

    fn encode_values(&self, each: &impl EachValue) -> CodecResult<Vec<u8>> {
        fn all(table: &Table, each: &impl EachValue, to: &mut impl Encoder) -> CodecResult {
            (table.key_len..).zip(table.values()).try_for_each(|(at, column)| {
                each.value(at, column, to).map_err(|error| error.in_field(&column.name))
            })
        }
        if self.raw {
            let mut bytes = KeyBuf::new();
            all(self, each, &mut KeyEncoder::new(&mut bytes, true))?;
            return Ok(bytes.into_vec());
        }
        let mut bytes = Vec::new();
        let mut to = PackedEncoder(&mut bytes);
        to.uint(self.version.into(), 32);
        all(self, each, &mut to)?;
        Ok(bytes)
    }

    pub(super) fn walk(&self, key: &[u8], value: Option<&[u8]>, each: &mut impl EachColumn) -> CodecResult {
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
        let spare = &mut KeyBuf::new();
        let mut from = KeyDecoder::new(key, self.raw, spare);
        all(self.key(), 0, &mut from, each)?;
        from.finish()?;
        match value {
            None => Ok(()),
            Some(value) if self.raw => {
                let mut from = KeyDecoder::raw(value);
                all(self.values(), self.key_len, &mut from, each).and_then(|()| from.finish())
            }
            Some(value) => {
                let mut from = PackedDecoder(split_version(value)?.1);
                all(self.values(), self.key_len, &mut from, each).and_then(|()| from.finish())
            }
        }
    }
}

#[doc(hidden)]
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
