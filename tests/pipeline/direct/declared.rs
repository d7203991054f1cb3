//! Tables with nested keys, computed indexes, expiry or a single row, from both stores to the sinks.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schema_cdc::SqliteStore;
use schema_cdc::relay::{Agent, Control, Endpoint, Finding, Patience, verify};
use schema_core::prelude::*;
use schema_rocks::RocksStore;

use crate::support::{Site, connect};

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[derive(Field, Clone)]
enum Owner {
    Account(u8),
    Shared,
}

#[derive(Schema)]
#[schema(name = "coins", cdc, index(name = "by_word", of = String, with = Self::words))]
struct Coin {
    #[schema(key)]
    owner: Owner,
    #[schema(key)]
    balance: Reverse<u32>,
    #[schema(key)]
    label: Option<String>,
    #[schema(key)]
    weight: f64,
    #[schema(expires)]
    until: Option<SystemTime>,
    memo: String,
}

impl Coin {
    fn words(&self) -> Vec<String> {
        self.memo.split(' ').map(String::from).collect()
    }
}

#[derive(Schema)]
#[schema(name = "progress", cdc, singleton)]
struct Progress {
    height: u32,
}

catalog!(Edge { Coin, Progress });

fn coin(owner: Owner, label: Option<&str>, memo: &str) -> Coin {
    let label = label.map(String::from);
    Coin { owner, balance: Reverse(5), label, weight: 1.5, until: None, memo: memo.into() }
}

/// Delivers the log to each sink, and finds both tables equal there.
fn deliver(db: &impl Store, site: &Site) -> Outcome {
    let answer = Duration::from_secs(30);
    let sinks = [
        ("sqlite", Endpoint::Sqlite(site.path("central.db"))),
        ("lines", Endpoint::Jsonl(site.path("changes.jsonl"))),
    ];
    for (cursor, sink) in sinks {
        Agent::new(db.changes().log()?, "edge", cursor, sink.destination(None)?)?
            .run(&Control::once(answer))?;
        let patience = Patience { answer, standstill: Duration::ZERO };
        let findings =
            verify(&mut db.changes().log()?, &mut *sink.existing()?, "edge", |_| true, patience, |_, _| {})?;
        for table in ["coins", "progress"] {
            assert!(matches!(findings[table], Finding::Equal { .. }), "{cursor}: {findings:?}");
        }
    }
    Ok(())
}

fn central(site: &Site) -> rusqlite::Result<Vec<String>> {
    let select = "SELECT concat_ws(' | ', owner, balance, label, weight, memo) FROM coins
                  UNION ALL SELECT 'height ' || height FROM progress ORDER BY 1";
    connect(&site.path("central.db")).prepare(select)?.query_map([], |row| row.get(0))?.collect()
}

fn keys_arrive_decoded_in_snapshots_and_changes(db: &impl Store<Catalog = Edge>, site: &Site) -> Outcome {
    db.put(&coin(Owner::Shared, None, "first"))?;
    db.put(&coin(Owner::Shared, Some("null"), "goes"))?;
    db.put(&Progress { height: 1 })?;
    deliver(db, site)?;
    let first = [r#"Shared | 5 | "null" | 1.5 | goes"#, "Shared | 5 | null | 1.5 | first", "height 1"];
    assert_eq!(central(site)?, first);

    db.put(&coin(Owner::Shared, None, "changed twice"))?;
    db.delete::<Coin>(coin(Owner::Shared, Some("null"), "").key())?;
    db.put(&coin(Owner::Account(7), Some("a"), "new"))?;
    db.put(&Coin { until: Some(UNIX_EPOCH), ..coin(Owner::Account(8), None, "expired") })?;
    db.purge::<Coin>()?;
    db.update::<Progress>((), |progress| progress.height += 1)?;
    deliver(db, site)?;
    let then =
        ["Shared | 5 | null | 1.5 | changed twice", "height 2", r#"{"Account":7} | 5 | "a" | 1.5 | new"#];
    assert_eq!(central(site)?, then);
    Ok(())
}

#[test]
fn from_rocksdb() -> Outcome {
    let site = Site::new();
    keys_arrive_decoded_in_snapshots_and_changes(&RocksStore::open(site.path("store"))?, &site)
}

#[test]
fn from_sqlite() -> Outcome {
    let site = Site::new();
    keys_arrive_decoded_in_snapshots_and_changes(&SqliteStore::open(site.path("store.db"))?, &site)
}
