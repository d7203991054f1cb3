//! The stored form of dates and times, whichever library they come from.
//!
//! It is text of fixed width, which sorts in order and which SQLite's date functions read.

use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike, Utc};

use crate::codec::{CodecError, CodecResult, Encoder};

const NANOS_PER_SECOND: u32 = 1_000_000_000;

/// Nanoseconds since 1970, in UTC or in no zone. Each library's types convert to this and back.
#[derive(Clone, Copy)]
pub(super) struct Nanos(pub i128);

impl Nanos {
    fn of(at: NaiveDateTime) -> CodecResult<Self> {
        if at.nanosecond() >= NANOS_PER_SECOND {
            return Err(CodecError::new(format_args!("{at} is a leap second, which this type cannot hold")));
        }
        let seconds = i128::from(at.and_utc().timestamp());
        Ok(Self(seconds * i128::from(NANOS_PER_SECOND) + i128::from(at.nanosecond())))
    }

    fn civil(self) -> CodecResult<NaiveDateTime> {
        let seconds = i64::try_from(self.0.div_euclid(NANOS_PER_SECOND.into())).ok();
        let nanos = u32::try_from(self.0.rem_euclid(NANOS_PER_SECOND.into())).ok();
        let at = seconds.zip(nanos).and_then(|(seconds, nanos)| DateTime::from_timestamp(seconds, nanos));
        at.map(|at| at.naive_utc()).ok_or_else(|| out_of_range("the time"))
    }

    pub(super) fn write_instant(self, to: &mut impl Encoder) -> CodecResult {
        write_date_time(self.civil()?, "Z", to)
    }

    #[cfg(any(feature = "jiff", feature = "time"))]
    pub(super) fn write_date_time(self, to: &mut impl Encoder) -> CodecResult {
        write_date_time(self.civil()?, "", to)
    }

    #[cfg(any(feature = "jiff", feature = "time"))]
    pub(super) fn write_date(self, to: &mut impl Encoder) -> CodecResult {
        write_date(self.civil()?.date(), to)
    }
}

fn out_of_range(what: impl std::fmt::Display) -> CodecError {
    CodecError::new(format_args!("{what} is outside the years 0 to 9999; store it with `json`"))
}

fn date_text(date: NaiveDate) -> CodecResult<String> {
    if (0..=9999).contains(&date.year()) { Ok(date.to_string()) } else { Err(out_of_range(date)) }
}

#[cfg(any(feature = "chrono", feature = "jiff", feature = "time"))]
pub(super) fn write_date(date: NaiveDate, to: &mut impl Encoder) -> CodecResult {
    to.text(date_text(date)?.as_bytes());
    Ok(())
}

pub(super) fn write_date_time(at: NaiveDateTime, zone: &str, to: &mut impl Encoder) -> CodecResult {
    if at.nanosecond() >= NANOS_PER_SECOND && at.second() != 59 {
        return Err(CodecError::new("a leap second that does not follow second 59 has no text form"));
    }
    to.text(format!("{}T{}{zone}", date_text(at.date())?, at.format("%H:%M:%S%.9f")).as_bytes());
    Ok(())
}

/// Also reads a space before the time, as SQLite's functions write it.
pub(super) fn parse<T: FromStr<Err = chrono::ParseError>>(text: &str) -> CodecResult<T> {
    text.replacen(' ', "T", 1).parse().map_err(CodecError::new)
}

pub(super) fn parse_instant(text: &str) -> CodecResult<Nanos> {
    Nanos::of(parse::<DateTime<Utc>>(text)?.naive_utc())
}

#[cfg(any(feature = "jiff", feature = "time"))]
pub(super) fn parse_date_time(text: &str) -> CodecResult<Nanos> {
    Nanos::of(parse(text)?)
}

#[cfg(any(feature = "jiff", feature = "time"))]
pub(super) fn parse_date(text: &str) -> CodecResult<Nanos> {
    Nanos::of(parse::<NaiveDate>(text)?.into())
}
