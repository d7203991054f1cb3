//! A broker's URL, and the names that we declare on it.

use std::fmt;
use std::time::Duration;

use lapin::options::QueueDeleteOptions;
use serde::Serialize;

use super::link::{self, Link};
use crate::remote::Remote;
use crate::{Failure, Outcome};

/// `amqp[s]://USER@HOST:PORT/VHOST?OPTIONS`.
///
/// | Option | Meaning |
/// |---|---|
/// | `queue` | a sink's queue, by default `main`; an agent may name several |
/// | `exchange` | the fleet's exchange, by default `schema-cdc`; every other name starts with it |
/// | `heartbeat` | seconds between the connection's heartbeats, by default 10 |
/// | `password_file` | where the password is; or set `SCHEMA_CDC_AMQP_PASSWORD` |
/// | `ca_file`, `cert_file`, `key_file` | PEM files of a private CA and of a client certificate |
#[derive(Debug, Clone)]
pub struct Broker {
    pub(super) remote: Remote,
    pub(super) exchange: String,
    pub(super) queues: Vec<String>,
    pub(super) heartbeat: u16,
}

/// The state of a sink's queue.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Queue {
    /// Its name on the broker.
    pub name: String,
    /// The frames that no consumer has taken.
    pub frames: u32,
    /// Its consumers.
    pub consumers: u32,
}

impl Broker {
    /// Parses the URL, and reads its password.
    pub fn parse(url: &str) -> Outcome<Self> {
        let remote = Remote::parse(url, "SCHEMA_CDC_AMQP_PASSWORD", &["queue", "exchange", "heartbeat"])?;
        let exchange = remote.option("exchange").unwrap_or_else(|| "schema-cdc".into());
        let queues = Some(remote.options("queue"))
            .filter(|names| !names.is_empty())
            .unwrap_or_else(|| vec!["main".into()]);
        if queues.iter().chain([&exchange]).any(|name| !(1..=100).contains(&name.len()) || name.contains('/'))
        {
            return Err(Failure::fatal("`queue` and `exchange` each have 1 to 100 bytes, and no `/`"));
        }
        let long = |text: &String| text.len() > 255;
        if remote.path().iter().chain(&remote.user()).any(long) {
            return Err(Failure::fatal("a user's name and a virtual host's each have at most 255 bytes"));
        }
        if remote.path().len() > 1 {
            return Err(Failure::fatal(
                "the URL's path is the virtual host alone; write a `/` in its name as `%2f`",
            ));
        }
        let heartbeat = remote
            .option("heartbeat")
            .map_or(Some(10), |text| text.parse().ok().filter(|seconds| *seconds > 0));
        let heartbeat =
            heartbeat.ok_or_else(|| Failure::fatal("`heartbeat` is a number of seconds, 1 or more"))?;
        Ok(Self {
            queues: queues.iter().map(|name| format!("{exchange}/sink/{name}")).collect(),
            remote,
            exchange,
            heartbeat,
        })
    }

    /// The state of each queue that the URL names.
    pub fn queues(&self) -> Outcome<Vec<Queue>> {
        link::runtime()?.block_on(async {
            let (link, mut queues) = (Link::open(self).await?, Vec::new());
            for name in &self.queues {
                let found = link.find_queue(name).await?.ok_or_else(|| self.no_queue(name))?;
                queues.push(Queue {
                    name: name.clone(),
                    frames: found.message_count(),
                    consumers: found.consumer_count(),
                });
            }
            link.close().await;
            Ok(queues)
        })
    }

    /// Removes a node's mark, so that its agent would start over. Returns whether there was one.
    pub fn forget(&self, node: &str) -> Outcome<bool> {
        crate::relay::check_node(node)?;
        let name = self.of_node(node, "mark");
        link::runtime()?.block_on(async {
            let link = Link::open(self).await?;
            let found = link.find_queue(&name).await?;
            if found.as_ref().is_some_and(|queue| queue.consumer_count() > 0) {
                return Err(Failure::NodeTaken(node.to_owned()));
            }
            link.call(link.channel.queue_delete(
                name.as_str().into(),
                QueueDeleteOptions { if_unused: true, ..Default::default() },
            ))
            .await?;
            link.call(
                link.channel
                    .exchange_delete(name.as_str().into(), lapin::options::ExchangeDeleteOptions::default()),
            )
            .await?;
            link.close().await;
            Ok(found.is_some())
        })
    }

    pub(super) fn no_queue(&self, name: &str) -> Failure {
        Failure::fatal(format_args!("{self} has no queue `{name}`: no agent or consumer has run"))
    }

    /// The name of something that only this node uses.
    pub(super) fn of_node(&self, node: &str, what: &str) -> String {
        format!("{}/node/{node}/{what}", self.exchange)
    }

    /// The exchange that reaches every node's queue.
    pub(super) fn resend_exchange(&self) -> String {
        format!("{}/resend", self.exchange)
    }

    /// How long the broker may take to notice that a connection is dead.
    pub(super) fn dead_connection_time(&self) -> Duration {
        Duration::from_secs(3 * u64::from(self.heartbeat) + 2)
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.remote)?;
        self.remote.option("exchange").map_or(Ok(()), |exchange| write!(f, "?exchange={exchange}"))
    }
}
