//! A broker's URL, and the names that we declare on it.

use std::fmt;
use std::time::Duration;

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
