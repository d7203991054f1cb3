//! The sink's side of the broker.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use tokio::runtime::Runtime;

use super::Broker;
use super::gaps::Gaps;
use super::link::Link;
use super::marks::Notice;
use super::replies::{Replies, Reply};
use super::topology::look_at;
use crate::relay::audit::LINGER;
use crate::relay::control::{Run, TICK};
use crate::relay::receiver::Examination;
use crate::relay::{Control, Frame, Question, Receiver, letters, nodes};
use crate::{Failure, Outcome, remote};

/// The most frames held unacknowledged. Small ones from many nodes share one commit.
const PREFETCH: u16 = 64;
/// A commit takes frames until it has this many bytes.
const BATCH_BYTES: usize = 4 << 20;
const MAX_FRAME_BYTES: usize = 16 << 20;
/// How many heartbeats a gap gets to close. A dead consumer holds its frames for three, and a slow one longer.
const GAP_HEARTBEATS: u64 = 12;

/// Moves frames from a queue into a sink, acknowledging each only once the sink has committed it.
pub struct Consumer {
    broker: Broker,
    receiver: Receiver,
    binds_nodes: bool,
    /// Taken from the broker, and kept through an outage of the sink rather than handed back.
    held: Vec<Delivery>,
    /// The nodes whose latest changes were dropped, because the sink has a later epoch of them.
    outdated: BTreeSet<String>,
    gaps: Gaps,
    /// When it last answered a question of an audit or of `verify`.
    answered: Option<Instant>,
    /// The questions about tables that are yet to be answered, each with the queue to answer to.
    examinations: VecDeque<(Examination, String)>,
    session: Option<Session>,
    runtime: Runtime,
}

/// What a batch leaves to be done once it is committed.
#[derive(Default)]
struct Applied {
    changes: usize,
    /// Each with its node, and the queue to answer to.
    questions: Vec<(String, Question, String)>,
    /// The epoch and the time of each node's newest frame.
    senders: BTreeMap<String, (u64, i64)>,
}

impl Broker {
    /// A consumer of the URL's queue. Consumers of one queue share its frames.
    pub fn consumer(&self, receiver: Receiver) -> Outcome<Consumer> {
        if self.queues.len() > 1 {
            return Err(Failure::fatal("a consumer reads one `queue`; start one for each sink"));
        }
        Ok(Consumer {
            broker: self.clone(),
            receiver,
            binds_nodes: false,
            held: Vec::new(),
            outdated: BTreeSet::new(),
            gaps: Gaps::default(),
            answered: None,
            examinations: VecDeque::new(),
            session: None,
            runtime: remote::runtime()?,
        })
    }
}

impl Consumer {
    /// Takes a node's frames only from the broker user of the same name.
    #[must_use]
    pub fn bind_nodes(mut self) -> Self {
        self.binds_nodes = true;
        self
    }

    /// Runs as `control` says. With [`Control::once`], it fails if anything is left undelivered.
    pub fn run(&mut self, control: &Control) -> Outcome {
        let replies = Replies::start(&self.broker, &self.runtime);
        let lost = self.work(control, &replies).and_then(|is_drained| {
            // The queue is empty and has no other consumer, so nothing can close a gap any more.
            self.gaps.reset();
            is_drained.then(|| self.ask_for_lost(Duration::ZERO, &replies)).transpose()
        });
        self.disconnect();
        self.runtime.block_on(replies.finish());
        match (lost?.as_deref(), self.outdated.first()) {
            _ if !control.is_once() => Ok(()),
            (Some([node, ..]), _) => Err(Failure::fatal(format_args!(
                "the sink lacks frames of node `{node}`; run the agent again, and it sends every table"
            ))),
            (Some([]), None) => letters::check_none(self.receiver.count_set_aside(None)?),
            (Some([]), Some(node)) => Err(Failure::fatal(format_args!(
                "the sink has a later epoch of node `{node}` than its agent knew of; \
                 run the agent again, and it sends every table"
            ))),
            (None, _) => Err(Failure::fatal("stopped before everything was delivered")),
        }
    }

    /// Returns whether it ended because there was nothing left.
    fn work(&mut self, control: &Control, replies: &Replies) -> Outcome<bool> {
        let mut run = Run::new(control);
        while !control.is_stopped() {
            match self.step(control.is_once(), replies) {
                Ok(applied) => {
                    run.succeeded(applied.unwrap_or(0), 0);
                    if applied.is_none() {
                        return Ok(true);
                    }
                }
                Err(failure) => {
                    self.gaps.reset();
                    run.failed(failure, std::thread::sleep)?;
                }
            }
        }
        // A stop that only cuts short the wait for an audit's next question leaves nothing undelivered.
        let was_lingering = control.is_once() && self.answered.take().is_some() && self.session.is_some();
        Ok(was_lingering && self.step(true, replies)?.is_none())
    }

