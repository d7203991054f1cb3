//! Moving frames from a queue into a sink.

mod gaps;
mod inbox;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use self::gaps::Gaps;
pub use self::inbox::{Inbox, Message};
use super::control::{Chore, LINGER, Run, TICK};
use super::receiver::Examination;
use super::{Control, Receiver};
use crate::protocol::{Frame, Notice};
use crate::{Failure, Outcome};

const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Moves frames from a queue into a sink, acknowledging each only once the sink has committed it.
pub struct Consumer {
    inbox: Box<dyn Inbox>,
    receiver: Receiver,
    binds_nodes: bool,
    /// Taken from the queue, and kept through an outage of the sink rather than handed back.
    batch: Vec<Message>,
    /// The nodes whose latest changes were dropped, because the sink has a later epoch of them.
    outdated: BTreeSet<String>,
    gaps: Gaps,
    /// The held nodes, whose acceptance is looked for. `None` until every node has been looked at.
    held: Option<BTreeSet<String>>,
    acceptances: Chore,
    /// The questions that are yet to be answered, each with where to answer.
    questions: VecDeque<(Examination, String)>,
    /// When it last worked on one.
    questioned: Option<Instant>,
}

/// What a step came to.
enum Step {
    /// It applied this many changes.
    Applied(usize),
    /// It is to run once, and nothing is left.
    Drained,
}

/// What a committed batch leaves to be done.
#[derive(Default)]
struct Applied {
    changes: usize,
    questions: Vec<(Examination, String)>,
    /// The epoch and the time of each node's newest frame that had progress.
    senders: BTreeMap<String, Option<(u64, i64)>>,
}

impl Consumer {
    /// Consumers of one queue share its frames.
    pub fn new(inbox: Box<dyn Inbox>, receiver: Receiver) -> Self {
        Self {
            inbox,
            receiver,
            binds_nodes: false,
            batch: Vec::new(),
            outdated: BTreeSet::new(),
            gaps: Gaps::default(),
            held: None,
            acceptances: Chore::default(),
            questions: VecDeque::new(),
            questioned: None,
        }
    }

    /// Takes a node's frames only from the broker user of the same name.
    #[must_use]
    pub fn bind_nodes(mut self) -> Self {
        self.binds_nodes = true;
        self
    }

    /// Runs as `control` says. With [`Control::once`], it fails if anything is left undelivered.
    pub fn run(&mut self, control: &Control) -> Outcome {
        let outcome = self.work(control);
        self.batch.clear();
        self.inbox.close();
        outcome
    }

    fn work(&mut self, control: &Control) -> Outcome {
        let mut run = Run::new(control);
        while !control.is_stopped() {
            match self.step(control.is_once()) {
                Ok(Step::Applied(changes)) => run.succeeded(changes, 0),
                Ok(Step::Drained) => return self.check_all_delivered(),
                Err(failure) => {
                    self.gaps.reset();
                    run.failed(failure, std::thread::sleep)?;
                }
            }
        }
        if !control.is_once() {
            return Ok(());
        }
        // A stop that only cuts short the wait for an audit's next question leaves nothing undelivered.
        if self.questioned.take().is_some() && matches!(self.step(true)?, Step::Drained) {
            return self.check_all_delivered();
        }
        Err(Failure::fatal("stopped before everything was delivered"))
    }

    fn check_all_delivered(&mut self) -> Outcome {
        // The queue is empty and has no other consumer, so nothing can close a gap any more.
        self.gaps.reset();
        let again = "run the agent again, and it sends every table";
        if let Some(node) = self.ask_for_lost(Duration::ZERO)?.first() {
            return Err(Failure::fatal(format_args!("the sink lacks frames of node `{node}`; {again}")));
        }
        if let Some(node) = self.outdated.first() {
            return Err(Failure::fatal(format_args!(
                "the sink has a later epoch of node `{node}` than its agent knew of; {again}"
            )));
        }
        for node in self.receiver.state().nodes()? {
            if let Some(hold) = node.hold.filter(|_| !node.is_accepted) {
                return Err(Failure::Held(node.name, hold.reason));
            }
        }
        match self.receiver.count_set_aside(None)? {
            0 => Ok(()),
            count => Err(Failure::SetAside(count)),
        }
    }

    /// Does what is due, and applies one batch.
    fn step(&mut self, is_once: bool) -> Outcome<Step> {
        self.receiver.refresh()?;
        self.look_for_acceptances()?;
        self.send_notices();
        self.answer_a_little()?;
        if self.batch.is_empty() {
            self.ask_for_lost(self.inbox.longest_delay())?;
            self.batch = self.inbox.take(if self.questions.is_empty() { TICK } else { Duration::ZERO })?;
        }
        let may_end = is_once && self.questioned.is_none_or(|questioned| questioned.elapsed() >= LINGER);
        if self.batch.is_empty() && may_end && self.inbox.is_drained()? {
            self.batch = self.inbox.take(TICK)?;
            if self.batch.is_empty() {
                return Ok(Step::Drained);
            }
        }
        if self.batch.is_empty() {
            return Ok(Step::Applied(0));
        }
        let applied = self.apply()?;
        self.follow_up(&applied.senders)?;
        self.send_notices();
        // A question about no table is answered at once, and must not wait behind one that takes long.
        for question in applied.questions {
            self.questioned = Some(Instant::now());
            if question.0.is_brief() {
                self.questions.push_front(question);
            } else {
                self.questions.push_back(question);
            }
        }
        self.batch.clear();
        self.inbox.acknowledge().map(|()| Step::Applied(applied.changes))
    }

