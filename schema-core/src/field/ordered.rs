//! The field types that keys and indexes can hold.

use std::cmp::Reverse;

use super::Field;
use crate::codec::{CodecResult, Decoder, Encoder};

/// A type with a stored order, which a key or an index can hold. `#[derive(Field)]` implements it for a type
/// whose parts all have one.
///
/// ```
/// use std::cmp::Reverse;
/// use schema_core::prelude::*;
///
/// #[derive(Field, Debug, PartialEq)]
/// #[schema(order = declared)]
/// enum Owner {
///     Shared,
///     Account([u8; 32]),
/// }
///
/// #[derive(Schema)]
/// struct Coin {
///     #[schema(key)]
///     owner: Owner,
///     /// The largest comes first.
///     #[schema(key)]
///     balance: Reverse<u64>,
/// }
///
/// let coin = Coin { owner: Owner::Shared, balance: Reverse(9) };
/// assert_eq!(coin.key(), (&Owner::Shared, Reverse(9)));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored order, so it cannot be in a key or an index",
    label = "no order",
    note = "maps, sets, `json` and `postcard` have no order, nor has a type that holds one; use another type, or `#[schema(with = module)]`"
)]
pub trait Ordered: 'static {
    /// How a call takes the value: numbers, `bool`, their newtypes and unit enums by value, all else by
    /// reference.
    type Ref<'a>;
    /// How a scan returns the value.
    type Owned;

    /// Whether the type is an `Option`.
    #[doc(hidden)]
    const NULLABLE: bool = false;
    /// Whether the type is an integer of at most 64 bits.
    #[doc(hidden)]
    const IS_COUNTER: bool = false;
    /// Why the stored order would surprise, if it would.
    #[doc(hidden)]
    const ORDER_PROBLEM: Option<&'static str> = None;

    /// An owned value, as a call takes it.
    fn lend(owned: &Self::Owned) -> Self::Ref<'_>;
    #[doc(hidden)]
    fn encode_ref<E: Encoder>(value: Self::Ref<'_>, to: &mut E) -> CodecResult;
    #[doc(hidden)]
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self::Owned>;
}

/// The body of `impl Ordered` for a type whose `Field` bytes are its order.
#[doc(hidden)]
#[macro_export]
macro_rules! ordered_as_field {
    (by_value) => {
        $crate::ordered_as_field!(by_value, |__owned| *__owned);
    };
    (by_value, |$owned:ident| $copy:expr) => {
        type Ref<'r> = Self;

        #[inline]
        fn lend($owned: &Self) -> Self {
            $copy
        }
        $crate::ordered_as_field!();
    };
    (by_ref) => {
        type Ref<'r> = &'r Self;

        #[inline]
        fn lend(__owned: &Self) -> &Self {
            __owned
        }
        $crate::ordered_as_field!();
    };
    () => {
        type Owned = Self;

        #[inline]
        fn encode_ref<__E: $crate::codec::Encoder>(
            __value: <Self as $crate::__private::Ordered>::Ref<'_>,
            __to: &mut __E,
        ) -> $crate::codec::CodecResult {
            <Self as $crate::Field>::encode(::core::borrow::Borrow::borrow(&__value), __to)
        }
        #[inline]
        fn decode_owned<'r, __D: $crate::codec::Decoder<'r>>(
            __from: &mut __D,
        ) -> $crate::codec::CodecResult<Self> {
            <Self as $crate::Field>::decode(__from)
        }
    };
}

impl<T: Ordered> Ordered for Option<T> {
    type Ref<'a> = Option<T::Ref<'a>>;
    type Owned = Option<T::Owned>;
    const NULLABLE: bool = true;
    const ORDER_PROBLEM: Option<&'static str> = T::ORDER_PROBLEM;

    #[inline]
    fn lend(owned: &Self::Owned) -> Self::Ref<'_> {
        owned.as_ref().map(T::lend)
    }
    #[inline]
    fn encode_ref<E: Encoder>(value: Self::Ref<'_>, to: &mut E) -> CodecResult {
        to.option(value.is_some());
        value.map_or(Ok(()), |value| T::encode_ref(value, to))
    }
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self::Owned> {
        from.option()?.then(|| T::decode_owned(from)).transpose()
    }
}

impl<T: Ordered> Ordered for Reverse<T> {
    type Ref<'a> = Reverse<T::Ref<'a>>;
    type Owned = Reverse<T::Owned>;
    const ORDER_PROBLEM: Option<&'static str> = T::ORDER_PROBLEM;

    #[inline]
    fn lend(owned: &Self::Owned) -> Self::Ref<'_> {
        Reverse(T::lend(&owned.0))
    }
    #[inline]
    fn encode_ref<E: Encoder>(value: Self::Ref<'_>, to: &mut E) -> CodecResult {
        to.reversed(|to| T::encode_ref(value.0, to))
    }
    #[inline]
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self::Owned> {
        from.reversed(T::decode_owned).map(Reverse)
    }
}

impl<T: Field + Ordered> Ordered for Vec<T> {
    type Ref<'a> = &'a [T];
    type Owned = Self;
    const ORDER_PROBLEM: Option<&'static str> = T::ORDER_PROBLEM;

    #[inline]
    fn lend(owned: &Self) -> &[T] {
        owned
    }
    #[inline]
    fn encode_ref<E: Encoder>(value: &[T], to: &mut E) -> CodecResult {
        T::encode_vec(value, to)
    }
    #[inline]
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        T::decode_vec(from)
    }
}

impl<T: Field + Ordered> Ordered for Box<T> {
    type Ref<'a> = &'a T;
    type Owned = Self;
    const NULLABLE: bool = T::NULLABLE;
    const ORDER_PROBLEM: Option<&'static str> = T::ORDER_PROBLEM;

    fn lend(owned: &Self) -> &T {
        owned
    }
    fn encode_ref<E: Encoder>(value: &T, to: &mut E) -> CodecResult {
        value.encode(to)
    }
    fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        Self::decode(from)
    }
}

impl<T: Field + Ordered, const N: usize> Ordered for [T; N] {
    const ORDER_PROBLEM: Option<&'static str> = T::ORDER_PROBLEM;
    crate::ordered_as_field!(by_ref);
}

/// The first [`Ordered::ORDER_PROBLEM`] among a type's parts.
pub const fn first_problem(mut problems: &[Option<&'static str>]) -> Option<&'static str> {
    while let [None, rest @ ..] = problems {
        problems = rest;
    }
    if let [first, ..] = problems { *first } else { None }
}
