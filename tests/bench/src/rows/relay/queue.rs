//! New queues on a private broker, and a plain client of them.

use anyhow::{Context, Result, ensure};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection, DefaultConnectionBuilder, PublisherConfirm};
use schema_cdc::relay::Destination;
use schema_test_servers::rabbitmq::Broker;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

pub fn start_broker() -> Result<Broker> {
    // The broker's syncs must cost what ours do. A second call changes nothing.
    let _ = tempfile::env::override_temp_dir(&crate::folder()?);
    Ok(Broker::start()?)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Queue {
    broker: String,
    exchange: String,
    pub name: String,
}

impl Queue {
    /// The relay declares it, so that every contestant has the same kind.
    pub fn new(broker: &Broker) -> Result<Self> {
        let exchange = format!("bench-{}", std::time::UNIX_EPOCH.elapsed()?.as_nanos());
        let queue = Self { broker: broker.url(), exchange, name: String::new() };
        let relay = schema_cdc::relay::amqp::Broker::parse(&queue.url())?;
        relay.publisher()?.claim("declarer")?;
        Ok(Self { name: relay.queues()?.pop().context("there is no queue")?.name, ..queue })
    }

    /// As `schema-cdc` takes it.
    pub fn url(&self) -> String {
        format!("{}?exchange={}", self.broker, self.exchange)
    }

    pub fn connect(&self) -> Result<Client> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (connection, channel) = runtime.block_on(Box::pin(async {
            let connection =
                DefaultConnectionBuilder::new()?.with_uri_str(self.broker.clone()).connect().await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            lapin::Result::Ok((connection, channel))
        }))?;
        Ok(Client { channel, _connection: connection, exchange: self.exchange.clone(), runtime })
    }
}

pub struct Client {
    pub channel: Channel,
    _connection: Connection,
    exchange: String,
    pub runtime: Runtime,
}

impl Client {
    /// Publishes persistent messages, and waits for no confirm.
    pub fn publish(&self, messages: &[impl AsRef<[u8]>]) -> Result<Vec<PublisherConfirm>> {
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        // Each call waits until its message is written, so making them one by one would be several times slower.
        let calls = messages.iter().map(|message| {
            let (exchange, persistent) =
                (self.exchange.as_str(), BasicProperties::default().with_delivery_mode(2));
            self.channel.basic_publish(exchange.into(), "".into(), mandatory, message.as_ref(), persistent)
        });
        Ok(self.runtime.block_on(futures_util::future::try_join_all(calls))?)
    }

    pub fn confirm(&self, confirms: Vec<PublisherConfirm>) -> Result<()> {
        self.runtime.block_on(async {
            for confirm in confirms {
                ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "the broker refused a message");
            }
            Ok(())
        })
    }
}
