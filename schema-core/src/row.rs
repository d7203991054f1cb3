//! Typed rows to and from their stored forms: key and value bytes, or SQL cells.

use std::marker::PhantomData;

use crate::codec::{
    CellDecoder, CellRef, CodecError, CodecResult, Decoder, EncodedRow, Encoder, KeyBuf, KeyDecoder,
    KeyEncoder, PackedDecoder, PackedEncoder, from_cell, split_version,
};
use crate::field::{AsField, Read, RowDecoder};
use crate::visit::{Owned, Viewed, Visit};
use crate::{Field, Row, Schema, Table};

/// The most bytes that an encoded key may have.
pub(crate) const MAX_KEY_BYTES: usize = 1 << 20;
/// The most bytes that an encoded row may have, its key left out.
const MAX_VALUE_BYTES: usize = 128 << 20;

/// Appends a row's key to `key` and its value to `value`.
#[inline]
pub(crate) fn encode<R: Row>(row: &R, key: &mut KeyBuf, value: &mut Vec<u8>) -> CodecResult {
    let (table, start) = (R::Table::DESCRIPTOR, value.len());
    row.encode_key(&mut KeyEncoder::new(key, table.raw))?;
    if table.raw {
        let mut bytes = KeyBuf::new();
        row.encode_value(&mut KeyEncoder::new(&mut bytes, true))?;
        value.extend_from_slice(&bytes);
    } else {
        let mut to = PackedEncoder(value);
        to.uint(table.version.into(), 32);
        row.encode_value(&mut to)?;
    }
    if key.len() > MAX_KEY_BYTES || value.len() - start > MAX_VALUE_BYTES {
        return Err(CodecError::new(
            "a key may have 1 MiB and a row 128 MiB; split the data over several rows",
        ));
    }
    Ok(())
}

/// Converts a row of `Old` to one of `New`, for [`Previous`](crate::schema::Previous).
pub fn convert<Old: Schema, New: Schema + TryFrom<Old, Error: std::fmt::Display>>(
    row: &EncodedRow,
) -> CodecResult<EncodedRow> {
    let new = New::try_from(decode::<Old>(row)?).map_err(CodecError::new)?;
    let mut out = EncodedRow::default();
    encode(&new, &mut out.key, &mut out.value).map(|()| out)
}

/// The row as `T` writes it back after reading it.
pub fn check<T: Schema>(row: &EncodedRow) -> CodecResult<EncodedRow> {
    convert::<T, T>(row)
}

/// When the row expires.
pub fn deadline_of<T: Schema>(row: &EncodedRow) -> CodecResult<Option<std::time::SystemTime>> {
    visit_encoded::<T, _>(
        &row.key,
        &row.value,
        &mut Viewed::<T, _>(|view: T::View<'_>| T::deadline(&view), PhantomData),
    )
}

pub(crate) fn decode<T: Schema>(row: &EncodedRow) -> CodecResult<T> {
    decode_row(&row.key, &row.value)
}

/// Reads a row that has the fields of the current version.
pub fn decode_row<T: Schema>(key: &[u8], value: &[u8]) -> CodecResult<T> {
    visit_encoded::<T, _>(key, value, &mut Owned::<T>::new())
}

fn visit_encoded<T: Schema, V: Visit>(key: &[u8], value: &[u8], visit: &mut V) -> CodecResult<V::Output> {
    let fields = if T::DESCRIPTOR.raw { value } else { split_version(value)?.1 };
    visit_bytes(T::DESCRIPTOR.raw, key, fields, visit)
}

/// Visits a row given as its key bytes and the bytes of its other fields, at the current version.
#[inline]
pub fn visit_bytes<V: Visit>(raw: bool, key: &[u8], fields: &[u8], visit: &mut V) -> CodecResult<V::Output> {
    if raw {
        return visit.visit(&mut ByteRow { key: KeyDecoder::raw(key), value: KeyDecoder::raw(fields) });
    }
    let spare = &mut KeyBuf::new();
    visit.visit(&mut ByteRow { key: KeyDecoder::new(key, false, spare), value: PackedDecoder(fields) })
}

struct ByteRow<'a, D> {
    key: KeyDecoder<'a>,
    value: D,
}

