//! Values as a SQL column holds them. Change events carry these on both backends.
//!
//! What SQLite cannot hold natively becomes a big-endian blob, which sorts after every number.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    CodecError, CodecResult, Decoder, Encoder, exactly, fit_int, fit_uint, json, transcode, variant_named,
};
use crate::Shape;

/// One SQL value, exactly: its storage class and its bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Cell {
    /// `NULL`.
    Null,
    /// `INTEGER`.
    Integer(i64),
    /// `REAL`.
    Real(f64),
    /// `TEXT`, which SQLite lets hold invalid UTF-8.
    Text(#[serde(with = "serde_bytes")] Vec<u8>),
    /// `BLOB`.
    Blob(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// A borrowed [`Cell`].
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "as in `Cell`")]
pub enum CellRef<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

impl Cell {
    /// Borrows the value.
    #[inline]
    pub fn view(&self) -> CellRef<'_> {
        match self {
            Self::Null => CellRef::Null,
            Self::Integer(value) => CellRef::Integer(*value),
            Self::Real(value) => CellRef::Real(*value),
            Self::Text(value) => CellRef::Text(value),
            Self::Blob(value) => CellRef::Blob(value),
        }
    }

    /// The value as part of a row's identity. SQL cannot tell `-0.0` from `0.0`, so they are one key.
    #[must_use]
    #[doc(hidden)]
    pub fn as_key(&self) -> Self {
        if let Self::Real(value) = self { Self::Real(value + 0.0) } else { self.clone() }
    }

    /// Roughly the bytes that the value takes in memory or on the wire.
    pub fn size(&self) -> usize {
        size_of::<Self>() + if let Self::Text(bytes) | Self::Blob(bytes) = self { bytes.len() } else { 0 }
    }

    /// Shows values as SQL would take them, in parentheses if there are several.
    #[doc(hidden)]
    pub fn show_all<'c>(cells: impl IntoIterator<Item = &'c Self>) -> String {
        let shown: Vec<_> = cells.into_iter().map(Self::to_string).collect();
        if let [only] = &shown[..] { only.clone() } else { format!("({})", shown.join(", ")) }
    }
}

impl From<CellRef<'_>> for Cell {
    #[inline]
    fn from(cell: CellRef<'_>) -> Self {
        match cell {
            CellRef::Null => Self::Null,
            CellRef::Integer(value) => Self::Integer(value),
            CellRef::Real(value) => Self::Real(value),
            CellRef::Text(value) => Self::Text(value.to_vec()),
            CellRef::Blob(value) => Self::Blob(value.to_vec()),
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Equal means the same class and the same bits: `1` is not `1.0`.
impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Real(a), Self::Real(b)) => a.to_bits() == b.to_bits(),
            (Self::Text(a), Self::Text(b)) | (Self::Blob(a), Self::Blob(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Cell {}

impl std::hash::Hash for Cell {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Integer(value) => value.hash(state),
            Self::Real(value) => value.to_bits().hash(state),
            Self::Text(bytes) | Self::Blob(bytes) => bytes.hash(state),
        }
    }
}

/// The value as a SQL literal.
impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = |f: &mut fmt::Formatter<'_>, open, bytes: &[u8], close| {
            f.write_str(open)?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            f.write_str(close)
        };
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Real(value) if value.is_infinite() => write!(f, "{}e999", value.signum()),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) if !text.contains('\0') => write!(f, "'{}'", text.replace('\'', "''")),
                _ => hex(f, "CAST(x'", bytes, "' AS TEXT)"),
            },
            Self::Blob(bytes) => hex(f, "x'", bytes, "'"),
        }
    }
}

/// Reads one value of `shape` and hands it to `take` as a cell.
#[inline]
pub(crate) fn to_cell<'a>(
    shape: &Shape,
    from: &mut impl Decoder<'a>,
    take: impl FnMut(CellRef<'_>),
) -> CodecResult {
    if shape.is_flat() {
        transcode(shape, from, &mut CellEncoder(take))
    } else {
        to_json_cell(shape, from, take)
    }
}

