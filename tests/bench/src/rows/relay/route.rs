//! A source, the way that its changes take, and their sink, in a scratch folder.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use schema_test_servers::couchbase::{self, PASSWORD, USER};
use schema_test_servers::rabbitmq::Broker;
use schema_workload::Data;
use tempfile::TempDir;

use super::copies::{self, Arrivals};
use super::process::{Running, cdc, finish};
use super::queue::Queue;
use super::recipe;
use super::role::Role;
use super::source::{self, Kind, Source};

pub const NODE: &str = "edge";
pub const SINK: &str = "sink";
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Way<'w> {
    Sqlite,
    JsonLines,
    /// The tests' stand-in server, which keeps documents in memory.
    Couchbase(&'w couchbase::Server),
    /// Into a SQLite sink.
    Through(&'w Broker),
}

pub struct Route<'w> {
    pub source: Source,
    pub folder: TempDir,
    way: Way<'w>,
    queue: Option<Queue>,
}

/// Creates the sink's collection, if it is missing.
pub fn collection(server: &couchbase::Server) -> couchbase::Keyspace {
    server.create_collection("fleet", "cdc", "rows")
}

impl<'w> Route<'w> {
    pub fn new(kind: Kind, way: Way<'w>, data: Data) -> Result<Self> {
        let folder = crate::scratch()?;
        let queue = if let Way::Through(broker) = way { Some(Queue::new(broker)?) } else { None };
        if kind == Kind::Recipe {
            recipe::create_sink(&folder.path().join(SINK), data.row_bytes)?;
        }
        Ok(Self { source: Source::create(folder.path(), kind, data)?, folder, way, queue })
    }

    /// Gets the first snapshot out of the way, so that later writes are read from the log.
    pub fn started(self) -> Result<Self> {
        finish(&mut self.agent(true)?, 1).map(|_| self)
    }

    pub fn sink(&self) -> PathBuf {
        self.folder.path().join(SINK)
    }

    /// Where the agent sends to.
    pub fn url(&self) -> String {
        match (&self.queue, self.way) {
            (Some(queue), _) => queue.url(),
            (None, Way::JsonLines) => format!("jsonl:{SINK}"),
            (None, Way::Couchbase(server)) => {
                format!("couchbase://{USER}:{PASSWORD}@127.0.0.1:{}/fleet/cdc/rows", server.port())
            }
            (None, _) => format!("sqlite:{SINK}"),
        }
    }

    /// A RocksDB store's agent always runs once.
    pub fn agent(&self, is_once: bool) -> Result<Command> {
        let (folder, to) = (self.folder.path(), self.url());
        match self.source.kind {
            Kind::Rocks => self.store_relay("agent"),
            Kind::Recipe => {
                let interval = (!is_once).then_some(POLL_INTERVAL);
                Role::RecipeAgent { queue: self.queue.clone(), interval }.command(folder)
            }
            Kind::Sqlite | Kind::Bare => {
                let once = if is_once { " --once" } else { "" };
                cdc(folder, &format!("agent {} --node {NODE} --to {to}{once}", source::NAME))
            }
        }
    }

    /// It fails if it finds a difference.
    pub fn verifier(&self) -> Result<Command> {
        let (folder, against) = (self.folder.path(), self.url());
        match self.source.kind {
            Kind::Rocks => self.store_relay("verify"),
            _ => cdc(folder, &format!("verify {} --node {NODE} --against {against}", source::NAME)),
        }
    }

    fn store_relay(&self, what: &str) -> Result<Command> {
        let mut command = Command::new(crate::program("store-relay")?);
        command.current_dir(self.folder.path()).args([what, source::NAME, NODE, &self.url()]);
        Ok(command)
    }

    /// Starts the consumer, if the way has one.
    pub fn consumer(&self) -> Result<Option<Running>> {
        let Some(queue) = self.queue.clone() else { return Ok(None) };
        let command = match self.source.kind {
            Kind::Recipe => Role::RecipeConsumer { queue }.command(self.folder.path()),
            _ => cdc(self.folder.path(), &format!("consume --from {} --to sqlite:{SINK}", queue.url())),
        };
        Running::start(command?).map(Some)
    }

    pub fn arrivals(&self) -> Result<Arrivals> {
        Arrivals::watch(&self.sink(), NODE, if self.source.kind == Kind::Recipe { "id" } else { "_cdc_key" })
    }

    /// Lets `consumer` run until the row at this position has arrived.
    pub fn drain(&self, consumer: Option<Running>, last: u64) -> Result<()> {
        consumer.map_or(Ok(()), |_running| self.arrivals()?.wait_for(self.source.id(last)).map(drop))
    }

    /// Fails unless the sink equals the source. Returns their checksum.
    pub fn check(&self) -> Result<u64> {
        let copy = match self.way {
            Way::JsonLines => copies::in_json_lines(&self.sink()),
            Way::Couchbase(server) => copies::in_couchbase(&server.documents(&collection(server))),
            Way::Sqlite | Way::Through(_) => copies::in_sqlite(&self.sink()),
        };
        copy?.must_equal(self.source.content()?)
    }
}
