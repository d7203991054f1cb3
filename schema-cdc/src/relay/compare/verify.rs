//! A comparison, driven to its end.

use std::collections::BTreeMap;
use std::time::Duration;

use schema_core::changes::Log;

use super::{Comparison, Finding, Manner, Step};
use crate::relay::Destination;
use crate::{Failure, Outcome};

const PAUSE: Duration = Duration::from_millis(200);

/// How long [`verify`] waits.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    /// For the sink's answer, before it fails.
    pub answer: Duration,
    /// For a sink that lacks changes to move, before it counts as behind.
    pub standstill: Duration,
}

/// Compares a log's tables with what the sink has from `node`, in bounded memory and while both are in use.
///
/// Of the captured tables, and those that only the sink has, it takes the ones that are wanted. `progress` is
/// told each table, and the number of its rows read so far.
pub fn verify(
    log: &mut impl Log,
    destination: &mut dyn Destination,
    node: &str,
    is_wanted: impl Fn(&str) -> bool,
    patience: Patience,
    mut progress: impl FnMut(&str, u64),
) -> Outcome<BTreeMap<String, Finding>> {
    let manner = Manner { pause: PAUSE, standstill: patience.standstill, counts_set_aside: true };
    let mut comparison = Comparison::new(node, manner);
    let mut findings = BTreeMap::new();
    loop {
        let mut wait = Duration::ZERO;
        match comparison.step(log, destination, &is_wanted)? {
            Step::Working => {
                if let Some((table, rows)) = comparison.progress() {
                    progress(table, rows);
                }
            }
            Step::Waiting(waited) if waited > patience.answer.max(PAUSE) => {
                return Err(Failure::NoAnswer);
            }
            Step::Waiting(_) => wait = PAUSE,
            Step::Pausing(left) => std::thread::sleep(left),
            Step::Compared(table, finding) => drop(findings.insert(table, finding)),
            Step::Refused(reason) => return Err(Failure::Fatal(reason)),
            Step::Finished => return Ok(findings),
        }
        if let Some(answer) = destination.answer(wait)? {
            comparison.hear(answer);
        }
    }
}
