//! Fields from other crates, each behind the feature of that crate's name.

/// Stores `$ty` as the field `$stored`. A type that cannot read every such field needs a `$shape` of its own.
#[cfg(any(feature = "uuid", feature = "chrono", feature = "bytes"))]
macro_rules! stored_as {
    ($ty:ty, $stored:ty, $shape:expr, $write:expr, $read:expr) => {
        #[diagnostic::do_not_recommend]
        impl $crate::Field for $ty {
            const FORM: $crate::field::Form = <$stored>::FORM;

            fn shape() -> CodecResult<$crate::Shape> {
                Ok($shape)
            }
            fn encode<E: $crate::codec::Encoder>(&self, to: &mut E) -> CodecResult {
                let write: fn(&Self, &mut E) -> CodecResult = $write;
                write(self, to)
            }
            fn decode<'a, D: $crate::codec::Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                let read: fn($stored) -> CodecResult<Self> = $read;
                read(<$stored>::decode(from)?)
            }
        }
    };
}

#[cfg(feature = "uuid")]
mod uuid {
    use crate::Shape;
    use crate::codec::CodecResult;
    use crate::field::scalars::key_part;
    use crate::field::{KeyPart, Ordered};

    stored_as!(uuid::Uuid, [u8; 16], Shape::Fixed(16), |id, to| id.as_bytes().encode(to), |bytes| Ok(
        Self::from_bytes(bytes)
    ));
    key_part!(uuid::Uuid, by_value);
}

#[cfg(feature = "bytes")]
mod bytes {
    use crate::Shape;
    use crate::codec::CodecResult;
    use crate::field::{KeyPart, Ordered};

    stored_as!(bytes::Bytes, Vec<u8>, Shape::Bytes, |bytes, to| u8::encode_vec(bytes, to), |bytes| Ok(
        bytes.into()
    ));

    impl KeyPart for bytes::Bytes {}
    impl Ordered for bytes::Bytes {
        crate::ordered_as_field!(by_ref);
    }
}

/// Times are text of fixed width, which sorts in order and which SQLite's date functions read.
#[cfg(feature = "chrono")]
mod chrono {
    use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike, Utc};

    use crate::codec::{CodecError, CodecResult, Encoder};
    use crate::field::scalars::key_part;
    use crate::field::{KeyPart, Ordered};
    use crate::{Field, Shape};

    fn date(date: NaiveDate) -> CodecResult<String> {
        if (0..=9999).contains(&date.year()) {
            Ok(date.to_string())
        } else {
            Err(CodecError::new(format_args!("{date} is outside the years 0 to 9999; store it with `json`")))
        }
    }

    fn date_time(at: NaiveDateTime, zone: &str, to: &mut impl Encoder) -> CodecResult {
        if at.nanosecond() >= 1_000_000_000 && at.second() != 59 {
            return Err(CodecError::new("a leap second that does not follow second 59 has no text form"));
        }
        format!("{}T{}{zone}", date(at.date())?, at.format("%H:%M:%S%.9f")).encode(to)
    }

    fn parse<T: std::str::FromStr<Err = chrono::ParseError>>(text: &str) -> CodecResult<T> {
        text.replacen(' ', "T", 1).parse().map_err(CodecError::new)
    }

    stored_as!(NaiveDate, String, Shape::Date, |day, to| date(*day)?.encode(to), |text| parse(&text));
    stored_as!(NaiveDateTime, String, Shape::DateTime, |at, to| date_time(*at, "", to), |text| parse(&text));
    stored_as!(
        DateTime<Utc>,
        String,
        Shape::UtcDateTime,
        |at, to| date_time(at.naive_utc(), "Z", to),
        |text| parse(&text)
    );
    key_part!(NaiveDate, by_value);
    key_part!(NaiveDateTime, by_value);
    key_part!(DateTime<Utc>, by_value);
}
