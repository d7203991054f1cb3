//! Values that several stored forms decode to, and types that share a stored form.

use std::convert::Infallible;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use schema_cdc::Sqlite;
use schema_core::prelude::*;
use schema_core::{Catalog, Error, Options};
use schema_rocks::Rocks;

use crate::site::{Backend, Site, says, sqlite3};

on_both!(each_type_of_time_has_its_own_shape);

table!(Texts: Text(name = "log") { #[schema(key)] id: u8, at: Vec<String> });
table!(Days: Day(name = "log") { #[schema(key)] id: u8, at: Vec<NaiveDate> });
table!(Locals: Local(name = "log") { #[schema(key)] id: u8, at: Vec<NaiveDateTime> });
table!(Instants: Instant(name = "log") { #[schema(key)] id: u8, at: Vec<DateTime<Utc>> });

fn each_type_of_time_has_its_own_shape<E: Backend>() {
    fn refuses<E: Backend, Old: Catalog, New: Catalog>(change: &str) {
        let site = Site::<E>::new();
        site.open::<Old>();
        let refusal = site.refusal::<New>();
        assert!(matches!(refusal, Error::ShapeChanged { .. }), "{refusal}");
        says(&refusal, change);
    }
    refuses::<E, Texts, Days>("was String, is now NaiveDate");
    refuses::<E, Days, Locals>("was NaiveDate, is now NaiveDateTime");
    refuses::<E, Locals, Instants>("was NaiveDateTime, is now DateTime<Utc>");
}

table!(Visits: Visit(name = "visits") {
    #[schema(key)] at: NaiveDateTime,
    #[schema(index)] day: Option<NaiveDate>,
    left: NaiveDateTime,
});

const NOON: &str = "2024-05-01T12:00:00.000000000";

#[test]
fn a_time_that_lookups_would_miss_is_named() {
    let (site, options) = (Site::<Sqlite>::new(), Options::default().adopt::<Visit>());
    let sql = |sql: &str| sqlite3(&site.path, sql);
    sql("CREATE TABLE visits (at TEXT PRIMARY KEY, day, `left`);
         INSERT INTO visits VALUES ('2024-05-01 12:00:00', '2024-5-1', '2024-05-01 13:00:00')");
    let refusal = || site.open_with::<Visits>(&options).unwrap_err();
    says(&refusal(), "row '2024-05-01 12:00:00' of table `visits`: field `at`");
    says(&refusal(), &format!("change it to '{NOON}'"));
    sql(&format!("UPDATE visits SET at = '{NOON}'"));
    says(&refusal(), "field `day`: lookups would miss '2024-5-1'; change it to '2024-05-01'");
    sql("UPDATE visits SET day = '2024-05-01'");
    let db = site.open_with::<Visits>(&options).unwrap();
    assert!(db.get::<Visit>(NOON.parse().unwrap()).unwrap().is_some());
    sql("UPDATE visits SET at = replace(at, 'T', ' ')");
    let read = db.scan::<Visit>().next().unwrap();
    assert!(matches!(read, Err(Error::Corrupt { .. })), "{read:?}");
}

#[allow(clippy::unnecessary_wraps, reason = "a codec's signatures")]
mod trimmed {
    use super::Infallible;

    pub fn encode(code: &str) -> Result<&[u8], Infallible> {
        Ok(code.as_bytes())
    }

    pub fn decode(bytes: &[u8]) -> Result<String, Infallible> {
        Ok(String::from_utf8_lossy(bytes).trim().into())
    }
}

table!(Codes: Code(name = "codes", raw) { #[schema(key, with = trimmed)] code: String });

#[test]
fn a_key_that_its_codec_writes_otherwise_is_named() {
    const FIX: &str = "lookups would miss x'6120'; change it to x'61'";
    let site = Site::<Sqlite>::new();
    sqlite3(&site.path, "CREATE TABLE codes (code PRIMARY KEY); INSERT INTO codes VALUES (x'6120')");
    says(&site.open_with::<Codes>(&Options::default().adopt::<Code>()).unwrap_err(), FIX);

    let site = Site::<Rocks>::new();
    let mut db = rocksdb::DB::open_default(&site.path).unwrap();
    db.create_cf("codes", &rocksdb::Options::default()).unwrap();
    db.put_cf(db.cf_handle("codes").unwrap(), "a ", "").unwrap();
    drop(db);
    says(&site.open_with::<Codes>(&Options::default().adopt::<Code>()).unwrap_err(), FIX);
}
