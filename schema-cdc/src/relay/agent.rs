//! Reading one node's log and sending it on.

use std::time::{Duration, Instant};

use schema_core::changes::{Anchor, Bookmark, Event, Feed, Log, now_ms};

use super::audit::Audit;
use super::control::{Run, TICK};
use super::frame::check_node;
use super::pruner::Pruner;
use super::{Control, Destination, Floor, Frame, Holders, Mark, Progress, Question, Schedule};
use crate::{Failure, Outcome};

/// The most changes in one delivery.
const FRAME_CHANGES: usize = 8192;
/// A delivery takes no further page once it has this much. Each waits for two syncs of a broker.
const FRAME_BYTES: usize = 4 << 20;

/// Sends the changes of a SQLite file or a RocksDB store to a destination, and prunes what has arrived.
pub struct Agent<L> {
    feed: Feed<L>,
    node: String,
    destination: Box<dyn Destination>,
    pruner: Pruner,
    heartbeat: Duration,
    audit_interval: Option<Duration>,
    audit: Option<Audit>,
    /// The epoch, the newest record that may have been sent, and the place up to which all has arrived.
    mark: Mark,
    /// Whether the destination has `mark` as it is.
    is_recorded: bool,
    /// The node's highest epoch anywhere, as far as is known.
    highest_epoch: u64,
    last_frame: Option<Instant>,
}

impl<L: Log> Agent<L> {
    /// An agent for the node `node`. `cursor` names its cursor in the log, and differs for each destination.
    pub fn new(log: L, node: &str, cursor: &str, destination: Box<dyn Destination>) -> Outcome<Self> {
        check_node(node)?;
        let nowhere = Bookmark::after(Anchor::default());
        Ok(Self {
            feed: Feed::new(log, nowhere.clone()),
            node: node.to_owned(),
            destination,
            pruner: Pruner::new(cursor),
            heartbeat: Duration::from_secs(30),
            audit_interval: Some(Duration::from_hours(24)),
            audit: None,
            mark: Mark {
                epoch: 0,
                sent: Anchor::default(),
                resume: nowhere,
                audit: Schedule::default(),
                holders: Holders::default(),
            },
            is_recorded: true,
            highest_epoch: 0,
            last_frame: None,
        })
    }

