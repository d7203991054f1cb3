//! Inspects a RocksDB store without its Rust types.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use schema_core::Error;
use schema_rocks::inspect::{Inspected, Inspector};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const NOTES: &str = "\
Key fields are written as `dump` shows them, less the quotes: 42, -7, true, alice, or base64 for bytes.

Exit status:
  0  done
  1  no such row, or the data is damaged
  2  bad arguments, or the store could not be read";

/// Reads a RocksDB store without its Rust types. It never writes, and works beside a running program.
#[derive(Parser)]
#[command(name = "schema-rocks", version, after_help = NOTES)]
enum Command {
    /// List the tables, with their versions and estimated sizes
    Tables {
        /// The store's folder
        db: PathBuf,
    },
    /// Show a table's fields and indexes
    Describe {
        #[command(flatten)]
        of: Target,
        /// Print the stored record instead, with earlier versions
        #[arg(long)]
        json: bool,
    },
    /// Print one row as JSON
    #[command(after_help = NOTES)]
    Get {
        #[command(flatten)]
        of: Target,
        /// One value for each field of the key
        #[arg(required = true, allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Print rows as JSON Lines, in key order
    #[command(after_help = NOTES)]
    Dump {
        #[command(flatten)]
        of: Target,
        #[command(flatten)]
        range: Range,
    },
    /// Verify that every row decodes and every index agrees with its table
    #[command(after_help = NOTES)]
    Check {
        /// The store's folder
        db: PathBuf,
        /// Only these tables
        tables: Vec<String>,
    },
}

#[derive(Args)]
struct Target {
    /// The store's folder
    db: PathBuf,
    /// The table's name
    table: String,
}

#[derive(Args)]
struct Range {
    /// Only keys with this first field; repeat it for further fields
    #[arg(long, value_name = "FIELD", allow_negative_numbers = true, conflicts_with_all = ["from", "to"])]
    prefix: Vec<String>,
    /// Start at this key, inclusive; repeat it for further fields
    #[arg(long, value_name = "FIELD", allow_negative_numbers = true)]
    from: Vec<String>,
    /// End at this key, inclusive; repeat it for further fields
    #[arg(long, value_name = "FIELD", allow_negative_numbers = true)]
    to: Vec<String>,
    /// Stop after this many rows
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

fn main() -> ExitCode {
    let (mut out, mut is_sound) = (BufWriter::new(io::stdout().lock()), true);
    match run(Command::parse(), &mut out, &mut is_sound).and_then(|()| Ok(out.flush()?)) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            complain(&error);
            ExitCode::from(if matches!(error.downcast_ref(), Some(Error::Corrupt { .. })) { 1 } else { 2 })
        }
        _ => ExitCode::from(u8::from(!is_sound)),
    }
}

fn run(command: Command, out: &mut impl Write, is_sound: &mut bool) -> Result<()> {
    match command {
        Command::Tables { db } => tables(&Inspector::open(&db)?, out),
        Command::Describe { of, json } => describe(Inspector::open(&of.db)?.table(&of.table)?, json, out),
        Command::Get { of, key } => {
            let Some(row) = Inspector::open(&of.db)?.table(&of.table)?.get(&key)? else {
                complain(&format_args!("table `{}` has no row with that key", of.table));
                *is_sound = false;
                return Ok(());
            };
            Ok(write_line(out, &row)?)
        }
        Command::Dump { of, range } => {
            dump(Inspector::open(&of.db)?.table(&of.table)?, &range, out, is_sound)
        }
        Command::Check { db, tables } => {
            let store = Inspector::open(&db)?;
            let named =
                tables.iter().map(|name| store.table(name)).collect::<schema_core::Result<Vec<_>>>()?;
            let tables = if named.is_empty() { store.tables().collect() } else { named };
            tables.into_iter().try_for_each(|table| check(table, out, is_sound))
        }
    }
}

