//! The commands that work on one file.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use crate::capture::{self, Capture, Migration, Policy, Report, Selection};
use crate::relay::Control;
use crate::sink::json::{Origin, write_envelope};
use crate::{Failure, Outcome};
use schema_core::changes::{Absence, Bookmark, Event, Feed, Log, Unshipped};
use serde_json::json;

use super::args::Tail;
use super::output::{self, Output};

pub fn enable(db: &Path, tables: Vec<String>, exclude: Vec<String>, output: Output) -> Outcome {
    let report = capture::enable(db, &Selection { tables, exclude })?;
    output.show(&report, || describe(&report))
}

pub fn enable_with(db: &Path, file: &Path, output: Output) -> Outcome {
    let report = capture::enable_with(db, &Policy::read(file)?)?;
    output.show(&report, || describe(&report))
}

pub fn release(db: &Path, names: &[String], output: Output) -> Outcome {
    let report = capture::release(db, names)?;
    output.show(&report, || describe(&report))
}

/// The columns that are shipped, and what is not.
pub fn describe(report: &Report) -> String {
    let mut lines = vec![format!("capturing {}", output::count(report.tables.len(), "table"))];
    for layout in &report.tables {
        let columns: Vec<_> = layout.columns.iter().map(|column| &column.name[..]).collect();
        lines.push(format!("  {}: {}", layout.table, columns.join(", ")));
    }
    lines.extend(report.unshipped.iter().map(advice));
    lines.extend(report.skipped.iter().map(|skipped| format!("not capturing {skipped}")));
    lines.extend(report.warnings.iter().map(|warning| format!("note on {warning}")));
    lines.join("\n")
}

/// What is wrong with a name, and the ways out.
pub fn advice(name: &Unshipped) -> String {
    let ways_out = match name.state {
        Absence::Withheld => "ship it with `release`, or leave it out with `enable --exclude`",
        Absence::Missing => "bring it back, or have the sinks empty it with `enable --exclude`",
    };
    format!("`{name}` is {}; {ways_out}", name.state)
}

pub fn disable(db: &Path, output: Output) -> Outcome {
    capture::disable(db)?;
    output.show(&json!({ "enabled": false }), || "capture is off".into())
}

pub fn tail(args: &Tail) -> Outcome {
    const PAUSE: Duration = Duration::from_millis(250);
    // Only a changed schema makes it write, and then only if this user may.
    let mut log = Capture::open(&args.db).or_else(|_| Capture::open_read_only(&args.db))?;
    let start = if args.snapshot { Bookmark::fresh(&mut log)? } else { Bookmark::after(log.oldest()?) };
    let (mut feed, mut lines, control) =
        (Feed::new(log, start), Vec::new(), super::relay::stoppable(Control::forever())?);
    let name = args.db.file_stem().unwrap_or_default().to_string_lossy();
    let origin = Origin { name: &name, epoch: None, schema_version: None };
    // Under a steady stream of writes, `--once` would otherwise never end.
    let goal = feed.log().head()?.position;
    while !control.is_stopped() {
        let events = if args.once {
            feed.read(4096)?
        } else {
            match control.retry(|| Ok(feed.read(4096)?)) {
                Err(_) if control.is_stopped() => break,
                events => events?,
            }
        };
        lines.clear();
        for event in &events {
            if let Event::Row(change) = event {
                write_envelope(change, origin, &mut lines);
            }
        }
        let is_done =
            events.is_empty() || (feed.bookmark().position() > goal && !feed.bookmark().in_snapshot());
        if !output::write(&lines)? || (args.once && is_done) {
            break;
        }
        if events.is_empty() {
            let position = feed.bookmark().position();
            // The next read reports a lasting failure.
            if feed.log().wait(position, PAUSE).is_err() {
                std::thread::sleep(PAUSE);
            }
        }
    }
    Ok(())
}

pub fn resnapshot(db: &Path, named: &[String], output: Output) -> Outcome {
    let mut log = Capture::open(db)?;
    let captured: Vec<_> = log.tables()?.iter().map(|layout| layout.table.clone()).collect();
    let find = |name: &String| {
        let unknown =
            || Failure::fatal(format_args!("`{name}` is not captured; these are: {}", captured.join(", ")));
        captured.iter().find(|table| table.eq_ignore_ascii_case(name)).cloned().ok_or_else(unknown)
    };
    let tables =
        if named.is_empty() { captured.clone() } else { named.iter().map(find).collect::<Outcome<_>>()? };
    log.resnapshot(&tables)?;
    output
        .show(&json!({ "tables": tables }), || format!("agents will send these again: {}", tables.join(", ")))
}

pub fn forget_cursor(db: &Path, name: &str, output: Output) -> Outcome {
    let mut log = Capture::open(db)?;
    // A held agent may have no cursor, and still shows in `status`.
    let was_shown = super::agent_file::AgentFile::remove(db, name);
    if !was_shown && log.live_cursors()?.iter().all(|(known, _)| known != name) {
        return Err(Failure::fatal(format_args!("there is no cursor `{name}`; `status` lists them")));
    }
    log.forget_cursor(name)?;
    log.prune()?;
    output.show(&json!({ "forgotten": name }), || format!("forgot the cursor `{name}`"))
}

/// The triggers go back whether or not the command succeeds.
pub fn migrate(db: &Path, command: &[OsString], output: Output) -> Outcome<ExitCode> {
    // A signal ends the command in its own time, and must not end us before the triggers are back.
    super::relay::stoppable(Control::forever())?;
    let migration = Migration::begin(db)?;
    let mut child = std::process::Command::new(&command[0]);
    if output.json {
        child.stdout(std::io::stderr());
    }
    let status = child.args(&command[1..]).status();
    let report = migration.finish()?;
    let status = status
        .map_err(|error| Failure::fatal(format_args!("cannot run `{}`: {error}", command[0].display())))?;
    output.show(&report, || describe(&report))?;
    if !status.success() {
        let name = command[0].display();
        output.failure(&Failure::fatal(format_args!("`{name}` failed ({status}); capture is on again")));
    }
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
