//! An agent's slow comparison of all its tables with the sink.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use schema_core::changes::{Anchor, Log};

use super::checksums::BUCKETS;
use super::control::TICK;
use super::round::{Round, Verdict, all_tables};
use super::{Answer, Question, Schedule, Witness};
use crate::Outcome;

pub(super) struct SelfAudit {
    interval: Option<Duration>,
    /// How long an agent that runs once waits for a consumer. Such an agent takes no pauses.
    patience: Option<Duration>,
    /// Set when an agent that runs once is to audit no more.
    is_over: bool,
    /// When the next step is due.
    due: Instant,
    /// When a consumer was last told to stay.
    kept_alive: Instant,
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
/// How long a consumer that runs once waits for an audit's next question.
pub(super) const LINGER: Duration = Duration::from_secs(10);

impl SelfAudit {
    pub(super) fn every(interval: Option<Duration>) -> Self {
        Self {
            interval,
            patience: None,
            is_over: false,
            due: Instant::now(),
            kept_alive: Instant::now(),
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

    /// Starts a run of the agent, which has `patience` if it is to run once.
    pub(super) fn begin_run(&mut self, patience: Option<Duration>) {
        (self.patience, self.is_over) = (patience, false);
    }

    /// Has an agent that runs once leave what is still due to its next run.
    pub(super) fn leave(&mut self) {
        self.is_over = self.patience.is_some();
    }

    /// Gives a node that has no schedule one.
    pub(super) fn plan(&self, schedule: &mut Schedule) {
        self.interval.into_iter().for_each(|interval| schedule.start(interval));
    }

    pub(super) fn is_due(&self, schedule: &Schedule) -> bool {
        // A run that is started once in each interval comes a little less than that after the last one ended.
        let slack = |interval| if self.patience.is_some() { interval / 10 } else { Duration::ZERO };
        !self.is_over
            && self.interval.is_some_and(|interval| schedule.is_due(interval.saturating_sub(slack(interval))))
    }

    /// Keeps a consumer that runs once from leaving while an agent that runs once reads, pauses or repairs.
    pub(super) fn keep_alive(&mut self, witness: &mut dyn Witness, node: &str) -> Outcome {
        if self.patience.is_none() || self.tables.is_empty() {
            self.kept_alive = Instant::now();
        } else if self.kept_alive.elapsed() >= LINGER / 4 && !self.is_waiting() {
            self.kept_alive = Instant::now();
            witness.ask(node, Question::KEEP_ALIVE).inspect_err(|_| self.leave())?;
        }
        Ok(())
    }

    /// Drops the round under way, whose answer may never come. The schedule says where to go on.
    pub(super) fn interrupt(&mut self) {
        (self.survey, self.round, self.waiting, self.suspects) = (None, None, None, BTreeSet::new());
        self.tables.clear();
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
        match self.patience {
            Some(_) if self.is_waiting() => PACE,
            Some(_) => self.due.saturating_duration_since(Instant::now()).min(TICK),
            None if self.tables.is_empty() || self.is_waiting() => TICK,
            None => PACE,
        }
    }

    /// Whether nothing but an answer is missing.
    fn is_waiting(&self) -> bool {
        matches!(self.survey, Some((_, None))) || self.round.as_ref().is_some_and(Round::is_waiting)
    }

    /// Drops a question whose answer is overdue, so that it is asked again. Each wait is twice the last, since
    /// the sink may only be slow.
    fn give_up_if_overdue(&mut self, interval: Duration) {
        if !self.is_waiting() {
            self.waiting = None;
            return;
        }
        let usual = interval.clamp(SHORTEST_WAIT, LONGEST_WAIT) * (1 << self.losses.min(8));
        let (wait, when) = match self.patience {
            None => (usual, ""),
            // A consumer has answered the survey, and may need long for a large table.
            Some(patience) if self.round.is_some() => (patience.max(usual), " on the next run"),
            Some(patience) => (patience, " on the next run"),
        };
        if self.waiting.get_or_insert_with(Instant::now).elapsed() >= wait {
            log::warn!("no consumer answered the audit in {}s; asking again{when}", wait.as_secs());
            (self.survey, self.round, self.waiting, self.losses) = (None, None, None, self.losses + 1);
            self.leave();
        }
    }

    fn end_if_complete(&mut self, schedule: &mut Schedule) {
        if self.tables.is_empty() {
            schedule.end();
            self.leave();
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
        schedule: &mut Schedule,
    ) -> Outcome {
        if let Some((_, Some(answer))) = self.survey.take_if(|(_, answer)| answer.is_some()) {
            (self.reached, self.losses) = (answer.reached(), 0);
            self.tables =
                all_tables(log, answer.tables)?.into_iter().filter(|table| schedule.awaits(table)).collect();
            if let Err(reason) = answer.checksums {
                self.report_refusal(reason);
            }
            self.end_if_complete(schedule);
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
        schedule: &mut Schedule,
    ) -> Outcome<Option<String>> {
        let Some(interval) = self.interval.filter(|_| Instant::now() >= self.due) else { return Ok(None) };
        self.give_up_if_overdue(interval);
        if !self.is_due(schedule) {
            return Ok(None);
        }
        if self.patience.is_none() {
            self.due = Instant::now() + PACE;
        }
        let Some(table) = self.tables.front() else {
            return self.list_tables(log, witness, node, schedule).map(|()| None);
        };
        let Some(round) = &mut self.round else {
            self.round =
                Some(Round::begin(log, witness, node, table, self.seed, BTreeSet::new(), self.reached)?);
            return Ok(None);
        };
        let Some(verdict) = round.step(log)? else { return Ok(None) };
        self.reached = round.reached;
        let set_aside = std::mem::take(&mut round.set_aside);
        (self.round, self.losses) = (None, 0);
        let differing = match verdict {
            // A row that was set aside would only be set aside again.
            Verdict::Compared { differing, .. } => &differing - &set_aside,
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
        let table = self.tables.pop_front().inspect(|table| schedule.compared(table));
        self.end_if_complete(schedule);
        Ok(table.filter(|_| is_confirmed))
    }
}
