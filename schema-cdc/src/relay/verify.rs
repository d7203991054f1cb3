//! Whether a sink equals a source.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use schema_core::changes::Log;
use serde::Serialize;

use super::checksums::BUCKETS;
use super::round::{Round, Verdict, all_tables};
use super::{Answer, Question, Witness};
use crate::{Failure, Outcome};

/// How one table compares.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Finding {
    /// No difference was found.
    Equal {
        /// The rows at the source.
        rows: u64,
        /// The share of rows compared. It is below 1 only while the table is being written.
        checked: f64,
    },
    /// Rows differ, are missing or are too many.
    Different {
        /// At least this many.
        rows: usize,
        /// Keys of source rows that share a checksum with them.
        near: Vec<String>,
    },
    /// The sink has not been given all of the log, and is not catching up.
    Behind,
}

/// How long [`verify`] waits.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    /// For the sink's answer, before it fails.
    pub answer: Duration,
    /// For a sink that lacks changes to move, before it counts as behind.
    pub standstill: Duration,
}

/// A live table is compared this many times, each covering more of it.
const LIVE_ROUNDS: usize = 3;
const PAUSE: Duration = Duration::from_millis(200);

/// The tables to [`verify`]: those that are captured, and those that only the sink has of `node`.
pub fn tables_to_verify(
    log: &mut impl Log,
    witness: &mut dyn Witness,
    node: &str,
    timeout: Duration,
) -> Outcome<Vec<String>> {
    let answer = survey(witness, node, true, timeout)?;
    answer.checksums.map_err(Failure::Fatal)?;
    Ok(all_tables(log, answer.tables)?.into_iter().collect())
}

/// Asks how far the sink is, and waits for the answer.
fn survey(witness: &mut dyn Witness, node: &str, with_tables: bool, timeout: Duration) -> Outcome<Answer> {
    let (id, asked) = (fastrand::u64(1..), Instant::now());
    witness.ask(node, Question { id, table: None, seed: with_tables.into() })?;
    loop {
        match witness.answer(PAUSE)? {
            Some(answer) if answer.id == id => return Ok(answer),
            _ if asked.elapsed() > timeout => return Err(no_answer()),
            _ => {}
        }
    }
}

fn no_answer() -> Failure {
    Failure::transient("no consumer answered; start one, or wait longer with `--timeout`")
}

/// Compares a table with what the sink has of it from `node`, in bounded memory and while both are in use.
///
/// `progress` is told the number of rows read so far.
pub fn verify(
    log: &mut impl Log,
    witness: &mut dyn Witness,
    node: &str,
    table: &str,
    patience: Patience,
    mut progress: impl FnMut(u64),
) -> Outcome<Finding> {
    let (seed, mut suspects, mut unproven) = (fastrand::u64(..), BTreeSet::new(), None::<BTreeSet<usize>>);
    let (mut live_rounds, mut moved) = (0, None::<(u64, Instant)>);
    let mut reached = survey(witness, node, false, patience.answer)?.reached();
    loop {
        let mut round = Round::begin(log, witness, node, table, seed, suspects.clone(), reached)?;
        let position = match finish(&mut round, log, witness, patience.answer, &mut progress)? {
            Verdict::Refused(reason) => return Err(Failure::Fatal(reason)),
            Verdict::Unrelated | Verdict::Spoiled => 0,
            Verdict::Compared { differing, unchecked, position, keys } => {
                // With several consumers, a frame may still be on its way in, so one difference proves nothing.
                let rows = differing.intersection(&suspects).count();
                if rows > 0 {
                    return Ok(Finding::Different { rows, near: keys });
                }
                // A suspect that was written meanwhile has not been cleared.
                suspects = &(&suspects & &unchecked) | &differing;
                let left = unproven
                    .take()
                    .map_or_else(|| &unchecked | &differing, |left| &(&left & &unchecked) | &differing);
                live_rounds += usize::from(moved.is_some_and(|(last, _)| last != position));
                if left.is_empty()
                    || (live_rounds >= LIVE_ROUNDS && suspects.is_empty() && left.len() < BUCKETS)
                {
                    return Ok(Finding::Equal { rows: round.rows, checked: share_checked(&round, &left) });
                }
                unproven = Some(left);
                position
            }
        };
        reached = round.reached;
        match moved {
            Some((last, since)) if last == position && since.elapsed() >= patience.standstill => {
                return Ok(Finding::Behind);
            }
            Some((last, _)) if last == position => {}
            _ if live_rounds > 10 * LIVE_ROUNDS => return Ok(Finding::Behind),
            _ => moved = Some((position, Instant::now())),
        }
        std::thread::sleep(PAUSE);
    }
}

/// An empty bucket that was passed over counts as one row, which the sink may still have.
#[allow(clippy::cast_precision_loss, reason = "a share need not be exact")]
fn share_checked(round: &Round, left: &BTreeSet<usize>) -> f64 {
    let checked = round.rows - left.iter().map(|bucket| round.sizes[*bucket]).sum::<u64>();
    let passed_over: u64 = left.iter().map(|bucket| round.sizes[*bucket].max(1)).sum();
    if passed_over == 0 { 1.0 } else { checked as f64 / (checked + passed_over) as f64 }
}

fn finish(
    round: &mut Round,
    log: &mut impl Log,
    witness: &mut dyn Witness,
    patience: Duration,
    progress: &mut impl FnMut(u64),
) -> Outcome<Verdict> {
    let mut read_at = Instant::now();
    loop {
        if let Some(answer) = witness.answer(if round.is_waiting() { PAUSE } else { Duration::ZERO })? {
            round.hear(answer);
        }
        if !round.is_waiting() {
            read_at = Instant::now();
        } else if read_at.elapsed() > patience {
            return Err(no_answer());
        }
        let verdict = round.step(log)?;
        progress(round.rows);
        if let Some(verdict) = verdict {
            return Ok(verdict);
        }
    }
}
