//! Typed keys, their prefixes and ranges.

mod prefixes;
mod range;

use std::marker::PhantomData;

pub(crate) use prefixes::starting_with;
pub use prefixes::{Stem, WholeFields};
pub use range::KeyRange;

use crate::codec::{CodecError, CodecResult, Decoder, Encoder, KeyEncoder};
pub use crate::field::Ordered;
use crate::field::RowDecoder;
use crate::{Member, Shape};

/// The `with`, `text` or `via` codec of a table's field number `FIELD`.
#[doc(hidden)]
pub trait FieldCodec<const FIELD: usize>: 'static {
    type Value;
    /// What the codec writes, and so the order.
    type Stored: Ordered;

    fn encode<E: Encoder>(value: &Self::Value, to: &mut E) -> CodecResult;
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self::Value>;
}

/// Stands in a key or an index for field number `FIELD` of table `T`, which is ordered by what its codec writes.
#[doc(hidden)]
pub struct With<T, const FIELD: usize>(PhantomData<T>);

impl<T: FieldCodec<FIELD>, const FIELD: usize> Ordered for With<T, FIELD> {
    type Ref<'a> = &'a T::Value;
    type Owned = T::Value;
    const NULLABLE: bool = T::Stored::NULLABLE;
    const ORDER_PROBLEM: Option<&'static str> = T::Stored::ORDER_PROBLEM;

    fn lend(owned: &Self::Owned) -> Self::Ref<'_> {
        owned
    }
    fn encode_ref<E: Encoder>(value: Self::Ref<'_>, to: &mut E) -> CodecResult {
        T::encode(value, to)
    }
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self::Owned> {
        T::decode(from)
    }
}

/// The fields of a key or an index, as a tuple of up to eight [`Ordered`] types.
pub trait Key: 'static {
    /// What a call takes: the one field, or a tuple of them.
    type Ref<'a>;
    /// What a scan of keys returns.
    type Owned;
    /// The number of fields.
    const LEN: usize;
    /// A bit for each field that is an `Option`, the lowest for the first.
    #[doc(hidden)]
    const NULLABLE: u8;

    /// An owned key, as a call takes it.
    fn lend(owned: &Self::Owned) -> Self::Ref<'_>;
    #[doc(hidden)]
    fn encode(key: Self::Ref<'_>, to: &mut KeyEncoder<'_>) -> CodecResult;
    #[doc(hidden)]
    fn decode<'a>(row: &mut impl RowDecoder<'a>) -> CodecResult<Self::Owned>;
}

/// The first fields of the key `K`, as a tuple. Of a key with one field, that field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a prefix of the key `{K}`",
    label = "not the key's first fields",
    note = "pass the first fields in order, as a tuple such as `(9,)`, with strings as `&str`; a key of one field takes no tuple"
)]
pub trait Prefix<'a, K> {
    /// The number of fields.
    const LEN: usize;

    #[doc(hidden)]
    fn encode(self, to: &mut KeyEncoder<'_>) -> CodecResult;
}

/// The key column of a `singleton`. With it, backends, logs and sinks treat such a table as any other.
#[doc(hidden)]
pub fn singleton_column() -> CodecResult<Member> {
    crate::field::member("_singleton", Shape::Bool, None, false, None)
}

/// The key of a `singleton`, stored as one field that is always true.
impl Key for () {
    type Ref<'a> = ();
    type Owned = ();
    const LEN: usize = 1;
    const NULLABLE: u8 = 0;

    fn lend((): &()) {}
    fn encode((): (), to: &mut KeyEncoder<'_>) -> CodecResult {
        to.bool(true);
        Ok(())
    }
    fn decode<'a>(row: &mut impl RowDecoder<'a>) -> CodecResult {
        if row.key_part::<bool>()? {
            return Ok(());
        }
        Err(CodecError::new("a singleton has one row, in which `_singleton` is 1; delete this one"))
    }
}

