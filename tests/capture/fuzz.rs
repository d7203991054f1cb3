//! Random schemas and statements, run on a captured file and on a twin without capture.
//!
//! SQLite itself runs some statements differently once a table has any trigger; `docs/capture.md` lists how. So when
//! the twins part, the history is run again on a file whose triggers do nothing, and that must match the captured one.

use std::path::PathBuf;

use fastrand::Rng;
use schema_cdc::capture::{self, Selection};
use schema_core::changes::Log;
use schema_tests::foreign::Foreign;
use schema_tests::replay::read_table;
use schema_tests::workload::Workload;

use crate::app::Mirror;

/// SQL that makes triggers with the names and events of ours. Calling a function makes SQLite undo a failed
/// statement whole, where it otherwise may not.
const INERT_TRIGGERS: &str = "SELECT substr(sql, 1, instr(sql, ' BEGIN' || char(10))) || 'BEGIN INSERT INTO _inert VALUES (julianday()); END;'
                              FROM sqlite_master WHERE type = 'trigger' AND name GLOB '_cdc_*'";
const DROP_TRIGGERS: &str =
    "SELECT 'DROP TRIGGER ' || name || ';' FROM sqlite_master WHERE type = 'trigger' AND name GLOB '_cdc_*'";

enum Step {
    Statement { sql: String, succeeded: bool },
    Triggers(String),
}

struct Twins<'w> {
    writer: &'w mut Foreign,
    captured: PathBuf,
    twin: PathBuf,
    /// Whether the twin has triggers that do nothing.
    is_inert: bool,
    schema_version: String,
    history: Vec<Step>,
}

impl Twins<'_> {
    fn run(&mut self, statements: Vec<String>) -> Result<(), String> {
        let version = self.writer.run(&self.captured, "PRAGMA schema_version");
        if std::mem::replace(&mut self.schema_version, version) != self.schema_version {
            let triggers = self.writer.run(&self.captured, INERT_TRIGGERS);
            self.record(Step::Triggers(triggers))?;
        }
        statements.into_iter().try_for_each(|sql| {
            let succeeded = self.writer.try_run(&self.captured, &sql).is_ok();
            self.record(Step::Statement { sql, succeeded })
        })
    }

    fn record(&mut self, step: Step) -> Result<(), String> {
        self.history.push(step);
        self.repeat(self.history.len() - 1).or_else(|difference| self.try_inert(difference))
    }

    /// Takes a step of the history on the twin.
    fn repeat(&mut self, at: usize) -> Result<(), String> {
        match &self.history[at] {
            Step::Statement { sql, succeeded } => match self.writer.try_run(&self.twin, sql) {
                result if result.is_ok() == *succeeded => {}
                result => return Err(format!("only the twin gives {result:?} for {sql}")),
            },
            Step::Triggers(triggers) if self.is_inert => {
                let drops = self.writer.run(&self.twin, DROP_TRIGGERS);
                self.writer
                    .run(&self.twin, &format!("CREATE TABLE IF NOT EXISTS _inert (v); {drops} {triggers}"));
            }
            Step::Triggers(_) => {}
        }
        Ok(())
    }

    fn try_inert(&mut self, difference: String) -> Result<(), String> {
        if std::mem::replace(&mut self.is_inert, true) {
            return Err(difference);
        }
        self.writer.close(&self.twin);
        self.twin.set_file_name("inert.db");
        (0..self.history.len()).try_for_each(|at| self.repeat(at))
    }

    fn compare(&mut self, mirror: &mut Mirror, limit: usize) -> Result<(), String> {
        mirror.drain(limit);
        mirror.difference().map_or(Ok(()), Err)?;
        for layout in mirror.feed.log().tables().unwrap() {
            let rows = read_table(&self.captured, &layout);
            loop {
                let twin = read_table(&self.twin, &layout);
                let Some(row) = rows.keys().chain(twin.keys()).find(|row| rows.get(row) != twin.get(row))
                else {
                    break;
                };
                self.try_inert(format!(
                    "`{}` has {:?}; its twin {:?}",
                    layout.table,
                    rows.get(row),
                    twin.get(row)
                ))?;
            }
        }
        Ok(())
    }

    fn play(&mut self, seed: u64) -> Result<(), String> {
        let (mut workload, mut rng) = (Workload::new(seed), Rng::with_seed(!seed));
        self.run(workload.schema())?;
        (0..rng.usize(..20)).try_for_each(|_| self.run(workload.writes()))?;
        let report =
            capture::enable(&self.captured, &Selection::default()).map_err(|error| error.to_string())?;
        assert_eq!(report.skipped, [""; 0]);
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

/// `SCHEMA_SEED` runs one seed, and shows its statements if it fails.
fn fuzz(mut writer: Foreign, first_seed: u64) {
    let count = schema_tests::scale(30, 600);
    let chosen = std::env::var("SCHEMA_SEED").ok().map(|seed| seed.parse().unwrap());
    let (mut failures, mut succeeded, mut inert) = (Vec::new(), 0, 0);
    for seed in chosen.map_or(first_seed..first_seed + count, |seed| seed..seed + 1) {
        let folder = tempfile::tempdir().unwrap();
        let [captured, twin] = ["captured.db", "bare.db"].map(|name| folder.path().join(name));
        let (schema_version, history) = Default::default();
        let mut twins =
            Twins { writer: &mut writer, captured, twin, is_inert: false, schema_version, history };
        failures.extend(twins.play(seed).err().map(|failure| format!("SCHEMA_SEED={seed}: {failure}")));
        inert += u64::from(twins.is_inert);
        for step in &twins.history {
            match step {
                Step::Statement { sql, succeeded } if chosen.is_some() => {
                    println!("{sql}; -- succeeded: {succeeded}");
                }
                Step::Statement { succeeded: true, .. } => succeeded += 1,
                _ => {}
            }
        }
        twins.writer.close(&twins.captured);
        twins.writer.close(&twins.twin);
    }
    assert!(failures.is_empty(), "on SQLite {}:\n{}", writer.version(), failures.join("\n"));
    assert!(chosen.is_some() || succeeded > 70 * count, "only {succeeded} statements succeeded");
    assert!(chosen.is_some() || inert * 4 < count, "{inert} seeds parted from their bare twin");
    println!("{count} seeds, {succeeded} statements succeeded, {inert} seeds needed the inert twin");
}

#[test]
#[ignore = "needs SCHEMA_OLD_SQLITE; `./x test` runs it"]
fn through_the_oldest_sqlite() {
    fuzz(Foreign::oldest(), 0);
}

#[test]
fn through_the_system_sqlite() {
    fuzz(Foreign::system(), 10_000);
}
