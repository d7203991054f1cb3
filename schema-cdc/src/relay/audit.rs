//! An agent's slow comparison of all its tables with the sink.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use schema_core::changes::{Anchor, Log};

use super::checksums::BUCKETS;
use super::control::TICK;
use super::round::{Round, Verdict, all_tables};
use super::{Answer, Question, Witness};
use crate::Outcome;

pub(super) struct SelfAudit {
    interval: Option<Duration>,
    /// When the next step is due.
    due: Instant,
    tables: VecDeque<String>,
    seed: u64,
    /// The id of the question that opens an audit, and then its answer.
    survey: Option<(u64, Option<Answer>)>,
    round: Option<Round>,
    /// The sink's last record, when it last answered.
    reached: Option<Anchor>,
    /// Since when nothing but an answer has been missing.
    waiting: Option<Instant>,
    /// How many answers in a row did not come.
    losses: u32,
    /// The last reason that was logged for not comparing.
    refusal: Option<String>,
    /// What differed in the first table's last round.
    suspects: BTreeSet<usize>,
}

/// The pause after each chunk.
const PACE: Duration = Duration::from_millis(50);
/// The first wait for an answer is the audit's interval, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

impl SelfAudit {
    /// The first audit comes at a random time, so that a fleet's are spread out and frequent restarts skip none.
    pub(super) fn every(interval: Option<Duration>) -> Self {
        let due = Instant::now() + interval.unwrap_or_default().mul_f64(fastrand::f64());
        Self {
            interval,
            due,
            tables: VecDeque::new(),
            seed: 0,
            survey: None,
            round: None,
            reached: None,
            waiting: None,
            losses: 0,
            refusal: None,
            suspects: BTreeSet::new(),
        }
    }

    /// Drops the round under way, whose answer may never come.
    pub(super) fn interrupt(&mut self) {
        (self.survey, self.round, self.waiting, self.suspects) = (None, None, None, BTreeSet::new());
    }

    pub(super) fn hear(&mut self, answer: Answer) {
        if let Some(round) = &mut self.round {
            round.hear(answer);
        } else if let Some((_, heard)) = self.survey.as_mut().filter(|(id, _)| *id == answer.id) {
            *heard = Some(answer);
        }
    }

    pub(super) fn follow(&mut self, log: &mut impl Log) -> Outcome {
        self.round.as_mut().map_or(Ok(()), |round| round.follow(log))
    }

    /// How long the agent may sleep.
    pub(super) fn pause(&self) -> Duration {
        if self.tables.is_empty() || self.round.as_ref().is_some_and(Round::is_waiting) { TICK } else { PACE }
    }

    /// Drops a question whose answer is overdue, so that it is asked again. Each wait is twice the last, since
    /// the sink may only be slow.
    fn give_up_if_overdue(&mut self, interval: Duration) {
        if !(matches!(self.survey, Some((_, None))) || self.round.as_ref().is_some_and(Round::is_waiting)) {
            self.waiting = None;
            return;
        }
        let patience = interval.clamp(SHORTEST_WAIT, LONGEST_WAIT) * (1 << self.losses.min(8));
        if self.waiting.get_or_insert_with(Instant::now).elapsed() >= patience {
            log::warn!("no consumer answered the audit in {}s; asking again", patience.as_secs());
            (self.survey, self.round, self.waiting, self.losses) = (None, None, None, self.losses + 1);
        }
    }

    fn report_refusal(&mut self, reason: String) {
        if self.refusal.as_ref() != Some(&reason) {
            log::warn!("the audit cannot compare with the sink: {reason}");
            self.refusal = Some(reason);
        }
    }

    /// Opens an audit: asks the sink how far it is and which tables it has, then takes in the answer.
    fn list_tables(
        &mut self,
        log: &mut impl Log,
        witness: &mut dyn Witness,
        node: &str,
        interval: Duration,
    ) -> Outcome {
        if let Some((_, Some(answer))) = self.survey.take_if(|(_, answer)| answer.is_some()) {
            (self.reached, self.losses) = (answer.reached(), 0);
            self.tables = all_tables(log, answer.tables)?.into_iter().collect();
            if let Err(reason) = answer.checksums {
                self.report_refusal(reason);
            }
            if self.tables.is_empty() {
                self.due = Instant::now() + interval;
            }
        } else if self.survey.is_none() {
            let id = fastrand::u64(1..);
            self.seed = fastrand::u64(1..);
            witness.ask(node, Question { id, table: None, seed: self.seed })?;
            self.survey = Some((id, None));
        }
        Ok(())
    }

    /// Does a little, if it is time. Returns a table that differed twice running.
    pub(super) fn step(
        &mut self,
        log: &mut impl Log,
        witness: &mut dyn Witness,
        node: &str,
    ) -> Outcome<Option<String>> {
        let Some(interval) = self.interval.filter(|_| Instant::now() >= self.due) else { return Ok(None) };
        self.due = Instant::now() + PACE;
        self.give_up_if_overdue(interval);
        let Some(table) = self.tables.front() else {
            return self.list_tables(log, witness, node, interval).map(|()| None);
        };
        let Some(round) = &mut self.round else {
            self.round =
                Some(Round::begin(log, witness, node, table, self.seed, BTreeSet::new(), self.reached)?);
            return Ok(None);
        };
        let Some(verdict) = round.step(log)? else { return Ok(None) };
        self.reached = round.reached;
        (self.round, self.losses) = (None, 0);
        let differing = match verdict {
            Verdict::Compared { differing, .. } => differing,
            Verdict::Unrelated => (0..BUCKETS).collect(),
            Verdict::Spoiled => BTreeSet::new(),
            Verdict::Refused(reason) => {
                self.report_refusal(reason);
                BTreeSet::new()
            }
        };
        // With several consumers, a frame may still be on its way in, so one difference proves nothing.
        if !differing.is_empty() && self.suspects.is_empty() {
            (self.suspects, self.due) = (differing, Instant::now() + interval.min(Duration::from_secs(5)));
            return Ok(None);
        }
        let is_confirmed = !std::mem::take(&mut self.suspects).is_disjoint(&differing);
        let table = self.tables.pop_front();
        if self.tables.is_empty() {
            self.due = Instant::now() + interval;
        }
        Ok(table.filter(|_| is_confirmed))
    }
}
