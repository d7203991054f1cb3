//! `verify`, and the repair of what it finds.

use std::time::{Duration, Instant};

use crate::capture::Capture;
use crate::relay::{self, Agent, Control, Endpoint, Finding, Witness};
use crate::{Failure, Outcome};
use schema_core::changes::Log;
use serde_json::json;

use super::args::Verify;
use super::output::{self, Output, count};

type Findings = Vec<(String, Finding)>;

pub fn run(args: &Verify, output: Output) -> Outcome {
    let against: Endpoint = args.against.parse()?;
    relay::check_node(&args.node)?;
    let (mut log, mut witness) =
        (super::relay::source(&args.db, &against, !args.repair)?, against.witness()?);
    let tables = relay::tables_to_verify(&mut log, &mut *witness, &args.node, args.timeout)?;
    let mut findings = compare(&mut log, &mut *witness, args, &tables)?;
    let repaired = if args.repair { wrong(&findings) } else { Vec::new() };
    if !repaired.is_empty() {
        log.resnapshot(&repaired)?;
        deliver(args, &against, &mut log)?;
        let deadline = Instant::now() + args.timeout;
        loop {
            let again = compare(&mut log, &mut *witness, args, &wrong(&findings))?;
            findings.retain(|(table, _)| again.iter().all(|(other, _)| other != table));
            findings.extend(again);
            if findings.iter().all(|(_, finding)| *finding != Finding::Behind) || Instant::now() > deadline {
                break;
            }
        }
        findings.sort_by(|a, b| a.0.cmp(&b.0));
    }
    let failed = wrong(&findings);
    let by_table: std::collections::BTreeMap<_, _> = findings.iter().cloned().collect();
    output.show(
        &json!({ "equal": failed.is_empty(), "tables": by_table, "sent_again": repaired }),
        || {
            let line = |(table, finding): &(String, Finding)| {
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
    let fix = if findings.iter().any(|(_, finding)| *finding == Finding::Behind) {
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
    witness: &mut dyn Witness,
    args: &Verify,
    tables: &[String],
) -> Outcome<Findings> {
    let (counter, mut findings) = (output::counter("rows"), Findings::new());
    for table in tables {
        counter.set_message(table.clone());
        // The wait for a sink that stands still is not repeated for each table.
        let standstill = if findings.iter().any(|(_, finding)| *finding == Finding::Behind) {
            Duration::ZERO
        } else {
            Duration::from_secs(3)
        };
        let patience = relay::Patience { answer: args.timeout, standstill };
        findings.push((
            table.clone(),
            relay::verify(log, witness, &args.node, table, patience, |rows| counter.set_position(rows))?,
        ));
    }
    counter.finish_and_clear();
    Ok(findings)
}

fn wrong(findings: &Findings) -> Vec<String> {
    findings
        .iter()
        .filter(|(_, finding)| !matches!(finding, Finding::Equal { .. }))
        .map(|(table, _)| table.clone())
        .collect()
}

/// Stands in for the agent if it sends to this very place and is not running. Any other path is its own.
fn deliver(args: &Verify, against: &Endpoint, log: &mut Capture) -> Outcome {
    let cursor = against.cursor_name(&args.node);
    if log.cursors()?.iter().all(|(name, _)| *name != cursor) {
        return Ok(());
    }
    let mut destination = against.destination(args.schemas.as_deref())?;
    if destination.claim(&args.node).is_err() {
        return Ok(());
    }
    Agent::new(Capture::open(&args.db)?, &args.node, &cursor, destination)?
        .audit(None)
        .run(&Control::once(args.timeout))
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
