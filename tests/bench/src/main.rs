//! Every speed and memory target, measured beside its baseline. Run it with `./x bench`.
//!
//! To add a row, write a function in `rows/` that returns its tables, and list it in [`rows::ALL`].

mod measure;
mod report;
mod rows;
mod subjects;
mod worker;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Measures each speed and memory target beside its baseline. A miss is reported, and is not an error.
#[derive(Parser)]
#[command(bin_name = "./x bench")]
#[allow(clippy::struct_excessive_bools, reason = "they are flags")]
struct Config {
    /// The rows to run; by default all
    names: Vec<String>,
    /// List the rows
    #[arg(long)]
    list: bool,
    /// Smaller tables and fewer rounds
    #[arg(long)]
    quick: bool,
    /// Use the second data set, which nothing is tuned to
    #[arg(long)]
    data: bool,
    /// Count processor time, which is steadier on a busy machine but leaves out waiting for the disk
    #[arg(long)]
    cpu: bool,
    /// Only the lines whose call or rows contain this; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// The number of timed runs that each median is taken from
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// Be this contestant, for the harness that started this process
    #[arg(long, hide = true)]
    serve: Option<String>,
}

impl Config {
    fn wants(&self, line: &str) -> bool {
        self.only.iter().all(|text| line.contains(text))
    }

    fn report_name(&self, row: &str) -> String {
        let flags = [
            (self.quick, "-quick"),
            (self.data, "-data"),
            (self.cpu, "-cpu"),
            (!self.only.is_empty(), "-part"),
        ];
        format!(
            "{row}{}.md",
            flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).collect::<String>()
        )
    }
}

/// A program that `./x bench` built beside this one.
fn program(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "{} is missing; run `./x bench`, which builds it", path.display());
    Ok(path)
}

/// `target/bench`, for reports and databases. The system's temporary folder may be memory, where a sync is free.
fn folder() -> Result<PathBuf> {
    let target = std::env::current_exe()?.ancestors().nth(2).map(Path::to_owned);
    let folder = target.context("this program is not in a target folder")?.join("bench");
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(folder()?)?)
}

fn main() -> Result<()> {
    let config = Config::parse();
    if let Some(name) = &config.serve {
        return subjects::serve(name);
    }
    for name in &config.names {
        ensure!(
            rows::ALL.iter().any(|row| row.name == name),
            "there is no row `{name}`; `--list` shows them"
        );
    }
    let chosen = rows::ALL
        .iter()
        .filter(|row| config.names.is_empty() || config.names.iter().any(|name| name == row.name));
    if config.list {
        chosen.for_each(|row| println!("{:<18} {}", row.name, row.about));
        return Ok(());
    }
    ensure!(!cfg!(debug_assertions), "this is not a release build; run `./x bench`");
    let mut summary =
        String::from("## Summary\n\n| Row | Against | Ratio | Target | Result |\n|---|---|---|---|---|\n");
    for row in chosen {
        let (start, mut text) = (Instant::now(), format!("## {}\n\n{}.\n", row.name, row.about));
        let tables = (row.run)(&config).with_context(|| format!("row `{}`", row.name))?;
        for table in tables.iter().filter(|table| !table.lines.is_empty()) {
            write!(text, "\n{table}")?;
            writeln!(summary, "| {} | {} |", row.name, table.summary())?;
        }
        println!("{text}\nThe row took {:.0?}.\n", start.elapsed());
        std::fs::write(folder()?.join(config.report_name(row.name)), text)?;
    }
    print!("{summary}");
    Ok(std::fs::write(folder()?.join(config.report_name("summary")), summary)?)
}
