//! The seam between values and formats.
//!
//! A [`Field`](crate::Field) writes to an [`Encoder`] and reads from a [`Decoder`]. Key bytes, postcard and
//! SQL cells each implement that pair once, and `transcode` moves a value between any two, guided by its
//! [`Shape`] alone.

mod cell;
pub(crate) mod json;
mod key;
pub(crate) mod key_cell;
mod packed;
mod row;

use std::fmt;

pub use cell::{Cell, CellRef};
pub(crate) use cell::{CellDecoder, from_cell, from_narrower_cell, to_cell};
pub(crate) use key::KeyDecoder;
pub use key::{KeyBuf, KeyEncoder};
pub(crate) use packed::{PackedDecoder, PackedEncoder};
pub use row::{EncodedRow, split_version};

use crate::{Shape, Variant};

/// Why a value could not be encoded or decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(clippy::box_collection, reason = "one word keeps results in registers")]
pub struct CodecError(Box<String>);

/// The result of encoding or decoding.
pub type CodecResult<T = ()> = Result<T, CodecError>;

impl CodecError {
    /// An error with this message.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(message.to_string()))
    }

    #[cold]
    pub(crate) fn in_field(self, name: &str) -> Self {
        Self::new(format_args!("field `{name}`: {self}"))
    }
}

impl fmt::Display for CodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CodecError {}

/// Takes the parts of a value in order. Structs and tuples are their fields, with no mark of their own.
pub trait Encoder {
    /// A `bool`.
    fn bool(&mut self, value: bool);
    /// An unsigned integer that fits `bits`.
    fn uint(&mut self, value: u128, bits: u8);
    /// A signed integer that fits `bits`.
    fn int(&mut self, value: i128, bits: u8);
    /// An `f32`.
    fn f32(&mut self, value: f32);
    /// An `f64`.
    fn f64(&mut self, value: f64);
    /// The bytes of UTF-8 text.
    fn text(&mut self, value: &[u8]);
    /// Bytes of any length.
    fn bytes(&mut self, value: &[u8]);
    /// Bytes whose length the shape gives.
    fn fixed(&mut self, value: &[u8]);
    /// Whether a value follows.
    fn option(&mut self, present: bool);
    /// How many items follow.
    fn count(&mut self, count: usize);
    /// Which variant follows.
    fn variant(&mut self, index: u32, name: &str);

    // Only key bytes need these four, to sort as they should.

    /// An item of a list follows.
    #[inline]
    fn item(&mut self) {}
    /// A list is over.
    #[inline]
    fn end(&mut self) {}
    /// Which variant follows, of an enum that sorts by position.
    #[inline]
    fn ranked(&mut self, index: u32, name: &str) {
        self.variant(index, name);
    }
    /// What `write` writes sorts in the opposite order.
    #[inline]
    fn reversed(&mut self, write: impl FnOnce(&mut Self) -> CodecResult) -> CodecResult {
        write(self)
    }
}

/// Gives back what an [`Encoder`] took, call for call.
#[allow(missing_docs, reason = "each method mirrors the encoder's")]
pub trait Decoder<'a> {
    fn bool(&mut self) -> CodecResult<bool>;
    fn uint(&mut self, bits: u8) -> CodecResult<u128>;
    fn int(&mut self, bits: u8) -> CodecResult<i128>;
    fn f32(&mut self) -> CodecResult<f32>;
    fn f64(&mut self) -> CodecResult<f64>;
    /// The bytes are not yet checked to be UTF-8; see [`Decoder::str`].
    fn text(&mut self) -> CodecResult<&'a [u8]>;
    fn bytes(&mut self) -> CodecResult<&'a [u8]>;
    fn fixed(&mut self, len: usize) -> CodecResult<&'a [u8]>;
    fn option(&mut self) -> CodecResult<bool>;
    fn count(&mut self) -> CodecResult<usize>;
    /// The position, among `names`, of the variant that follows.
    fn variant<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32>;

    /// Whether a list has another item. `left` starts as what [`Decoder::count`] gave.
    #[inline]
    fn more(&mut self, left: &mut usize) -> CodecResult<bool> {
        let has_more = *left > 0;
        *left -= usize::from(has_more);
        Ok(has_more)
    }
    #[inline]
    fn ranked<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        self.variant(names)
    }
    #[inline]
    fn reversed<T>(&mut self, read: impl FnOnce(&mut Self) -> CodecResult<T>) -> CodecResult<T> {
        read(self)
    }

    #[inline]
    fn str(&mut self) -> CodecResult<&'a str> {
        str::from_utf8(self.text()?).map_err(CodecError::new)
    }
}

/// An encoder that keeps nothing, for stepping over a value.
pub(crate) struct Discard;

impl Encoder for Discard {
    fn bool(&mut self, _: bool) {}
    fn uint(&mut self, _: u128, _: u8) {}
    fn int(&mut self, _: i128, _: u8) {}
    fn f32(&mut self, _: f32) {}
    fn f64(&mut self, _: f64) {}
    fn text(&mut self, _: &[u8]) {}
    fn bytes(&mut self, _: &[u8]) {}
    fn fixed(&mut self, _: &[u8]) {}
    fn option(&mut self, _: bool) {}
    fn count(&mut self, _: usize) {}
    fn variant(&mut self, _: u32, _: &str) {}
}