fn to_json_cell<'a>(
    shape: &Shape,
    from: &mut impl Decoder<'a>,
    mut take: impl FnMut(CellRef<'_>),
) -> CodecResult {
    let mut text = Vec::new();
    json::write(shape, from, &mut text)?;
    take(match &text[..] {
        b"null" => CellRef::Null,
        // A unit variant is bare text, so that appending a variant with data changes no stored row.
        [b'"', name @ .., b'"'] => CellRef::Text(name),
        text => CellRef::Text(text),
    });
    Ok(())
}

/// Writes the value of `shape` that `cell` holds.
pub(crate) fn from_cell(shape: &Shape, cell: CellRef<'_>, to: &mut impl Encoder) -> CodecResult {
    if shape.is_flat() {
        return transcode(shape, &mut CellDecoder(cell), to);
    }
    let value = match cell {
        CellRef::Null => serde_json::Value::Null,
        _ => match CellDecoder(cell).str()? {
            name if matches!(shape.present(), Shape::Enum(_) | Shape::RankedEnum(_))
                && !name.trim_start().starts_with(['{', '"']) =>
            {
                name.into()
            }
            text => serde_json::from_str(text).map_err(CodecError::new)?,
        },
    };
    json::read(shape, &value, to)
}

/// As [`from_cell`], for a cell that may be from before its integer was widened. Only those of 128 bits
/// have cells that differ from a narrower integer's.
pub(crate) fn from_narrower_cell(shape: &Shape, cell: CellRef<'_>, to: &mut impl Encoder) -> CodecResult {
    let large = CellDecoder(cell).wide(64);
    let widened = match (shape.present(), cell, large) {
        (Shape::Int(128), CellRef::Integer(value), _) => i128::from(value).cast_unsigned() ^ SIGN,
        (Shape::Int(128), _, Some(value)) => value ^ SIGN,
        (Shape::Uint(128), _, Some(value)) => value,
        _ => return from_cell(shape, cell, to),
    };
    from_cell(shape, CellRef::Blob(&widened.to_be_bytes()), to)
}

const NEGATIVE_ZERO: u64 = (-0.0f64).to_bits();
const SIGN: u128 = 1 << 127;

struct CellEncoder<F>(F);

impl<F: FnMut(CellRef<'_>)> Encoder for CellEncoder<F> {
    fn bool(&mut self, value: bool) {
        self.0(CellRef::Integer(value.into()));
    }
    fn uint(&mut self, value: u128, bits: u8) {
        match i64::try_from(value) {
            Ok(value) => self.0(CellRef::Integer(value)),
            Err(_) => self.bytes(&value.to_be_bytes()[16 - usize::from(bits / 8)..]),
        }
    }
    fn int(&mut self, value: i128, bits: u8) {
        match i64::try_from(value) {
            // Nothing sorts before numbers, so every `i128` is a blob, not just the large ones.
            Ok(value) if bits < 128 => self.0(CellRef::Integer(value)),
            _ => self.bytes(&(value.cast_unsigned() ^ SIGN).to_be_bytes()),
        }
    }
    fn f32(&mut self, value: f32) {
        if value.is_nan() { self.bytes(&value.to_be_bytes()) } else { self.f64(value.into()) }
    }
    fn f64(&mut self, value: f64) {
        if value.is_nan() || value.to_bits() == NEGATIVE_ZERO {
            self.bytes(&value.to_be_bytes());
        } else {
            self.0(CellRef::Real(value));
        }
    }
    fn text(&mut self, value: &[u8]) {
        self.0(CellRef::Text(value));
    }
    fn bytes(&mut self, value: &[u8]) {
        self.0(CellRef::Blob(value));
    }
    fn fixed(&mut self, value: &[u8]) {
        self.bytes(value);
    }
    fn option(&mut self, present: bool) {
        if !present {
            self.0(CellRef::Null);
        }
    }
    fn count(&mut self, _: usize) {
        unreachable!("collections are not flat");
    }
    fn variant(&mut self, _: u32, name: &str) {
        self.text(name.as_bytes());
    }
}

