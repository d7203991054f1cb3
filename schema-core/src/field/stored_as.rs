//! Fields that are stored as another field is.

/// Stores `$ty` as the field `$stored`. A type that cannot read every such field needs a `$shape` of its own.
macro_rules! stored_as {
    ($ty:ty, $stored:ty, $shape:expr, $write:expr, $read:expr) => {
        #[diagnostic::do_not_recommend]
        impl $crate::Field for $ty {
            const FORM: $crate::field::Form = <$stored as $crate::Field>::FORM;

            fn shape() -> $crate::codec::CodecResult<$crate::Shape> {
                Ok($shape)
            }
            fn encode<E: $crate::codec::Encoder>(&self, to: &mut E) -> $crate::codec::CodecResult {
                let write: fn(&Self, &mut E) -> $crate::codec::CodecResult = $write;
                write(self, to)
            }
            fn decode<'a, D: $crate::codec::Decoder<'a>>(from: &mut D) -> $crate::codec::CodecResult<Self> {
                let read: fn($stored) -> $crate::codec::CodecResult<Self> = $read;
                read(<$stored as $crate::Field>::decode(from)?)
            }
        }
    };
}

pub(super) use stored_as;