    /// Never writes to the log, which something else must then prune.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.pruner.cursor = None;
        self
    }

    /// Cuts the log to this many records, whether or not they were delivered. Readers that lose records start
    /// over with a snapshot.
    #[must_use]
    pub fn max_log(mut self, records: u64) -> Self {
        self.pruner.max_log = Some(records);
        self
    }

    /// Sets how often an idle node says that it is alive; by default every 30 seconds.
    #[must_use]
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { heartbeat, ..self }
    }

    /// Sets how often the tables are compared with the sink, and sent again if they differ; by default daily.
    /// The destination remembers when that was last done, so an agent that runs once does it too.
    #[must_use]
    pub fn audit(self, interval: Option<Duration>) -> Self {
        Self { audit_interval: interval, ..self }
    }

    /// Runs as `control` says. With [`Control::once`], it fails if anything is left undelivered.
    pub fn run(&mut self, control: &Control) -> Outcome {
        let mut run = Run::new(control);
        self.audit = self.audit_interval.map(|interval| Audit::new(&self.node, interval, control.patience));
        while !control.is_stopped() {
            match self.session(&mut run) {
                Ok(true) => return self.check_nothing_set_aside(),
                Ok(false) => {}
                Err(failure) => run.failed(failure, |span| self.tend_log(span))?,
            }
        }
        if control.is_once() {
            Err(Failure::fatal("stopped before everything was delivered"))
        } else {
            self.pruner.failure().cloned().map_or(Ok(()), Err)
        }
    }

    /// Returns whether it was to run once, and delivered what there was.
    fn session(&mut self, run: &mut Run<'_>) -> Outcome<bool> {
        let (is_once, mut is_delivered) = (run.control.is_once(), false);
        self.connect(!is_once)?;
        run.may_repeat = true;
        // Under a steady stream of writes, `once` would otherwise never end.
        let mut goal = self.feed.log().head()?.position;
        while !run.control.is_stopped() {
            let delivered = self.deliver_next()?;
            let place = &self.mark.resume;
            run.other_trouble = self.pruner.failure().map(Failure::to_string);
            run.succeeded(delivered.unwrap_or(0), place.position());
            is_delivered =
                is_once && (delivered.is_none() || (place.position() >= goal && !place.in_snapshot()));
            if is_delivered && self.audit.as_ref().and_then(|audit| audit.due(&self.mark.audit)).is_none() {
                break;
            }
            self.audit.as_mut().map_or(Ok(()), |audit| audit.keep_alive(&mut *self.destination))?;
            // Each delivery renews the patience of `once`, so an audit that fails would be retried for ever.
            if (is_delivered || !is_once)
                && self.listen().inspect_err(|_| self.audit.iter_mut().for_each(Audit::leave))?
            {
                (goal, is_delivered) = (self.feed.log().head()?.position, false);
            } else if delivered.is_none() {
                self.rest()?;
            }
            if self.pruner.is_due(&self.mark.resume) {
                self.prune()?;
            }
            self.pruner.go_on(self.feed.log(), &self.mark.resume)?;
        }
        run.is_ending = true;
        self.prune()?;
        self.pruner.finish(self.feed.log()).map(|()| is_delivered)
    }

    /// Goes on from the destination's mark, if this log is the one that it was made from.
    fn connect(&mut self, can_listen: bool) -> Outcome {
        let greeting = self.destination.claim(&self.node)?;
        self.highest_epoch =
            self.highest_epoch.max(greeting.epoch).max(greeting.mark.as_ref().map_or(0, |mark| mark.epoch));
        (self.last_frame, self.is_recorded) = (None, true);
        self.audit.iter_mut().for_each(Audit::interrupt);
        let (log, has_mark) = (self.feed.log(), greeting.mark.is_some());
        let goes_on = greeting.mark.as_ref().map_or(Ok(true), |mark| log.holds(mark.sent))?;
        let mut mark =
            greeting.mark.unwrap_or_else(|| Mark { holders: Holders::default(), ..self.mark.clone() });
        mark.holders.admit(log, &self.node, mark.sent, goes_on)?;
        self.mark = mark;
        if !has_mark || greeting.must_resend {
            self.start_over()?;
        } else if goes_on && self.mark.epoch == self.highest_epoch {
            self.feed.seek(self.mark.resume.clone());
        } else {
            log::warn!(
                "this log does not go on from what node `{}` has sent: one side was restored, the log was cut, \
                 or another database used the name; its rows there will be replaced",
                self.node
            );
            self.start_over()?;
        }
        self.audit.iter().for_each(|audit| audit.plan(&mut self.mark.audit));
        self.pruner.hold(self.feed.log(), &self.mark.resume)?;
        // A sink behind a broker may know of a later epoch than the broker does.
        if can_listen { self.destination.ask(&self.node, Question::ON_CONNECTING) } else { Ok(()) }
    }

    fn start_over(&mut self) -> Outcome {
        let fresh = Bookmark::fresh(self.feed.log())?;
        self.feed.seek(fresh.clone());
        self.mark.resume = fresh;
        Ok(())
    }

    /// Sends what there is, or a heartbeat that is due. Returns how many changes, unless it sent nothing.
    fn deliver_next(&mut self) -> Outcome<Option<usize>> {
        let mut frame = Frame { node: self.node.clone(), ..Frame::default() };
        let (mut bytes, started_ms) = (0, now_ms());
        let mut is_drained = false;
        while !is_drained && frame.changes.len() < FRAME_CHANGES / 2 && bytes < FRAME_BYTES {
            let events = self.feed.read(FRAME_CHANGES - frame.changes.len())?;
            is_drained = events.is_empty();
            frame.changes.reserve(events.len());
            for event in events {
                match event {
                    Event::Row(change) => {
                        bytes += change.size();
                        frame.changes.push(change);
                    }
                    Event::SnapshotEnd { table, begin } => frame.floors.push(Floor { table, begin }),
                    // The snapshot of everything stands in for whatever was gathered before it.
                    Event::SnapshotBegin { table: None } => {
                        frame = frame.empty_like();
                        self.begin_epoch();
                    }
                    Event::SnapshotBegin { .. } => {}
                }
            }
        }
        let reached = self.feed.bookmark().clone();
        let is_heartbeat = self.last_frame.is_none_or(|last| last.elapsed() >= self.heartbeat);
        if reached == self.mark.resume && frame.changes.is_empty() && frame.floors.is_empty() && !is_heartbeat
        {
            return Ok(None);
        }
        // Records that were sent before a restart are being sent again, and must still be the same ones.
        if self.mark.sent.position > self.mark.resume.position() && !self.feed.log().holds(self.mark.sent)? {
            return self.start_over().map(|()| Some(0));
        }
        let backlog = self.feed.log().head()?.position.saturating_sub(reached.position());
        let as_of_ms =
            frame.changes.last().filter(|_| !is_drained).map_or(started_ms, |change| change.time_ms);
        frame.epoch = self.mark.epoch;
        frame.progress = Some(Progress {
            anchor: reached.anchor(),
            backlog,
            in_snapshot: reached.in_snapshot(),
            as_of_ms,
        });
        if is_heartbeat || !frame.floors.is_empty() {
            frame.tables = Some(self.feed.log().tables()?);
        }
        if reached.position() >= self.mark.sent.position {
            self.mark.sent = reached.anchor();
        }
        let count = frame.changes.len();
        self.destination.deliver(&self.node, &self.mark, Some(frame))?;
        self.is_recorded = self.mark.resume == reached;
        if self.mark.resume != reached {
            self.pruner.note_delivery(bytes);
        }
        (self.mark.resume, self.last_frame) = (reached, Some(Instant::now()));
        #[allow(clippy::cast_precision_loss, reason = "a gauge is a double")]
        metrics::gauge!("schema_cdc_backlog_records").set(backlog as f64);
        Ok(Some(count))
    }

    /// The clock keeps epochs rising even if every record of the last one is lost.
    fn begin_epoch(&mut self) {
        self.highest_epoch = (self.highest_epoch + 1).max(now_ms().try_into().unwrap_or(0));
        let resume = self.feed.bookmark().clone();
        log::info!("sending a snapshot of every table, in epoch {}", self.highest_epoch);
        (self.mark.epoch, self.mark.sent, self.mark.resume) = (self.highest_epoch, resume.anchor(), resume);
        self.audit.iter_mut().for_each(Audit::interrupt);
    }

    /// Takes in the sink's answers, and moves the audit on. Returns whether that left tables to be sent again.
    fn listen(&mut self) -> Outcome<bool> {
        let mut timeout = self.audit.as_ref().map_or_default(Audit::answer_timeout);
        while let Some(answer) = self.destination.answer(std::mem::take(&mut timeout))? {
            if answer.epoch > self.highest_epoch {
                self.highest_epoch = answer.epoch;
                return self.start_over().map(|()| true);
            }
            if let Some(audit) = &mut self.audit {
                audit.hear(answer);
            }
        }
        let Some(audit) = self.audit.as_mut().filter(|_| !self.mark.resume.in_snapshot()) else {
            return Ok(false);
        };
        let mut schedule = self.mark.audit.clone();
        let differing = audit.step(self.feed.log(), &mut *self.destination, &mut schedule)?;
        if let Some(table) = &differing {
            self.repair(table)?;
        }
        self.is_recorded &= schedule == self.mark.audit;
        self.mark.audit = schedule;
        Ok(differing.is_some())
    }

    fn repair(&mut self, table: &str) -> Outcome {
        log::warn!("table `{table}` differs from the sink; sending it again");
        metrics::counter!("schema_cdc_repairs_total").increment(1);
        if self.pruner.cursor.is_some() {
            Ok(self.feed.log().resnapshot(&[table.to_owned()])?)
        } else {
            self.start_over()
        }
    }

    /// Waits for a commit. A pause between deliveries is used to bring the destination's mark up to date.
    fn rest(&mut self) -> Outcome {
        if self.last_frame.is_some_and(|last| last.elapsed() >= TICK) {
            self.record_mark()?;
        }
        self.destination.idle(&self.node)?;
        let position = self.mark.resume.position();
        Ok(self
            .feed
            .log()
            .wait(position, self.audit.as_ref().map_or(TICK, Audit::pause).min(self.heartbeat))?)
    }

    fn record_mark(&mut self) -> Outcome {
        if !self.is_recorded {
            self.destination.deliver(&self.node, &self.mark, None)?;
            self.is_recorded = true;
        }
        Ok(())
    }

    /// The mark goes first: the next start resumes from it, and must find that place in the log.
    fn prune(&mut self) -> Outcome {
        self.record_mark()?;
        self.pruner.begin(self.feed.log(), &self.mark.resume, |log| {
            self.audit.as_mut().map_or(Ok(()), |audit| audit.follow(log))
        })
    }

    /// While the destination is away, the log must still be healed and capped: a dropped outbox fails the
    /// application's writes. A failure here shows in the next attempt.
    fn tend_log(&mut self, span: Duration) {
        std::thread::sleep(span);
        let _ = self.feed.log().head().map_err(Failure::from).and_then(|_| self.pruner.cap(self.feed.log()));
    }

    fn check_nothing_set_aside(&mut self) -> Outcome {
        super::letters::check_none(self.destination.set_aside(&self.node)?)
    }
}