/// Reads a flat value from its cell.
pub(crate) struct CellDecoder<'a>(pub CellRef<'a>);

impl CellDecoder<'_> {
    #[cold]
    fn expected(&self, what: &str) -> CodecError {
        let found = match self.0 {
            CellRef::Text(_) => "text".into(),
            CellRef::Blob(bytes) => format!("a blob of {} bytes", bytes.len()),
            small => Cell::from(small).to_string(),
        };
        CodecError::new(format_args!("expected {what}, found {found}"))
    }

    fn wide(&self, bits: u8) -> Option<u128> {
        let CellRef::Blob(bytes) = self.0 else { return None };
        (bytes.len() == usize::from(bits / 8))
            .then(|| bytes.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte)))
    }
}

impl<'a> Decoder<'a> for CellDecoder<'a> {
    #[inline]
    fn bool(&mut self) -> CodecResult<bool> {
        match self.0 {
            CellRef::Integer(value @ (0 | 1)) => Ok(value == 1),
            _ => Err(self.expected("0 or 1")),
        }
    }
    #[inline]
    fn uint(&mut self, bits: u8) -> CodecResult<u128> {
        match self.0 {
            CellRef::Integer(value @ 0..) => fit_uint(value.cast_unsigned().into(), bits),
            _ => (self.wide(bits).filter(|wide| i64::try_from(*wide).is_err()))
                .ok_or_else(|| self.expected("an unsigned integer")),
        }
    }
    #[inline]
    fn int(&mut self, bits: u8) -> CodecResult<i128> {
        match self.0 {
            CellRef::Integer(value) if bits < 128 => fit_int(value.into(), bits),
            _ if bits < 128 => Err(self.expected("an integer")),
            _ => {
                Ok((self.wide(128).ok_or_else(|| self.expected("a blob of 16 bytes"))? ^ SIGN).cast_signed())
            }
        }
    }
    #[inline]
    #[allow(clippy::cast_possible_truncation, reason = "another program's double reads as the nearest f32")]
    fn f32(&mut self) -> CodecResult<f32> {
        match self.0 {
            CellRef::Blob(&[a, b, c, d]) => Ok(f32::from_be_bytes([a, b, c, d])),
            _ => Ok(self.f64()? as f32),
        }
    }
    #[inline]
    #[allow(clippy::cast_precision_loss, reason = "a NUMERIC column keeps whole floats as integers")]
    fn f64(&mut self) -> CodecResult<f64> {
        match self.0 {
            CellRef::Real(value) => Ok(value),
            CellRef::Integer(value) => Ok(value as f64),
            CellRef::Blob(bytes) => {
                bytes.try_into().map(f64::from_be_bytes).map_err(|_| self.expected("a number"))
            }
            _ => Err(self.expected("a number")),
        }
    }
    #[inline]
    fn text(&mut self) -> CodecResult<&'a [u8]> {
        if let CellRef::Text(bytes) = self.0 { Ok(bytes) } else { Err(self.expected("text")) }
    }
    #[inline]
    fn bytes(&mut self) -> CodecResult<&'a [u8]> {
        if let CellRef::Blob(bytes) = self.0 { Ok(bytes) } else { Err(self.expected("a blob")) }
    }
    #[inline]
    fn fixed(&mut self, len: usize) -> CodecResult<&'a [u8]> {
        exactly(self.bytes()?, len)
    }
    #[inline]
    fn option(&mut self) -> CodecResult<bool> {
        Ok(!matches!(self.0, CellRef::Null))
    }
    fn count(&mut self) -> CodecResult<usize> {
        Err(self.expected("JSON text"))
    }
    #[inline]
    fn variant<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        variant_named(self.text()?, names)
    }
}
