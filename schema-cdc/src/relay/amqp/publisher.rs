//! The agent's side of the broker.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use lapin::BasicProperties;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use schema_core::Cell;
use tokio::runtime::Runtime;

use super::Broker;
use super::link::{self, Link};
use super::marks::Marks;
use crate::relay::letters::MAX_KEPT_BYTES;
use crate::relay::{Answer, Destination, Frame, Greeting, Mark, Question, Witness};
use crate::{Failure, Outcome};

/// About the memory that one message's changes take. A delivery is several, confirmed together.
const MESSAGE_BYTES: usize = 1 << 20;

/// Publishes an agent's frames, and waits until the broker has them on disk.
pub struct Publisher {
    session: Option<Session>,
    broker: Broker,
    /// Set when a frame reached no queue, so that the next connection declares the queues again.
    is_unrouted: bool,
    /// Since when another connection has had the node's name.
    refused_since: Option<Instant>,
    /// RabbitMQ takes 16 MiB unless told otherwise; a lower limit is learned from its refusal.
    max_message: usize,
    runtime: Runtime,
}

struct Session {
    marks: Option<Marks>,
    /// This connection's queue for answers.
    answers: Option<(String, lapin::Consumer)>,
    link: Link,
}

impl Broker {
    /// A destination that connects when it is first used.
    pub fn publisher(&self) -> Outcome<Publisher> {
        let (broker, runtime) = (self.clone(), link::runtime()?);
        Ok(Publisher {
            session: None,
            broker,
            is_unrouted: false,
            refused_since: None,
            max_message: MAX_KEPT_BYTES,
            runtime,
        })
    }
}

impl Publisher {
    fn connect(&mut self) -> Outcome<(&mut Session, &Runtime)> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.runtime.block_on(async {
                let link = Link::open(&self.broker).await?;
                // Queues that exist are left alone, so that a node needs no right to configure or read them.
                for queue in &self.broker.queues {
                    if self.is_unrouted || matches!(link.find_queue(queue).await, Ok(None)) {
                        link.declare_sink(queue).await?;
                    }
                }
                Ok::<_, Failure>(Session { marks: None, answers: None, link })
            })?,
        };
        Ok((self.session.insert(session), &self.runtime))
    }

    fn disconnect(&mut self) {
        if let Some(session) = self.session.take() {
            self.runtime.block_on(session.link.close());
        }
    }

    fn publish(&mut self, messages: &[Vec<u8>], properties: BasicProperties) -> Outcome {
        let (Session { link, .. }, runtime) = self.connect()?;
        let routed = runtime.block_on(link.publish(&link.broker.exchange, messages, properties));
        if let Err(Failure::Fatal(cause)) = &routed
            && let Some(limit) =
                cause.split_once("max size ").and_then(|(_, limit)| limit.trim().parse().ok())
            && limit < self.max_message
        {
            self.max_message = limit;
            return Err(Failure::transient(cause));
        }
        self.is_unrouted = !routed?;
        if self.is_unrouted {
            Err(Failure::transient("no queue is bound to the exchange").at(&self.broker))
        } else {
            Ok(())
        }
    }

    /// A row that is too large goes without its before image, or else as its key alone.
    fn encode(&self, mut frame: Frame) -> Vec<u8> {
        let mut bytes = frame.encode();
        if bytes.len() > self.max_message {
            for change in &mut frame.changes {
                change.before.take_if(|_| change.after.is_some());
                change.before.iter_mut().for_each(|cells| keep_only(&change.layout.key, cells));
            }
            bytes = frame.encode();
        }
        if bytes.len() > self.max_message {
            frame.oversized = frame.changes.extract_if(.., |change| change.after.is_some()).collect();
            for change in &mut frame.oversized {
                change.after.iter_mut().for_each(|cells| keep_only(&change.layout.key, cells));
            }
            bytes = frame.encode();
        }
        bytes
    }
}

fn keep_only(key: &[usize], cells: &mut [Cell]) {
    for (_, cell) in cells.iter_mut().enumerate().filter(|(at, _)| !key.contains(at)) {
        *cell = Cell::Null;
    }
}

impl Destination for Publisher {
    fn claim(&mut self, node: &str) -> Outcome<Greeting> {
        // The broker does not read a blocked connection, so it would not see it close and free the name.
        if let Some(Session { link, .. }) = self.session.as_ref().filter(|session| session.link.is_blocked())
        {
            link.check()?;
        }
        self.disconnect();
        let refused_since = self.refused_since.take().unwrap_or_else(Instant::now);
        let (Session { link, marks, .. }, runtime) = self.connect()?;
        *marks = runtime.block_on(Marks::take(link, node))?;
        if let Some(marks) = marks {
            return Ok(Greeting { mark: runtime.block_on(marks.read(link))?, epoch: 0 });
        }
        // The holder may be this agent's own last connection, which the broker does not yet know is dead.
        let taken = Failure::NodeTaken(node.to_owned());
        self.refused_since = Some(refused_since);
        Err(if refused_since.elapsed() < self.broker.dead_connection_time() {
            Failure::transient(taken)
        } else {
            taken
        })
    }

    fn deliver(&mut self, _: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        let parts =
            frame.map(|frame| frame.split(MESSAGE_BYTES.min(self.max_message / 2))).unwrap_or_default();
        let messages: Vec<_> = parts.into_iter().map(|frame| self.encode(frame)).collect();
        let (Session { link, marks, .. }, runtime) = self.connect()?;
        runtime.block_on(marks.as_mut().ok_or_else(|| link.lost())?.write(link, mark))?;
        if messages.is_empty() { Ok(()) } else { self.publish(&messages, BasicProperties::default()) }
    }

    fn idle(&mut self, _: &str) -> Outcome {
        self.connect()?.0.link.check()
    }

    /// What the broker has confirmed is delivered, as far as an agent can tell.
    fn set_aside(&mut self, _: &str) -> Outcome<usize> {
        Ok(0)
    }
}

/// The sink behind the URL's first queue answers.
impl Witness for Publisher {
    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        let (Session { link, answers, .. }, runtime) = self.connect()?;
        let (queue, _) = match answers {
            Some(answers) => answers,
            None => answers.insert(runtime.block_on(link.call(async {
                let name = link.broker.of_node(node, &format!("answers-{:x}", fastrand::u64(..)));
                let (own, unacknowledged) = (
                    QueueDeclareOptions::exclusive(),
                    BasicConsumeOptions { no_ack: true, ..Default::default() },
                );
                link.channel.queue_declare(name.as_str().into(), own, FieldTable::default()).await?;
                let answers = link
                    .channel
                    .basic_consume(name.as_str().into(), "".into(), unacknowledged, FieldTable::default())
                    .await?;
                Ok((name, answers))
            }))?),
        };
        let properties = BasicProperties::default()
            .with_reply_to(queue.as_str().into())
            .with_app_id(link.broker.queues[0].as_str().into());
        self.publish(
            &[Frame { node: node.to_owned(), question: Some(question), ..Frame::default() }.encode()],
            properties,
        )
    }

    fn answer(&mut self, timeout: Duration) -> Outcome<Option<Answer>> {
        let Some(Session { link, answers: Some((_, answers)), .. }) = &mut self.session else {
            return Ok(None);
        };
        let next = if timeout.is_zero() {
            answers.next().now_or_never()
        } else {
            self.runtime.block_on(async { tokio::time::timeout(timeout, answers.next()).await.ok() })
        };
        match next {
            None => Ok(None),
            Some(Some(Ok(message))) => Ok(postcard::from_bytes(&message.data).ok()),
            Some(_) => Err(link.lost()),
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.disconnect();
    }
}
