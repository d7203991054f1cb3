//! The types that a table's fields may have.

pub mod adapters;
mod addresses;
mod borrowed;
mod collections;
mod decoder;
mod foreign;
mod ordered;
mod scalars;
mod standard;
mod stored_as;
mod times;

pub use borrowed::Borrowed;
pub(crate) use decoder::AsField;
pub use decoder::{Read, RowDecoder};
pub use ordered::{Ordered, first_problem};

use crate::codec::{CodecError, CodecResult, Decoder, Encoder, PackedDecoder, PackedEncoder, json};
use crate::{Member, Shape, Variant};

/// A value that a table can store. Derive it for newtypes, nested structs and enums.
///
/// It is built in for the standard library's numbers, text, times, addresses, paths, pointers and collections,
/// and behind features of the same names for `bytes`, `chrono`, `jiff`, `rust_decimal`, `time` and `uuid`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a table",
    label = "this type has no `Field`",
    note = "add `#[derive(Field)]` to it, or mark the field `#[schema(json)]`, `postcard`, `text`, `via = Type` or `with = module`"
)]
pub trait Field: Sized {
    /// What the compiler needs to know about the stored form.
    #[doc(hidden)]
    const FORM: Form;

    /// The stored form.
    #[doc(hidden)]
    fn shape() -> CodecResult<Shape>;

    /// Writes the parts of the value, as [`Field::shape`] describes them.
    #[doc(hidden)]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult;

    /// Reads what [`Field::encode`] wrote.
    #[doc(hidden)]
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self>;

    // Generated code names only this trait, so that a type without it is reported once.
    #[doc(hidden)]
    #[inline]
    fn decode_column<'a>(row: &mut impl RowDecoder<'a>, is_key: bool) -> CodecResult<Self> {
        if is_key { row.key() } else { row.value() }
    }

    // `u8` overrides these four, which makes `Vec<u8>` bytes rather than a list.
    #[doc(hidden)]
    const VEC_FORM: Form = Form::nested(&[Self::FORM]);

    #[doc(hidden)]
    fn vec_shape() -> CodecResult<Shape> {
        Ok(Shape::List(Box::new(Self::shape()?)))
    }

    #[doc(hidden)]
    fn encode_vec<E: Encoder>(items: &[Self], to: &mut E) -> CodecResult {
        to.count(items.len());
        for item in items {
            to.item();
            item.encode(to)?;
        }
        to.end();
        Ok(())
    }

    #[doc(hidden)]
    fn decode_vec<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Vec<Self>> {
        collections::decode_all(from)
    }

    // And these four, for `[u8; N]`.
    #[doc(hidden)]
    const ARRAY_FORM: Form = Form::nested(&[Self::FORM]);

    #[doc(hidden)]
    fn array_shape(len: usize) -> CodecResult<Shape> {
        Ok(Shape::Array(Box::new(Self::shape()?), len))
    }

    #[doc(hidden)]
    fn encode_array<E: Encoder>(items: &[Self], to: &mut E) -> CodecResult {
        items.iter().try_for_each(|item| item.encode(to))
    }

    #[doc(hidden)]
    fn decode_array<'a, D: Decoder<'a>, const N: usize>(from: &mut D) -> CodecResult<[Self; N]> {
        let items = (0..N).map(|_| Self::decode(from)).collect::<CodecResult<Vec<_>>>()?;
        Ok(items.try_into().unwrap_or_else(|_| unreachable!("`N` items were read")))
    }
}

/// The compile-time outline of a [`Field`]. Being a constant, it also makes a recursive type a compile error.
#[derive(Debug, Clone, Copy)]
pub enum Form {
    /// Always the same number of bytes.
    Fixed,
    /// The same, but the bytes do not sort as the values do.
    Float,
    /// Text or bytes of any length.
    Open,
    /// Made of parts, this many levels deep.
    Nested(u8),
    /// The same, where a `text` or `via` runs the user's code for some part. The shape does not show that.
    Converted(u8),
}

impl Form {
    /// The form of a value made of `parts`.
    #[track_caller]
    pub const fn nested(mut parts: &[Self]) -> Self {
        let is_converted = Self::any_converted(parts);
        let mut deepest = 0;
        while let [part, rest @ ..] = parts {
            if let Self::Nested(depth) | Self::Converted(depth) = *part
                && depth > deepest
            {
                deepest = depth;
            }
            parts = rest;
        }
        // Each level takes up to five in a descriptor, and JSON is read to a depth of 128.
        assert!(deepest < 20, "fields nest more than 20 deep; store the inner part with `#[schema(json)]`");
        if is_converted { Self::Converted(deepest + 1) } else { Self::Nested(deepest + 1) }
    }

    /// The form of a value that the user's code converts to one of the form `stored`.
    pub const fn converted(stored: Self) -> Self {
        match stored {
            Self::Nested(depth) | Self::Converted(depth) => Self::Converted(depth),
            _ => Self::Converted(0),
        }
    }

    /// Whether the user's code converts any of these.
    pub const fn any_converted(mut forms: &[Self]) -> bool {
        while let [form, rest @ ..] = forms {
            if let Self::Converted(_) = form {
                return true;
            }
            forms = rest;
        }
        false
    }
}

/// Writes a member's default value.
type WriteDefault = fn(&mut PackedEncoder<'_>) -> CodecResult;

/// Describes a field of a table or of a nested struct.
pub fn member(
    name: &str,
    shape: Shape,
    since: Option<u32>,
    private: bool,
    default: Option<WriteDefault>,
) -> CodecResult<Member> {
    let default = default.map(|write| {
        let (mut bytes, mut text) = (Vec::new(), Vec::new());
        write(&mut PackedEncoder(&mut bytes))?;
        json::write(&shape, &mut PackedDecoder(&bytes), &mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    });
    let default = default.transpose().map_err(|error: CodecError| error.in_field(name))?;
    Ok(Member { name: name.into(), shape, since, default, private })
}

/// Describes a variant of an enum.
pub fn variant(name: &str, shape: Option<Shape>) -> Variant {
    Variant { name: name.into(), shape }
}
