//! How the agent's and `verify`'s time and memory grow. Two sizes cannot agree, so each run checks itself.

use anyhow::{Context, Result};
use schema_workload::Outcome;

use super::process::finish;
use super::route::{Route, Way};
use super::source::{Kind, Write, inserts};
use super::{line, pick, queue};
use crate::Config;
use crate::measure::{Median, describe, interleave, table};
use crate::report::{Table, Target, Unit};

fn peaks(medians: &[Median]) -> Result<(f64, f64)> {
    medians[0].peak_bytes.zip(medians[1].peak_bytes).context("peak memory needs Linux")
}

/// Both backlogs update the rows of one table of 100,000. Memory hardly varies, so there is one round.
pub fn backlog(config: &Config) -> Result<Vec<Table>> {
    const ROWS: u64 = 100_000;
    let mut growth = Table::new("peak memory", "a backlog of 100,000", Target::AtMost(1.2));
    let mut limit = Table::new("peak memory", "50 MB", Target::AtMost(1.0));
    let (broker, sizes) = (queue::start_broker()?, [pick(config, 300_000, 10_000_000), ROWS]);
    let routes = [
        ("SQLite to SQLite", Kind::Sqlite, Way::Sqlite),
        ("SQLite to RabbitMQ", Kind::Sqlite, Way::Through(&broker)),
        ("RocksDB to SQLite", Kind::Rocks, Way::Sqlite),
    ];
    for (what, kind, way) in routes.into_iter().filter(|(what, ..)| config.wants(what)) {
        let medians = interleave(config, 2, 1, |at, _| {
            let route = Route::new(kind, way, table(config, 50, ROWS))?;
            route.source.write(inserts(0..ROWS))?;
            let (consumer, route) = (route.consumer()?, route.started()?);
            let updates = (1..sizes[at]).map(|turn| Write::Put { at: turn % ROWS, edition: 1 + turn / ROWS });
            route.source.write(updates.chain(inserts(ROWS..ROWS + 1)))?;
            let outcome = finish(&mut route.agent(true)?, 1)?;
            route.drain(consumer, ROWS)?;
            route.check().map(|_| outcome)
        })?;
        let ((most, least), rows) = (peaks(&medians)?, describe(table(config, 50, sizes[0])));
        growth.lines.push(line(what, &rows, Unit::Bytes, most, least));
        limit.lines.push(line(what, &rows, Unit::Bytes, most, 50e6));
    }
    Ok(vec![growth, limit])
}

/// A first snapshot into a SQLite sink, and `verify` against that.
pub fn tenfold(config: &Config) -> Result<Vec<Table>> {
    let mut time = Table::new("time", "a tenth of the rows", Target::AtMost(12.0));
    // The target leaves the cache out, and a quick run's smaller table does not fill the sink's.
    let target = pick(config, Target::Report, Target::AtMost(1.2));
    let mut memory = Table::new("peak memory", "a tenth of the rows", target);
    let large = pick(config, 200_000, 3_000_000);
    let kinds = [("sqlite", Kind::Sqlite), ("rocks", Kind::Rocks)];
    for (backend, kind) in kinds.into_iter().filter(|(backend, _)| config.wants(backend)) {
        let mut routes = Vec::new();
        for rows in [large, large / 10] {
            let route = routes.push_mut(Route::new(kind, Way::Sqlite, table(config, 50, rows))?);
            route.source.write(inserts(0..rows))?;
        }
        // A sink that knows nothing of the node gets a snapshot.
        let snapshot = |route: &Route<'_>| -> Result<Outcome> {
            std::fs::File::create(route.sink())?;
            let outcome = finish(&mut route.agent(true)?, 1)?;
            route.check().map(|_| outcome)
        };
        // The first run also prunes the log of the inserts, and is not counted.
        routes.iter().try_for_each(|route| finish(&mut route.agent(true)?, 1).map(drop))?;
        let snapshots = interleave(config, 2, 3, |at, _| snapshot(&routes[at]))?;
        let verifications = interleave(config, 2, 3, |at, _| finish(&mut routes[at].verifier()?, 1))?;
        for (step, medians) in [("snapshot", snapshots), ("verify", verifications)] {
            let (what, rows) = (format!("{step}, {backend}"), describe(table(config, 50, large)));
            let (most, least) = peaks(&medians)?;
            time.lines.push(line(&what, &rows, Unit::Seconds, medians[0].seconds, medians[1].seconds));
            memory.lines.push(line(&what, &rows, Unit::Bytes, most, least));
        }
    }
    Ok(vec![time, memory])
}