macro_rules! byte_row {
    ($value:ident) => {
        impl<'a> RowDecoder<'a> for ByteRow<'a, $value<'a>> {
            #[inline]
            fn next<R: Read<'a>>(&mut self, is_key: bool) -> CodecResult<R::Value> {
                if is_key { R::read(&mut self.key) } else { R::read(&mut self.value) }
            }
            #[inline]
            fn finish(&self, keys_only: bool) -> CodecResult {
                self.key.finish()?;
                if keys_only { Ok(()) } else { self.value.finish() }
            }
        }
    };
}

byte_row!(KeyDecoder);
byte_row!(PackedDecoder);

/// Visits a row given as the cells that SQLite stores, in the order of the table's columns.
#[inline]
pub fn visit_cells<'a, V: Visit>(
    table: &Table,
    cell: impl Fn(usize) -> CellRef<'a>,
    visit: &mut V,
) -> CodecResult<V::Output> {
    let spare = &mut Vec::new();
    #[allow(clippy::redundant_closure, reason = "it shortens the cells' lifetime to that of `spare`")]
    let cell = |at| cell(at);
    visit.visit(&mut CellRow { table, cell, next: [table.key_len, 0], spare: Some(spare), room: &mut [] })
}

/// A SQL client may spell a time in a way that parses, but under which no lookup would find the row.
fn check_layout(cell: CellRef<'_>, layout: &str) -> CodecResult {
    let masked =
        CellDecoder(cell).text()?.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte });
    if masked.eq(layout.bytes()) {
        return Ok(());
    }
    Err(CodecError::new(format_args!("a time in a key must be written in the form {layout}")))
}

struct CellRow<'a, F> {
    table: &'a Table,
    cell: F,
    /// The next column outside the key, and inside it.
    next: [usize; 2],
    /// Becomes `room` at the first packed key field.
    spare: Option<&'a mut Vec<u8>>,
    /// Where packed key fields are restored, for as long as a view borrows them.
    room: &'a mut [u8],
}

impl<'a, F: Fn(usize) -> CellRef<'a>> CellRow<'a, F> {
    #[inline(never)]
    fn unpack<R: Read<'a>>(&mut self, cell: CellRef<'a>) -> CodecResult<R::Value> {
        if let Some(spare) = self.spare.take() {
            let blob_len = |at| if let CellRef::Blob(bytes) = (self.cell)(at) { bytes.len() } else { 0 };
            spare.resize((0..self.table.key_len).map(blob_len).sum(), 0);
            self.room = spare;
        }
        let bytes = CellDecoder(cell).bytes()?;
        let room = self.room.split_off_mut(..bytes.len()).expect("there is room for every blob of the key");
        let mut from = KeyDecoder::with_room(bytes, room);
        let value = R::read(&mut from)?;
        from.finish().map(|()| value)
    }
}

impl<'a, F: Fn(usize) -> CellRef<'a>> RowDecoder<'a> for CellRow<'a, F> {
    #[inline]
    fn next<R: Read<'a>>(&mut self, is_key: bool) -> CodecResult<R::Value> {
        let at = self.next[usize::from(is_key)];
        self.next[usize::from(is_key)] += 1;
        let cell = (self.cell)(at);
        if is_key && self.table.columns[at].shape.is_packed_in_key() {
            return self.unpack::<R>(cell).map_err(|error| error.in_field(&self.table.columns[at].name));
        }
        if is_key && let Some(layout) = self.table.columns[at].shape.time_layout() {
            check_layout(cell, layout).map_err(|error| error.in_field(&self.table.columns[at].name))?;
        }
        R::read(&mut CellDecoder(cell)).map_err(|error| error.in_field(&self.table.columns[at].name))
    }

    #[inline]
    fn value<T: Field>(&mut self) -> CodecResult<T> {
        let column = &self.table.columns[self.next[0]];
        if column.shape.is_flat() {
            return self.next::<AsField<T>>(false);
        }
        let mut bytes = Vec::new();
        from_cell(&column.shape, (self.cell)(self.next[0]), &mut PackedEncoder(&mut bytes))
            .map_err(|error| error.in_field(&column.name))?;
        self.next[0] += 1;
        T::decode(&mut PackedDecoder(&bytes))
    }

    #[inline]
    fn finish(&self, _: bool) -> CodecResult {
        Ok(())
    }
}
