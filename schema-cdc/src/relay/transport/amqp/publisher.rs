//! The agent's side of the broker.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use lapin::BasicProperties;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use tokio::runtime::Runtime;

use super::Broker;
use super::link::{Link, is_refusal, size_limit};
use super::marks::Marks;
use crate::protocol::{Answer, Frame, Greeting, Mark, NumberedMark, Question};
use crate::relay::Destination;
use crate::sink::state::MAX_KEPT_BYTES;
use crate::{Failure, Outcome, remote};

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
    /// Which of the URL's queues got the last question.
    draw: usize,
    link: Link,
}

impl Broker {
    /// A destination that connects when it is first used.
    pub fn publisher(&self) -> Outcome<Publisher> {
        // Each message carries the name, which a consumer may be checking.
        if self.remote.user().is_none() && self.remote.option("cert_file").is_some() {
            return Err(Failure::fatal("name the certificate's user in the URL, as in `amqps://USER@HOST`"));
        }
        let (broker, runtime) = (self.clone(), remote::runtime()?);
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
            None => Session {
                marks: None,
                answers: None,
                draw: 0,
                link: self.runtime.block_on(Link::open(&self.broker))?,
            },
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
        let routed = runtime.block_on(link.publish(&link.broker.exchange, "", messages, properties));
        if let Err(cause) = &routed
            && let Some(limit) = size_limit(cause)
        {
            let is_news = limit < std::mem::replace(&mut self.max_message, limit);
            return Err(if is_news {
                Failure::transient(cause)
            } else {
                Failure::fatal(format_args!(
                    "{cause}; the broker's `max_message_size` must hold the names of all tables and columns"
                ))
            });
        }
        self.is_unrouted = !routed?;
        if self.is_unrouted {
            Err(Failure::transient("no queue is bound to the exchange").at(&self.broker))
        } else {
            Ok(())
        }
    }
}

/// A queue that exists is left alone, so that a node needs no right to configure or read it.
async fn provide_sink(link: &Link, queue: &str, is_unrouted: bool) -> Outcome {
    let is_new = link
        .lacks_sink(queue)
        .await
        .or_else(|failure| if is_refusal(&failure) { Ok(false) } else { Err(failure) })?;
    if !(is_new || is_unrouted) {
        return Ok(());
    }
    match link.declare_sink(queue, is_new).await {
        Err(failure) if is_refusal(&failure) && is_new => Err(Failure::transient(format_args!(
            "there is no queue `{queue}` yet, and this user may not declare it; start its consumer"
        ))
        .at(&link.broker)),
        // The consumer may have bound it again by now.
        Err(failure) if is_refusal(&failure) => Ok(()),
        declared => declared,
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
        let is_unrouted = self.is_unrouted;
        let (Session { link, marks, .. }, runtime) = self.connect()?;
        for queue in &link.broker.queues {
            runtime.block_on(provide_sink(link, queue, is_unrouted))?;
        }
        *marks = runtime.block_on(Marks::take(link, node))?;
        if let Some(marks) = marks {
            return runtime.block_on(marks.read(link));
        }
        // That may be this agent's own last connection, which the broker does not yet know is dead.
        let taken = Failure::NodeTaken(node.to_owned());
        self.refused_since = Some(refused_since);
        Err(if refused_since.elapsed() < self.broker.dead_connection_time() {
            Failure::transient(taken)
        } else {
            taken
        })
    }

    fn release(&mut self, _: &str) {
        self.disconnect();
    }

    fn deliver(&mut self, _: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        let limit = self.max_message;
        let (Session { link, marks, .. }, runtime) = self.connect()?;
        let marks = marks.as_mut().ok_or_else(|| link.lost())?;
        let (numbered, messages) = NumberedMark::after(marks.current.as_ref(), mark, frame, limit);
        runtime.block_on(marks.write(link, numbered))?;
        if !messages.is_empty() {
            self.publish(&messages, BasicProperties::default())?;
            let marks = self.session.iter_mut().flat_map(|session| &mut session.marks);
            marks.flat_map(|marks| &mut marks.current).for_each(NumberedMark::confirm);
        }
        Ok(())
    }

    fn idle(&mut self, _: &str) -> Outcome {
        let (Session { link, marks, .. }, runtime) = self.connect()?;
        link.check()?;
        marks.as_mut().map_or(Ok(()), |marks| runtime.block_on(marks.listen(link)))
    }

    /// What the broker has confirmed is delivered, as far as an agent can tell.
    fn set_aside(&mut self, _: &str) -> Outcome<usize> {
        Ok(0)
    }

    /// The sink behind the URL's first queue answers. An agent's audits go to each of its queues by chance.
    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        let (Session { link, answers, marks, draw }, runtime) = self.connect()?;
        // The questions of one audit share their seed, or have none.
        if marks.is_some() && question.seed != 0 {
            *draw = usize::from(question.seed.to_le_bytes()[0]);
        }
        let sink = &link.broker.queues[*draw % link.broker.queues.len()];
        // Only an agent declares it: a mistyped name would make a queue that nothing empties.
        if answers.is_none() && marks.is_none() && matches!(runtime.block_on(link.find_queue(sink)), Ok(None))
        {
            return Err(link.broker.no_queue(sink));
        }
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
        let properties =
            BasicProperties::default().with_reply_to(queue.as_str().into()).with_app_id(sink.as_str().into());
        self.publish(&[Frame { question: Some(question), ..Frame::new(node, 0) }.encode()], properties)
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
