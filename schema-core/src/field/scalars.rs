//! Numbers, `bool` and text.

use super::{Field, Form, Ordered};
use crate::Shape;
use crate::codec::{CodecError, CodecResult, Decoder, Encoder};

macro_rules! integer {
    ($method:ident $shape:ident $ty:ty, $bits:literal $(, $extra:item)*) => {
        impl Field for $ty {
            const FORM: Form = Form::Fixed;

            fn shape() -> CodecResult<Shape> {
                Ok(Shape::$shape($bits))
            }
            #[inline]
            fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
                to.$method((*self).into(), $bits);
                Ok(())
            }
            #[inline]
            fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                Self::try_from(from.$method($bits)?).map_err(CodecError::new)
            }
            $($extra)*
        }
        impl Ordered for $ty {
            const IS_COUNTER: bool = $bits <= 64;
            $crate::ordered_as_field!(by_value);
        }
    };
}

/// Lets a [`Field`] be part of a key, passed as `$pass` says.
macro_rules! key_part {
    ($ty:ty, $pass:ident $(, $($generics:tt)*)?) => {
        impl$(<$($generics)*>)? Ordered for $ty {
            $crate::ordered_as_field!($pass);
        }
    };
}
pub(super) use key_part;

integer!(uint Uint u8, 8,
    const VEC_FORM: Form = Form::Open;,
    fn vec_shape() -> CodecResult<Shape> {
        Ok(Shape::Bytes)
    },
    #[inline]
    fn encode_vec<E: Encoder>(items: &[Self], to: &mut E) -> CodecResult {
        to.bytes(items);
        Ok(())
    },
    #[inline]
    fn decode_vec<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Vec<Self>> {
        from.bytes().map(<[u8]>::to_vec)
    },
    const ARRAY_FORM: Form = Form::Fixed;,
    fn array_shape(len: usize) -> CodecResult<Shape> {
        Ok(Shape::Fixed(len))
    },
    #[inline]
    fn encode_array<E: Encoder>(items: &[Self], to: &mut E) -> CodecResult {
        to.fixed(items);
        Ok(())
    },
    #[inline]
    fn decode_array<'a, D: Decoder<'a>, const N: usize>(from: &mut D) -> CodecResult<[Self; N]> {
        from.fixed(N)?.try_into().map_err(CodecError::new)
    }
);
integer!(uint Uint u16, 16);
integer!(uint Uint u32, 32);
integer!(uint Uint u64, 64);
integer!(uint Uint u128, 128);
integer!(int Int i8, 8);
integer!(int Int i16, 16);
integer!(int Int i32, 32);
integer!(int Int i64, 64);
integer!(int Int i128, 128);

macro_rules! plain {
    ($ty:ident, $shape:expr, $form:expr) => {
        impl Field for $ty {
            const FORM: Form = $form;

            fn shape() -> CodecResult<Shape> {
                Ok($shape)
            }
            #[inline]
            fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
                to.$ty(*self);
                Ok(())
            }
            #[inline]
            fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                from.$ty()
            }
        }
    };
}

plain!(bool, Shape::Bool, Form::Fixed);
plain!(f32, Shape::Float(32), Form::Float);
plain!(f64, Shape::Float(64), Form::Float);
key_part!(bool, by_value);
key_part!(f32, by_value);
key_part!(f64, by_value);

impl Field for String {
    const FORM: Form = Form::Open;

    fn shape() -> CodecResult<Shape> {
        Ok(Shape::Text)
    }
    #[inline]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        to.text(self.as_bytes());
        Ok(())
    }
    #[inline]
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        from.str().map(str::to_owned)
    }
}
