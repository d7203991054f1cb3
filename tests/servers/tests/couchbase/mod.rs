mod documents;
mod faults;
mod login;
mod python;
mod query;

use couchbase::authenticator::PasswordAuthenticator;
use couchbase::cluster::Cluster;
use couchbase::collection::Collection;
use couchbase::error::{Error, ErrorKind};
use couchbase::options::cluster_options::ClusterOptions;
use futures::FutureExt;
use schema_test_servers::couchbase::{Keyspace, PASSWORD, Server, USER};

use crate::{Result, soon};

struct Fixture {
    server: Server,
    keyspace: Keyspace,
    // Its collections stop working when it is dropped.
    cluster: Cluster,
    rows: Collection,
}

impl Fixture {
    async fn new() -> Result<Self> {
        Self::connect(Server::start()?, with_password(PASSWORD)).await
    }

    async fn connect(server: Server, options: ClusterOptions) -> Result<Self> {
        let keyspace = server.create_collection("fleet", "cdc", "rows");
        let cluster = soon(Cluster::connect(server.url(), options)).await?;
        let bucket = cluster.bucket("fleet");
        soon(bucket.wait_until_ready(None)).await?;
        let rows = bucket.scope("cdc").collection("rows");
        Ok(Self { server, keyspace, cluster, rows })
    }

    fn ids(&self) -> Vec<String> {
        self.server.documents(&self.keyspace).into_iter().map(|document| document.id).collect()
    }
}

fn with_password(password: &str) -> ClusterOptions {
    ClusterOptions::new(PasswordAuthenticator::new(USER, password).into())
}

fn failure<T>(call: impl Future<Output = std::result::Result<T, Error>>) -> impl Future<Output = ErrorKind> {
    soon(call).map(|result| result.err().expect("the call succeeded").kind().clone())
}
