//! Random schemas and statements, run on a captured file and on a twin without capture.

use std::path::PathBuf;

use fastrand::Rng;
use schema_cdc::capture::{self, Selection};
use schema_core::changes::Log;
use schema_tests::foreign::Foreign;
use schema_tests::replay::read_table;
use schema_tests::workload::Workload;

use crate::app::Mirror;

struct Twins<'w> {
    writer: &'w mut Foreign,
    captured: PathBuf,
    bare: PathBuf,
    history: Vec<String>,
    succeeded: usize,
}

impl Twins<'_> {
    fn run(&mut self, statements: Vec<String>) -> Result<(), String> {
        for sql in statements {
            let observed = format!("{sql}; SELECT 1");
            let [captured, bare] =
                [&self.captured, &self.bare].map(|path| self.writer.try_run(path, &observed));
            self.history.push(format!("{sql}; -- {bare:?}"));
            self.succeeded += usize::from(bare.is_ok());
            if captured.is_ok() != bare.is_ok() {
                return Err(format!("with capture, the last statement gives {captured:?}"));
            }
        }
        Ok(())
    }

    fn compare(&self, mirror: &mut Mirror, limit: usize) -> Result<(), String> {
        mirror.drain(limit);
        mirror.difference().map_or(Ok(()), Err)?;
        let differs = |layout: &&_| read_table(&self.captured, layout) != read_table(&self.bare, layout);
        let tables = mirror.feed.log().tables().unwrap();
        let differing = tables.iter().map(|layout| &**layout).find(differs);
        differing.map_or(Ok(()), |layout| Err(format!("`{}` differs from its twin", layout.table)))
    }

    fn play(&mut self, seed: u64) -> Result<(), String> {
        let (mut workload, mut rng) = (Workload::new(seed), Rng::with_seed(!seed));
        self.run(workload.schema())?;
        (0..rng.usize(..20)).try_for_each(|_| self.run(workload.writes()))?;
        let report =
            capture::enable(&self.captured, &Selection::default()).map_err(|error| error.to_string())?;
        assert_eq!(report.skipped, [""; 0]);
        self.history.push("-- enable".into());
        // One reader keeps up, one dawdles, one reads only at the end.
        let [mut eager, mut slow, mut late] = [(); 3].map(|()| Mirror::open(&self.captured));
        late.drain(100);
        // A snapshot mends whatever was missed before it, so most seeds take none after the first.
        let is_calm = !seed.is_multiple_of(3);
        for _ in 0..100 {
            self.run(workload.writes())?;
            match rng.u8(..40) {
                0..=5 => self.compare(&mut eager, rng.usize(1..4))?,
                6..=24 => drop(slow.read(rng.usize(1..4))),
                25 => slow.restart(),
                26 => slow = Mirror::open(&self.captured),
                27 | 28 if !is_calm => self.run(workload.schema_change())?,
                29 if !is_calm => {
                    let tables = slow.feed.log().tables().unwrap();
                    let table = rng.choice(&tables).map(|layout| layout.table.clone());
                    slow.feed.log().resnapshot(table.as_slice()).unwrap();
                }
                _ => {}
            }
        }
        self.compare(&mut eager, 2)?;
        self.compare(&mut slow, 1)?;
        self.compare(&mut late, [1, 5, 1000][rng.usize(..3)])
    }
}

fn fuzz(mut writer: Foreign, first_seed: u64) {
    let count = if std::env::var_os("SCHEMA_LONG").is_some() { 600 } else { 30 };
    let chosen = std::env::var("SCHEMA_SEED").ok().map(|seed| seed.parse().unwrap());
    let (version, mut failures, mut succeeded, mut ran) = (writer.version(), Vec::new(), 0, 0);
    for seed in chosen.map_or(first_seed..first_seed + count, |seed| seed..seed + 1) {
        let folder = tempfile::tempdir().unwrap();
        let [captured, bare] = ["captured.db", "bare.db"].map(|name| folder.path().join(name));
        let mut twins = Twins { writer: &mut writer, captured, bare, history: Vec::new(), succeeded: 0 };
        if let Err(failure) = twins.play(seed) {
            if chosen.is_some() {
                println!("{}", twins.history.join("\n"));
            }
            failures.push(format!("SCHEMA_SEED={seed}: {failure}\n    {}", twins.history.last().unwrap()));
        }
        (succeeded, ran) = (succeeded + twins.succeeded, ran + twins.history.len());
        twins.writer.close(&twins.captured);
        twins.writer.close(&twins.bare);
    }
    assert!(failures.is_empty(), "on SQLite {version}:\n{}", failures.join("\n"));
    assert!(chosen.is_some() || succeeded * 2 > ran, "only {succeeded} of {ran} statements succeeded");
}

#[test]
fn through_the_oldest_sqlite() {
    fuzz(Foreign::oldest(), 0);
}

#[test]
fn through_the_system_sqlite() {
    fuzz(Foreign::system(), 10_000);
}
