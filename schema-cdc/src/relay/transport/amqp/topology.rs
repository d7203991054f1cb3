//! Declaring exchanges and queues, and noticing that they are gone.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, ExchangeKind};
use schema_core::backend::to_json;

use super::link::{Link, soft_error};
use crate::Outcome;
use crate::protocol::Notice;

impl Link {
    pub(super) async fn find_queue(&self, name: &str) -> Outcome<Option<lapin::Queue>> {
        let channel = self.spare_channel().await?;
        self.call(unless_missing(look_at(&channel, name))).await
    }

    /// Whether a sink's queue has yet to be declared, or to be declared again.
    pub(super) async fn lacks_sink(&self, queue: &str) -> Outcome<bool> {
        let channel = self.spare_channel().await?;
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let look = async {
            for name in [&self.broker.exchange, &self.broker.resend_exchange(), queue] {
                declare_exchange(&channel, name, passive).await?;
            }
            look_at(&channel, queue).await
        };
        Ok(self.call(unless_missing(look)).await?.is_none())
    }

    /// Declares a sink's queue and binds it. A new one lacks all that was sent before, so every node is told.
    pub(super) async fn declare_sink(&self, queue: &str, is_new: bool) -> Outcome {
        let (channel, fleet) = (self.spare_channel().await?, &self.broker.exchange);
        let (resend, mut arguments) = (self.broker.resend_exchange(), of_type("quorum"));
        // By default a frame would be dropped after 20 deliveries, which a long outage of the sink can cause.
        arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
        // By default a queue whose length a policy limits would drop its oldest frames.
        arguments.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
        self.call(async {
            declare_exchange(&channel, fleet, durable()).await?;
            declare_exchange(&channel, &resend, durable()).await?;
            channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await?;
            bind(&channel, queue, fleet).await
        })
        .await?;
        if is_new {
            self.publish(&resend, "", &[to_json(&Notice::Resend).into_bytes()], BasicProperties::default())
                .await?;
        }
        // This exchange carries nothing. It records that the nodes were told, and goes when the queue does.
        self.call(async {
            let with_queue = ExchangeDeclareOptions { auto_delete: true, ..durable() };
            declare_exchange(&channel, queue, with_queue).await?;
            bind(&channel, queue, queue).await
        })
        .await
    }

    /// Declares a node's queue, with an exchange of the same name: the default one would reach every queue.
    pub(super) async fn declare_mark(&self, name: &str) -> Outcome {
        let channel = &self.channel;
        self.call(async {
            declare_exchange(channel, name, durable()).await?;
            // A quorum queue would let a second consumer in.
            channel.queue_declare(name.into(), QueueDeclareOptions::durable(), of_type("classic")).await?;
            bind(channel, name, name).await?;
            bind(channel, name, &self.broker.resend_exchange()).await
        })
        .await
    }
}

/// A queue's counts. The channel closes if there is no such queue.
pub(super) async fn look_at(channel: &Channel, queue: &str) -> lapin::Result<lapin::Queue> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    channel.queue_declare(queue.into(), passive, FieldTable::default()).await
}

async fn unless_missing<T>(look: impl Future<Output = lapin::Result<T>>) -> lapin::Result<Option<T>> {
    match look.await {
        Err(error) if soft_error(&error) == Some(AMQPSoftError::NOTFOUND) => Ok(None),
        other => other.map(Some),
    }
}

fn durable() -> ExchangeDeclareOptions {
    ExchangeDeclareOptions { durable: true, ..Default::default() }
}

fn of_type(kind: &str) -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    arguments
}

async fn declare_exchange(
    channel: &Channel,
    name: &str,
    options: ExchangeDeclareOptions,
) -> lapin::Result<()> {
    channel.exchange_declare(name.into(), ExchangeKind::Fanout, options, FieldTable::default()).await
}

async fn bind(channel: &Channel, queue: &str, exchange: &str) -> lapin::Result<()> {
    let options = QueueBindOptions::default();
    channel.queue_bind(queue.into(), exchange.into(), "".into(), options, FieldTable::default()).await
}