fn tables(store: &Inspector, out: &mut impl Write) -> Result<()> {
    let width = store.tables().map(|table| table.table().name.chars().count()).fold(5, usize::max);
    writeln!(out, "{:width$}  VERSION  INDEXES  {:>12}  {:>14}", "TABLE", "~ROWS", "~BYTES")?;
    for table in store.tables() {
        let (stats, table) = (table.stats()?, table.table());
        let (name, version, indexes) = (&table.name, table.version, table.indexes.len());
        writeln!(out, "{name:width$}  {version:7}  {indexes:7}  {:12}  {:14}", stats.rows, stats.bytes)?;
    }
    Ok(())
}

fn describe(table: Inspected<'_>, json: bool, out: &mut impl Write) -> Result<()> {
    let (placement, table) = (table.placement(), table.table());
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(placement)?)?);
    }
    let flag = |is_set, text| if is_set { text } else { "" };
    let flags = [flag(table.raw, ", raw"), flag(table.cdc, ", cdc")].concat();
    writeln!(out, "table {}, version {}{flags}, in family {}", table.name, table.version, placement.rows)?;
    for (at, field) in table.columns.iter().enumerate() {
        let since = field.since.map_or_default(|version| format!(", since {version}"));
        let default = field.default.as_ref().map_or_default(|value| format!(", default {value}"));
        let (key, private) = (flag(at < table.key_len, ", key"), flag(field.private, ", private"));
        writeln!(out, "  {}: {}{key}{private}{since}{default}", field.name, field.shape)?;
    }
    for (index, family) in table.indexes.iter().zip(&placement.indexes) {
        let unique = flag(index.unique, "unique ");
        writeln!(out, "{unique}index {} on {index}, in family {family}", index.name)?;
    }
    Ok(())
}

fn dump(table: Inspected<'_>, range: &Range, out: &mut impl Write, is_sound: &mut bool) -> Result<()> {
    let (from, to) =
        if range.prefix.is_empty() { (&range.from, &range.to) } else { (&range.prefix, &range.prefix) };
    // Rows on the terminal are their own sign of progress.
    let bar = if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress(table)? };
    let mut left = range.limit.unwrap_or(u64::MAX);
    table.dump(from, to, |row| {
        bar.inc(1);
        match row {
            Ok(row) => {
                write_line(out, row)?;
                left -= 1;
            }
            Err(error) => {
                bar.suspend(|| complain(&error));
                *is_sound = false;
            }
        }
        Ok(left > 0)
    })
}

/// A closed pipe does not end the check, since the exit status is its verdict.
fn check(table: Inspected<'_>, out: &mut impl Write, is_sound: &mut bool) -> Result<()> {
    let (bar, mut faults, mut failed) = (progress(table)?, 0_u64, None);
    let mut say = |line: String| {
        let written = bar.suspend(|| write_line(out, line.as_bytes()).and_then(|()| out.flush()));
        failed = failed.take().or(written.err().filter(|error| !is_closed_pipe(error)));
    };
    let rows = table.check(
        || bar.inc(1),
        |fault| {
            faults += 1;
            say(fault);
        },
    )?;
    *is_sound &= faults == 0;
    for index in table.table().indexes.iter().filter(|index| index.is_computed()) {
        say(format!("index `{}` is computed, so only that its entries name rows was checked", index.name));
    }
    let verdict = if faults == 0 { "ok".into() } else { format!("faults: {faults}") };
    say(format!("{}: {rows} rows, {verdict}", table.table().name));
    failed.map_or(Ok(()), |error| Err(error.into()))
}

/// Drawn on standard error, if that is a terminal.
fn progress(table: Inspected<'_>) -> Result<ProgressBar> {
    Ok(ProgressBar::new(table.stats()?.rows)
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of about {human_len} rows")?)
        .with_message(table.table().name.clone())
        .with_finish(ProgressFinish::AndClear))
}

fn write_line(out: &mut impl Write, line: &[u8]) -> io::Result<()> {
    out.write_all(line).and_then(|()| out.write_all(b"\n"))
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

fn complain(message: &dyn std::fmt::Display) {
    // `eprintln!` would panic on a closed pipe.
    let _ = writeln!(io::stderr(), "schema-rocks: {message}");
}
