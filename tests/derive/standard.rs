//! The standard library's types, and those of `time`, `jiff` and `rust_decimal`.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rust_decimal::Decimal;
use schema_cdc::SqliteStore;
use schema_core::Error;
use schema_core::prelude::*;

use crate::{Outcome, drain, query};

/// Declares a test that these ascending values are kept, and sorted as keys.
macro_rules! ascending {
    ($($name:ident: $ty:ty = $values:expr;)*) => {$(
        mod $name {
            use super::*;

            #[derive(Schema, Debug, PartialEq)]
            struct Pair {
                #[schema(key)]
                key: $ty,
                value: $ty,
            }

            catalog!(Pairs { Pair });

            on_both! {
                fn reads_back_in_order(db: Pairs) {
                    let rows = $values.map(|key: $ty| Pair { value: Clone::clone(&key), key });
                    assert!(rows.is_sorted_by(|a, b| a.key < b.key));
                    rows.iter().rev().try_for_each(|row| db.put(row))?;
                    assert_eq!(db.scan::<Pair>().collect::<Result<Vec<_>, _>>()?, rows);
                    assert_eq!(db.get::<Pair>(rows[1].key())?.as_ref(), Some(&rows[1]));
                    Ok(())
                }
            }
        }
    )*};
}

const NANO: Duration = Duration::from_nanos(1);
const YEAR_0: Duration = Duration::from_hours(719_528 * 24);
const YEAR_10_000: Duration = Duration::from_hours(2_932_897 * 24);

fn instants() -> [SystemTime; 4] {
    [UNIX_EPOCH - YEAR_0, UNIX_EPOCH - NANO, UNIX_EPOCH, UNIX_EPOCH + YEAR_10_000 - NANO]
}

fn time_utc(at: SystemTime) -> time::UtcDateTime {
    let nanos = match at.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    };
    time::UtcDateTime::from_unix_timestamp_nanos(nanos).unwrap()
}