impl<A: Ordered> Key for (A,) {
    type Ref<'a> = A::Ref<'a>;
    type Owned = A::Owned;
    const LEN: usize = 1;
    const NULLABLE: u8 = A::NULLABLE as u8;

    #[inline]
    fn lend(owned: &Self::Owned) -> Self::Ref<'_> {
        A::lend(owned)
    }
    #[inline]
    fn encode(key: Self::Ref<'_>, to: &mut KeyEncoder<'_>) -> CodecResult {
        A::encode_ref(key, to)
    }
    #[inline]
    fn decode<'a>(row: &mut impl RowDecoder<'a>) -> CodecResult<Self::Owned> {
        row.key_part::<A>()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, A: Ordered> Prefix<'a, (A,)> for A::Ref<'a> {
    const LEN: usize = 1;

    #[inline]
    fn encode(self, to: &mut KeyEncoder<'_>) -> CodecResult {
        A::encode_ref(self, to)
    }
}

/// `T` itself. As a bound it fails with the message of [`Prefix`], which an equality of types would not.
#[doc(hidden)]
pub trait Is<T> {
    fn itself(self) -> T;
}

impl<T> Is<T> for T {
    #[inline]
    fn itself(self) -> T {
        self
    }
}

macro_rules! prefixes {
    ([$($all:ident)*] [$($done:tt)*]) => {};
    ([$($all:ident)*] [$($ty:ident $given:ident $at:tt)*] $next:ident $next_given:ident $next_at:tt $($rest:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<'a, $($all: Ordered,)* $($given: Is<$ty::Ref<'a>>,)* $next_given: Is<$next::Ref<'a>>>
            Prefix<'a, ($($all,)*)> for ($($given,)* $next_given,)
        {
            const LEN: usize = $next_at + 1;

            #[inline]
            fn encode(self, to: &mut KeyEncoder<'_>) -> CodecResult {
                $($ty::encode_ref(self.$at.itself(), to)?;)*
                $next::encode_ref(self.$next_at.itself(), to)
            }
        }
        prefixes!([$($all)*] [$($ty $given $at)* $next $next_given $next_at] $($rest)*);
    };
}

macro_rules! composite {
    ($len:literal: $($ty:ident $given:ident $at:tt)*) => {
        impl<$($ty: Ordered),*> Key for ($($ty,)*) {
            type Ref<'a> = ($($ty::Ref<'a>,)*);
            type Owned = ($($ty::Owned,)*);
            const LEN: usize = $len;
            const NULLABLE: u8 = $((($ty::NULLABLE as u8) << $at))|*;

            #[inline]
            fn lend(owned: &Self::Owned) -> Self::Ref<'_> {
                ($($ty::lend(&owned.$at),)*)
            }
            #[inline]
            fn encode(key: Self::Ref<'_>, to: &mut KeyEncoder<'_>) -> CodecResult {
                Prefix::<Self>::encode(key, to)
            }
            #[inline]
            fn decode<'a>(row: &mut impl RowDecoder<'a>) -> CodecResult<Self::Owned> {
                Ok(($(row.key_part::<$ty>()?,)*))
            }
        }
        prefixes!([$($ty)*] [] $($ty $given $at)*);
    };
}

composite!(2: A P0 0 B P1 1);
composite!(3: A P0 0 B P1 1 C P2 2);
composite!(4: A P0 0 B P1 1 C P2 2 D P3 3);
composite!(5: A P0 0 B P1 1 C P2 2 D P3 3 E P4 4);
composite!(6: A P0 0 B P1 1 C P2 2 D P3 3 E P4 4 F P5 5);
composite!(7: A P0 0 B P1 1 C P2 2 D P3 3 E P4 4 F P5 5 G P6 6);
composite!(8: A P0 0 B P1 1 C P2 2 D P3 3 E P4 4 F P5 5 G P6 6 H P7 7);
