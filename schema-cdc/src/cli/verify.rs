//! `verify`, and the repair of what it finds.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::capture::Capture;
use crate::relay::{self, Agent, Control, Destination, Endpoint, Finding};
use crate::{Failure, Outcome};
use schema_core::changes::Log;
use serde_json::json;

use super::args::Verify;
use super::output::{self, Output, count};

type Findings = BTreeMap<String, Finding>;

pub fn run(args: &Verify, output: Output) -> Outcome {
    let against: Endpoint = args.against.parse()?;
    crate::protocol::check_node(&args.node)?;
    let (mut log, mut sink) = (super::relay::source(&args.db, &against, !args.repair)?, against.existing()?);
    let mut findings = compare(&mut log, &mut *sink, args, |_| true)?;
    let mut repaired = if args.repair { wrong(&findings) } else { Vec::new() };
    let is_refused = !repaired.is_empty() && !send_again(args, &against, &mut log, &repaired)?;
    if is_refused {
        repaired.clear();
    } else if !repaired.is_empty() {
        let deadline = Instant::now() + args.timeout;
        loop {
            let again = wrong(&findings);
            findings.retain(|table, _| !again.contains(table));
            findings
                .extend(compare(&mut log, &mut *sink, args, |table| again.iter().any(|name| name == table))?);
            if findings.iter().all(|(_, finding)| *finding != Finding::Behind) || Instant::now() > deadline {
                break;
            }
        }
    }
    let failed = wrong(&findings);
    output.show(
        &json!({ "equal": failed.is_empty(), "tables": findings, "sent_again": repaired }),
        || {
            let line = |(table, finding): (&String, &Finding)| {
                format!(
                    "{table}: {}{}\n",
                    describe(finding),
                    if repaired.contains(table) { " (sent again)" } else { "" }
                )
            };
            findings.iter().map(line).collect()
        },
    )?;
    if failed.is_empty() {
        return Ok(());
    }
    let fix = if is_refused {
        "nothing was sent again, because this node's agent last ran on a file at another path, whose rows this \
         one would replace; repair that file, or run `agent` on this one if it is to take over"
    } else if findings.iter().any(|(_, finding)| *finding == Finding::Behind) {
        "check `--node`, and that the agent and any consumer are running"
    } else if args.repair {
        "look for dead letters and waiting events with `status`"
    } else {
        "send them again with `--repair`"
    };
    Err(Failure::fatal(format_args!(
        "the sink does not match in {} of {}; {fix}",
        failed.len(),
        count(findings.len(), "table")
    )))
}

fn compare(
    log: &mut Capture,
    sink: &mut dyn Destination,
    args: &Verify,
    is_wanted: impl Fn(&str) -> bool,
) -> Outcome<Findings> {
    let counter = output::counter("rows");
    let patience = relay::Patience { answer: args.timeout, standstill: Duration::from_secs(3) };
    let findings = relay::verify(log, sink, &args.node, is_wanted, patience, |table, rows| {
        counter.set_message(table.to_owned());
        counter.set_position(rows);
    });
    counter.finish_and_clear();
    findings
}

fn wrong(findings: &Findings) -> Vec<String> {
    findings
        .iter()
        .filter(|(_, finding)| !matches!(finding, Finding::Equal { .. }))
        .map(|(table, _)| table.clone())
        .collect()
}

/// Asks for snapshots, and stands in for the agent if that sends to this very URL and is not running. Returns
/// `false`, with nothing done, if the file may be a backup: the request would put it ahead of its original.
fn send_again(args: &Verify, against: &Endpoint, log: &mut Capture, tables: &[String]) -> Outcome<bool> {
    let name = against.cursor_name(&args.node);
    let cursor = log.live_cursors()?.into_iter().find(|(saved, _)| *saved == name);
    if cursor.as_ref().is_some_and(|(_, cursor)| relay::was_saved_elsewhere(cursor, log)) {
        return Ok(false);
    }
    log.resnapshot(tables)?;
    if cursor.is_some() {
        let mut destination = against.destination(args.schemas.as_deref())?;
        if destination.claim(&args.node).is_ok() {
            let agent = Agent::new(Capture::open(&args.db)?, &args.node, &name, destination)?;
            agent.audit(None).run(&Control::once(args.timeout))?;
        }
    }
    Ok(true)
}

fn describe(finding: &Finding) -> String {
    match finding {
        Finding::Equal { rows, checked } if *checked >= 1.0 => format!("equal, {}", count(rows, "row")),
        Finding::Equal { rows, checked } => {
            format!(
                "no difference in {:.1}% of {}; the rest was being written",
                (checked * 1000.0).floor() / 10.0,
                count(rows, "row")
            )
        }
        Finding::Different { rows, near } if near.is_empty() => {
            format!("DIFFERENT in at least {}", count(rows, "row"))
        }
        Finding::Different { rows, near } => {
            format!("DIFFERENT in at least {}; look first at {}", count(rows, "row"), near.join(", "))
        }
        Finding::Behind => "BEHIND: the sink has not been given all of this file's changes".into(),
    }
}
