//! What capture costs the application that writes.
//!
//! Every contestant runs the same statements in WAL mode with `synchronous = NORMAL`, since a sync for each
//! commit would hide the difference. Outboxes are emptied between runs, which is the JSON triggers' best case,
//! except in the `kept` table: there each holds a change for every row, as when rows are only marked processed.

use anyhow::Result;
use schema_workload::Call;

use crate::Config;
use crate::measure::{Baseline, Contest, Timed, all_tables, small_tables, table};
use crate::report::{Table, Target};

const SIX_TIMES: Target = Target::Faster { mean: 6.0, each: None };
const TWICE: Target = Target::Faster { mean: 2.0, each: None };

pub fn batched(config: &Config) -> Result<Vec<Table>> {
    let baselines = [
        ("JSON triggers", "json", SIX_TIMES),
        ("the session extension", "session", Target::AtMost(2.0)),
        ("plain json_object triggers", "plain-json", Target::Report),
        ("no capture", "bare", Target::Report),
    ];
    Ok(writes(config, 1000, 2_000, &baselines)?
        .into_iter()
        .chain(kept(config, 1000, 2_000, SIX_TIMES)?)
        .collect())
}

pub fn single(config: &Config) -> Result<Vec<Table>> {
    let emptied = writes(config, 1, 500, &[("JSON triggers", "json", TWICE)])?;
    Ok(emptied.into_iter().chain(kept(config, 1, 500, TWICE)?).collect())
}

fn calls([insert, update, delete]: [&'static str; 3], size: u64, count: u64) -> [Timed; 3] {
    [
        (insert, Call::Insert(size), count),
        (update, Call::Update(size), count),
        (delete, Call::Delete(size), count),
    ]
}

fn kept(config: &Config, size: u64, count: u64, target: Target) -> Result<Vec<Table>> {
    let tables = vec![table(config, 50, if config.quick { 200_000 } else { 1_000_000 })];
    let calls = &calls(["insert", "update", "delete"], size, count);
    let baseline = Baseline::named("JSON triggers, kept", "json-kept", target)?;
    Contest { ours: "captured-kept", tables, is_synced: false, calls }.against(config, [baseline])
}

/// A `UNIQUE` column gives `REPLACE` more ways to delete, so such a table has more triggers, and lines of its own.
fn writes(
    config: &Config,
    size: u64,
    count: u64,
    baselines: &[(&'static str, &str, Target)],
) -> Result<Vec<Table>> {
    let run = |shape: &str, tables, names| {
        let calls = &calls(names, size, count);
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
