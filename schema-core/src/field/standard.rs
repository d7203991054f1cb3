//! The standard library's plain types, each stored as a simpler field.

use std::collections::VecDeque;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::scalars::key_part;
use super::stored_as::stored_as;
use super::times::{Nanos, parse_instant};
use super::{Borrowed, Field, Form, Ordered};
use crate::Shape;
use crate::codec::{CodecError, CodecResult, Decoder, Encoder, PackedEncoder};

/// Sizes are stored with 64 bits, so that a file reads alike on every machine.
macro_rules! sizes {
    ($($ty:ty as $stored:ty),*) => {$(
        stored_as!(
            $ty,
            $stored,
            <$stored>::shape()?,
            |size, to| <$stored>::try_from(*size).map_err(CodecError::new)?.encode(to),
            |size| size.try_into().map_err(CodecError::new)
        );
        key_part!($ty, by_value);
    )*};
}

sizes!(usize as u64, isize as i64);

macro_rules! non_zero {
    ($($ty:ty)*) => {$(
        stored_as!(NonZero<$ty>, $ty, <$ty>::shape()?, |number, to| number.get().encode(to), |number| {
            Self::new(number).ok_or_else(|| CodecError::new("a `NonZero` cannot be 0"))
        });
        key_part!(NonZero<$ty>, by_value);
    )*};
}

non_zero!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

stored_as!(
    char,
    String,
    Shape::Text,
    |letter, to| Borrowed::encode(&&*letter.encode_utf8(&mut [0; 4]), to),
    |text| { text.parse().map_err(CodecError::new) }
);
key_part!(char, by_value);

fn duration(nanos: u128) -> CodecResult<Duration> {
    if nanos > Duration::MAX.as_nanos() {
        return Err(CodecError::new(format_args!("{nanos} nanoseconds are too many for a `Duration`")));
    }
    Ok(Duration::from_nanos_u128(nanos))
}

stored_as!(Duration, u128, Shape::Uint(128), |span, to| span.as_nanos().encode(to), duration);
key_part!(Duration, by_value);

fn since_1970(at: SystemTime) -> Nanos {
    Nanos(match at.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    })
}

fn system_time(Nanos(nanos): Nanos) -> CodecResult<SystemTime> {
    let distance = duration(nanos.unsigned_abs())?;
    let at = if nanos < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) };
    at.ok_or_else(|| CodecError::new("this system's `SystemTime` cannot hold the time"))
}

stored_as!(SystemTime, String, Shape::UtcDateTime, |at, to| since_1970(*at).write_instant(to), |text| {
    system_time(parse_instant(&text)?)
});
key_part!(SystemTime, by_value);

fn path_text(path: &std::path::Path) -> CodecResult<&str> {
    path.to_str().ok_or_else(|| {
        CodecError::new(format_args!(
            "the path {} is not UTF-8; store its bytes as `Vec<u8>`",
            path.display()
        ))
    })
}

// Paths compare by their components, which their text does not, so they are not keys.
stored_as!(PathBuf, String, Shape::Text, |path, to| Borrowed::encode(&path_text(path)?, to), |text| Ok(
    text.into()
));

macro_rules! text_pointers {
    ($($ty:ty),*) => {$(
        stored_as!($ty, String, Shape::Text, |text, to| Borrowed::encode(&&**text, to), |text| Ok(text.into()));

        impl Ordered for $ty {
            type Ref<'a> = &'a str;
            type Owned = Self;

            fn lend(owned: &Self) -> &str {
                owned
            }
            fn encode_ref<E: Encoder>(text: &str, to: &mut E) -> CodecResult {
                Borrowed::encode(&text, to)
            }
            fn decode_owned<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                from.str().map(Self::from)
            }
        }
    )*};
}

text_pointers!(Box<str>, Arc<str>);

#[diagnostic::do_not_recommend]
impl<T: Field> Field for Arc<T> {
    const FORM: Form = T::FORM;

    fn shape() -> CodecResult<Shape> {
        T::shape()
    }
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        T::encode(self, to)
    }
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        T::decode(from).map(Self::new)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Field> Field for VecDeque<T> {
    const FORM: Form = T::VEC_FORM;

    fn shape() -> CodecResult<Shape> {
        T::vec_shape()
    }
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        // Only a list of `u8` has this form. It is stored as bytes, which are written in one piece.
        if let Form::Open = T::VEC_FORM {
            let mut bytes = Vec::with_capacity(self.len());
            self.iter().try_for_each(|byte| byte.encode(&mut PackedEncoder(&mut bytes)))?;
            return u8::encode_vec(&bytes, to);
        }
        to.count(self.len());
        self.iter().try_for_each(|item| item.encode(to))
    }
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        T::decode_vec(from).map(Self::from)
    }
}
