//! Defaults that SQL has trouble spelling.

#![allow(clippy::option_option, reason = "one of the awkward kinds")]

use std::collections::BTreeMap;

use schema_cdc::Sqlite;
use schema_core::prelude::*;

use crate::capture::replay;
use crate::site::{Backend, Site, all, rows, sqlite3};

on_both!(old_rows_read_every_default_exactly);

#[derive(Field, Debug, Clone, PartialEq)]
enum Mode {
    Off,
    On(f64),
}

table!(Bare: Plain(name = "odd", cdc) { #[schema(key)] id: u8 });

/// The table with a field for each line, and what `sqlite3` quotes its default as.
macro_rules! odd {
    ($($field:ident: $type:ty = $default:expr => $quoted:literal,)*) => {
        table!(Odds: Odd(name = "odd", cdc, version = 2, index(name = "by_large", fields(large, nul))) {
            #[schema(key)] id: u8,
            $(#[schema(since = 2, default = $default)] $field: $type,)*
        });

        fn odd(id: u8) -> Odd {
            Odd { id, $($field: $default,)* }
        }

        const QUOTED: &[(&str, &str)] = &[$((stringify!($field), $quoted),)*];
    };
}

odd! {
    nan: f64 = f64::NAN => "X'7FF8000000000000'",
    short_nan: f32 = f32::NAN => "X'7FC00000'",
    minus_zero: f64 = -0.0 => "X'8000000000000000'",
    whole: f64 = 3.0 => "3.0",
    tenth: f64 = -0.1 => "-0.1",
    short: f32 = 0.1 => "real",
    pi: f64 = std::f64::consts::PI => "real",
    most: f64 = f64::MAX => "real",
    least: f64 = 5e-324 => "real",
    infinite: f64 = f64::NEG_INFINITY => "real",
    nul: String = "a\0'b".into() => "text",
    quotes: String = "it's \"1\"; --".into() => "'it''s \"1\"; --'",
    digits: String = "007".into() => "'007'",
    empty: Vec<u8> = Vec::new() => "X''",
    large: u64 = u64::MAX => "X'FFFFFFFFFFFFFFFF'",
    lowest: i64 = i64::MIN => "-9223372036854775808",
    wide: i128 = -1 => "X'7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF'",
    flag: bool = true => "1",
    nothing: Option<u8> = None => "NULL",
    inner: Option<Option<u8>> = Some(None) => "'[null]'",
    unit: Mode = Mode::Off => "'Off'",
    nested: BTreeMap<String, Mode> = [("\0".into(), Mode::On(-0.0))].into() => r#"'{"\u0000":{"On":-0.0}}'"#,
}

/// `Debug` tells `-0.0` from `0.0`, and NaN equals itself there.
#[track_caller]
fn assert_defaults(found: &[Odd], ids: &[u8]) {
    assert_eq!(format!("{found:?}"), format!("{:?}", ids.iter().map(|id| odd(*id)).collect::<Vec<_>>()));
}

fn old_rows_read_every_default_exactly<E: Backend>() {
    let site = Site::<E>::with::<Bare, _>(&[Plain { id: 1 }]);
    let db = site.open::<Odds>();
    db.put(&odd(2)).unwrap();
    assert_defaults(&rows(&db), &[1, 2]);
    assert_defaults(&all(db.index(Odd::BY_LARGE).equals((u64::MAX, "a\0'b"))), &[1, 2]);
    assert_defaults(&replay(&db, Vec::new()).0, &[1, 2]);
}

#[test]
fn the_system_sqlite_sees_the_same_defaults() {
    let site = Site::<Sqlite>::with::<Bare, _>(&[Plain { id: 1 }, Plain { id: 2 }]);
    let db = site.open::<Odds>();
    db.put(&odd(3)).unwrap();
    replay::<Odd>(&db, Vec::new());
    for (field, quoted) in QUOTED {
        let show = if ["real", "text"].contains(quoted) { "typeof" } else { "quote" };
        let select = format!(
            "SELECT count(DISTINCT `{field}`) < 2, group_concat(DISTINCT {show}(`{field}`)) FROM odd"
        );
        assert_eq!(sqlite3(&site.path, &select), format!("1|{quoted}"), "{field}");
    }
    // Both statements store the defaults as that SQLite parses them.
    let write =
        "UPDATE odd SET flag = 1 WHERE id = 2; INSERT INTO odd (id) VALUES (4); PRAGMA integrity_check";
    assert_eq!(sqlite3(&site.path, write), "ok");
    assert_defaults(&rows(&db), &[1, 2, 3, 4]);
    assert_defaults(&replay(&db, Vec::new()).0, &[2, 4]);
}
