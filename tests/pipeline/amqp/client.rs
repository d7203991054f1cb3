//! A plain AMQP client, for what an operator or another program might do.

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeleteOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection, DefaultConnectionBuilder};
use tokio::runtime::Runtime;

pub struct Client {
    connection: Connection,
    runtime: Runtime,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let url = url.split('?').next().unwrap().to_owned();
        let connect = async { DefaultConnectionBuilder::new()?.with_uri_str(url).connect().await };
        Self { connection: runtime.block_on(Box::pin(connect)).unwrap(), runtime }
    }

    /// Runs `work` on a new channel.
    pub fn on<T>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> lapin::Result<T> {
        self.runtime.block_on(async { work(&self.connection.create_channel().await?).await })
    }

    pub fn publish(
        &self,
        exchange: &str,
        key: &str,
        body: &[u8],
        with: BasicProperties,
    ) -> lapin::Result<()> {
        self.on(async |channel| {
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            let options = BasicPublishOptions::default();
            channel.basic_publish(exchange.into(), key.into(), options, body, with).await?.await.map(drop)
        })
    }

    /// Takes a queue's first message, and holds it until the channel is closed.
    pub fn hold(&self, queue: &str) -> lapin::Result<(Delivery, Held)> {
        self.on(async |channel| {
            let options = BasicConsumeOptions::default();
            let mut messages =
                channel.basic_consume(queue.into(), "".into(), options, FieldTable::default()).await?;
            Ok((messages.next().await.unwrap()?, Held { channel: channel.clone(), _messages: messages }))
        })
    }

    pub fn release(&self, held: &Held) {
        self.runtime.block_on(held.channel.close(200, "".into())).unwrap();
    }

    pub fn delete_queue(&self, queue: &str) -> lapin::Result<u32> {
        self.on(async |channel| channel.queue_delete(queue.into(), QueueDeleteOptions::default()).await)
    }
}

pub struct Held {
    channel: Channel,
    _messages: lapin::Consumer,
}
