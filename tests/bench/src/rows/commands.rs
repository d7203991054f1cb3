//! The `schema-rocks` commands, on a large table beside a small one.

use std::process::Command;

use anyhow::{Result, ensure};
use schema_workload::{Generator, Setup, timed};

use crate::Config;
use crate::measure::{describe, interleave, table};
use crate::report::{Line, Table, Target, Unit};
use crate::worker::Worker;

pub fn run(config: &Config) -> Result<Vec<Table>> {
    let (folder, program) = (crate::scratch()?, crate::program("schema-rocks")?);
    let large = if config.quick { 100_000 } else { 1_000_000 };
    let setups = [large, large / 10].map(|rows| Setup {
        path: folder.path().join(rows.to_string()),
        data: table(config, 50, rows),
        is_synced: true,
    });
    for setup in &setups {
        Worker::start(&mut Worker::command("rocks-indexed")?)?.ask(setup)?;
    }
    let rows = Generator::new(setups[0].data);
    let (key, name) = (rows.id(7).to_string(), rows.name(7));
    // Each command, what follows the folder, and a text that it must print.
    let commands: [(&str, &[&str], &str); 5] = [
        ("tables", &[], "item"),
        ("describe", &["item"], "score"),
        ("get", &["item", &key], &name),
        ("dump", &["item"], &name),
        ("check", &[], "item"),
    ];
    let mut report = Table::new("schema-rocks", "a tenth of the rows", Target::Report);
    for (command, arguments, expected) in commands.into_iter().filter(|(command, ..)| config.wants(command)) {
        let medians = interleave(config, 2, 3, |at, _| {
            let (setup, printed) = (&setups[at], folder.path().join("printed"));
            let mut process = Command::new(&program);
            process.arg(command).arg(&setup.path).args(arguments).stdout(std::fs::File::create(&printed)?);
            let outcome = timed(1, || {
                let output = process.output()?;
                ensure!(
                    output.status.success(),
                    "`{command}` failed: {}",
                    String::from_utf8_lossy(&output.stderr)
                );
                Ok(0)
            })?;
            let printed = std::fs::read_to_string(printed)?;
            ensure!(printed.contains(expected), "`{command}` did not print `{expected}`");
            ensure!(
                command != "dump" || printed.lines().count() as u64 == setup.data.rows,
                "the dump is short"
            );
            Ok(outcome)
        })?;
        let (ours, theirs) = (medians[0].seconds, medians[1].seconds);
        report.lines.push(Line {
            what: command.into(),
            rows: describe(setups[0].data),
            unit: Unit::Seconds,
            ours,
            theirs,
        });
    }
    Ok(vec![report])
}
