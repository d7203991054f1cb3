//! What is particular to the Couchbase sink, through the real SDK against the stand-in server.

mod commands;
mod documents;
mod login;

use std::collections::BTreeMap;

use schema_cdc::relay::Endpoint;
use schema_cdc::sink::Sink;
use schema_test_servers::couchbase::{Document, Keyspace, PASSWORD, Server, USER};
use serde_json::Value;

use crate::support::Site;

/// A server with the collection `fleet.cdc.rows`, and a folder that holds its password.
pub struct Cluster {
    pub server: Server,
    keyspace: Keyspace,
    site: Site,
}

impl Cluster {
    pub fn start() -> Self {
        Self::on(Server::start().unwrap())
    }

    fn on(server: Server) -> Self {
        let site = Site::new();
        std::fs::write(site.path("password"), PASSWORD).unwrap();
        Self { keyspace: server.create_collection("fleet", "cdc", "rows"), server, site }
    }

    /// With no password and no options.
    fn bare_url(&self) -> String {
        format!("{}/fleet/cdc/rows", self.server.url().replace("://", &format!("://{USER}@")))
    }

    pub fn url(&self, options: &str) -> String {
        format!("{}?password_file={}&{options}", self.bare_url(), self.site.path("password").display())
    }

    fn open(&self, options: &str) -> Box<dyn Sink> {
        self.url(options).parse::<Endpoint>().unwrap().sink(true).unwrap()
    }

    /// The documents whose ids start with `prefix`, as the server has them.
    pub fn documents(&self, prefix: &str) -> BTreeMap<String, Value> {
        let documents = self.server.documents(&self.keyspace).into_iter();
        documents
            .filter(|found| found.id.starts_with(prefix))
            .map(|found| (found.id.clone(), found.json()))
            .collect()
    }

    /// Loads a dump that has one document a line: its `id`, its `flags`, and its text as `value`.
    pub fn restore(&self, dump: &str) {
        for line in dump.lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            let document = Document {
                id: line["id"].as_str().unwrap().into(),
                value: line["value"].as_str().unwrap().into(),
                flags: line["flags"].as_u64().unwrap().try_into().unwrap(),
                cas: 1,
                expires_at: None,
            };
            self.server.restore(&self.keyspace, document);
        }
    }

    fn ids(&self, prefix: &str) -> Vec<String> {
        self.documents(prefix).into_keys().collect()
    }
}
