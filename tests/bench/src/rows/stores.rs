//! The stores' calls.

use std::process::Command;

use anyhow::Result;
use schema_workload::{Call, Data, Read};

use crate::Config;
use crate::measure::{Baseline, Contest, Timed, all_tables, small_tables};
use crate::report::{Table, Target};
use crate::subjects::by_hand_rocks;

// Reads come first, while every contestant's table is as it was filled.
const MAIN: &[Timed] = &[
    ("get, cold", Call::GetCold, 2_000),
    ("get, hot", Call::GetHot, 10_000),
    ("get, absent", Call::GetAbsent, 10_000),
    ("multi_get of 100", Call::MultiGet(100), 5_000),
    ("scan", Call::Scan(Read::Rows, 10_000), 30_000),
    ("batch of 1,000", Call::Put(1000), 3_000),
    ("put from 8 threads", Call::PutFromThreads(8), 240),
];

const OTHER: &[Timed] = &[
    ("view", Call::View, 5_000),
    ("contains", Call::Contains, 5_000),
    ("snapshot and 10 gets", Call::SnapshotGet(10), 5_000),
    ("scan, reversed", Call::Scan(Read::Reversed, 10_000), 20_000),
    ("scan of views", Call::Scan(Read::Views, 10_000), 30_000),
    ("scan of keys", Call::Scan(Read::Keys, 10_000), 30_000),
    ("scan of 10", Call::Scan(Read::Rows, 10), 10_000),
    ("latest at or before", Call::LatestAtOrBefore, 2_000),
    ("put", Call::Put(1), 100),
    ("batch of 1,000 inserts", Call::Insert(1000), 3_000),
    ("transaction of 100", Call::Transaction(100), 1_000),
    ("batch of 100 deletes", Call::Delete(100), 1_000),
    ("delete_range of 100", Call::DeleteRange(100), 1_000),
];

/// With no sync to wait for, what each call adds is plain to see.
const BUFFERED: &[Timed] = &[
    ("put, buffered", Call::Put(1), 500),
    ("insert, buffered", Call::Insert(1), 500),
    ("transaction of 1, buffered", Call::Transaction(1), 500),
    ("delete, buffered", Call::Delete(1), 500),
    ("put and flush, buffered", Call::PutAndFlush, 50),
];

const UPKEEP: &[Timed] = &[
    ("stats", Call::Stats, 1),
    ("open and get", Call::Open, 1),
    ("checkpoint", Call::Checkpoint, 1),
    ("compact", Call::Compact, 100),
];

const INDEXED: &[Timed] = &[
    ("find by unique index", Call::Find, 5_000),
    ("index equals", Call::IndexEquals, 5_000),
    ("index range of 100", Call::IndexRange(10), 5_000),
    ("indexed batch of 1,000 inserts", Call::Insert(1000), 1_000),
    ("indexed batch of 1,000 puts", Call::Put(1000), 1_000),
    ("indexed insert", Call::Insert(1), 50),
];

pub fn rocks(config: &Config) -> Result<Vec<Table>> {
    let (rockbound, template) = (crate::program("rockbound-bench")?, crate::scratch()?);
    let mut tuned = Command::new(&rockbound);
    tuned.arg(template.path()).arg(by_hand_rocks::save_options(template.path())?.to_string());
    let baselines = [
        Baseline {
            label: "rockbound, its defaults",
            command: Command::new(rockbound),
            target: Target::Faster { mean: 2.5, each: Some(1.0) },
        },
        Baseline {
            label: "rockbound, our options",
            command: tuned,
            target: Target::Faster { mean: 1.3, each: None },
        },
        Baseline::named("hand-written rocksdb", "by-hand-rocks", Target::AtMost(1.05))?,
    ];
    Contest { ours: "rocks", tables: all_tables(config), is_synced: true, calls: MAIN }
        .against(config, baselines)
}

pub fn rocks_calls(config: &Config) -> Result<Vec<Table>> {
    let baseline = || Baseline::named("hand-written rocksdb", "by-hand-rocks", Target::Report);
    every_call(config, "rocks", OTHER, baseline)
}

pub fn sqlite(config: &Config) -> Result<Vec<Table>> {
    let mut tables = every_call(config, "sqlite", &[MAIN, OTHER].concat(), || rusqlite("by-hand-sqlite"))?;
    // Filling an index in no order is slow once it outgrows SQLite's cache.
    let capped = |data: Data| Data { rows: data.rows.min(1_000_000), ..data };
    let indexed = all_tables(config).into_iter().map(capped).collect();
    let contest = Contest { ours: "sqlite-indexed", tables: indexed, is_synced: true, calls: INDEXED };
    tables.extend(contest.against(config, [rusqlite("by-hand-sqlite-indexed")?])?);
    Ok(tables)
}

/// The baseline keeps its `INTEGER PRIMARY KEY`, as its author would by casting.
pub fn sqlite_u64(config: &Config) -> Result<Vec<Table>> {
    let contest = Contest { ours: "sqlite-u64", tables: all_tables(config), is_synced: true, calls: MAIN };
    contest.against(config, [rusqlite("by-hand-sqlite")?])
}

pub fn indexes(config: &Config) -> Result<Vec<Table>> {
    let baseline = Baseline::named("native_db", "native-db", Target::Faster { mean: 2.0, each: None })?;
    let contest =
        Contest { ours: "rocks-indexed", tables: all_tables(config), is_synced: true, calls: INDEXED };
    contest.against(config, [baseline])
}

/// How far apart two runs of the same code come out, and so how many lines miss by chance.
pub fn noise(config: &Config) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for (ours, target) in [("by-hand-rocks", 1.05), ("by-hand-sqlite", 1.1)] {
        let contest = Contest { ours, tables: small_tables(config), is_synced: true, calls: MAIN };
        tables.extend(contest.against(config, [Baseline::named("itself", ours, Target::AtMost(target))?])?);
    }
    Ok(tables)
}

fn rusqlite(name: &str) -> Result<Baseline> {
    Baseline::named("hand-written rusqlite", name, Target::AtMost(1.1))
}

/// `calls`, then those that need a store of their own, as one table.
fn every_call(
    config: &Config,
    ours: &str,
    calls: &[Timed],
    baseline: impl Fn() -> Result<Baseline>,
) -> Result<Vec<Table>> {
    let mut calls = calls.to_vec();
    calls.sort_by_key(|(_, call, _)| *call != Call::GetCold && !call.is_warm_read());
    let mut tables = Contest { ours, tables: all_tables(config), is_synced: true, calls: &calls }
        .against(config, [baseline()?])?;
    for (calls, is_synced) in [(BUFFERED, false), (UPKEEP, true)] {
        let contest = Contest { ours, tables: small_tables(config), is_synced, calls };
        tables[0]
            .lines
            .extend(contest.against(config, [baseline()?])?.into_iter().flat_map(|table| table.lines));
    }
    Ok(tables)
}
