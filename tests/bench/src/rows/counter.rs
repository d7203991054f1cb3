//! One counter that many threads add to.

use std::path::Path;

use anyhow::{Context, Result};
use rocksdb::{ColumnFamilyDescriptor, DB, MergeOperands, WriteOptions};
use schema_core::prelude::*;
use schema_core::{Database, Durability, Options};
use schema_rocks::{Rocks, Tuning};
use schema_workload::{Outcome, timed};

use crate::Config;
use crate::measure::interleave;
use crate::report::{Line, Table, Target, Unit};

const THREADS: u64 = 8;

#[derive(Schema)]
struct Counter {
    #[schema(key)]
    id: u8,
    value: u64,
}

catalog!(App { Counter });

pub fn run(config: &Config) -> Result<Vec<Table>> {
    let mut table = Table::new("update", "a merge operator", Target::AtMost(1.2));
    for (what, durability, calls) in
        [("synced", Durability::Synced, 50), ("buffered", Durability::Buffered, 1000)]
    {
        if !config.wants(what) {
            continue;
        }
        let folder = crate::scratch()?;
        let options = Options::default().durability(durability);
        let ours = Database::<Rocks, App>::open_with(folder.path().join("ours"), &options)?;
        ours.put(&Counter { id: 0, value: 0 })?;
        let theirs = open_merging(&folder.path().join("theirs"))?;
        let family = theirs.cf_handle("default").context("there is no default family")?;
        let mut writing = WriteOptions::default();
        writing.set_sync(durability == Durability::Synced);

        let update = || Ok(ours.update::<Counter>(0, |counter| counter.value += 1).map(drop)?);
        let get = || Ok(ours.get::<Counter>(0)?.map_or(0, |counter| counter.value));
        let merge = || Ok(theirs.merge_cf_opt(&family, [0], 1_u64.to_le_bytes(), &writing)?);
        let get_merged = || Ok(theirs.get_pinned([0])?.map_or(0, |bytes| number(&bytes)));
        let medians = interleave(config, 2, if config.quick { 5 } else { 21 }, |at, _| {
            if at == 0 { race(calls, update, get) } else { race(calls, merge, get_merged) }
        })?;
        table.lines.push(Line {
            what: format!("{THREADS} threads, {what}"),
            rows: "1".into(),
            unit: Unit::Seconds,
            ours: medians[0].seconds,
            theirs: medians[1].seconds,
        });
    }
    Ok(vec![table])
}

/// Each thread adds `calls` times, and reads after every tenth.
fn race(
    calls: u64,
    add: impl Fn() -> Result<()> + Sync,
    read: impl Fn() -> Result<u64> + Sync,
) -> Result<Outcome> {
    let work = || -> Result<()> {
        for call in 1..=calls {
            add()?;
            if call.is_multiple_of(10) {
                read()?;
            }
        }
        Ok(())
    };
    timed(THREADS * calls, || {
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
        })?;
        read()
    })
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.try_into().expect("only counts are stored"))
}

fn open_merging(path: &Path) -> Result<DB> {
    let tuning = Tuning::default();
    let mut family = tuning.family_options("default");
    family.set_merge_operator_associative("add", |_: &[u8], old: Option<&[u8]>, added: &MergeOperands| {
        Some(old.into_iter().chain(added).map(number).sum::<u64>().to_le_bytes().to_vec())
    });
    // Or each read would add up every operand in the memtable.
    family.set_max_successive_merges(16);
    let families = [ColumnFamilyDescriptor::new("default", family)];
    Ok(DB::open_cf_descriptors(&tuning.database_options(), path, families)?)
}
