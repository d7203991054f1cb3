//! Every built-in type as a value: read back, captured, nested in JSON, and as a SQL client sees it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bytes::Bytes;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use schema_core::codec::Encoder;
use schema_core::{Error, prelude::*};
use uuid::Uuid;

use crate::{Outcome, drain, query};

/// The parts that a value writes, with floats as their bits, which tell NaNs apart.
struct Parts(Vec<String>);

macro_rules! record {
    ($($method:ident($value:ident: $ty:ty $(, $ignored:ty)?) $shown:expr;)*) => {$(
        fn $method(&mut self, $value: $ty $(, _: $ignored)?) {
            self.0.push(format!("{:?}", $shown));
        }
    )*};
}

impl Encoder for Parts {
    record! {
        bool(it: bool) it; uint(it: u128, u8) it; int(it: i128, u8) it;
        f32(it: f32) it.to_bits(); f64(it: f64) it.to_bits();
        text(it: &[u8]) it; bytes(it: &[u8]) it; fixed(it: &[u8]) it;
        option(it: bool) it; count(it: usize) it; variant(it: u32, &str) it;
    }
}

fn bits(value: &impl Field) -> Outcome<Vec<String>> {
    let mut parts = Parts(Vec::new());
    value.encode(&mut parts)?;
    Ok(parts.0)
}

/// For each type, its values and the SQL literal of each. `Debug` judges equality apart from the codecs.
macro_rules! round_trips {
    ($($name:ident: $ty:ty { $($value:expr => $sql:expr),* $(,)? })*) => {$(
        mod $name {
            use super::*;

            #[derive(Schema, Debug)]
            #[schema(name = "t", cdc)]
            struct Holder {
                #[schema(key)]
                id: u32,
                value: $ty,
                optional: Option<$ty>,
                nested: (Vec<$ty>, Option<$ty>),
            }

            catalog!(App { Holder });

            fn rows() -> Vec<Holder> {
                let makers: &[fn() -> $ty] = &[$(|| $value),*];
                let row = |(id, make): (u32, &fn() -> $ty)| {
                    Holder { id, value: make(), optional: Some(make()), nested: (vec![make()], Some(make())) }
                };
                (0..).zip(makers).map(row).collect()
            }

            fn assert_same(found: &[Holder]) -> Outcome {
                assert_eq!(format!("{found:?}"), format!("{:?}", rows()));
                for (found, row) in found.iter().zip(rows()) {
                    assert_eq!(bits(&found.value)?, bits(&row.value)?);
                    assert_eq!(bits(&found.optional)?, bits(&row.optional)?);
                    assert_eq!(bits(&found.nested)?, bits(&row.nested)?);
                }
                Ok(())
            }

            on_both! {
                fn reads_back_and_is_captured(db: App) {
                    let mut cursor = db.changes().cursor("test")?;
                    drain(&mut cursor)?;
                    db.transaction(|tx| rows().iter().try_for_each(|row| tx.put(row)))?;
                    assert_same(&db.scan::<Holder>().collect::<Result<Vec<_>, _>>()?)?;
                    let mut captured = Vec::new();
                    for event in drain(&mut cursor)? {
                        captured.extend(event.typed::<Holder>()?.and_then(|change| change.after));
                    }
                    assert_same(&captured)
                }
            }

            #[test]
            fn as_sql_sees_it() -> Outcome {
                let folder = tempfile::tempdir()?;
                let path = folder.path().join("app.db");
                let db = schema_cdc::SqliteStore::<App>::open(&path)?;
                db.transaction(|tx| rows().iter().try_for_each(|row| tx.put(row)))?;
                // `quote` stops at a NUL, and its digits for a float differ between releases.
                let literal = "SELECT CASE WHEN typeof(value) = 'real' THEN 'real ' || printf('%.3g', value)
                    WHEN typeof(value) = 'text' AND instr(value, char(0)) THEN 'text ' || hex(value)
                    ELSE quote(value) END FROM t ORDER BY id";
                assert_eq!(query(&path, literal)?, [$($sql),*]);
                assert_eq!(query(&path, "SELECT nested FROM t WHERE NOT json_valid(nested)")?, [""; 0]);
                Ok(())
            }
        }
    )*};
}

#[derive(Field, Debug)]
enum Level {
    Low,
    #[schema(rename = "null")]
    Null,
}

#[derive(Field, Debug)]
enum Figure {
    Dot,
    Circle(f64),
    Line(i8, i8),
    Label { text: Option<String> },
    Maybe(Option<u8>),
}

#[derive(Field, Debug)]
struct Metres(u32);

#[derive(Field, Debug)]
struct Point {
    x: i16,
    #[schema(rename = "height")]
    y: Metres,
}

fn time<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

