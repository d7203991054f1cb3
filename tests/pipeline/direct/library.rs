//! The agent as a library, inside the program that has a RocksDB store open.

use std::sync::atomic::Ordering;

use schema_cdc::relay::{Agent, Control, Endpoint};
use schema_core::prelude::*;
use schema_rocks::RocksStore;

use super::*;

#[derive(Schema)]
#[schema(name = "readings", cdc)]
struct Reading {
    #[schema(key)]
    id: u32,
    sensor: String,
    #[schema(private, default)]
    secret: String,
}

catalog!(Edge { Reading });

fn put(db: &RocksStore<Edge>, ids: std::ops::Range<u32>, sensor: &str) {
    let mut batch = db.batch();
    ids.for_each(|id| batch.put(&ReadingRef { id, sensor, secret: "hidden" }).unwrap());
    db.write(batch).unwrap();
}

fn is_mirrored(db: &RocksStore<Edge>, site: &Site) -> Result<(), String> {
    let wanted: Vec<_> = db.scan::<Reading>().map(Result::unwrap).map(|row| (row.id, row.sensor)).collect();
    let found: rusqlite::Result<Vec<(u32, String)>> = connect(&site.path("central.db"))
        .prepare("SELECT id, sensor FROM readings WHERE _node = 'rocks' ORDER BY id")
        .and_then(|mut select| select.query_map([], |row| row.try_into())?.collect());
    ensure(found.as_ref() == Ok(&wanted), format_args!("{found:?} against {wanted:?}"))
}

/// Runs `work` beside a live agent, and stops that cleanly.
fn with_agent(db: &RocksStore<Edge>, site: &Site, work: impl FnOnce()) {
    let central = Endpoint::Sqlite(site.path("central.db")).destination(None).unwrap();
    let mut agent = Agent::new(db.changes().log().unwrap(), "rocks", "central", central).unwrap().replace();
    let control = Control::forever();
    let stop = control.stop_flag();
    let running = std::thread::spawn(move || agent.run(&control));
    work();
    eventually(|| is_mirrored(db, site));
    stop.store(true, Ordering::Relaxed);
    assert_eq!(running.join().unwrap(), Ok(()));
}

#[test]
fn a_rocksdb_store_is_mirrored_live_and_restored_from_a_checkpoint() {
    let site = Site::new();
    let db = RocksStore::<Edge>::open(site.path("store")).unwrap();
    put(&db, 0..50, "before");
    with_agent(&db, &site, || {
        eventually(|| is_mirrored(&db, &site));
        db.checkpoint(site.path("checkpoint")).unwrap();
        put(&db, 40..80, "lost in the restore");
        db.delete_range::<Reading>(..10).unwrap();
    });
    assert_eq!(db.changes().backlog().unwrap(), [("central".to_owned(), 0)]);
    let secrets = "SELECT count(*) FROM pragma_table_info('readings') WHERE name = 'secret'";
    assert_eq!(number(&site, "central.db", secrets), 0);

    let restored = RocksStore::<Edge>::open(site.path("checkpoint")).unwrap();
    put(&restored, 100..200, "past the old position");
    with_agent(&restored, &site, || assert!(restored.delete::<Reading>(20).is_ok()));
}
