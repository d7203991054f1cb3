//! Fields from other crates, each behind the feature of that crate's name.

#[cfg(feature = "uuid")]
mod uuid {
    use crate::Shape;
    use crate::field::Ordered;
    use crate::field::scalars::key_part;
    use crate::field::stored_as::stored_as;

    stored_as!(uuid::Uuid, [u8; 16], Shape::Fixed(16), |id, to| id.as_bytes().encode(to), |bytes| Ok(
        Self::from_bytes(bytes)
    ));
    key_part!(uuid::Uuid, by_value);
}

#[cfg(feature = "bytes")]
mod bytes {
    use crate::Shape;
    use crate::field::Ordered;
    use crate::field::stored_as::stored_as;

    stored_as!(bytes::Bytes, Vec<u8>, Shape::Bytes, |bytes, to| u8::encode_vec(bytes, to), |bytes| Ok(
        bytes.into()
    ));

    impl Ordered for bytes::Bytes {
        crate::ordered_as_field!(by_ref);
    }
}

/// Text keeps the scale, so `1.50` reads back as `1.50`. It does not sort as the numbers do.
#[cfg(feature = "rust_decimal")]
mod rust_decimal {
    use crate::Shape;
    use crate::codec::CodecError;
    use crate::field::stored_as::stored_as;

    stored_as!(
        rust_decimal::Decimal,
        String,
        Shape::Text,
        |number, to| number.to_string().encode(to),
        |text| { Self::from_str_exact(&text).map_err(CodecError::new) }
    );
}

#[cfg(feature = "chrono")]
mod chrono {
    use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};

    use crate::Shape;
    use crate::field::Ordered;
    use crate::field::scalars::key_part;
    use crate::field::stored_as::stored_as;
    use crate::field::times::{parse, write_date, write_date_time};

    stored_as!(NaiveDate, String, Shape::Date, |day, to| write_date(*day, to), |text| parse(&text));
    stored_as!(NaiveDateTime, String, Shape::DateTime, |at, to| write_date_time(*at, "", to), |text| parse(
        &text
    ));
    stored_as!(
        DateTime<Utc>,
        String,
        Shape::UtcDateTime,
        |at, to| write_date_time(at.naive_utc(), "Z", to),
        |text| parse(&text)
    );
    key_part!(NaiveDate, by_value);
    key_part!(NaiveDateTime, by_value);
    key_part!(DateTime<Utc>, by_value);
}

#[cfg(feature = "jiff")]
mod jiff {
    use jiff::Timestamp;
    use jiff::civil::{Date, DateTime};
    use jiff::tz::Offset;

    use crate::Shape;
    use crate::codec::{CodecError, CodecResult, Encoder};
    use crate::field::Ordered;
    use crate::field::scalars::key_part;
    use crate::field::stored_as::stored_as;
    use crate::field::times::{Nanos, parse_date, parse_date_time, parse_instant};

    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

    // A `Timestamp` ends a day before a `DateTime` does, so civil times do not pass through one.
    fn nanos(at: DateTime) -> Nanos {
        Nanos(at.duration_since(EPOCH).as_nanos())
    }

    fn civil(nanos: Nanos) -> CodecResult<DateTime> {
        EPOCH.checked_add(jiff::SignedDuration::from_nanos_i128(nanos.0)).map_err(CodecError::new)
    }

    fn write_date(day: Date, to: &mut impl Encoder) -> CodecResult {
        nanos(day.into()).write_date(to)
    }

    stored_as!(Date, String, Shape::Date, |day, to| write_date(*day, to), |text| {
        civil(parse_date(&text)?).map(DateTime::date)
    });
    stored_as!(DateTime, String, Shape::DateTime, |at, to| nanos(*at).write_date_time(to), |text| {
        civil(parse_date_time(&text)?)
    });
    stored_as!(
        Timestamp,
        String,
        Shape::UtcDateTime,
        |at, to| Nanos(at.as_nanosecond()).write_instant(to),
        |text| { Offset::UTC.to_timestamp(civil(parse_instant(&text)?)?).map_err(CodecError::new) }
    );
    key_part!(Date, by_value);
    key_part!(DateTime, by_value);
    key_part!(Timestamp, by_value);
}

#[cfg(feature = "time")]
mod time {
    use time::{Date, OffsetDateTime, PrimitiveDateTime, UtcDateTime};

    use crate::Shape;
    use crate::codec::{CodecError, CodecResult};
    use crate::field::Ordered;
    use crate::field::scalars::key_part;
    use crate::field::stored_as::stored_as;
    use crate::field::times::{Nanos, parse_date, parse_date_time, parse_instant};

    fn nanos(at: PrimitiveDateTime) -> Nanos {
        Nanos(at.as_utc().unix_timestamp_nanos())
    }

    fn utc(nanos: Nanos) -> CodecResult<UtcDateTime> {
        UtcDateTime::from_unix_timestamp_nanos(nanos.0).map_err(CodecError::new)
    }

    stored_as!(Date, String, Shape::Date, |day, to| nanos(day.midnight()).write_date(to), |text| {
        utc(parse_date(&text)?).map(UtcDateTime::date)
    });
    stored_as!(PrimitiveDateTime, String, Shape::DateTime, |at, to| nanos(*at).write_date_time(to), |text| {
        utc(parse_date_time(&text)?).map(|at| Self::new(at.date(), at.time()))
    });
    stored_as!(
        UtcDateTime,
        String,
        Shape::UtcDateTime,
        |at, to| Nanos(at.unix_timestamp_nanos()).write_instant(to),
        |text| utc(parse_instant(&text)?)
    );
    stored_as!(
        OffsetDateTime,
        String,
        Shape::UtcDateTime,
        |at, to| Nanos(at.unix_timestamp_nanos()).write_instant(to),
        |text| utc(parse_instant(&text)?).map(Self::from)
    );
    key_part!(Date, by_value);
    key_part!(PrimitiveDateTime, by_value);
    key_part!(UtcDateTime, by_value);
    key_part!(OffsetDateTime, by_value);
}
