//! What backends and tools do to a table's rows without the Rust type.

use serde_json::Value;

use super::Table;
use crate::Member;
use crate::codec::{
    Cell, CellRef, CodecError, CodecResult, Decoder, EncodedRow, Encoder, KeyBuf, KeyDecoder, KeyEncoder,
    PackedDecoder, PackedEncoder, from_cell, json, split_version, to_cell,
};

/// Something done to each column of a stored row, whichever format the column is in.
pub(super) trait EachColumn {
    fn column<'a>(&mut self, at: usize, column: &Member, from: &mut impl Decoder<'a>) -> CodecResult;
}

#[doc(hidden)]
impl Table {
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
        let spare = &mut KeyBuf::new();
        let mut from = KeyDecoder::new(prefix, self.raw && index.is_none(), spare);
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

    /// Encodes a key, or an index's value, from cells found by column name.
    pub fn encode_ordered<'c>(
        &self,
        index: Option<usize>,
        cell: impl Fn(&Member) -> Option<CellRef<'c>>,
    ) -> CodecResult<KeyBuf> {
        let mut bytes = KeyBuf::new();
        let mut to = KeyEncoder::new(&mut bytes, self.raw && index.is_none());
        for column in self.ordered(index) {
            from_cell(&column.shape, cell(column).unwrap_or(CellRef::Null), &mut to)
                .map_err(|error| error.in_field(&column.name))?;
        }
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
