//! An agent's comparison of its tables with the sink, made between deliveries.

use std::time::{Duration, Instant};

use schema_core::changes::{Log, now_ms};

use crate::Outcome;
use crate::protocol::{Question, Schedule, Scope};
use crate::relay::Destination;
use crate::relay::compare::{Comparison, Finding, Manner, Step};
use crate::relay::control::{LINGER, TICK};

/// A running agent's pause after each step, which leaves the machine to the application.
const PACE: Duration = Duration::from_millis(50);
/// The first wait for an answer is the audit's interval, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// A table is compared again if less of it than this could be.
const ENOUGH_CHECKED: f64 = 0.9;

pub(super) struct Audit {
    node: String,
    interval: Duration,
    /// How long an agent that runs once waits for a consumer. Such an agent makes one audit, at full speed.
    patience: Option<Duration>,
    is_on: bool,
    /// Set when an agent that runs once is to audit no more.
    is_over: bool,
    running: Option<(Scope, Comparison)>,
    next_step: Instant,
    /// Whether nothing but an answer is missing.
    is_waiting: bool,
    /// How long an answer may take. It doubles when one does not come, since the sink may only be slow.
    longest_wait: Duration,
    /// When a consumer was last told to stay.
    kept_alive: Instant,
    /// The least share of a table that the running audit could compare.
    least_checked: f64,
}

impl Audit {
    pub(super) fn new(node: &str, interval: Option<Duration>) -> Self {
        let is_on = interval.is_some();
        let interval = interval.unwrap_or_default();
        Self {
            node: node.to_owned(),
            interval,
            patience: None,
            is_on,
            is_over: false,
            running: None,
            next_step: Instant::now(),
            is_waiting: false,
            longest_wait: interval.clamp(SHORTEST_WAIT, LONGEST_WAIT),
            kept_alive: Instant::now(),
            least_checked: 1.0,
        }
    }

    /// Starts a run of the agent, which has `patience` if it is to run once.
    pub(super) fn begin_run(&mut self, patience: Option<Duration>) {
        self.patience = patience;
        self.is_over = false;
    }

    /// Puts a node's first audit at a random time in the second half of the interval, to spread a fleet's out.
    pub(super) fn plan(&self, schedule: &mut Schedule) {
        let half = i64::try_from(self.interval.as_millis() / 2).unwrap_or(i64::MAX);
        if self.is_on {
            schedule.start(now_ms().saturating_sub(fastrand::i64(0..=half)));
        }
    }

    pub(super) fn due(&self, schedule: &Schedule) -> Option<Scope> {
        // A run that is started once in each interval comes a little less than that after the last one ended.
        let slack = self.patience.map_or_default(|_| self.interval / 10);
        let running = self.running.as_ref().map(|(scope, _)| *scope);
        running
            .or(schedule.due(self.interval.saturating_sub(slack), now_ms()))
            .filter(|_| self.is_on && !self.is_over)
    }

    /// Drops the comparison under way, whose answer may never come. The schedule says where to go on.
    pub(super) fn interrupt(&mut self) {
        self.running = None;
        self.is_waiting = false;
    }

    /// Has an agent that runs once leave what is still due to its next run.
    pub(super) fn leave(&mut self) {
        self.interrupt();
        self.is_over = self.patience.is_some();
    }

    /// Keeps a consumer that runs once from leaving while an agent that runs once reads, pauses or repairs.
    pub(super) fn keep_alive(&mut self, destination: &mut dyn Destination) -> Outcome {
        if self.patience.is_none() || self.running.is_none() || self.is_waiting {
            self.kept_alive = Instant::now();
        } else if self.kept_alive.elapsed() >= LINGER / 4 {
            self.kept_alive = Instant::now();
            destination.ask(&self.node, Question::KEEP_ALIVE).inspect_err(|_| self.leave())?;
        }
        Ok(())
    }

