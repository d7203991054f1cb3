//! The field types that keys and indexes can hold.

use crate::codec::{CodecResult, Decoder, Encoder};

/// A type with a stored order, which an index can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored order, so it cannot be in a key or an index",
    label = "no order",
    note = "use an integer, `bool`, `String`, bytes, a newtype of those, a unit enum, or `#[schema(with = module)]`"
)]
pub trait Ordered: 'static {
    /// How a call takes the value: integers, `bool`, their newtypes and unit enums by value, all else by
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

/// An [`Ordered`] type that is never `None`, which a key can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a key",
    label = "no order, or may be `None`",
    note = "use an integer, `bool`, `String`, bytes, a newtype of those, a unit enum, or `#[schema(with = module)]`"
)]
pub trait KeyPart: Ordered {}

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

impl<T: KeyPart> Ordered for Option<T> {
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
