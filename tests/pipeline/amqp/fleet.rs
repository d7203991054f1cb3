//! Nodes and sinks around one broker. The node `a` is the file `a.db`, with one table, `t`.

use std::sync::LazyLock;

use schema_test_servers::certs::{Authority, Tls};
use schema_test_servers::rabbitmq::{Broker, Options};
use serde_json::Value;

use super::client::Client;
use crate::broker::fleet_url;
use crate::support::{Process, Site, connect, ensure, eventually};

pub const SINK: &str = "sqlite:sink.db";

/// A broker that takes only messages of 64 KiB, and over TLS only clients with a certificate.
pub static STRICT: LazyLock<(Broker, Authority)> = LazyLock::new(|| {
    let ca = Authority::new("fleet").unwrap();
    let tls = Some(Tls::for_hosts(&ca, &["127.0.0.1"]).unwrap().require_client_cert());
    (Broker::start_with(&Options { tls, config: vec!["max_message_size = 65536".into()] }).unwrap(), ca)
});

pub struct Fleet {
    pub site: Site,
    pub url: String,
}

impl Fleet {
    pub fn new(nodes: &[&str]) -> Self {
        Self::at(&fleet_url(), nodes)
    }

    /// The URL has at least one option.
    pub fn at(url: &str, nodes: &[&str]) -> Self {
        let fleet = Self { site: Site::new(), url: format!("{url}&heartbeat=3") };
        for node in nodes {
            fleet.sql(node, "PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, v)");
            fleet.write(node);
            schema_cdc::capture::enable(
                fleet.site.path(&db(node)),
                &schema_cdc::capture::Selection::default(),
            )
            .unwrap();
        }
        fleet
    }

    pub fn sql(&self, node: &str, sql: &str) {
        self.site.sql(&db(node), sql);
    }

    /// Adds two rows, changes one and deletes one.
    pub fn write(&self, node: &str) {
        self.sql(
            node,
            "BEGIN; INSERT INTO t (v) VALUES (random()), (randomblob(20));
             UPDATE t SET v = random() WHERE id = (SELECT max(id) - 1 FROM t);
             DELETE FROM t WHERE id = (SELECT max(id) - 2 FROM t); COMMIT",
        );
    }

    pub fn number(&self, file: &str, select: &str) -> i64 {
        connect(&self.site.path(&db(file))).query_row(select, [], |row| row.get(0)).unwrap()
    }

    pub fn exchange(&self) -> &str {
        self.url.split("exchange=").nth(1).unwrap().split('&').next().unwrap()
    }

    pub fn queue(&self) -> String {
        format!("{}/sink/main", self.exchange())
    }

    pub fn client(&self) -> Client {
        Client::new(&self.url)
    }

    pub fn agent(&self, node: &str, more: &[&str]) -> Process {
        self.site.spawn(&[&["agent", &db(node), "--node", node, "--to", &self.url], more].concat())
    }

    pub fn consumer(&self) -> Process {
        self.site.spawn(&["consume", "--from", &self.url, "--to", SINK])
    }

    #[track_caller]
    pub fn send(&self, node: &str) -> String {
        self.site.ok(&["agent", &db(node), "--node", node, "--to", &self.url, "--once"])
    }

    /// The arguments that drain the queue.
    pub fn consume(&self) -> [&str; 6] {
        ["consume", "--from", &self.url, "--to", SINK, "--once"]
    }

    /// Sends and consumes, after which the sink must equal the node.
    #[track_caller]
    pub fn round(&self, node: &str) {
        self.send(node);
        self.site.ok(&self.consume());
        self.mirrors(node).unwrap();
    }

    pub fn mirrors(&self, node: &str) -> Result<(), String> {
        self.site.mirrors(&db(node), node, "sink.db")
    }

    #[track_caller]
    pub fn settles(&self, node: &str) {
        eventually(|| self.mirrors(node));
    }

    /// The frames and consumers of the queue, by `status`.
    pub fn counts(&self) -> (u64, u64) {
        let status: Value = serde_json::from_str(&self.site.ok(&["status", &self.url, "--json"])).unwrap();
        let count = |name: &str| status["queues"][0][name].as_u64().unwrap();
        (count("frames"), count("consumers"))
    }

    #[track_caller]
    pub fn await_consumers(&self, count: u64) {
        eventually(|| ensure(self.counts().1 == count, "the consumers have not attached"));
    }

    pub fn letters(&self) -> Vec<Value> {
        let list = self.site.ok(&["dlq", "list", "--at", SINK, "--json"]);
        list.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn db(node: &str) -> String {
    format!("{node}.db")
}

#[track_caller]
pub fn says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

#[track_caller]
pub fn logs(process: &Process, part: &str) {
    eventually(|| ensure(process.log().contains(part), format!("`{part}` was not logged")));
}