    pub(super) fn follow(&mut self, log: &mut impl Log) -> Outcome {
        self.running.as_mut().map_or(Ok(()), |(_, comparison)| comparison.follow(log))
    }

    /// How long the agent may sleep.
    pub(super) fn pause(&self) -> Duration {
        if self.running.is_none() && self.patience.is_none() {
            return TICK;
        }
        self.next_step.saturating_duration_since(Instant::now()).min(TICK)
    }

    /// Does a little, if it is time. Returns a table that differs.
    pub(super) fn step(
        &mut self,
        log: &mut impl Log,
        destination: &mut dyn Destination,
        schedule: &mut Schedule,
    ) -> Outcome<Option<String>> {
        let Some(scope) = self.due(schedule).filter(|_| Instant::now() >= self.next_step) else {
            return Ok(None);
        };
        let (_, comparison) = self.running.get_or_insert_with(|| {
            let pause = self.interval.min(Duration::from_secs(5));
            // A row that was set aside would only be set aside again.
            let manner = Manner { pause, standstill: SHORTEST_WAIT, counts_set_aside: false };
            (scope, Comparison::new(&self.node, manner))
        });
        // An agent that runs once has nothing else to do while it waits.
        let mut timeout = if self.is_waiting && self.patience.is_some() { PACE } else { Duration::ZERO };
        while let Some(answer) = destination.answer(std::mem::take(&mut timeout))? {
            comparison.hear(answer);
        }
        let step = comparison.step(log, destination, |table| schedule.awaits(scope, table))?;
        let has_begun = comparison.has_begun();
        self.is_waiting = matches!(step, Step::Waiting(_));
        self.next_step = Instant::now() + if self.patience.is_none() { PACE } else { Duration::ZERO };
        match step {
            Step::Working => {}
            Step::Waiting(waited) => self.give_up_if_overdue(waited, has_begun),
            Step::Pausing(left) => self.next_step = Instant::now() + left,
            Step::Compared(table, finding) => {
                schedule.compared(scope, &table, self.is_proven(&table, &finding));
                return Ok(matches!(finding, Finding::Different { .. }).then_some(table));
            }
            Step::Refused(reason) => {
                log::warn!("the audit cannot compare with the sink: {reason}");
                self.least_checked = 0.0;
                self.end(scope, schedule);
            }
            Step::Finished => self.end(scope, schedule),
        }
        Ok(None)
    }

    /// Whether enough of the table was compared.
    fn is_proven(&mut self, table: &str, finding: &Finding) -> bool {
        let checked = match finding {
            Finding::Equal { checked, .. } => *checked,
            Finding::Different { .. } => 1.0,
            Finding::Behind => 0.0,
        };
        self.least_checked = self.least_checked.min(checked);
        if checked < ENOUGH_CHECKED {
            log::warn!(
                "the audit could compare only {:.0}% of `{table}`, since the rest was being written or had yet to \
                 arrive; it will compare it again",
                (checked * 100.0).floor()
            );
        }
        checked >= ENOUGH_CHECKED
    }

    fn give_up_if_overdue(&mut self, waited: Duration, has_begun: bool) {
        let limit = match self.patience {
            // No consumer may be running. One that has answered may need long for a large table.
            Some(patience) if !has_begun => patience.max(PACE),
            patience => patience.unwrap_or_default().max(self.longest_wait),
        };
        if waited >= limit {
            let when = if self.patience.is_some() { " on the next run" } else { "" };
            log::warn!("no consumer answered the audit in {}s; asking again{when}", limit.as_secs());
            self.longest_wait = (self.longest_wait * 2).min(self.interval.max(LONGEST_WAIT));
            self.leave();
        }
    }

    fn end(&mut self, scope: Scope, schedule: &mut Schedule) {
        schedule.end(scope, now_ms());
        metrics::gauge!("schema_cdc_audit_checked_ratio")
            .set(std::mem::replace(&mut self.least_checked, 1.0));
        self.leave();
    }
}
