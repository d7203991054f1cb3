//! The method: contestants take turns, their results must agree, and the median counts.

use std::process::Command;

use anyhow::{Result, ensure};
use schema_workload::{Call, Data, Job, Outcome, Setup};
use serde::Serialize;

use crate::Config;
use crate::report::{Line, Table, Target, Unit};
use crate::worker::Worker;

/// The medians of one contestant's runs.
#[derive(Clone, Copy)]
pub struct Median {
    /// For each unit of work. After the first contestant it is the first's, times the median of the two's ratio in
    /// each round: the machine's speed drifts, and within a round both meet the same.
    pub seconds: f64,
    pub peak_bytes: Option<f64>,
}

/// Calls `run(contestant, round)` for each contestant in each round, with a different one first each time.
#[allow(clippy::cast_precision_loss, reason = "far below 2^52")]
pub fn interleave(
    config: &Config,
    contestants: usize,
    usual_rounds: u64,
    mut run: impl FnMut(usize, u64) -> Result<Outcome>,
) -> Result<Vec<Median>> {
    let (mut outcomes, mut order) = (vec![Vec::new(); contestants], (0..contestants).collect::<Vec<_>>());
    for round in 0..config.rounds.unwrap_or(usual_rounds) {
        for &at in &order {
            outcomes[at].push(run(at, round)?);
        }
        order.rotate_left(1);
    }
    let checksums = |runs: &Vec<Outcome>| runs.iter().map(|run| run.checksum).collect::<Vec<_>>();
    ensure!(outcomes.iter().all(|runs| checksums(runs) == checksums(&outcomes[0])), "the results differ");
    let seconds = |run: &Outcome| if config.cpu { run.cpu } else { run.wall } / run.units as f64;
    let first = median(outcomes[0].iter().map(seconds)).unwrap_or_default();
    let ratio = |(run, first)| seconds(run) / seconds(first);
    let medians = outcomes.iter().map(|runs| Median {
        seconds: first * median(runs.iter().zip(&outcomes[0]).map(ratio)).unwrap_or(1.0),
        peak_bytes: median(runs.iter().filter_map(|run| Some(run.peak_bytes? as f64))),
    });
    Ok(medians.collect())
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// Tables of each row size, with fewer rows where they are larger.
pub fn small_tables(config: &Config) -> Vec<Data> {
    [(50, 10_000), (1 << 10, 10_000), (64 << 10, 250)].map(|(bytes, rows)| table(config, bytes, rows)).into()
}

/// [`small_tables`], and unless the run is quick, large ones of 250 MB each.
pub fn all_tables(config: &Config) -> Vec<Data> {
    let large =
        [(50, 5_000_000), (1 << 10, 250_000), (64 << 10, 4_000)].into_iter().filter(|_| !config.quick);
    small_tables(config).into_iter().chain(large.map(|(bytes, rows)| table(config, bytes, rows))).collect()
}

pub fn table(config: &Config, row_bytes: u64, rows: u64) -> Data {
    Data { rows, row_bytes, is_second_set: config.data }
}

pub fn describe(data: Data) -> String {
    let Data { rows, row_bytes, .. } = data;
    if row_bytes < 1024 {
        format!("{rows} x {row_bytes} B")
    } else {
        format!("{rows} x {} KB", row_bytes >> 10)
    }
}

/// A line's name, its call, and how many small rows one run of it handles.
pub type Timed = (&'static str, Call, u64);

/// What we are compared with.
pub struct Baseline {
    pub label: &'static str,
    pub command: Command,
    pub target: Target,
}

impl Baseline {
    /// One of the contestants in `subjects`.
    pub fn named(label: &'static str, name: &str, target: Target) -> Result<Self> {
        Ok(Self { label, command: Worker::command(name)?, target })
    }
}

/// The same calls on the same tables, by one of our contestants and each baseline.
pub struct Contest<'a> {
    pub ours: &'a str,
    pub tables: Vec<Data>,
    pub is_synced: bool,
    pub calls: &'a [Timed],
}

impl Contest<'_> {
    /// Returns a table for each baseline.
    pub fn against(&self, config: &Config, baselines: impl Into<Vec<Baseline>>) -> Result<Vec<Table>> {
        let (mut commands, mut reports) = (vec![Worker::command(self.ours)?], Vec::new());
        for Baseline { label, command, target } in baselines.into() {
            commands.push(command);
            reports.push(Table::new(self.ours, label, target));
        }
        for &data in &self.tables {
            let wanted = |(name, ..): &&Timed| config.wants(&format!("{name} | {}", describe(data)));
            let calls: Vec<_> = self.calls.iter().filter(wanted).collect();
            if calls.is_empty() {
                continue;
            }
            let folder = crate::scratch()?;
            let mut workers = self.fill(&mut commands, folder.path(), data)?;
            for (number, &(name, call, count)) in (1..).zip(calls) {
                let count = scale(call, count, data);
                let job = |count, round| Job { call, count, seed: number << 12 | round };
                all_at_once(&mut workers, |_| Ok(job(warm_up(call, count, data), 0)))?;
                let run = |at: usize, round| workers[at].ask(&job(count, round + 1));
                let medians = interleave(config, commands.len(), usual_rounds(config, call, data), run)
                    .map_err(|error| error.context(format!("{name}, {}", describe(data))))?;
                for (report, theirs) in reports.iter_mut().zip(&medians[1..]) {
                    let (ours, theirs) = (medians[0].seconds, theirs.seconds);
                    report.lines.push(Line {
                        what: name.into(),
                        rows: describe(data),
                        unit: Unit::Seconds,
                        ours,
                        theirs,
                    });
                }
            }
        }
        Ok(reports)
    }

    fn fill(&self, commands: &mut [Command], folder: &std::path::Path, data: Data) -> Result<Vec<Worker>> {
        let mut workers = commands.iter_mut().map(Worker::start).collect::<Result<Vec<_>>>()?;
        all_at_once(&mut workers, |at| {
            let own = folder.join(at.to_string());
            std::fs::create_dir(&own)?;
            Ok(Setup { path: own.join("db"), data, is_synced: self.is_synced })
        })?;
        Ok(workers)
    }
}

/// For work that is not timed.
fn all_at_once<T: Serialize>(workers: &mut [Worker], request: impl Fn(usize) -> Result<T>) -> Result<()> {
    workers.iter_mut().enumerate().try_for_each(|(at, worker)| worker.send(&request(at)?))?;
    workers.iter_mut().try_for_each(|worker| worker.receive().map(drop))
}

/// The rows of the run that is not counted. A read gets enough to fill the caches as far as they will go, or the
/// rounds would each time another mix of hot and cold.
fn warm_up(call: Call, count: u64, data: Data) -> u64 {
    if call.is_warm_read() { count.max((5 * data.rows).min(300_000)) } else { count }
}

/// Fewer on the largest tables, where reopening and writing take longest.
fn usual_rounds(config: &Config, call: Call, data: Data) -> u64 {
    match data.rows * data.row_bytes {
        _ if config.quick => 3,
        _ if call.is_warm_read() => 21,
        40_000_000.. => 5,
        _ => 11,
    }
}

/// Fewer rows where they are larger, so that runs take about as long. A commit of 1,000 rows of 64 KB
/// therefore has fewer.
fn scale(call: Call, count: u64, data: Data) -> u64 {
    let least = if let Call::PutFromThreads(threads) = call { threads * 4 } else { 20 };
    (count * 1000 / (950 + data.row_bytes)).max(least).min(count)
}