round_trips! {
    boolean: bool { false => "0", true => "1" }
    uint8: u8 { 0 => "0", u8::MAX => "255" }
    uint16: u16 { 0 => "0", u16::MAX => "65535" }
    uint32: u32 { 0 => "0", u32::MAX => "4294967295" }
    uint64: u64 {
        (1 << 63) - 1 => "9223372036854775807", 1 << 63 => "X'8000000000000000'", u64::MAX => "X'FFFFFFFFFFFFFFFF'",
    }
    uint128: u128 {
        7 => "7", 1 << 63 => "X'00000000000000008000000000000000'", u128::MAX => "X'FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF'",
    }
    int8: i8 { i8::MIN => "-128", i8::MAX => "127" }
    int16: i16 { i16::MIN => "-32768", i16::MAX => "32767" }
    int32: i32 { i32::MIN => "-2147483648", i32::MAX => "2147483647" }
    int64: i64 { i64::MIN => "-9223372036854775808", i64::MAX => "9223372036854775807" }
    int128: i128 {
        i128::MIN => "X'00000000000000000000000000000000'",
        1 => "X'80000000000000000000000000000001'",
        i128::MAX => "X'FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF'",
    }
    float32: f32 {
        0.1 => "real 0.1", f32::MAX => "real 3.4e+38", f32::from_bits(1) => "real 1.4e-45",
        f32::NEG_INFINITY => "real -Inf", -0.0 => "X'8000000000000000'", f32::from_bits(0xffc0_0001) => "X'FFC00001'",
    }
    float64: f64 {
        0.0 => "real 0", 2.0 => "real 2", 0.1 + 0.2 => "real 0.3", f64::MIN => "real -1.8e+308",
        f64::from_bits(1) => "real 4.94e-324", f64::INFINITY => "real Inf", -0.0 => "X'8000000000000000'",
        f64::from_bits(0x7ff8_0000_0000_0001) => "X'7FF8000000000001'",
    }
    text: String {
        String::new() => "''", "007".into() => "'007'", "l'\u{e9}t\u{e9} \"\\".into() => "'l''\u{e9}t\u{e9} \"\\'",
        "a\0b".into() => "text 610062",
    }
    byte_vec: Vec<u8> { vec![] => "X''", vec![0, 255] => "X'00FF'" }
    byte_array: [u8; 2] { [0, 255] => "X'00FF'" }
    boxed: Box<String> { Box::new("a".into()) => "'a'" }
    option: Option<String> { None => "NULL", Some(String::new()) => "''", Some("null".into()) => "'null'" }
    nested_options: Option<Option<Option<u8>>> {
        None => "NULL", Some(None) => "'[null]'", Some(Some(None)) => "'[[null]]'", Some(Some(Some(1))) => "'[[1]]'",
    }
    list: Vec<Option<Vec<u8>>> { vec![] => "'[]'", vec![None, Some(vec![1, 2])] => r#"'[null,"AQI="]'"# }
    tuple: (u128, f64, (bool,)) { (1 << 64, f64::INFINITY, (true,)) => r#"'["18446744073709551616","Infinity",[true]]'"# }
    set: BTreeSet<i8> { [1, -1].into() => "'[-1,1]'" }
    text_map: BTreeMap<String, u8> { [].into() => "'{}'", [("b".into(), 1), ("\0".into(), 2)].into() => r#"'{"\u0000":2,"b":1}'"# }
    other_map: BTreeMap<(u8, bool), String> { [((1, true), "a".into())].into() => r#"'[[[1,true],"a"]]'"# }
    unit_enum: Level { Level::Low => "'Low'", Level::Null => "'null'" }
    data_enum: Figure {
        Figure::Dot => "'Dot'", Figure::Circle(-0.0) => r#"'{"Circle":-0.0}'"#, Figure::Line(-1, 1) => r#"'{"Line":[-1,1]}'"#,
        Figure::Label { text: None } => r#"'{"Label":{"text":null}}'"#, Figure::Maybe(None) => r#"'{"Maybe":null}'"#,
    }
    newtype: Metres { Metres(3) => "3" }
    structure: Point { Point { x: -1, y: Metres(2) } => r#"'{"x":-1,"height":2}'"# }
    id: Uuid { Uuid::from_u128(1) => "X'00000000000000000000000000000001'" }
    shared_bytes: Bytes { Bytes::new() => "X''", Bytes::from_static(b"\0a") => "X'0061'" }
    date: NaiveDate { time("0000-01-01") => "'0000-01-01'", time("9999-12-31") => "'9999-12-31'" }
    date_time: NaiveDateTime { time("2016-12-31T23:59:60.5") => "'2016-12-31T23:59:60.500000000'" }
    instant: DateTime<Utc> { time("1969-12-31T23:59:59.000000001Z") => "'1969-12-31T23:59:59.000000001Z'" }
}

#[derive(Schema, Debug, PartialEq, Default)]
struct Misc {
    #[schema(key)]
    id: u8,
    map: HashMap<String, u32>,
    set: HashSet<u32>,
    day: Option<NaiveDate>,
}

catalog!(Miscellany { Misc });

fn hashed() -> Misc {
    Misc { map: (0..50).map(|n| (n.to_string(), n)).collect(), set: (0..50).collect(), ..Misc::default() }
}

#[test]
fn equal_hashed_collections_have_equal_bytes() -> Outcome {
    assert_eq!((bits(&hashed().map)?, bits(&hashed().set)?), (bits(&hashed().map)?, bits(&hashed().set)?));
    Ok(())
}

on_both! {
    fn hashed_collections_read_back(db: Miscellany) {
        db.put(&hashed())?;
        assert_eq!(db.get::<Misc>(0)?, Some(hashed()));
        Ok(())
    }

    fn a_date_that_would_not_sort_is_refused(db: Miscellany) {
        for day in [NaiveDate::MIN, NaiveDate::MAX] {
            let refused = db.put(&Misc { day: Some(day), ..Misc::default() });
            assert!(matches!(refused, Err(Error::Unstorable { reason, .. }) if reason.contains("0 to 9999")));
        }
        assert_eq!(db.get::<Misc>(0)?, None);
        Ok(())
    }
}