/// Copies one value of `shape` from one format to another. Key bytes hold no counts, so a list in them
/// cannot be copied to postcard.
#[inline]
pub(crate) fn transcode<'a>(
    shape: &Shape,
    from: &mut impl Decoder<'a>,
    to: &mut impl Encoder,
) -> CodecResult {
    match shape {
        Shape::Bool => to.bool(from.bool()?),
        Shape::Uint(bits) => to.uint(from.uint(*bits)?, *bits),
        Shape::Int(bits) => to.int(from.int(*bits)?, *bits),
        Shape::Float(32) => to.f32(from.f32()?),
        Shape::Float(_) => to.f64(from.f64()?),
        Shape::Text | Shape::Date | Shape::DateTime | Shape::UtcDateTime | Shape::Json => {
            to.text(from.text()?);
        }
        Shape::Bytes | Shape::Postcard | Shape::TracedPostcard(_) | Shape::Custom => to.bytes(from.bytes()?),
        Shape::Fixed(len) => to.fixed(from.fixed(*len)?),
        _ => return transcode_parts(shape, from, to),
    }
    Ok(())
}

/// The recursive shapes, kept apart so that a scalar's copy is inlined.
#[inline(never)]
fn transcode_parts<'a>(shape: &Shape, from: &mut impl Decoder<'a>, to: &mut impl Encoder) -> CodecResult {
    match shape {
        Shape::Option(inner) => {
            let present = from.option()?;
            to.option(present);
            if present {
                transcode(inner, from, to)?;
            }
        }
        Shape::List(item) | Shape::Set(item) => {
            let mut left = from.count()?;
            to.count(left);
            while from.more(&mut left)? {
                to.item();
                transcode(item, from, to)?;
            }
            to.end();
        }
        Shape::Array(item, len) => (0..*len).try_for_each(|_| transcode(item, from, to))?,
        Shape::Reverse(inner) => from.reversed(|from| to.reversed(|to| transcode(inner, from, to)))?,
        Shape::Map(key, value) => {
            let count = from.count()?;
            to.count(count);
            (0..count)
                .try_for_each(|_| transcode(key, from, to).and_then(|()| transcode(value, from, to)))?;
        }
        Shape::Tuple(items) => items.iter().try_for_each(|item| transcode(item, from, to))?,
        Shape::Struct(members) => members.iter().try_for_each(|member| transcode(&member.shape, from, to))?,
        Shape::Enum(variants) | Shape::RankedEnum(variants) => {
            let index = read_variant(shape, variants, from)?;
            let variant = &variants[index as usize];
            write_variant(shape, index, &variant.name, to);
            if let Some(shape) = &variant.shape {
                transcode(shape, from, to)?;
            }
        }
        _ => unreachable!("`transcode` copies the scalars"),
    }
    Ok(())
}

fn read_variant<'a>(shape: &Shape, variants: &[Variant], from: &mut impl Decoder<'a>) -> CodecResult<u32> {
    match shape {
        Shape::RankedEnum(_) => from.ranked(names(variants)),
        _ => from.variant(names(variants)),
    }
}

fn write_variant(shape: &Shape, index: u32, name: &str, to: &mut impl Encoder) {
    match shape {
        Shape::RankedEnum(_) => to.ranked(index, name),
        _ => to.variant(index, name),
    }
}

fn names(variants: &[Variant]) -> impl ExactSizeIterator<Item = &str> {
    variants.iter().map(|variant| variant.name.as_str())
}

fn variant_named<'n>(name: &[u8], names: impl Iterator<Item = &'n str>) -> CodecResult<u32> {
    (0..).zip(names).find_map(|(index, known)| (known.as_bytes() == name).then_some(index)).ok_or_else(|| {
        CodecError::new(format_args!("no variant is named `{}`", String::from_utf8_lossy(name)))
    })
}

#[inline]
fn variant_at(index: u32, count: usize) -> CodecResult<u32> {
    if (index as usize) < count {
        Ok(index)
    } else {
        Err(CodecError::new(format_args!("there is no variant number {index}")))
    }
}

#[inline]
fn fit_uint(value: u128, bits: u8) -> CodecResult<u128> {
    if bits == 128 || value >> bits == 0 { Ok(value) } else { Err(out_of_range(value, 'u', bits)) }
}

#[inline]
fn fit_int(value: i128, bits: u8) -> CodecResult<i128> {
    if matches!(value >> (bits - 1), 0 | -1) { Ok(value) } else { Err(out_of_range(value, 'i', bits)) }
}

#[cold]
fn out_of_range(value: impl fmt::Display, sign: char, bits: u8) -> CodecError {
    CodecError::new(format_args!("{value} does not fit {sign}{bits}"))
}

#[inline]
fn flag(value: u8) -> CodecResult<bool> {
    if value < 2 { Ok(value == 1) } else { Err(CodecError::new("expected 0 or 1")) }
}

#[inline]
fn exactly(bytes: &[u8], len: usize) -> CodecResult<&[u8]> {
    let found = bytes.len();
    if found == len {
        Ok(bytes)
    } else {
        Err(CodecError::new(format_args!("expected {len} bytes, found {found}")))
    }
}

#[cold]
fn truncated() -> CodecError {
    CodecError::new("the bytes end too early")
}

#[inline]
fn consumed(left: usize) -> CodecResult {
    if left == 0 { Ok(()) } else { Err(CodecError::new(format_args!("{left} bytes are left over"))) }
}
