//! A sink's queue, as a consumer's inbox.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use schema_core::backend::to_json;
use tokio::runtime::Runtime;

use super::Broker;
use super::link::Link;
use super::replies::Replies;
use super::topology::look_at;
use crate::protocol::{Answer, Notice};
use crate::relay::{Consumer, Inbox, Message, Receiver};
use crate::{Failure, Outcome, remote};

/// The most messages that are taken and not acknowledged. Small ones from many nodes share one commit.
const PREFETCH: u16 = 64;
/// A batch takes messages until it has this many bytes.
const BATCH_BYTES: usize = 4 << 20;
/// A dead consumer keeps its messages for three heartbeats, and a slow one longer.
const DELAY_HEARTBEATS: u64 = 12;

struct Queue {
    broker: Broker,
    session: Option<Session>,
    replies: Option<Replies>,
    runtime: Runtime,
}

struct Session {
    messages: lapin::Consumer,
    link: Link,
    /// The tag of the last message that was taken and not acknowledged.
    taken: Option<u64>,
    declared: Instant,
}

impl Broker {
    /// A consumer of the URL's queue.
    pub fn consumer(&self, receiver: Receiver) -> Outcome<Consumer> {
        if self.queues.len() > 1 {
            return Err(Failure::fatal("a consumer reads one `queue`; start one for each sink"));
        }
        let queue = Queue { broker: self.clone(), session: None, replies: None, runtime: remote::runtime()? };
        Ok(Consumer::new(Box::new(queue), receiver))
    }
}

impl Queue {
    /// Runs `work` on the connection, which is closed if that fails.
    fn in_session<T>(&mut self, work: impl AsyncFnOnce(&mut Session) -> Outcome<T>) -> Outcome<T> {
        let outcome = self.runtime.block_on(async {
            match &mut self.session {
                Some(session) => work(session).await,
                None => work(self.session.insert(Session::open(&self.broker).await?)).await,
            }
        });
        outcome.inspect_err(|_| self.disconnect())
    }

    fn disconnect(&mut self) {
        if let Some(session) = self.session.take() {
            self.runtime.block_on(session.link.close());
        }
    }

    fn reply(&mut self, queue: String, message: Vec<u8>) {
        self.replies
            .get_or_insert_with(|| Replies::start(&self.broker, &self.runtime))
            .send((queue, message));
    }
}

impl Inbox for Queue {
    fn take(&mut self, timeout: Duration) -> Outcome<Vec<Message>> {
        self.in_session(async |session| {
            session.mend_binding().await?;
            session.take(timeout).await
        })
    }

    fn acknowledge(&mut self) -> Outcome {
        let acknowledged = self.in_session(async |Session { link, taken, .. }| match taken.take() {
            Some(tag) => link.call(link.channel.basic_ack(tag, BasicAckOptions { multiple: true })).await,
            None => Ok(()),
        });
        // The messages come again on the next connection, whatever ended this one.
        acknowledged.map_err(Failure::transient)
    }

    fn is_drained(&mut self) -> Outcome<bool> {
        self.in_session(async |Session { link, .. }| {
            let queue = &link.broker.queues[0];
            let counts = link.call(look_at(&link.channel, queue)).await?;
            // A message that left the queue before the first reply arrives before the second, however slow the link.
            link.call(look_at(&link.channel, queue)).await?;
            match (counts.message_count(), counts.consumer_count()) {
                (0, 1) => Ok(true),
                // The count leaves out what others have taken, and one of them may fail to apply it.
                (0, 2..) => Err(Failure::OtherConsumer(queue.clone())),
                // A queue that is too busy to count says that it has no messages and no consumers.
                _ => Ok(false),
            }
        })
    }

    fn answer(&mut self, node: &str, reply_to: &str, answer: &Answer) {
        // A node may have answers sent only to a queue of its own.
        if reply_to.starts_with(&self.broker.of_node(node, "answers-")) {
            self.reply(reply_to.to_owned(), postcard::to_stdvec(answer).expect("an answer is plain data"));
        }
    }

    fn notify(&mut self, node: &str, notice: &Notice) {
        self.reply(self.broker.of_node(node, "mark"), to_json(notice).into_bytes());
    }

    fn longest_delay(&self) -> Duration {
        Duration::from_secs(DELAY_HEARTBEATS * u64::from(self.broker.heartbeat))
    }

    fn close(&mut self) {
        self.disconnect();
        if let Some(replies) = self.replies.take() {
            self.runtime.block_on(replies.finish());
        }
    }
}

impl Session {
    async fn open(broker: &Broker) -> Outcome<Self> {
        let (link, queue) = (Link::open(broker).await?, &broker.queues[0]);
        link.declare_sink(queue, link.lacks_sink(queue).await?).await?;
        link.call(link.channel.basic_qos(PREFETCH, BasicQosOptions::default())).await?;
        let (options, none) = (BasicConsumeOptions::default(), FieldTable::default());
        let messages =
            link.call(link.channel.basic_consume(queue.as_str().into(), "".into(), options, none)).await?;
        Ok(Self { messages, link, taken: None, declared: Instant::now() })
    }

    /// Nothing tells a consumer that its queue was unbound, and agents may have no right to bind it.
    async fn mend_binding(&mut self) -> Outcome {
        let Broker { queues, heartbeat, .. } = &self.link.broker;
        if self.declared.elapsed() >= Duration::from_secs((*heartbeat).into()) {
            self.link.declare_sink(&queues[0], self.link.lacks_sink(&queues[0]).await?).await?;
            self.declared = Instant::now();
        }
        Ok(())
    }

    async fn take(&mut self, timeout: Duration) -> Outcome<Vec<Message>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut next = tokio::time::timeout(timeout, self.messages.next()).await.ok();
        while let Some(delivery) = next {
            let delivery = delivery.and_then(Result::ok).ok_or_else(|| self.link.lost())?;
            let text = |field: &Option<ShortString>| field.as_ref().map(ToString::to_string);
            // Every sink's queue gets each question, which names the one that is to answer.
            let is_asked = text(delivery.properties.app_id()).as_ref() == Some(&self.link.broker.queues[0]);
            let reply_to = text(delivery.properties.reply_to()).filter(|_| is_asked);
            self.taken = Some(delivery.delivery_tag);
            bytes += delivery.data.len();
            batch.push(Message { user: text(delivery.properties.user_id()), reply_to, bytes: delivery.data });
            next = if bytes < BATCH_BYTES { self.messages.next().now_or_never() } else { None };
        }
        // The stream of a dead connection has been known to stay silent.
        self.link.check().map(|()| batch)
    }
}
