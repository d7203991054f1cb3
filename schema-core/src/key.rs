//! Typed keys, their prefixes and ranges.

use std::marker::PhantomData;
use std::ops::{self, Bound};

use crate::codec::{CodecResult, Decoder, Encoder, KeyBuf, KeyEncoder};
use crate::field::RowDecoder;
pub use crate::field::{KeyPart, Ordered};
use crate::span::{Edge, EdgeBytes, Span};

/// The `with` codec of a table's field number `FIELD`.
#[doc(hidden)]
pub trait FieldCodec<const FIELD: usize>: 'static {
    type Value;

    fn encode<E: Encoder>(value: &Self::Value, to: &mut E) -> CodecResult;
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self::Value>;
}

/// Stands in a key or an index for field number `FIELD` of table `T`, which is ordered by its `with` bytes.
#[doc(hidden)]
pub struct With<T, const FIELD: usize>(PhantomData<T>);

impl<T: FieldCodec<FIELD>, const FIELD: usize> KeyPart for With<T, FIELD> {}

impl<T: FieldCodec<FIELD>, const FIELD: usize> Ordered for With<T, FIELD> {
    type Ref<'a> = &'a T::Value;
    type Owned = T::Value;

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

impl<A: Ordered> Key for (A,) {
    type Ref<'a> = A::Ref<'a>;
    type Owned = A::Owned;
    const LEN: usize = 1;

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

/// Any Rust range over [`Prefix`]es of `K`, or a pair of [`Bound`]s. A bound that is a prefix stands for
/// every key that starts with it: `..=(9,)` takes all of 9, and `..(9,)` none of it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a range over the key `{K}`",
    note = "use a range such as `a..b`, `a..=b` or `..b`, whose ends are keys or prefixes of the key"
)]
pub trait KeyRange<'a, K> {
    #[doc(hidden)]
    fn span(self, raw: bool) -> CodecResult<Span>;
}

fn edge<'a, K: Key, P: Prefix<'a, K>>(bound: Bound<P>, is_end: bool, raw: bool) -> CodecResult<Option<Edge>> {
    let (prefix, after) = match bound {
        Bound::Included(prefix) => (prefix, is_end),
        Bound::Excluded(prefix) => (prefix, !is_end),
        Bound::Unbounded => return Ok(None),
    };
    let mut bytes = KeyBuf::new();
    prefix.encode(&mut KeyEncoder::new(&mut bytes, raw))?;
    Ok(Some(Edge {
        prefix: EdgeBytes::from(&bytes[..]),
        fields: P::LEN,
        after,
        unframed: raw && P::LEN == K::LEN,
    }))
}

macro_rules! range {
    ([$($end:ident)*] $ty:ty, |$range:pat_param| $bounds:expr) => {
        #[diagnostic::do_not_recommend]
        impl<'a, K: Key, $($end: Prefix<'a, K>),*> KeyRange<'a, K> for $ty {
            fn span(self, raw: bool) -> CodecResult<Span> {
                let $range = self;
                let (start, end) = $bounds;
                Ok(Span { start: edge::<K, _>(start, false, raw)?, end: edge::<K, _>(end, true, raw)? })
            }
        }
    };
}

range!([P] ops::Range<P>, |range| (Bound::Included(range.start), Bound::Excluded(range.end)));
range!([P] ops::RangeFrom<P>, |range| (Bound::Included(range.start), Bound::<P>::Unbounded));
range!([P] ops::RangeTo<P>, |range| (Bound::<P>::Unbounded, Bound::Excluded(range.end)));
range!([P] ops::RangeToInclusive<P>, |range| (Bound::<P>::Unbounded, Bound::Included(range.end)));
range!([P Q] (Bound<P>, Bound<Q>), |bounds| bounds);
range!([P] ops::RangeInclusive<P>, |range| {
    let (start, end) = range.into_inner();
    (Bound::Included(start), Bound::Included(end))
});

#[diagnostic::do_not_recommend]
impl<K: Key> KeyRange<'_, K> for ops::RangeFull {
    fn span(self, _: bool) -> CodecResult<Span> {
        Ok(Span::default())
    }
}