    /// Applies one batch, and returns its number of changes. With `until_empty`, `None` if the queue is.
    fn step(&mut self, until_empty: bool, replies: &Replies) -> Outcome<Option<usize>> {
        self.receiver.refresh()?;
        for (node, epoch) in std::mem::take(&mut self.receiver.recalled) {
            replies.send((self.broker.of_node(&node, "mark"), Notice::Lost(epoch).encode()));
        }
        self.examine(replies)?;
        if self.held.is_empty() {
            self.ask_for_lost(
                Duration::from_secs(GAP_HEARTBEATS * u64::from(self.broker.heartbeat)),
                replies,
            )?;
            let may_end = until_empty
                && self.examinations.is_empty()
                && self.answered.is_none_or(|answered| answered.elapsed() >= LINGER);
            let is_drained = self.take(may_end).inspect_err(|_| self.disconnect())?;
            if self.held.is_empty() {
                return Ok((!is_drained).then_some(0));
            }
        }
        let applied = self.apply()?;
        self.follow_up(&applied)?.into_iter().for_each(|reply| replies.send(reply));
        self.acknowledge().inspect_err(|_| self.disconnect()).map(|()| Some(applied.changes))
    }

    /// Reads a page for the oldest question, and answers it if that was the last.
    fn examine(&mut self, replies: &Replies) -> Outcome {
        let Some((mut examination, queue)) = self.examinations.pop_front() else { return Ok(()) };
        match self.receiver.examine(&mut examination)? {
            Some(answer) => replies.send((queue, postcard::to_stdvec(&answer).map_err(Failure::fatal)?)),
            None => self.examinations.push_front((examination, queue)),
        }
        self.answered = Some(Instant::now());
        Ok(())
    }

    /// Has each node with a gap older than `patience` send every table. Returns those nodes.
    fn ask_for_lost(&mut self, patience: Duration, replies: &Replies) -> Outcome<Vec<String>> {
        let lost = self.gaps.give_up(self.receiver.sink(), patience)?;
        for (node, epoch) in &lost {
            log::warn!(
                "frames of node `{node}` are missing: the sink was restored or deleted, or the queue dropped them; \
                 asking for every table"
            );
            replies.send((self.broker.of_node(node, "mark"), Notice::Lost(*epoch).encode()));
        }
        Ok(lost.into_iter().map(|(node, _)| node).collect())
    }

    /// Holds the frames that are ready. Returns whether the queue was asked about and is empty.
    fn take(&mut self, ask_if_empty: bool) -> Outcome<bool> {
        self.runtime.block_on(async {
            let session = match &mut self.session {
                Some(session) => session,
                None => self.session.insert(Session::open(&self.broker).await?),
            };
            session.mend_binding().await?;
            let wait = if self.examinations.is_empty() { TICK } else { Duration::ZERO };
            self.held = session.next_batch(wait).await?;
            if !(self.held.is_empty() && ask_if_empty && session.is_queue_empty().await?) {
                return Ok(false);
            }
            self.held = session.next_batch(TICK).await?;
            Ok(self.held.is_empty())
        })
    }

    fn apply(&mut self) -> Outcome<Applied> {
        let mut applied = Applied::default();
        for Delivery { data, properties, .. } in &self.held {
            let decoded = if data.len() > MAX_FRAME_BYTES {
                Err("it is larger than 16 MiB".into())
            } else {
                Frame::decode(data)
            };
            let user = properties.user_id().as_ref().map(ShortString::as_str);
            match decoded {
                Err(why) => self.receiver.reject(
                    data,
                    format!("a message cannot be read: {why}"),
                    !self.binds_nodes,
                )?,
                Ok(frame) if self.binds_nodes && user != Some(&frame.node) => {
                    let reason = format!(
                        "a frame of node `{}` came from the broker user `{}`",
                        frame.node,
                        user.unwrap_or("(unnamed)")
                    );
                    self.receiver.reject(data, reason, false)?;
                }
                Ok(mut frame) => {
                    let asked = properties.app_id().as_ref().map(ShortString::as_str);
                    if let (Some(question), Some(queue)) = (frame.question.take(), properties.reply_to())
                        && asked == Some(&self.broker.queues[0])
                        && queue.as_str().starts_with(&self.broker.of_node(&frame.node, "answers-"))
                    {
                        applied.questions.push((frame.node.clone(), question, queue.to_string()));
                    }
                    if let Some(progress) = frame.progress {
                        let newest = applied.senders.entry(frame.node.clone()).or_default();
                        *newest = (frame.epoch, progress.as_of_ms).max(*newest);
                    }
                    applied.changes += frame.changes.len();
                    self.receiver.receive(frame)?;
                }
            }
        }
        self.receiver.sink().commit().map(|()| applied)
    }

