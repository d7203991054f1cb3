//! Three edge nodes, one of them RocksDB, converge in one central SQLite file.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use schema_cdc::SqliteStore;
use schema_cdc::capture::{self, Capture, Selection};
use schema_cdc::relay::{Agent, Control, Endpoint, Finding, Patience, verify};
use schema_core::changes::Log;
use schema_core::prelude::*;
use schema_rocks::RocksStore;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Schema)]
#[schema(name = "readings", cdc)]
struct Reading {
    #[schema(key)]
    id: u32,
    sensor: String,
    celsius: f64,
}

catalog!(Edge { Reading });

fn record(db: &impl Store<Catalog = Edge>, count: u32) -> Result {
    let mut batch = db.batch();
    for id in 0..count {
        batch.put(&ReadingRef { id, sensor: "boiler", celsius: f64::from(id % 40) })?;
    }
    batch.delete_range::<Reading>(..10)?;
    Ok(db.write(batch)?)
}

/// Delivers a node's log, then compares its table with the central one.
fn mirror<L: Log>(
    node: &str,
    what: &str,
    log: impl Fn() -> schema_core::Result<L>,
    central: &Endpoint,
) -> Result {
    let patience = Duration::from_secs(30);
    Agent::new(log()?, node, "central", central.destination(None)?)?.run(&Control::once(patience))?;
    let patience = Patience { answer: patience, standstill: Duration::ZERO };
    match verify(&mut log()?, &mut *central.existing()?, node, |_| true, patience, |_, _| {})?["readings"]
        .clone()
    {
        Finding::Equal { rows, .. } => println!("  {node} ({what}): {rows} rows, verified equal"),
        other => return Err(format!("{node} is not mirrored: {other:?}").into()),
    }
    Ok(())
}

fn plain_file(path: &Path) -> Result {
    let application = Connection::open(path)?;
    application.execute_batch("CREATE TABLE readings (id INTEGER PRIMARY KEY, sensor TEXT, celsius REAL)")?;
    capture::enable(path, &Selection::default())?;
    Ok(application.execute_batch(
        "INSERT INTO readings (sensor, celsius) VALUES ('door', 18.5), ('roof', -2), ('hall', 21)",
    )?)
}

fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let [rocks, sqlite, plain, central] =
        ["edge-1", "edge-2.db", "edge-3.db", "central.db"].map(|name| folder.path().join(name));
    let (rocks, sqlite) = (RocksStore::<Edge>::open(rocks)?, SqliteStore::<Edge>::open(sqlite)?);
    record(&rocks, 1010)?;
    record(&sqlite, 510)?;
    plain_file(&plain)?;

    println!("fleet: three nodes into central.db");
    let sink = Endpoint::Sqlite(central.clone());
    mirror("edge-1", "RocksDB store", || rocks.changes().log(), &sink)?;
    mirror("edge-2", "SQLite store", || sqlite.changes().log(), &sink)?;
    mirror("edge-3", "plain SQLite file", || Capture::open(&plain), &sink)?;
    let query = "SELECT count(*), count(DISTINCT _node) FROM readings";
    let (rows, nodes): (u32, u32) = Connection::open(central)?.query_row(query, [], |row| row.try_into())?;
    println!("  {query} -> {rows}, {nodes}");
    Ok(())
}
