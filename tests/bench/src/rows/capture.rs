//! What capture costs the application that writes.
//!
//! Every contestant runs the same statements in WAL mode with `synchronous = NORMAL`, since a sync for each
//! commit would hide the difference. Every outbox is emptied between runs, as a relay would empty it.

use anyhow::Result;
use schema_workload::Call;

use crate::Config;
use crate::measure::{Baseline, Contest, Timed, all_tables, small_tables};
use crate::report::{Table, Target};

pub fn batched(config: &Config) -> Result<Vec<Table>> {
    let baselines = [
        ("JSON triggers", "json", Target::Faster { mean: 6.0, each: None }),
        ("the session extension", "session", Target::AtMost(2.0)),
        ("plain json_object triggers", "plain-json", Target::Report),
        ("no capture", "bare", Target::Report),
    ];
    writes(config, 1000, 5_000, &baselines)
}

pub fn single(config: &Config) -> Result<Vec<Table>> {
    writes(config, 1, 500, &[("JSON triggers", "json", Target::Faster { mean: 2.0, each: None })])
}

/// A `UNIQUE` column gives `REPLACE` more ways to delete, so such a table has more triggers, and lines of its own.
fn writes(
    config: &Config,
    size: u64,
    count: u64,
    baselines: &[(&'static str, &str, Target)],
) -> Result<Vec<Table>> {
    let run = |shape: &str, tables, [insert, update, delete]: [&'static str; 3]| {
        let calls: &[Timed] = &[
            (insert, Call::Insert(size), count),
            (update, Call::Update(size), count),
            (delete, Call::Delete(size), count),
        ];
        let baselines = baselines
            .iter()
            .map(|&(label, name, target)| Baseline::named(label, &format!("{name}{shape}"), target));
        let contest = Contest { ours: &format!("captured{shape}"), tables, is_synced: false, calls };
        contest.against(config, baselines.collect::<Result<Vec<_>>>()?)
    };
    let mut tables = run("", all_tables(config), ["insert", "update", "delete"])?;
    let unique =
        run("-unique", small_tables(config), ["insert, UNIQUE", "update, UNIQUE", "delete, UNIQUE"])?;
    for (table, more) in tables.iter_mut().zip(unique) {
        table.lines.extend(more.lines);
    }
    Ok(tables)
}

pub fn changes(config: &Config) -> Result<Vec<Table>> {
    let calls = &[
        ("batch of 1,000 updates", Call::Update(1000), 3_000),
        ("read, type and commit", Call::ReadChanges, 5_000),
    ];
    let mut tables = Vec::new();
    for ours in ["rocks-cdc", "sqlite-cdc"] {
        let baseline = Baseline::named("JSON triggers and serde_json", "json", Target::Report)?;
        tables.extend(
            Contest { ours, tables: small_tables(config), is_synced: true, calls }
                .against(config, [baseline])?,
        );
    }
    Ok(tables)
}
