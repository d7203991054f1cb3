//! The sink's side of the broker.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use tokio::runtime::Runtime;

use super::Broker;
use super::link::{self, Link};
use crate::relay::control::{Run, TICK};
use crate::relay::{Control, Frame, Question, Receiver, letters};
use crate::{Failure, Outcome};

/// The most frames held unacknowledged. Small ones from many nodes share one commit.
const PREFETCH: u16 = 128;
/// A commit takes frames until it has this many bytes.
const BATCH_BYTES: usize = 4 << 20;
const MAX_FRAME_BYTES: usize = 16 << 20;

/// Moves frames from a queue into a sink, acknowledging each only once the sink has committed it.
pub struct Consumer {
    broker: Broker,
    receiver: Receiver,
    binds_nodes: bool,
    /// Taken from the broker, and kept through an outage of the sink rather than handed back.
    held: Vec<Delivery>,
    /// Whether the last wait brought nothing.
    was_idle: bool,
    session: Option<(lapin::Consumer, Link)>,
    runtime: Runtime,
}

/// A question to answer once the frames before it are committed: the node, and the queue to answer to.
type Asked = (String, Question, ShortString);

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
            was_idle: false,
            session: None,
            runtime: link::runtime()?,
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
        let mut run = Run::new(control);
        let mut is_drained = false;
        while !(control.is_stopped() || is_drained) {
            match self.step(control.is_once()) {
                Ok(applied) => {
                    run.succeeded(applied.unwrap_or(0), 0);
                    is_drained = applied.is_none();
                }
                Err(failure) => run.failed(failure, std::thread::sleep)?,
            }
        }
        self.disconnect();
        match (control.is_once(), is_drained) {
            (false, _) => Ok(()),
            (true, true) => letters::check_none(self.receiver.count_set_aside(None)?),
            (true, false) => Err(Failure::fatal("stopped before everything was delivered")),
        }
    }

    /// Applies one batch, and returns its number of changes. With `until_empty`, `None` if the queue is.
    fn step(&mut self, until_empty: bool) -> Outcome<Option<usize>> {
        self.receiver.refresh()?;
        if self.held.is_empty() {
            let is_drained = self.take(until_empty).inspect_err(|_| self.disconnect())?;
            if self.held.is_empty() {
                return Ok((!is_drained).then_some(0));
            }
        }
        let (applied, asked) = self.apply()?;
        let mut answers = Vec::new();
        for (node, question, queue) in asked {
            answers.push((
                queue,
                postcard::to_stdvec(&self.receiver.examine(&node, &question)?).map_err(Failure::fatal)?,
            ));
        }
        self.acknowledge(answers).inspect_err(|_| self.disconnect()).map(|()| Some(applied))
    }

    /// Holds the frames that are ready. Returns whether the queue was asked about and is empty.
    fn take(&mut self, ask_if_empty: bool) -> Outcome<bool> {
        let (queue, held) = (&self.broker.queues[0], &mut self.held);
        self.runtime.block_on(async {
            let (messages, link) = match &mut self.session {
                Some(session) => session,
                None => self.session.insert(subscribe(&self.broker).await?),
            };
            // Asked first: a frame that had left the queue by then still arrives during the wait.
            let was_empty = ask_if_empty
                && self.was_idle
                && link.find_queue(queue).await?.is_some_and(|queue| queue.message_count() == 0);
            let mut bytes = 0;
            while bytes < BATCH_BYTES {
                let next = if held.is_empty() {
                    tokio::time::timeout(TICK, messages.next()).await.ok()
                } else {
                    messages.next().now_or_never()
                };
                let Some(next) = next else { break };
                let message = next.and_then(Result::ok).ok_or_else(|| link.lost())?;
                bytes += message.data.len();
                held.push(message);
            }
            self.was_idle = held.is_empty();
            // The stream of a dead connection has been known to stay silent.
            if held.is_empty() && !link.is_blocked() { link.check().map(|()| was_empty) } else { Ok(false) }
        })
    }

    fn apply(&mut self) -> Outcome<(usize, Vec<Asked>)> {
        let (mut applied, mut asked) = (0, Vec::new());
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
                    let is_ours = properties
                        .app_id()
                        .as_ref()
                        .is_some_and(|queue| queue.as_str() == self.broker.queues[0]);
                    let own_queues = self.broker.of_node(&frame.node, "answers-");
                    let queue = properties
                        .reply_to()
                        .clone()
                        .filter(|queue| is_ours && queue.as_str().starts_with(&own_queues));
                    asked.extend(
                        frame
                            .question
                            .take()
                            .zip(queue)
                            .map(|(question, queue)| (frame.node.clone(), question, queue)),
                    );
                    applied += frame.changes.len();
                    self.receiver.receive(frame)?;
                }
            }
        }
        self.receiver.sink().commit().map(|()| (applied, asked))
    }

    fn acknowledge(&mut self, answers: Vec<(ShortString, Vec<u8>)>) -> Outcome {
        let (Some(last), Some((_, link))) = (self.held.drain(..).next_back(), &self.session) else {
            return Ok(());
        };
        self.runtime
            .block_on(link.call(last.ack(BasicAckOptions { multiple: true })))
            .map_err(Failure::transient)?;
        if !answers.is_empty() {
            self.runtime.spawn(answer(self.broker.clone(), answers));
        }
        Ok(())
    }

    /// The broker hands the unacknowledged frames out again.
    fn disconnect(&mut self) {
        self.held.clear();
        if let Some((_, link)) = self.session.take() {
            self.runtime.block_on(link.close());
        }
    }
}

async fn subscribe(broker: &Broker) -> Outcome<(lapin::Consumer, Link)> {
    let (link, queue) = (Link::open(broker).await?, broker.queues[0].as_str());
    link.declare_sink(queue).await?;
    link.call(link.channel.basic_qos(PREFETCH, BasicQosOptions::default())).await?;
    let messages = link
        .call(link.channel.basic_consume(
            queue.into(),
            "".into(),
            BasicConsumeOptions::default(),
            FieldTable::default(),
        ))
        .await?;
    Ok((messages, link))
}

/// Answers go on a connection of their own. A broker that is short of memory stops reading any connection that
/// publishes, and must still hear the acknowledgements that free it. A lost answer is asked for again.
async fn answer(broker: Broker, answers: Vec<(ShortString, Vec<u8>)>) {
    let send = async {
        let link = Link::open(&broker).await?;
        for (queue, body) in answers {
            let publish = link.channel.basic_publish(
                "".into(),
                queue,
                BasicPublishOptions::default(),
                &body,
                BasicProperties::default(),
            );
            link.call(async { publish.await?.await }).await?;
        }
        link.close().await;
        Ok::<_, Failure>(())
    };
    if let Ok(Err(failure)) = tokio::time::timeout(Duration::from_mins(1), Box::pin(send)).await {
        log::warn!("cannot answer an agent: {failure}");
    }
}
