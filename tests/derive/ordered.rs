//! Every ordered type in a key, in an index, and in an index that may be `None`.

use std::cmp::Reverse;

use bytes::Bytes;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use schema_core::{Error, prelude::*};
use uuid::Uuid;

/// For each type, how a call takes it, and values in their stored order.
macro_rules! sorts {
    ($($name:ident: $ty:ty, |$it:ident| $pass:expr, $values:expr;)*) => {$(
        mod $name {
            use super::*;

            #[derive(Schema, Debug, Clone, PartialEq)]
            struct Keyed {
                #[schema(key)]
                key: $ty,
                // Shows that the first field ends where it should.
                #[schema(key)]
                rank: u8,
            }

            #[derive(Schema, Debug, Clone, PartialEq)]
            struct Indexed {
                #[schema(key)]
                rank: u8,
                #[schema(unique)]
                value: $ty,
                #[schema(index)]
                optional: Option<$ty>,
            }

            catalog!(App { Keyed, Indexed });

            /// Ranks fall as the values rise.
            fn ranked() -> impl Iterator<Item = (u8, $ty)> {
                (0..=u8::MAX).rev().zip($values)
            }

            on_both! {
                fn as_a_key(db: App) {
                    let rows: Vec<_> = ranked().map(|(rank, key)| Keyed { key, rank }).collect();
                    db.transaction(|tx| rows.iter().rev().try_for_each(|row| tx.insert(row)))?;
                    assert_eq!(db.scan::<Keyed>().collect::<Result<Vec<_>, _>>()?, rows);
                    let keys = db.scan::<Keyed>().keys().collect::<Result<Vec<_>, _>>()?;
                    assert_eq!(keys, ranked().map(|(rank, key)| (key, rank)).collect::<Vec<_>>());
                    for (at, row) in rows.iter().enumerate() {
                        let $it = &row.key;
                        assert_eq!(db.get::<Keyed>(($pass, row.rank))?.as_ref(), Some(row));
                        assert_eq!(db.scan::<Keyed>().range(..=($pass,)).collect::<Result<Vec<_>, _>>()?, rows[..=at]);
                    }
                    Ok(())
                }

                fn in_an_index(db: App) {
                    let values = ranked().zip(ranked().enumerate());
                    let rows: Vec<_> = values
                        .map(|((rank, value), (at, (_, again)))| Indexed { rank, value, optional: (at > 0).then_some(again) })
                        .collect();
                    db.transaction(|tx| rows.iter().rev().try_for_each(|row| tx.insert(row)))?;
                    assert_eq!(db.index(Indexed::BY_VALUE).collect::<Result<Vec<_>, _>>()?, rows);
                    assert_eq!(db.index(Indexed::BY_OPTIONAL).collect::<Result<Vec<_>, _>>()?, rows);
                    for (at, row) in rows.iter().enumerate() {
                        let $it = &row.value;
                        assert_eq!(db.find(Indexed::BY_VALUE, $pass)?.as_ref(), Some(row));
                        let equal = db.index(Indexed::BY_OPTIONAL).equals((at > 0).then_some($pass));
                        assert_eq!(equal.collect::<Result<Vec<_>, _>>()?, rows[at..=at]);
                        let twin = db.put(&Indexed { rank: 0, ..row.clone() });
                        assert!(matches!(twin, Err(Error::UniqueViolation { .. })), "{twin:?}");
                    }
                    Ok(())
                }
            }
        }
    )*};
}

#[derive(Field, Debug, Clone, Copy, PartialEq)]
struct Offset(i32);

#[derive(Field, Debug, Clone, PartialEq)]
struct Name(String);

/// Neither the order of declaration nor that of the Rust names is the stored one.
#[derive(Field, Debug, Clone, Copy, PartialEq)]
enum Stage {
    Open,
    #[schema(rename = "Shut")]
    Closed,
    Draft,
}

#[derive(Field, Debug, Clone, PartialEq)]
struct Host(#[schema(with = crate::codecs::octets)] std::net::Ipv4Addr);

const TEXTS: [&str; 8] = ["", "\0", "\0\0", "B", "a", "a\0", "a\u{1}", "\u{10ffff}"];
const BYTES: [&[u8]; 6] = [&[], &[0], &[0, 1], &[0, 255], &[255], &[255, 255]];

fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>, const N: usize>(texts: [&str; N]) -> [T; N] {
    texts.map(|text| text.parse().unwrap())
}

sorts! {
    boolean: bool, |it| *it, [false, true];
    uint8: u8, |it| *it, [0, 128, u8::MAX];
    uint16: u16, |it| *it, [0, 255, 256, u16::MAX];
    uint32: u32, |it| *it, [0, 255, 256, u32::MAX];
    uint64: u64, |it| *it, [0, (1 << 63) - 1, 1 << 63, u64::MAX];
    uint128: u128, |it| *it, [0, (1 << 63) - 1, 1 << 63, 1 << 64, u128::MAX];
    int8: i8, |it| *it, [i8::MIN, -1, 0, i8::MAX];
    int16: i16, |it| *it, [i16::MIN, -1, 0, i16::MAX];
    int32: i32, |it| *it, [i32::MIN, -1, 0, i32::MAX];
    int64: i64, |it| *it, [i64::MIN, -1, 0, i64::MAX];
    int128: i128, |it| *it, [i128::MIN, -(1 << 64), -1, 0, 1 << 64, i128::MAX];
    text: String, |it| it.as_str(), TEXTS.map(String::from);
    byte_vec: Vec<u8>, |it| it.as_slice(), BYTES.map(Vec::from);
    byte_array: [u8; 2], |it| it, [[0, 0], [0, 255], [1, 0], [255, 255]];
    integer_newtype: Offset, |it| *it, [-1, 0, 1].map(Offset);
    text_newtype: Name, |it| it, TEXTS.map(|text| Name(text.into()));
    unit_enum: Stage, |it| *it, [Stage::Draft, Stage::Open, Stage::Closed];
    with_newtype: Host, |it| it, parsed(["0.0.0.0", "9.0.0.255", "10.0.0.0"]).map(Host);
    float: f32, |it| *it, [f32::NEG_INFINITY, -1.0, 0.0, 0.1];
    descending: Reverse<i64>, |it| *it, [i64::MAX, 0, -1].map(Reverse);
    descending_array: Reverse<[u8; 1]>, |it| Reverse(&it.0), [[255], [1], [0]].map(Reverse);
    list: Vec<u16>, |it| it.as_slice(), [vec![], vec![0], vec![0, 9], vec![2], vec![10]];
    pair: (i8, Option<bool>), |it| it, [(-1, Some(true)), (0, None), (0, Some(false))];
    address: std::net::SocketAddr, |it| *it, parsed(["9.0.0.1:80", "10.0.0.1:9", "10.0.0.1:80", "[::1]:1"]);
    id: Uuid, |it| *it, [0, 255, 256, u128::MAX].map(Uuid::from_u128);
    shared_bytes: Bytes, |it| it, BYTES.map(Bytes::from_static);
    date: NaiveDate, |it| *it, parsed(["0000-01-01", "0999-12-31", "1970-01-01", "9999-12-31"]);
    date_time: NaiveDateTime, |it| *it, parsed(["2016-12-31T23:59:59", "2016-12-31T23:59:60", "2017-01-01T00:00:00"]);
    instant: DateTime<Utc>, |it| *it, parsed(["1969-12-31T23:59:59Z", "1970-01-01T00:00:00Z", "1970-01-01T00:00:00.1Z"]);
}
