//! A node's mark, kept as the newest message of its queue. Consuming that exclusively holds the node's name.

use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Consumer};
use schema_core::backend::{from_json, to_json};
use serde::{Deserialize, Serialize};

use super::link::{Link, soft_error};
use crate::relay::{Greeting, Mark, Serial};
use crate::{Failure, Outcome};

/// A reason to start over. It waits in the node's queue, so it also reaches an agent that is not running.
#[derive(Serialize, Deserialize)]
pub(super) enum Notice {
    /// A sink's queue is new.
    Resend,
    /// A sink has this epoch of the node, and drops the changes of earlier ones.
    Epoch(u64),
    /// A sink has lost frames of this epoch, or lifted them wrongly. It is `Resend`, unless the node has started over since.
    Lost(u64),
}

impl Notice {
    pub(super) fn encode(&self) -> Vec<u8> {
        to_json(self).into_bytes()
    }
}

/// A mark as the broker keeps it.
#[derive(Serialize, Deserialize)]
struct Kept {
    #[serde(flatten)]
    mark: Mark,
    #[serde(flatten)]
    count: Count,
}

/// How far the numbers of an epoch's messages have come.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Count {
    /// Those below this hold everything before the mark's place to resume.
    confirmed: u64,
    /// Those below this may have been sent, so no other content can have them.
    numbered: u64,
}

pub(super) struct Marks {
    name: String,
    _channel: Channel,
    messages: Consumer,
    /// Never acknowledged, so that the broker keeps it for the next agent.
    newest: Option<(Kept, Delivery)>,
    /// Not acknowledged until the broker has a mark that was made in answer to them.
    notices: Vec<(Notice, Delivery)>,
    /// The epoch that the agent is in.
    epoch: u64,
    count: Count,
}

impl Marks {
    /// Takes the node's queue, unless another connection has it.
    pub(super) async fn take(link: &Link, node: &str) -> Outcome<Option<Self>> {
        let name = link.broker.of_node(node, "mark");
        link.declare_mark(&name).await?;
        let (channel, exclusive) =
            (link.spare_channel().await?, BasicConsumeOptions { exclusive: true, ..Default::default() });
        let consume = async {
            match channel
                .basic_consume(name.as_str().into(), "".into(), exclusive, FieldTable::default())
                .await
            {
                Err(error)
                    if soft_error(&error) == Some(AMQPSoftError::ACCESSREFUSED)
                        && error.to_string().contains("in exclusive use") =>
                {
                    Ok(None)
                }
                other => other.map(Some),
            }
        };
        let messages = link.call(consume).await?;
        Ok(messages.map(|messages| Self {
            name,
            _channel: channel,
            messages,
            newest: None,
            notices: Vec::new(),
            epoch: 0,
            count: Count::default(),
        }))
    }

    /// Reads the whole queue. A message of our own shows where it ends.
    pub(super) async fn read(&mut self, link: &Link) -> Outcome<Greeting> {
        let end = fastrand::u128(..).to_string().into_bytes();
        self.publish(link, end.clone()).await?;
        loop {
            let next = link.call(async { self.messages.next().await.transpose() }).await?;
            let message = next.ok_or_else(|| link.lost())?;
            let is_end = message.data == end;
            if let Some(notice) = self.sort(link, message).await? {
                self.notices.push(notice);
            }
            if is_end {
                break;
            }
        }
        let mark = self.newest.as_ref().map(|(kept, _)| kept.mark.clone());
        self.count = self.newest.as_ref().map_or_default(|(kept, _)| kept.count);
        let marked = mark.as_ref().map_or(0, |mark| mark.epoch);
        let mut greeting = Greeting { mark, epoch: marked, must_resend: false };
        for (notice, _) in &self.notices {
            match notice {
                Notice::Resend => greeting.must_resend = true,
                Notice::Lost(epoch) => greeting.must_resend |= marked <= *epoch,
                Notice::Epoch(epoch) => greeting.epoch = greeting.epoch.max(*epoch),
            }
        }
        self.epoch = greeting.epoch;
        Ok(greeting)
    }

    /// The serial of the next message. It stands in for the unconfirmed ones, whose content is sent again.
    pub(super) fn next_serial(&self, epoch: u64) -> Serial {
        let Count { confirmed, numbered } = if epoch == self.epoch { self.count } else { Count::default() };
        Serial { covers: confirmed..numbered + 1, confirmed }
    }

    /// Notes that the broker has every message numbered so far.
    pub(super) fn confirm(&mut self) {
        self.count.confirmed = self.count.numbered;
    }

    /// Records the mark, and that the numbers before `next` are taken.
    pub(super) async fn write(&mut self, link: &Link, mark: &Mark, next: &Serial) -> Outcome {
        let count = Count { confirmed: next.confirmed, numbered: next.covers.end - 1 };
        self.publish(link, to_json(&Kept { mark: mark.clone(), count }).into_bytes()).await?;
        (self.epoch, self.count) = (mark.epoch, count);
        for (_, heeded) in std::mem::take(&mut self.notices) {
            discard(link, heeded).await?;
        }
        self.listen(link).await
    }

    /// Takes in what has arrived. Fails if the agent must connect again, to get a new greeting.
    pub(super) async fn listen(&mut self, link: &Link) -> Outcome {
        while let Some(message) = self.messages.next().now_or_never() {
            // The stream ends if the queue is deleted or the channel closed, and the name is then no longer ours.
            match self.sort(link, message.and_then(Result::ok).ok_or_else(|| link.lost())?).await? {
                None => {}
                Some((Notice::Epoch(epoch), outdated)) if epoch <= self.epoch => {
                    discard(link, outdated).await?;
                }
                Some((Notice::Lost(epoch), outdated)) if epoch < self.epoch => {
                    discard(link, outdated).await?;
                }
                Some(_) => return Err(Failure::transient("a sink needs every table sent again")),
            }
        }
        Ok(())
    }

    async fn publish(&self, link: &Link, message: Vec<u8>) -> Outcome {
        let is_routed = link.publish(&self.name, "", &[message], BasicProperties::default()).await?;
        if is_routed { Ok(()) } else { Err(link.lost()) }
    }

    /// Keeps a mark in place of the last one, returns a notice, and discards anything else.
    async fn sort(&mut self, link: &Link, message: Delivery) -> Outcome<Option<(Notice, Delivery)>> {
        if let Ok(notice) = from_json(&self.name, &message.data) {
            return Ok(Some((notice, message)));
        }
        let spent = match from_json(&self.name, &message.data) {
            Ok(mark) => self.newest.replace((mark, message)).map(|(_, spent)| spent),
            Err(_) => Some(message),
        };
        if let Some(spent) = spent {
            discard(link, spent).await?;
        }
        Ok(None)
    }
}

async fn discard(link: &Link, message: Delivery) -> Outcome {
    link.call(message.ack(BasicAckOptions::default())).await.map(drop)
}
