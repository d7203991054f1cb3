//! How a migration's time and memory grow with the table.

use anyhow::{Context, Result};
use schema_workload::Outcome;

use crate::Config;
use crate::measure::{Median, describe, interleave, table};
use crate::report::{Line, Table, Target, Unit};
use crate::subjects::migrator::{Request, Step};
use crate::worker::Worker;

pub fn additive(config: &Config) -> Result<Vec<Table>> {
    let (mut time, sizes) =
        (Table::new("large", "10,000 rows", Target::AtMost(2.0)), [large(config), 10_000]);
    for (what, [large, small]) in
        measure(config, &[("plan", Step::Plan), ("open", Step::AddField)], sizes, 7)?
    {
        time.lines.push(line(config, what, Unit::Seconds, large.seconds, small.seconds));
    }
    Ok(vec![time])
}

pub fn rewrite(config: &Config) -> Result<Vec<Table>> {
    tenfold(config, &[("rewrite", Step::Rewrite)], [Target::AtMost(12.0), Target::AtMost(1.2)])
}

pub fn index_build(config: &Config) -> Result<Vec<Table>> {
    tenfold(config, &[("index build", Step::AddIndex)], [Target::AtMost(12.0), Target::AtMost(1.2)])
}

pub fn drop_retired(config: &Config) -> Result<Vec<Table>> {
    tenfold(config, &[("drop_retired", Step::DropRetired)], [Target::Report; 2])
}

fn large(config: &Config) -> u64 {
    if config.quick { 300_000 } else { 5_000_000 }
}

fn tenfold(config: &Config, steps: &[(&str, Step)], targets: [Target; 2]) -> Result<Vec<Table>> {
    let [mut time, mut memory] = [("time", targets[0]), ("peak memory", targets[1])]
        .map(|(label, target)| Table::new(label, "a tenth of the rows", target));
    for (what, [large, small]) in measure(config, steps, [large(config), large(config) / 10], 3)? {
        let (most, least) = large.peak_bytes.zip(small.peak_bytes).context("peak memory needs Linux")?;
        time.lines.push(line(config, what.clone(), Unit::Seconds, large.seconds, small.seconds));
        memory.lines.push(line(config, what, Unit::Bytes, most, least));
    }
    Ok(vec![time, memory])
}

fn line(config: &Config, what: String, unit: Unit, ours: f64, theirs: f64) -> Line {
    Line { what, rows: describe(table(config, 50, large(config))), unit, ours, theirs }
}

/// Each run is a new process on a new copy. It checks the rows itself, since tables of two sizes cannot agree.
fn measure(
    config: &Config,
    steps: &[(&str, Step)],
    sizes: [u64; 2],
    rounds: u64,
) -> Result<Vec<(String, [Median; 2])>> {
    let mut measured = Vec::new();
    for backend in ["rocks", "sqlite"].into_iter().filter(|backend| config.wants(backend)) {
        let folder = crate::scratch()?;
        let original = |at: usize| folder.path().join(at.to_string());
        let ask = |step, at: usize, path| -> Result<Outcome> {
            let request = Request { step, path, data: table(config, 50, sizes[at]) };
            Worker::start(&mut Worker::command(&format!("{backend}-migrator"))?)?.ask(&request)
        };
        (0..2).try_for_each(|at| ask(Step::Fill, at, original(at)).map(drop))?;
        for (name, step) in steps {
            let medians = interleave(config, 2, rounds, |at, _| {
                let copies = crate::scratch()?;
                let copy = copies.path().join("db");
                ask(Step::CopyTo(copy.clone()), at, original(at))?;
                ask(step.clone(), at, copy)
            })?;
            measured.push((format!("{name}, {backend}"), [medians[0], medians[1]]));
        }
    }
    Ok(measured)
}
