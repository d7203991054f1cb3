//! Reading one node's log and sending it on.

mod audit;
pub(crate) mod cursor;
mod deliver;
mod pruner;
mod start;

use std::time::{Duration, Instant};

use schema_core::changes::{Feed, Log, Unshipped};

use self::audit::Audit;
use self::pruner::Pruner;
use super::control::{Run, TICK};
use super::{Control, Destination};
use crate::protocol::{Frame, Hold, Mark, Position, check_node};
use crate::{Failure, Outcome};

/// Sends the changes of a SQLite file or a RocksDB store to a destination, and prunes what has arrived.
pub struct Agent<L> {
    feed: Feed<L>,
    node: String,
    destination: Box<dyn Destination>,
    pruner: Pruner,
    heartbeat: Duration,
    audit: Audit,
    /// Whether the database is accepted without asking.
    replaces: bool,
    /// The databases that an operator had accepted when the agent connected.
    accepted: Vec<Hold>,
    mark: Mark,
    /// Whether the destination has `mark` as it is.
    is_recorded: bool,
    /// The node's highest epoch anywhere, as far as is known.
    highest_epoch: u64,
    last_frame: Option<Instant>,
    /// The withheld and missing names that were last sent.
    unshipped: Vec<Unshipped>,
}

/// How a connection to the destination ended, if nothing failed.
enum Ending {
    /// The agent is to run once, and has delivered what there was.
    Delivered,
    Stopped,
}

impl<L: Log> Agent<L> {
    /// An agent for the node `node`. `cursor` names its cursor in the log, and differs for each destination.
    pub fn new(log: L, node: &str, cursor: &str, destination: Box<dyn Destination>) -> Outcome<Self> {
        check_node(node)?;
        let mark = Mark::default();
        Ok(Self {
            feed: Feed::new(log, mark.resume.clone()),
            node: node.to_owned(),
            destination,
            pruner: Pruner::new(cursor),
            heartbeat: Duration::from_secs(30),
            audit: Audit::new(node, Some(Duration::from_hours(24))),
            replaces: false,
            accepted: Vec::new(),
            mark,
            is_recorded: true,
            highest_epoch: 0,
            last_frame: None,
            unshipped: Vec::new(),
        })
    }

    /// Never writes to the log, which something else must then prune.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.pruner.is_read_only = true;
        self
    }

    /// Lets this database replace the node's rows without asking, if it does not continue the node's history. One
    /// that was itself replaced is still held.
    #[must_use]
    pub fn replace(self) -> Self {
        Self { replaces: true, ..self }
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
        Self { audit: Audit::new(&self.node, interval), ..self }
    }

    /// Runs as `control` says. With [`Control::once`], it fails if anything is left undelivered.
    pub fn run(&mut self, control: &Control) -> Outcome {
        let mut run = Run::new(control);
        self.audit.begin_run(control.patience);
        while !control.is_stopped() {
            match self.session(&mut run) {
                Ok(Ending::Delivered) => return self.check_nothing_set_aside(),
                Ok(Ending::Stopped) => {}
                Err(failure) => run.failed(failure, |span| self.tend_log(span))?,
            }
        }
        if control.is_once() {
            Err(Failure::fatal("stopped before everything was delivered"))
        } else {
            self.pruner.failure().cloned().map_or(Ok(()), Err)
        }
    }

    /// Connects and delivers, until it is done or something fails.
    fn session(&mut self, run: &mut Run<'_>) -> Outcome<Ending> {
        self.connect()?;
        run.may_repeat = true;
        let is_once = run.control.is_once();
        let mut is_delivered = false;
        // Under a steady stream of writes, `once` would otherwise never end.
        let mut goal = self.feed.log().head()?.position;
        while !run.control.is_stopped() {
            let delivered = self.deliver_next()?;
            let resume = &self.mark.resume;
            run.other_trouble = self.pruner.failure().map(Failure::to_string);
            run.succeeded(delivered.unwrap_or(0), resume.position());
            is_delivered =
                is_once && (delivered.is_none() || (resume.position() >= goal && !resume.in_snapshot()));
            if is_delivered && self.audit.due(&self.mark.audit).is_none() {
                break;
            }
            self.audit.keep_alive(&mut *self.destination)?;
            let differing = if is_delivered || !is_once { self.step_audit()? } else { None };
            if let Some(table) = differing {
                self.repair(&table)?;
                goal = self.feed.log().head()?.position;
                is_delivered = false;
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
        self.pruner.finish(self.feed.log())?;
        Ok(if is_delivered { Ending::Delivered } else { Ending::Stopped })
    }

    /// Moves the audit on, and returns a table that differs.
    fn step_audit(&mut self) -> Outcome<Option<String>> {
        if self.mark.resume.in_snapshot() {
            return Ok(None);
        }
        let before = self.mark.audit.clone();
        let differing = self.audit.step(self.feed.log(), &mut *self.destination, &mut self.mark.audit);
        self.is_recorded &= self.mark.audit == before;
        // Each delivery renews the patience of `once`, so an audit that fails would be retried for ever.
        differing.inspect_err(|_| self.audit.leave())
    }

    fn repair(&mut self, table: &str) -> Outcome {
        log::warn!("table `{table}` differs from the sink; sending it again");
        metrics::counter!("schema_cdc_repairs_total").increment(1);
        if self.pruner.is_read_only {
            self.start_over()
        } else {
            Ok(self.feed.log().resnapshot(&[table.to_owned()])?)
        }
    }

    /// Waits for a commit. A pause between deliveries is used to bring the destination's mark up to date.
    fn rest(&mut self) -> Outcome {
        if self.last_frame.is_some_and(|last| last.elapsed() >= TICK) {
            self.record_mark()?;
        }
        self.destination.idle(&self.node)?;
        let timeout = self.audit.pause().min(self.heartbeat);
        Ok(self.feed.log().wait(self.mark.resume.position(), timeout)?)
    }

    fn record_mark(&mut self) -> Outcome {
        if !self.is_recorded {
            self.destination.deliver(&self.node, &self.mark, None)?;
            self.is_recorded = true;
        }
        Ok(())
    }

    /// Lets the log be pruned. The sinks hear of the new cursor, by which they can tell the database from a backup.
    fn prune(&mut self) -> Outcome {
        if self.save_cursor()? {
            self.send(Frame::default())?;
            self.is_recorded = true;
        }
        Ok(())
    }

    /// Returns whether the cursor has moved. The mark goes first: the next start resumes from it, and must find
    /// that record in the log.
    fn save_cursor(&mut self) -> Outcome<bool> {
        self.record_mark()?;
        let cursor = cursor::of(&self.mark, self.feed.log());
        let is_saved = self.pruner.begin(self.feed.log(), &cursor, |log| self.audit.follow(log))?;
        let saved = Some(Position { epoch: self.mark.epoch, sequence: cursor.position() });
        let has_moved = is_saved && self.mark.history.saved != saved;
        if has_moved {
            self.mark.history.saved = saved;
            self.is_recorded = false;
        }
        Ok(has_moved)
    }

    /// While the destination is away, the log must still be healed and capped: a dropped outbox fails the
    /// application's writes. A failure here shows in the next attempt.
    fn tend_log(&mut self, span: Duration) {
        std::thread::sleep(span);
        let _ = self.feed.log().head().map_err(Failure::from).and_then(|_| self.pruner.cap(self.feed.log()));
    }

    fn check_nothing_set_aside(&mut self) -> Outcome {
        match self.destination.set_aside(&self.node)? {
            0 => Ok(()),
            count => Err(Failure::SetAside(count)),
        }
    }
}
