//! Running until told to stop, through failures that time can cure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, Serialize};

use crate::{Failure, Outcome};

/// How an agent or a consumer is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Health {
    /// The failure that is being retried, if any.
    pub trouble: Option<String>,
    /// Whether that failure is that the node is held.
    #[serde(default)]
    pub is_held: bool,
    /// The changes delivered since the start.
    pub delivered: u64,
    /// An agent's position in its log.
    pub position: u64,
}

type Watcher = Arc<dyn Fn(&Health) + Send + Sync>;

/// How long a relay runs, and who hears how it is doing.
#[derive(Clone, Default)]
pub struct Control {
    stop: Arc<AtomicBool>,
    pub(super) patience: Option<Duration>,
    watcher: Option<Watcher>,
    /// Words a failure for the log and the health, if not as it prints.
    pub(crate) describe: Option<fn(&Failure) -> String>,
}

/// The longest that a relay goes without looking at its stop flag while it has nothing to do.
pub(super) const TICK: Duration = Duration::from_millis(250);

/// How long a consumer that runs once waits for an audit's next question.
pub(super) const LINGER: Duration = Duration::from_secs(10);

impl Control {
    /// Runs until stopped, retrying for ever.
    pub fn forever() -> Self {
        Self::default()
    }

    /// Delivers what there is and returns; an agent also makes an audit that is due. A failure is retried, and a
    /// consumer's first answer awaited, for `patience`.
    pub fn once(patience: Duration) -> Self {
        Self { patience: Some(patience), ..Self::default() }
    }

    /// Calls `watcher` whenever the health changes.
    #[must_use]
    pub fn watched_by(self, watcher: impl Fn(&Health) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self }
    }

    /// Setting this flag stops the relay cleanly, from any thread or from a signal handler.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.stop.clone()
    }

    /// Whether the flag is set.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Calls `attempt` until it succeeds, pausing and giving up as a relay does. It serves for opening files.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        let mut run = Run::new(self);
        loop {
            match attempt() {
                Err(failure) if !self.is_stopped() => run.failed(failure, std::thread::sleep)?,
                outcome => return outcome.inspect(|_| run.succeeded(0, 0)),
            }
        }
    }

    pub(super) fn is_once(&self) -> bool {
        self.patience.is_some()
    }
}

/// One run of a relay: its health, and the pauses between its attempts.
pub(super) struct Run<'c> {
    pub control: &'c Control,
    health: Health,
    /// When the present trouble began, and the pauses that are left.
    retrying: Option<(Instant, Box<dyn Iterator<Item = Duration>>)>,
    /// Set when only the last step is left. Repeating the ones before it is no progress, and renews no patience.
    pub is_ending: bool,
    /// Set when the next step may only repeat one that worked before, and so cannot show that a trouble is over.
    pub may_repeat: bool,
    /// A failure that does not stop deliveries.
    pub other_trouble: Option<String>,
}

impl<'c> Run<'c> {
    pub(super) fn new(control: &'c Control) -> Self {
        Self {
            control,
            health: Health::default(),
            retrying: None,
            is_ending: false,
            may_repeat: false,
            other_trouble: None,
        }
    }

    /// Notes that the relay works.
    pub(super) fn succeeded(&mut self, delivered: usize, position: u64) {
        let is_progress = !std::mem::take(&mut self.may_repeat);
        if is_progress && !self.is_ending && self.retrying.take().is_some() {
            log::info!("working again");
        }
        metrics::counter!("schema_cdc_changes_total").increment(delivered as u64);
        let unproven = self.health.trouble.clone().filter(|_| !is_progress && !self.health.is_held);
        let trouble = unproven.or_else(|| self.other_trouble.clone());
        self.report(Health {
            trouble,
            is_held: false,
            delivered: self.health.delivered + delivered as u64,
            position,
        });
    }

    /// Waits before the next attempt, by calling `pass_time` with short spans. Returns a failure that is not
    /// to be retried.
    pub(super) fn failed(&mut self, failure: Failure, mut pass_time: impl FnMut(Duration)) -> Outcome {
        let is_held = matches!(failure, Failure::Held(..));
        let cause = self.control.describe.map_or_else(|| failure.to_string(), |describe| describe(&failure));
        let health = Health { trouble: Some(cause.clone()), is_held, ..self.health.clone() };
        // Only an operator ends a hold, which a relay that runs once does not wait for.
        if is_held && self.control.is_once() {
            self.report(health);
            return Err(failure);
        }
        if !failure.can_retry() {
            return Err(failure);
        }
        let (since, pauses) = self.retrying.get_or_insert_with(|| {
            let pauses = ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(50))
                .with_max_delay(Duration::from_secs(10));
            (Instant::now(), Box::new(pauses.with_jitter().without_max_times().build()))
        });
        let left = self
            .control
            .patience
            .map_or(Some(Duration::MAX), |patience| patience.checked_sub(since.elapsed()));
        let Some(pause) = left.and_then(|left| Some(pauses.next()?.min(left))) else { return Err(failure) };
        metrics::counter!("schema_cdc_retries_total").increment(1);
        if self.health.trouble.as_ref() != Some(&cause) {
            log::warn!("{cause}; retrying");
        }
        self.report(health);
        let start = Instant::now();
        while let Some(left) = pause.checked_sub(start.elapsed()).filter(|_| !self.control.is_stopped()) {
            pass_time(left.min(TICK));
        }
        Ok(())
    }

    fn report(&mut self, health: Health) {
        metrics::gauge!("schema_cdc_failing").set(u8::from(health.trouble.is_some()));
        if health != self.health {
            self.health = health;
            self.control.watcher.iter().for_each(|watcher| watcher(&self.health));
        }
    }
}

/// Work between deliveries, done about twice a second, and in no more than a tenth of the time.
#[derive(Default)]
pub(super) struct Chore {
    next: Option<Instant>,
}

impl Chore {
    pub(super) fn start(&self) -> Option<Instant> {
        Some(Instant::now()).filter(|now| self.next.is_none_or(|next| next <= *now))
    }

    pub(super) fn finish(&mut self, started: Instant) {
        self.next = Some(started + (started.elapsed() * 10).max(Duration::from_millis(500)));
    }
}