ascending! {
    sizes: usize = [0, 256, usize::MAX];
    signed_sizes: isize = [isize::MIN, -1, isize::MAX];
    non_zero: NonZero<i32> = [-1, 1, i32::MAX].map(|number| NonZero::new(number).unwrap());
    letters: char = ['\0', 'a', 'é', '\u{ffff}', char::MAX];
    shared_text: Arc<str> = ["", "a", "a\0", "b"].map(Arc::from);
    boxed_text: Box<str> = ["", "a", "b"].map(Box::from);
    durations: Duration = [Duration::ZERO, NANO, YEAR_0, Duration::MAX];
    system_times: SystemTime = instants();
    v4: Ipv4Addr = [[9, 0, 0, 255], [10, 0, 0, 0], [255; 4]].map(Ipv4Addr::from);
    v6: Ipv6Addr = [1, 256, u128::MAX].map(Ipv6Addr::from);
    time_instants: time::UtcDateTime = instants().map(time_utc);
    time_offsets: time::OffsetDateTime = instants().map(|at| time_utc(at).into());
    time_civil: time::PrimitiveDateTime = instants().map(time_utc).map(|at| at.date().with_time(at.time()));
    time_dates: time::Date = instants().map(|at| time_utc(at).date());
    jiff_instants: jiff::Timestamp = ["0000-01-01T00:00Z", "1969-12-31T23:59:59.5Z", "9999-12-30T00:00Z"].map(|text| text.parse().unwrap());
    jiff_civil: jiff::civil::DateTime = ["0000-01-01T00:00", "1969-12-31T23:59:59.5", "9999-12-31T23:59:59.999999999"].map(|text| text.parse().unwrap());
    jiff_dates: jiff::civil::Date = ["0000-01-01", "2024-02-29", "9999-12-31"].map(|text| text.parse().unwrap());
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
struct Mixed {
    #[schema(key)]
    id: u8,
    at: SystemTime,
    local: time::OffsetDateTime,
    stamp: jiff::Timestamp,
    wait: Duration,
    count: NonZero<u8>,
    letter: char,
    path: PathBuf,
    price: Decimal,
    ips: Vec<IpAddr>,
    socket: SocketAddr,
    scoped: SocketAddr,
    shared: Arc<(u8, String)>,
    bytes: VecDeque<u8>,
    numbers: VecDeque<u16>,
}

catalog!(App { Mixed });

/// A queue whose items lie in two pieces.
fn wrapped<T>([first, second]: [T; 2]) -> VecDeque<T> {
    let mut queue = VecDeque::with_capacity(4);
    queue.push_back(second);
    queue.push_front(first);
    assert_eq!(queue.as_slices().1.len(), 1);
    queue
}

fn mixed() -> Mixed {
    let at = UNIX_EPOCH + Duration::new(1_714_564_800, 5);
    Mixed {
        id: 1,
        at,
        local: time_utc(at).to_offset(time::UtcOffset::from_hms(2, 0, 0).unwrap()),
        stamp: jiff::Timestamp::new(1_714_564_800, 5).unwrap(),
        wait: Duration::from_secs(2),
        count: NonZero::<u8>::MIN,
        letter: 'é',
        path: "a/b.txt".into(),
        price: Decimal::new(150, 2),
        ips: vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        socket: (Ipv4Addr::LOCALHOST, 80).into(),
        scoped: SocketAddrV6::new(Ipv6Addr::LOCALHOST, 80, 7, 9).into(),
        shared: Arc::new((1, "a".into())),
        bytes: wrapped([200, 1]),
        numbers: wrapped([300, 1]),
    }
}

on_both! {
    fn values_read_back_from_the_table_and_the_log(db: App) {
        let mut cursor = db.changes().cursor("test")?;
        drain(&mut cursor)?;
        db.put(&mixed())?;
        let read = db.get::<Mixed>(1)?.ok_or("no row")?;
        assert_eq!((read.price.scale(), read.local.offset()), (2, time::UtcOffset::UTC));
        assert_eq!(read, mixed());
        assert_eq!(drain(&mut cursor)?[0].typed()?.and_then(|change| change.after), Some(mixed()));
        Ok(())
    }

    fn a_value_with_no_stored_form_is_refused(db: App) {
        let far = Duration::from_secs(1 << 60);
        let times = [UNIX_EPOCH + YEAR_10_000, UNIX_EPOCH - YEAR_0 - NANO, UNIX_EPOCH + far];
        let mut rows = Vec::from(times.map(|at| (Mixed { at, ..mixed() }, "years 0 to 9999")));
        rows.push((Mixed { stamp: jiff::Timestamp::MIN, ..mixed() }, "years 0 to 9999"));
        #[cfg(unix)]
        {
            let name: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(vec![0xff]);
            rows.push((Mixed { path: name.into(), ..mixed() }, "not UTF-8"));
        }
        for (row, cause) in rows {
            let error = db.put(&row).unwrap_err();
            assert!(matches!(&error, Error::Unstorable { reason, .. } if reason.contains(cause)), "{error}");
        }
        assert_eq!(db.scan::<Mixed>().next().transpose()?, None);
        Ok(())
    }
}

#[test]
fn a_sql_client_sees_plain_values_and_its_bad_ones_are_corrupt() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    let db = SqliteStore::<App>::open(&path)?;
    db.put(&mixed())?;
    for (column, literal) in [
        ("at", "'2024-05-01T12:00:00.000000005Z'"),
        ("local", "'2024-05-01T12:00:00.000000005Z'"),
        ("stamp", "'2024-05-01T12:00:00.000000005Z'"),
        ("wait", "2000000000"),
        ("price", "'1.50'"),
        ("socket", r#"'{"V4":{"ip":"fwAAAQ==","port":80}}'"#),
        ("bytes", "X'C801'"),
        ("numbers", "'[300,1]'"),
    ] {
        assert_eq!(query(&path, &format!("SELECT quote({column}) FROM mixed"))?, [literal]);
    }
    for change in [
        "count = 0",
        "letter = 'ab'",
        "price = 'cheap'",
        "wait = x'ffffffffffffffffffffffffffffffff'",
        "at = '2016-12-31T23:59:60Z'",
        "stamp = '9999-12-31T23:59:59Z'",
        "stamp = '+200000-01-01T00:00:00Z'",
        "local = '+200000-01-01T00:00:00Z'",
    ] {
        db.put(&mixed())?;
        rusqlite::Connection::open(&path)?.execute(&format!("UPDATE mixed SET {change}"), [])?;
        assert!(matches!(db.get::<Mixed>(1), Err(Error::Corrupt { .. })), "{change}");
    }
    Ok(())
}
