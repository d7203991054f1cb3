//! The time for each event of a backlog, from starting the agent until the sink has all and the log is pruned.

use anyhow::Result;
use schema_workload::{Data, Outcome, timed};

use super::process::Running;
use super::route::{Route, Way};
use super::source::{Kind, mixed};
use super::{line, pick, queue};
use crate::Config;
use crate::measure::{describe, interleave, table};
use crate::report::{Table, Target, Unit};

pub fn brokered(config: &Config) -> Result<Vec<Table>> {
    let broker = queue::start_broker()?;
    let way = Way::Through(&broker);
    let report =
        Table::new("schema-cdc", "a JSON message for each event", Target::Faster { mean: 10.0, each: None });
    let events = pick(config, [40_000, 6_000, 200], [200_000, 30_000, 1_000]);
    compare(config, report, events, way, &[("SQLite to SQLite", Kind::Sqlite, way)])
}

pub fn direct(config: &Config) -> Result<Vec<Table>> {
    let ours = [
        ("SQLite to SQLite", Kind::Sqlite, Way::Sqlite),
        ("SQLite to JSON Lines", Kind::Sqlite, Way::JsonLines),
        ("RocksDB to SQLite", Kind::Rocks, Way::Sqlite),
        ("RocksDB to JSON Lines", Kind::Rocks, Way::JsonLines),
    ];
    let report = Table::new("our agent", "a JSON outbox copied to SQLite by hand", Target::Report);
    compare(config, report, pick(config, [40_000, 6_000, 200], [200_000, 30_000, 1_000]), Way::Sqlite, &ours)
}

/// This shows the sink's own work and round trips. It says nothing of a real cluster's speed.
pub fn couchbase(config: &Config) -> Result<Vec<Table>> {
    let mut report = Table::new("a stand-in Couchbase server", "a SQLite sink", Target::Report);
    for row_bytes in [50, 1 << 10] {
        let data = table(config, row_bytes, pick(config, 5_000, 30_000));
        let medians = interleave(config, 2, 3, |at, _| {
            let server = schema_test_servers::couchbase::Server::start()?;
            super::route::collection(&server);
            deliver(Kind::Sqlite, [Way::Couchbase(&server), Way::Sqlite][at], data)
        })?;
        let (ours, theirs) = (medians[0].seconds, medians[1].seconds);
        report.lines.push(line("from SQLite", &describe(data), Unit::Seconds, ours, theirs));
    }
    Ok(vec![report])
}

/// `events` has a number for each row size, and `way` is the recipe's.
fn compare(
    config: &Config,
    mut report: Table,
    events: [u64; 3],
    way: Way<'_>,
    ours: &[(&str, Kind, Way<'_>)],
) -> Result<Vec<Table>> {
    for (row_bytes, events) in [50, 1 << 10, 64 << 10].into_iter().zip(events) {
        let data = table(config, row_bytes, events);
        let is_wanted = |(what, ..): &&(&str, _, _)| config.wants(&format!("{what} | {}", describe(data)));
        let wanted: Vec<_> = ours.iter().filter(is_wanted).collect();
        if wanted.is_empty() {
            continue;
        }
        let medians = interleave(config, wanted.len() + 1, 3, |at, _| match wanted.get(at) {
            Some((_, kind, way)) => deliver(*kind, *way, data),
            None => deliver(Kind::Recipe, way, data),
        })?;
        for ((what, ..), ours) in wanted.iter().zip(&medians) {
            let theirs = medians[wanted.len()].seconds;
            report.lines.push(line(what, &describe(data), Unit::Seconds, ours.seconds, theirs));
        }
    }
    Ok(vec![report])
}

fn deliver(kind: Kind, way: Way<'_>, data: Data) -> Result<Outcome> {
    let route = Route::new(kind, way, data)?.started()?;
    let consumer = route.consumer()?;
    route.source.write(mixed(data.rows))?;
    let outcome = timed(data.rows, || {
        Running::start(route.agent(true)?)?.wait()?;
        route.drain(consumer, data.rows / 2).map(|()| 0)
    })?;
    Ok(Outcome { checksum: route.check()?, ..outcome })
}