    fn apply(&mut self) -> Outcome<Applied> {
        let mut applied = Applied::default();
        for Message { bytes, user, reply_to } in &self.batch {
            let is_too_large = bytes.len() > MAX_MESSAGE_BYTES;
            let mut frame = match if is_too_large {
                Err("it is larger than 16 MiB".into())
            } else {
                Frame::decode(bytes)
            } {
                Ok(frame) => frame,
                Err(why) => {
                    self.receiver.reject(
                        bytes,
                        format!("a message cannot be read: {why}"),
                        !self.binds_nodes,
                    )?;
                    continue;
                }
            };
            if self.binds_nodes && user.as_ref() != Some(&frame.node) {
                let user = user.as_deref().unwrap_or("(unnamed)");
                let reason = format!("a frame of node `{}` came from the broker user `{user}`", frame.node);
                self.receiver.reject(bytes, reason, false)?;
                continue;
            }
            if let Some((question, reply_to)) = frame.question.take().zip(reply_to.clone()) {
                applied.questions.push((Examination::new(&frame.node, question), reply_to));
            }
            let newest = applied.senders.entry(frame.node.clone()).or_default();
            *newest = frame.progress.map(|progress| (frame.epoch, progress.as_of_ms)).max(*newest);
            applied.changes += frame.changes.len();
            self.receiver.receive(frame)?;
        }
        self.receiver.sink().commit().map(|()| applied)
    }

    /// Looks at the records of a committed batch's nodes.
    fn follow_up(&mut self, senders: &BTreeMap<String, Option<(u64, i64)>>) -> Outcome {
        for (name, newest) in senders {
            let node = self.receiver.state().node(name)?;
            self.gaps.watch(&node);
            if let Some((held, _)) = self.held.as_mut().zip(node.hold) {
                held.insert(name.clone());
            }
            let Some((epoch, as_of_ms)) = *newest else { continue };
            if node.epoch <= epoch {
                self.outdated.remove(name);
                continue;
            }
            // The broker knows nothing of an epoch that reached the sink by another path.
            self.inbox.notify(name, &Notice::Epoch(node.epoch));
            if node.progress.is_some_and(|progress| progress.as_of_ms < as_of_ms) {
                self.outdated.insert(name.clone());
            }
        }
        Ok(())
    }

    fn send_notices(&mut self) {
        for (node, notices) in std::mem::take(&mut self.receiver.notices) {
            for notice in &notices {
                self.inbox.notify(&node, notice);
            }
        }
    }

    /// Passes on what `accept-node` has written in the sink.
    fn look_for_acceptances(&mut self) -> Outcome {
        let Some(started) = self.acceptances.start() else { return Ok(()) };
        let nodes = match self.held.take() {
            Some(held) => held.iter().map(|name| self.receiver.state().node(name)).collect::<Outcome<_>>()?,
            None => self.receiver.state().nodes()?,
        };
        let held = self.held.insert(BTreeSet::new());
        for node in nodes.into_iter().filter(|node| node.hold.is_some()) {
            match node.acceptance() {
                Some(notice) => self.inbox.notify(&node.name, &notice),
                None => drop(held.insert(node.name)),
            }
        }
        self.acceptances.finish(started);
        Ok(())
    }

    /// Reads a page for the first question, and answers it if that was the last.
    fn answer_a_little(&mut self) -> Outcome {
        let Some((mut examination, reply_to)) = self.questions.pop_front() else { return Ok(()) };
        match self.receiver.examine(&mut examination)? {
            Some(answer) => self.inbox.answer(&examination.node, &reply_to, &answer),
            None => self.questions.push_front((examination, reply_to)),
        }
        self.questioned = Some(Instant::now());
        Ok(())
    }

    /// Has each node with a gap older than `patience` send every table. Returns those nodes.
    fn ask_for_lost(&mut self, patience: Duration) -> Outcome<Vec<String>> {
        let lost = self.gaps.give_up(self.receiver.sink(), patience)?;
        for (node, epoch) in &lost {
            log::warn!(
                "frames of node `{node}` are missing: the sink was restored or deleted, or the queue dropped them; \
                 asking for every table"
            );
            self.inbox.notify(node, &Notice::Lost(*epoch));
        }
        Ok(lost.into_iter().map(|(node, _)| node).collect())
    }
}