    /// Looks at the records of a committed batch's nodes, and returns what they are to be told.
    fn follow_up(&mut self, applied: &Applied) -> Outcome<Vec<Reply>> {
        let mut replies = Vec::new();
        for (node, &(epoch, as_of_ms)) in &applied.senders {
            let known = nodes::get(self.receiver.sink().records(), node)?;
            self.gaps.watch(&known);
            // The broker knows nothing of an epoch that reached the sink by another path.
            if known.epoch <= epoch {
                self.outdated.remove(node);
                continue;
            }
            replies.push((self.broker.of_node(node, "mark"), Notice::Epoch(known.epoch).encode()));
            if known.progress.is_some_and(|progress| progress.as_of_ms < as_of_ms) {
                self.outdated.insert(node.clone());
            }
        }
        for (node, question, queue) in &applied.questions {
            let mut examination = Examination::new(node, question.clone());
            if *question != Question::ON_CONNECTING {
                self.answered = Some(Instant::now());
            }
            match self.receiver.examine(&mut examination)? {
                Some(answer) => {
                    replies.push((queue.clone(), postcard::to_stdvec(&answer).map_err(Failure::fatal)?));
                }
                None => self.examinations.push_back((examination, queue.clone())),
            }
        }
        Ok(replies)
    }

    fn acknowledge(&mut self) -> Outcome {
        let (Some(last), Some(Session { link, .. })) = (self.held.drain(..).next_back(), &self.session)
        else {
            return Ok(());
        };
        let sent = self.runtime.block_on(link.call(last.ack(BasicAckOptions { multiple: true })));
        sent.map(drop).map_err(Failure::transient)
    }

    /// The broker hands the unacknowledged frames out again.
    fn disconnect(&mut self) {
        self.held.clear();
        if let Some(session) = self.session.take() {
            self.runtime.block_on(session.link.close());
        }
    }
}

struct Session {
    messages: lapin::Consumer,
    link: Link,
    queue: String,
    declared: Instant,
}

impl Session {
    async fn open(broker: &Broker) -> Outcome<Self> {
        let (link, queue) = (Link::open(broker).await?, broker.queues[0].clone());
        link.declare_sink(&queue, link.lacks_sink(&queue).await?).await?;
        link.call(link.channel.basic_qos(PREFETCH, BasicQosOptions::default())).await?;
        let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
        let messages =
            link.call(link.channel.basic_consume(queue.as_str().into(), "".into(), options, none)).await?;
        Ok(Self { messages, link, queue, declared: Instant::now() })
    }

    /// Nothing tells a consumer that its queue was unbound, and agents may have no right to bind it.
    async fn mend_binding(&mut self) -> Outcome {
        if self.declared.elapsed() >= Duration::from_secs(self.link.broker.heartbeat.into()) {
            self.link.declare_sink(&self.queue, self.link.lacks_sink(&self.queue).await?).await?;
            self.declared = Instant::now();
        }
        Ok(())
    }

    /// Waits a moment for a message, and takes those that came with it.
    async fn next_batch(&mut self, wait: Duration) -> Outcome<Vec<Delivery>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut next = tokio::time::timeout(wait, self.messages.next()).await.ok();
        while let Some(message) = next {
            let message = message.and_then(Result::ok).ok_or_else(|| self.link.lost())?;
            bytes += message.data.len();
            batch.push(message);
            next = if bytes < BATCH_BYTES { self.messages.next().now_or_never() } else { None };
        }
        // The stream of a dead connection has been known to stay silent.
        self.link.check().map(|()| batch)
    }

    /// Whether every frame has been acknowledged or has reached this session.
    async fn is_queue_empty(&self) -> Outcome<bool> {
        let look = || self.link.call(look_at(&self.link.channel, &self.queue));
        let counts = look().await?;
        // A frame that left the queue before the first reply arrives before the second, however slow the link.
        look().await?;
        match (counts.message_count(), counts.consumer_count()) {
            (0, 1) => Ok(true),
            // The count leaves out what others hold, and one of them may fail to apply it.
            (0, 2..) => Err(Failure::transient(format_args!(
                "another consumer of `{}` may hold frames; stop it, or leave out `--once`",
                self.queue
            ))),
            // A queue that is too busy to count says that it has no frames and no consumers.
            _ => Ok(false),
        }
    }
}
