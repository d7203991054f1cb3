//! What generated code asks of the compiler, worded so that each mistake is one error that names its fix.
//!
//! The traits restate a bound under a message of their own. The functions return the message to fail with.

use std::fmt::Display;
use std::marker::PhantomData;

use crate::codec::{CodecResult, Decoder, Encoder};
use crate::field::{Form, Ordered};
use crate::schema::Previous;
use crate::{Descriptor, Schema, row};

/// The type of a key field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a key",
    label = "no order",
    note = "maps, sets, `json` and `postcard` have no order, nor has a type that holds one; use another type, or `#[schema(with = module)]`"
)]
pub trait KeyField {
    /// Named to require the trait.
    const CHECK: () = ();
}

#[diagnostic::do_not_recommend]
impl<T: Ordered> KeyField for T {}

/// The type of an indexed field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored order, so it cannot be in an index",
    label = "no order",
    note = "maps, sets, `json` and `postcard` have no order, nor has a type that holds one; use another type, or `#[schema(with = module)]`"
)]
pub trait IndexField {
    /// Named to require the trait.
    const CHECK: () = ();
}

#[diagnostic::do_not_recommend]
impl<T: Ordered> IndexField for T {}

/// Tells whether `T` has an order: the inherent constant, where it exists, hides that of [`Unordered`].
pub struct Probe<T>(PhantomData<T>);

impl<T: Ordered> Probe<T> {
    /// It has.
    pub const IS_ORDERED: bool = true;
}

impl<T: Ord> Probe<T> {
    /// Rust can sort it too.
    pub const IS_ORD: bool = true;
}

/// The fallback of [`Probe`].
pub trait Unordered {
    /// It has not.
    const IS_ORDERED: bool = false;
    /// Rust cannot sort it.
    const IS_ORD: bool = false;
}

impl<T> Unordered for Probe<T> {}

/// `T` if `KEEP`, and else a type that has an order.
pub type OrStandIn<T, const KEEP: bool> = <Probe<T> as Choose<KEEP>>::Chosen;

/// Implements [`OrStandIn`].
pub trait Choose<const KEEP: bool> {
    /// The choice.
    type Chosen;
}

impl<T> Choose<true> for Probe<T> {
    type Chosen = T;
}

impl<T> Choose<false> for Probe<T> {
    type Chosen = StandIn<T>;
}

/// Takes the place of a key field that has no order, in a program that fails to compile for that reason.
pub struct StandIn<T>(PhantomData<T>);

#[diagnostic::do_not_recommend]
impl<T: 'static> Ordered for StandIn<T> {
    type Ref<'a> = &'a T;
    type Owned = T;

    fn lend(owned: &T) -> &T {
        owned
    }
    fn encode_ref<E: Encoder>(_: &T, _: &mut E) -> CodecResult {
        unreachable!("the table does not compile")
    }
    fn decode_owned<'a, D: Decoder<'a>>(_: &mut D) -> CodecResult<T> {
        unreachable!("the table does not compile")
    }
}

/// Every catalog contains this. Given one table only, the compiler would assume that each call means that
/// table, and report a mismatch of types where a table is missing.
pub enum NoTable {}

/// The type of a field that is `private`, or has a bare `default`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `Default`, which a bare `default` and `private` both need",
    label = "no default value",
    note = "implement `Default` for it, or give the field `default = ...`"
)]
pub trait HasDefault {
    /// The default.
    fn value() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Default> HasDefault for T {
    fn value() -> Self {
        Self::default()
    }
}

/// A table that names `Old` in `from`.
#[diagnostic::on_unimplemented(
    message = "rows of `{Old}` cannot be converted to `{Self}`",
    label = "no conversion",
    note = "implement `From<{Old}>` for `{Self}`, or `TryFrom<{Old}>` with an error that has `Display`",
    note = "`{Old}` needs `#[derive(Schema)]` too"
)]
pub trait Succeeds<Old> {
    /// The way forward from `Old`.
    const PREVIOUS: Previous;
}

#[diagnostic::do_not_recommend]
impl<Old: Schema, New: Schema + TryFrom<Old, Error: Display>> Succeeds<Old> for New {
    const PREVIOUS: Previous = Previous { descriptor: Old::DESCRIPTOR, convert: row::convert::<Old, New> };
}

/// Why the struct in a table's `from` cannot be an earlier version of it.
pub const fn previous_problem(table: &Descriptor) -> Option<&'static str> {
    let Some(Previous { descriptor: previous, .. }) = table.previous else { return None };
    if !table.name.eq_ignore_ascii_case(previous.name) {
        Some("the struct in `from` is another table; give both structs the same `#[schema(name = \"...\")]`")
    } else if previous.version >= table.version {
        Some("the struct in `from` is not older; raise this struct's `version`")
    } else {
        None
    }
}

/// Why a `raw` table could not tell where a field of this form ends.
pub const fn raw_field_problem(form: Form, is_last: bool) -> Option<&'static str> {
    match form {
        Form::Open if !is_last => Some(
            "a `raw` table has no framing, so only the last field of its key or value may vary in length; \
             merge the fields into one with `#[schema(with = module)]`",
        ),
        Form::Nested(_) | Form::Converted(_) => Some(
            "a `raw` table has no framing for this type; mark it `#[schema(with = module)]`, `json` or `postcard`",
        ),
        Form::Fixed | Form::Float | Form::Open => None,
    }
}

/// Why a key field of this form would not sort in a `raw` table.
pub const fn raw_key_problem(form: Form) -> Option<&'static str> {
    match form {
        Form::Float => Some(
            "a `raw` table stores a float's own bits, which do not sort; remove `raw`, or mark the field `#[schema(with = module)]`",
        ),
        _ => None,
    }
}

/// Why a table whose name is a constant, which the derive cannot read, may not have that name.
pub const fn name_problem(table: &Descriptor) -> Option<&'static str> {
    const LENGTH: &str =
        "a name has 1 to 200 bytes and no control characters, and so has that of an index; choose another";
    const RESERVED: &str = "this name is reserved: names that start with `_` or `sqlite_`, or contain `@`, belong to the store; choose another";
    let mut name = table.name.as_bytes();
    if name.is_empty() || name.len() > 200 {
        return Some(LENGTH);
    }
    if name[0] == b'_'
        || matches!(name.first_chunk::<7>(), Some(start) if start.eq_ignore_ascii_case(b"sqlite_"))
    {
        return Some(RESERVED);
    }
    while let [_, rest @ ..] = name {
        match name {
            [b'@', ..] => return Some(RESERVED),
            [..0x20 | 0x7f, ..] | [0xc2, ..0xa0, ..] => return Some(LENGTH),
            _ => name = rest,
        }
    }
    let mut indexes = table.indexes;
    while let [index, rest @ ..] = indexes {
        if index.name.len() > 200 {
            return Some(LENGTH);
        }
        indexes = rest;
    }
    None
}

/// Why a key of the type `K` cannot be `auto`.
pub const fn auto_problem<K: Ordered>() -> Option<&'static str> {
    if K::IS_COUNTER {
        None
    } else {
        Some("`auto` counts up; use an integer of at most 64 bits, or a newtype of one")
    }
}
