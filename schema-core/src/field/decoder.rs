//! Reading a row field by field, whatever its format.

use super::{Borrowed, Field, Ordered};
use crate::codec::{CodecResult, Decoder};

/// Hands out a stored row's fields. Key fields and the others each come in their own order.
pub trait RowDecoder<'a> {
    /// Reads the next key field, or the next other field, with `R`.
    fn next<R: Read<'a>>(&mut self, is_key: bool) -> CodecResult<R::Value>;

    /// Reads the next field that is not in the key.
    #[inline]
    fn value<T: Field>(&mut self) -> CodecResult<T> {
        self.next::<AsField<T>>(false)
    }

    /// Fails if any bytes are unread; with `keys_only`, any of the key's.
    fn finish(&self, keys_only: bool) -> CodecResult;

    /// Reads the next key field.
    #[inline]
    fn key<T: Field>(&mut self) -> CodecResult<T> {
        self.next::<AsField<T>>(true)
    }

    /// Reads the next field without copying it.
    #[inline]
    fn borrow<B: Borrowed<'a>>(&mut self, is_key: bool) -> CodecResult<B> {
        self.next::<AsBorrowed<B>>(is_key)
    }

    /// Reads the next key field for a scan of keys.
    #[inline]
    fn key_part<P: Ordered>(&mut self) -> CodecResult<P::Owned> {
        self.next::<AsKeyPart<P>>(true)
    }
}

/// One way to read a field from any format.
pub trait Read<'a> {
    /// What is read.
    type Value;
    /// Reads it.
    fn read(from: &mut impl Decoder<'a>) -> CodecResult<Self::Value>;
}

macro_rules! read_as {
    ($name:ident, [$($bound:tt)*], $value:ty, $read:path) => {
        pub(crate) struct $name<T>(std::marker::PhantomData<T>);

        impl<'a, T: $($bound)*> Read<'a> for $name<T> {
            type Value = $value;

            #[inline]
            fn read(from: &mut impl Decoder<'a>) -> CodecResult<$value> {
                $read(from)
            }
        }
    };
}

read_as!(AsField, [Field], T, T::decode);
read_as!(AsBorrowed, [Borrowed<'a>], T, T::decode);
read_as!(AsKeyPart, [Ordered], T::Owned, T::decode_owned);
