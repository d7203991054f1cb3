//! Whether a row of a queue or an expiring table costs more once many have been deleted before it.

use anyhow::{Result, ensure};
use schema_cdc::Sqlite;
use schema_rocks::Rocks;
use schema_workload::{Fields, Generator, Outcome, timed};

use crate::Config;
use crate::measure::{describe, interleave, table};
use crate::report::{Line, Table, Target, Unit};
use crate::subjects::everyday::typed::Typed;
use crate::subjects::everyday::{Calls, Kind};
use crate::subjects::typed::Backend;

/// The rows that are alive at once while an expiring table turns over.
const ALIVE: u64 = 1000;

#[derive(Clone, Copy)]
enum Step {
    Drain,
    PassThrough,
    Purge,
    Outlive,
}

pub fn queue(config: &Config) -> Result<Vec<Table>> {
    tenfold(
        config,
        [("pop_first until empty", Step::Drain), ("create and pop_first in turn", Step::PassThrough)],
    )
}

pub fn expiry(config: &Config) -> Result<Vec<Table>> {
    tenfold(config, [("purge of every row", Step::Purge), ("put as older rows expire", Step::Outlive)])
}

fn tenfold(config: &Config, steps: [(&str, Step); 2]) -> Result<Vec<Table>> {
    type Run = fn(&Config, Step, u64) -> Result<Outcome>;
    let backends: [(&str, Run); 2] = [("rocks", run::<Rocks>), ("sqlite", run::<Sqlite>)];
    let sizes = if config.quick { [100_000, 10_000] } else { [1_000_000, 100_000] };
    let mut report = Table::new("time per row", "a tenth of the rows", Target::AtMost(1.2));
    for (backend, run) in backends {
        for (name, step) in steps {
            let what = format!("{name}, {backend}");
            if !config.wants(&what) {
                continue;
            }
            let medians = interleave(config, 2, 3, |at, _| run(config, step, sizes[at]))?;
            report.lines.push(Line {
                what,
                rows: describe(table(config, 50, sizes[0])),
                unit: Unit::Seconds,
                ours: medians[0].seconds,
                theirs: medians[1].seconds,
            });
        }
    }
    Ok(vec![report])
}

/// Each run has a new store. It checks the rows itself, since runs of two sizes cannot agree.
fn run<E: Backend>(config: &Config, step: Step, count: u64) -> Result<Outcome> {
    let folder = crate::scratch()?;
    let store = Typed::<E>::open(&folder.path().join("db"))?;
    let rows = Generator::new(table(config, 50, count));
    let job = |at: u64| Fields { id: at + 1, ..rows.row(at, 0) };
    let lease = |at: u64| Fields { score: (at + ALIVE).cast_signed(), ..rows.row(at, 0) };
    let pop = |at: u64| {
        ensure!(store.pop_first()? == job(at).digest(), "job {at} did not come next");
        Ok(())
    };
    let purge = |expected: u64| {
        store.set_clock((count + ALIVE).cast_signed());
        let purged = store.purge()?;
        ensure!(purged == expected, "{purged} rows were left to purge, not {expected}");
        Ok(())
    };
    match step {
        Step::Drain => store.load_queue((0..count).map(job)).map(drop)?,
        Step::Purge => store.load(Kind::Expiring, (0..count).map(lease).collect())?,
        Step::PassThrough | Step::Outlive => {}
    }
    timed(count, || {
        match step {
            Step::Drain => (0..count).try_for_each(pop)?,
            Step::PassThrough => (0..count).try_for_each(|at| store.create(job(at)).and_then(|_| pop(at)))?,
            Step::Purge => purge(count)?,
            Step::Outlive => {
                for at in 0..count {
                    store.set_clock(at.cast_signed());
                    store.put(Kind::Expiring, lease(at))?;
                }
                purge(ALIVE)?;
            }
        }
        Ok(0)
    })
}
