//! Comparing a node's tables with a sink, while both are in use.
//!
//! [`Comparison`] does that in small steps, and never sleeps. [`verify`] drives it to its end, and an agent's
//! audit drives it between deliveries.

mod round;
mod table;
mod verify;

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use schema_core::changes::{Anchor, Log};

use self::round::Round;
use self::table::Evidence;
pub use self::table::Finding;
pub use self::verify::{Patience, verify};
use super::Destination;
use crate::Outcome;
use crate::protocol::{Answer, Question};

/// How a [`Comparison`] goes about its work.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// The pause between two rounds of one table, in which frames that are on their way can arrive.
    pub pause: Duration,
    /// How long a sink that lacks changes may stand still before it counts as behind.
    pub standstill: Duration,
    /// Whether a difference counts if a dead-lettered or waiting event explains it.
    pub counts_set_aside: bool,
}

/// What a step of a [`Comparison`] came to.
pub(super) enum Step {
    /// It read some rows, and there is more to do.
    Working,
    /// Nothing but the sink's answer has been missing, for this long.
    Waiting(Duration),
    /// The next round begins after this long.
    Pausing(Duration),
    /// This table is done. Tables come in the order of their names.
    Compared(String, Finding),
    /// The sink cannot be read, for this reason.
    Refused(String),
    /// Every table is done.
    Finished,
}

enum Stage {
    Starting,
    /// The sink was asked, under this id, how far it is and which tables it has.
    Listing(u64, Option<Answer>),
    Pausing {
        until: Instant,
    },
    Reading(Box<Round>),
}

/// One comparison of a node's tables, and of those that only the sink has. Withheld and missing ones are
/// passed over.
pub(super) struct Comparison {
    node: String,
    manner: Manner,
    seed: u64,
    stage: Stage,
    /// The tables that are not done, and what is known of the first.
    tables: VecDeque<String>,
    evidence: Evidence,
    /// The sink's last record, when it last answered.
    reached: Option<Anchor>,
    waiting_since: Option<Instant>,
}

impl Comparison {
    pub(super) fn new(node: &str, manner: Manner) -> Self {
        Self {
            node: node.to_owned(),
            manner,
            seed: fastrand::u64(1..),
            stage: Stage::Starting,
            tables: VecDeque::new(),
            evidence: Evidence::default(),
            reached: None,
            waiting_since: None,
        }
    }

    /// The table that is being read, and its rows so far.
    pub(super) fn progress(&self) -> Option<(&str, u64)> {
        let Stage::Reading(round) = &self.stage else { return None };
        Some((self.tables.front()?, round.rows))
    }

    /// Whether the sink has answered at all.
    pub(super) fn has_begun(&self) -> bool {
        !matches!(self.stage, Stage::Starting | Stage::Listing(..))
    }

    /// Takes in an answer. One to another question is ignored.
    pub(super) fn hear(&mut self, answer: Answer) {
        match &mut self.stage {
            Stage::Listing(id, heard) if *id == answer.id => *heard = Some(answer),
            Stage::Reading(round) => round.hear(answer),
            _ => {}
        }
    }

    /// Notes the changes made so far, so that they may be pruned.
    pub(super) fn follow(&mut self, log: &mut impl Log) -> Outcome {
        if let Stage::Reading(round) = &mut self.stage { round.follow(log) } else { Ok(()) }
    }

    /// Does a little of the work, on the tables that are wanted.
    pub(super) fn step(
        &mut self,
        log: &mut impl Log,
        destination: &mut dyn Destination,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Outcome<Step> {
        let waiting_since = self.waiting_since.take().unwrap_or_else(Instant::now);
        let step = match &mut self.stage {
            Stage::Starting => {
                let id = fastrand::u64(1..);
                destination.ask(&self.node, Question { id, table: None, seed: self.seed })?;
                self.stage = Stage::Listing(id, None);
                Step::Working
            }
            Stage::Listing(_, answer) => match answer.take() {
                Some(answer) => self.list_tables(log, answer, is_wanted)?,
                None => Step::Waiting(waiting_since.elapsed()),
            },
            Stage::Pausing { until } => match until.checked_duration_since(Instant::now()) {
                Some(left) => Step::Pausing(left),
                None => self.begin_round(log, destination)?,
            },
            Stage::Reading(round) => match round.step(log)? {
                Some(verdict) => {
                    self.reached = round.reached;
                    let finding = self.evidence.add(round, verdict, self.manner);
                    self.end_round(finding)
                }
                None if round.is_waiting() => Step::Waiting(waiting_since.elapsed()),
                None => Step::Working,
            },
        };
        self.waiting_since = matches!(step, Step::Waiting(_)).then_some(waiting_since);
        Ok(step)
    }

    fn list_tables(
        &mut self,
        log: &mut impl Log,
        answer: Answer,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Outcome<Step> {
        self.reached = answer.progress.map(|progress| progress.anchor);
        if let Err(reason) = answer.checksums {
            return Ok(Step::Refused(reason));
        }
        let coverage = log.coverage()?;
        let mut tables = BTreeSet::from_iter(answer.tables);
        tables.retain(|table| !coverage.spares(table));
        tables.extend(coverage.tables.iter().map(|layout| layout.table.clone()));
        self.tables = tables.into_iter().filter(|table| is_wanted(table)).collect();
        self.stage = Stage::Pausing { until: Instant::now() };
        Ok(Step::Working)
    }

    fn begin_round(&mut self, log: &mut impl Log, destination: &mut dyn Destination) -> Outcome<Step> {
        let Some(table) = self.tables.front() else { return Ok(Step::Finished) };
        let question = Question { id: fastrand::u64(1..), table: Some(table.clone()), seed: self.seed };
        let round = Round::begin(log, table, &question, self.evidence.suspects.clone(), self.reached)?;
        destination.ask(&self.node, question)?;
        self.stage = Stage::Reading(Box::new(round));
        Ok(Step::Working)
    }

    fn end_round(&mut self, finding: Result<Option<Finding>, String>) -> Step {
        let finding = match finding {
            Err(reason) => return Step::Refused(reason),
            Ok(Some(finding)) => finding,
            Ok(None) => {
                self.stage = Stage::Pausing { until: Instant::now() + self.manner.pause };
                return Step::Pausing(self.manner.pause);
            }
        };
        if finding == Finding::Behind {
            // The wait for a sink that stands still is not repeated for each table.
            self.manner.standstill = Duration::ZERO;
        }
        self.evidence = Evidence::default();
        self.stage = Stage::Pausing { until: Instant::now() };
        Step::Compared(self.tables.pop_front().unwrap_or_default(), finding)
    }
}
