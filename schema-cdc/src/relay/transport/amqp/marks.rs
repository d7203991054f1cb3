//! A node's mark, kept as the newest message of its queue. Consuming that exclusively locks the node's name.

use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Consumer};
use schema_core::backend::{from_json, to_json};

use super::link::{Link, soft_error};
use crate::protocol::{Greeting, Notice, NumberedMark};
use crate::{Failure, Outcome};

pub(super) struct Marks {
    name: String,
    _channel: Channel,
    messages: Consumer,
    /// Never acknowledged, so that the broker keeps it for the next agent.
    newest: Option<Delivery>,
    /// Not acknowledged until the broker has a mark that was made in answer to them.
    notices: Vec<(Notice, Delivery)>,
    /// The last mark that was read or written.
    pub current: Option<NumberedMark>,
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
            current: None,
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
        self.current = self.newest.as_ref().map(|newest| from_json(&self.name, &newest.data)).transpose()?;
        let mark = self.current.as_ref().map(|current| current.mark.clone());
        Ok(Greeting::new(mark, self.notices.iter().map(|(notice, _)| notice)))
    }

    pub(super) async fn write(&mut self, link: &Link, mark: NumberedMark) -> Outcome {
        self.publish(link, to_json(&mark).into_bytes()).await?;
        self.current = Some(mark);
        for (_, heeded) in std::mem::take(&mut self.notices) {
            discard(link, heeded).await?;
        }
        self.listen(link).await
    }

    /// Takes in what has arrived. Fails if the agent must connect again, to get a new greeting.
    pub(super) async fn listen(&mut self, link: &Link) -> Outcome {
        while let Some(message) = self.messages.next().now_or_never() {
            // The stream ends if the queue is deleted or the channel closed, and the name is then no longer ours.
            let message = message.and_then(Result::ok).ok_or_else(|| link.lost())?;
            if let Some((notice, message)) = self.sort(link, message).await? {
                if self.current.as_ref().is_none_or(|current| notice.concerns(&current.mark)) {
                    return Err(Failure::Recalled);
                }
                discard(link, message).await?;
            }
        }
        Ok(())
    }

    async fn publish(&self, link: &Link, message: Vec<u8>) -> Outcome {
        let is_routed = link.publish(&self.name, "", &[message], BasicProperties::default()).await?;
        if is_routed { Ok(()) } else { Err(link.lost()) }
    }

    /// Keeps a mark instead of the last one, returns a notice, and discards anything else.
    async fn sort(&mut self, link: &Link, message: Delivery) -> Outcome<Option<(Notice, Delivery)>> {
        if let Ok(notice) = from_json(&self.name, &message.data) {
            return Ok(Some((notice, message)));
        }
        let spent = match from_json::<NumberedMark>(&self.name, &message.data) {
            Ok(_) => self.newest.replace(message),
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
