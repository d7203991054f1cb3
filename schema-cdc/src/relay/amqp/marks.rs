//! A node's mark, kept as the newest message of its queue. Consuming that exclusively holds the node's name.

use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Consumer};
use schema_core::backend::{from_json, to_json};

use super::link::{Link, soft_error};
use crate::Outcome;
use crate::relay::Mark;

pub(super) struct Marks {
    name: String,
    _channel: Channel,
    messages: Consumer,
    /// Never acknowledged, so that the broker keeps it for the next agent.
    newest: Option<Delivery>,
}

impl Marks {
    /// Takes the node's queue, unless another connection has it.
    pub(super) async fn take(link: &Link, node: &str) -> Outcome<Option<Self>> {
        let name = link.broker.of_node(node, "mark");
        // A quorum queue would let a second consumer in.
        link.declare(&name, &name, "classic", FieldTable::default()).await?;
        let (channel, exclusive) =
            (link.spare_channel().await?, BasicConsumeOptions { exclusive: true, ..Default::default() });
        let consume = async {
            match channel
                .basic_consume(name.as_str().into(), "".into(), exclusive, FieldTable::default())
                .await
            {
                Err(error)
                    if soft_error(&error) == Some(AMQPSoftError::ACCESSREFUSED)
                        && error.to_string().contains("exclusive") =>
                {
                    Ok(None)
                }
                other => other.map(Some),
            }
        };
        Ok(link.call(consume).await?.map(|messages| Self { name, _channel: channel, messages, newest: None }))
    }

    /// The mark, if there is one. A message of our own shows where the queue ends.
    pub(super) async fn read(&mut self, link: &Link) -> Outcome<Option<Mark>> {
        let end = fastrand::u128(..).to_string().into_bytes();
        self.publish(link, end.clone()).await?;
        loop {
            let message = link
                .call(async { self.messages.next().await.transpose() })
                .await?
                .ok_or_else(|| link.lost())?;
            let is_end = message.data == end;
            self.keep_if_mark(link, message).await?;
            if is_end {
                // A mark that cannot be read costs only a snapshot.
                return Ok(self.newest.as_ref().and_then(|newest| from_json(&self.name, &newest.data).ok()));
            }
        }
    }

    pub(super) async fn write(&mut self, link: &Link, mark: &Mark) -> Outcome {
        self.publish(link, to_json(mark).into_bytes()).await?;
        while let Some(message) = self.messages.next().now_or_never() {
            // The stream ends if the queue is deleted or the channel closed, and the name is then no longer ours.
            self.keep_if_mark(link, message.and_then(Result::ok).ok_or_else(|| link.lost())?).await?;
        }
        Ok(())
    }

    async fn publish(&self, link: &Link, message: Vec<u8>) -> Outcome {
        if link.publish(&self.name, &[message], BasicProperties::default()).await? {
            Ok(())
        } else {
            Err(link.lost())
        }
    }

    async fn keep_if_mark(&mut self, link: &Link, message: Delivery) -> Outcome {
        let spent = if message.data.starts_with(b"{") { self.newest.replace(message) } else { Some(message) };
        match spent {
            Some(spent) => link.call(spent.ack(BasicAckOptions::default())).await.map(drop),
            None => Ok(()),
        }
    }
}
