//! Text and bytes read without copying.

use super::{Field, Ordered};
use crate::codec::{CodecResult, Decoder, Encoder};

/// The borrowed form of a top-level field in a row's view.
pub trait Borrowed<'a>: Copy {
    /// The field's type in the row itself.
    type Owned;

    /// As [`Field::encode`].
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult;
    /// As [`Field::decode`].
    fn decode<D: Decoder<'a>>(from: &mut D) -> CodecResult<Self>;
    /// Copies the value.
    fn into_owned(self) -> Self::Owned;
}

macro_rules! borrowed {
    ($owned:ty, $slice:ty, $write:ident, $read:ident) => {
        impl<'a> Borrowed<'a> for &'a $slice {
            type Owned = $owned;

            #[inline]
            fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
                to.$write(self.as_ref());
                Ok(())
            }
            #[inline]
            fn decode<D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                from.$read()
            }
            #[inline]
            fn into_owned(self) -> $owned {
                self.to_owned()
            }
        }
    };
}

borrowed!(String, str, text, str);
borrowed!(Vec<u8>, [u8], bytes, bytes);

impl Ordered for String {
    type Ref<'a> = &'a str;
    type Owned = Self;

    #[inline]
    fn lend(owned: &Self) -> &str {
        owned
    }
    #[inline]
    fn encode_ref<E: Encoder>(value: Self::Ref<'_>, to: &mut E) -> CodecResult {
        Borrowed::encode(&value, to)
    }
    #[inline]
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        Field::decode(from)
    }
}

impl<'a, B: Borrowed<'a>> Borrowed<'a> for Option<B> {
    type Owned = Option<B::Owned>;

    #[inline]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        to.option(self.is_some());
        self.map_or(Ok(()), |value| value.encode(to))
    }
    #[inline]
    fn decode<D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        from.option()?.then(|| B::decode(from)).transpose()
    }
    #[inline]
    fn into_owned(self) -> Self::Owned {
        self.map(B::into_owned)
    }
}
