//! The two forms of a key field's cell.
//!
//! SQLite *stores* a [packed](Shape::is_packed_in_key) field as a blob of its key bytes. Changes, sinks and
//! errors *show* the cell that it would have outside a key, but an `Option` as JSON text, so that no key
//! holds a `NULL`. For any other field both forms are its ordinary cell.

use super::{
    Cell, CellDecoder, CellRef, CodecError, CodecResult, Decoder, Encoder, KeyBuf, KeyDecoder, KeyEncoder,
    from_narrower_cell, json, to_cell, transcode,
};
use crate::Shape;

/// Reads one key field and hands it to `take` as SQLite stores it.
#[inline]
pub(crate) fn to_stored<'a>(
    shape: &Shape,
    from: &mut impl Decoder<'a>,
    mut take: impl FnMut(CellRef<'_>),
) -> CodecResult {
    if !shape.is_packed_in_key() {
        return to_cell(shape, from, take);
    }
    let mut bytes = KeyBuf::new();
    transcode(shape, from, &mut KeyEncoder::new(&mut bytes, false))?;
    take(CellRef::Blob(&bytes));
    Ok(())
}

/// Writes the key field that SQLite stores packed, as `cell`.
pub(crate) fn from_packed(shape: &Shape, cell: CellRef<'_>, to: &mut KeyEncoder<'_>) -> CodecResult {
    unpack(cell, |from| transcode(shape, from, to))
}

/// Reads one key field and hands it to `take` as it is shown.
#[inline]
pub(crate) fn to_shown<'a>(
    shape: &Shape,
    from: &mut impl Decoder<'a>,
    mut take: impl FnMut(CellRef<'_>),
) -> CodecResult {
    if !shape.is_nullable() {
        return to_cell(shape, from, take);
    }
    let mut text = Vec::new();
    json::write(shape, from, &mut text)?;
    take(CellRef::Text(&text));
    Ok(())
}

/// Writes the key field that is shown as `cell`.
pub(crate) fn from_shown(shape: &Shape, cell: CellRef<'_>, to: &mut impl Encoder) -> CodecResult {
    if !shape.is_nullable() {
        return from_narrower_cell(shape, cell, to);
    }
    json::read(shape, &serde_json::from_slice(CellDecoder(cell).text()?).map_err(CodecError::new)?, to)
}

fn unpack(cell: CellRef<'_>, read: impl FnOnce(&mut KeyDecoder<'_>) -> CodecResult) -> CodecResult {
    let spare = &mut KeyBuf::new();
    let mut from = KeyDecoder::new(CellDecoder(cell).bytes()?, false, spare);
    read(&mut from)?;
    from.finish()
}

impl Shape {
    /// How a key field of this shape is shown, if SQLite stores it as `stored`.
    #[doc(hidden)]
    pub fn shown_in_key(&self, stored: CellRef<'_>) -> CodecResult<Cell> {
        if !self.is_packed_in_key() {
            return Ok(stored.into());
        }
        let mut shown = Cell::Null;
        unpack(stored, |from| to_shown(self, from, |cell| shown = cell.into()))?;
        Ok(shown)
    }
}
