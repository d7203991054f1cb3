//! A one-node, in-memory stand-in for Couchbase Server that the official clients talk to.
//!
//! It speaks the key-value protocol, and just enough SQL++ to list ids, since the Rust SDK has no range
//! scan. With the collection's scope as the query context, it takes these two statements and no others:
//!
//! ```text
//! CREATE PRIMARY INDEX IF NOT EXISTS ON `collection`
//!
//! SELECT RAW META(d).id FROM `collection` AS d
//! WHERE META(d).id > $after AND META(d).id < $before ORDER BY META(d).id LIMIT $limit
//! ```
//!
//! The second fails without the index. Unless it asks for `request_plus` consistency it finds nothing,
//! as a lagging index may.

mod faults;
mod http;
mod kv;
mod operations;
mod packet;
mod query;
mod sasl;
mod store;
mod topology;

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub use self::faults::Fault;
use self::faults::Faults;
use self::store::Store;
pub use self::store::{Document, Durability, Keyspace, Mutation, Role};
use self::topology::Topology;
use crate::certs::Tls;
use crate::listener::{self, Listener};
use crate::lock;

/// The only user.
pub const USER: &str = "relay";
/// Its password.
pub const PASSWORD: &str = "bucket-secret";

/// A running server. It starts with no buckets and stops when dropped.
pub struct Server {
    kv: Listener,
    http: Listener,
    shared: Arc<Shared>,
}

struct Shared {
    store: Mutex<Store>,
    faults: Mutex<Faults>,
    topology: Topology,
    tls: Option<Arc<ServerConfig>>,
}

trait Transport: Read + Write {}
impl<T: Read + Write> Transport for T {}

/// A connection past its handshake.
struct Peer<'a> {
    stream: BufReader<&'a mut dyn Transport>,
    /// It showed a valid client certificate, which stands in for the password.
    certified: bool,
}

impl Peer<'_> {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)?;
        self.stream.get_mut().flush()
    }
}

impl Server {
    /// Starts a server without TLS.
    pub fn start() -> io::Result<Self> {
        Self::launch(None)
    }

    /// Starts a server that takes only TLS.
    pub fn start_tls(tls: &Tls) -> io::Result<Self> {
        Self::launch(Some(tls.server_config()?))
    }

    fn launch(tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let (kv, http) = (listener::bind()?, listener::bind()?);
        let topology = Topology { kv_port: kv.local_addr()?.port(), http_port: http.local_addr()?.port() };
        let shared = Arc::new(Shared { store: Mutex::default(), faults: Mutex::default(), topology, tls });
        Ok(Self { kv: listen(kv, &shared, kv::serve)?, http: listen(http, &shared, http::serve)?, shared })
    }

    /// The connection string, without credentials or bucket.
    pub fn url(&self) -> String {
        let scheme = if self.shared.tls.is_some() { "couchbases" } else { "couchbase" };
        format!("{scheme}://{}", self.kv.address())
    }

    /// The key-value port.
    pub fn port(&self) -> u16 {
        self.kv.address().port()
    }

    /// Creates a collection, and its scope and bucket if they are new. A bucket has a default collection.
    pub fn create_collection(&self, bucket: &str, scope: &str, collection: &str) -> Keyspace {
        let keyspace = Keyspace::new(bucket, scope, collection);
        let mut store = lock(&self.shared.store);
        store.create(&Keyspace::new(bucket, "_default", "_default"));
        store.create(&keyspace);
        keyspace
    }

    /// The collection's unexpired documents, in order of id. Panics if there is no such collection.
    pub fn documents(&self, keyspace: &Keyspace) -> Vec<Document> {
        let mut store = lock(&self.shared.store);
        let now = store.now();
        let collection = store.named(keyspace).unwrap_or_else(|| panic!("no collection {keyspace:?}"));
        collection.documents.values().filter(|document| document.is_live(now)).cloned().collect()
    }

    /// Puts a document and the primary index in place, as restoring a backup would. Panics if there is no such
    /// collection.
    pub fn restore(&self, keyspace: &Keyspace, document: Document) {
        let mut store = lock(&self.shared.store);
        let collection = store.named(keyspace).unwrap_or_else(|| panic!("no collection {keyspace:?}"));
        collection.indexed = true;
        collection.documents.insert(document.id.clone(), document);
    }

    /// Every write that took effect, oldest first.
    pub fn mutations(&self) -> Vec<Mutation> {
        lock(&self.shared.store).mutations.clone()
    }

    /// Leaves the user every role but this one.
    pub fn deny(&self, role: Option<Role>) {
        lock(&self.shared.store).denied = role;
    }

    /// Moves the clock that documents expire by.
    pub fn advance_clock(&self, by: Duration) {
        lock(&self.shared.store).clock_offset += by;
    }

    /// Makes each fault strike document operations and queries with the given probability; an empty list
    /// turns them off. The seed fixes the series of draws, not which of two racing requests gets which.
    pub fn set_faults(&self, seed: u64, rates: &[(Fault, f64)]) {
        lock(&self.shared.faults).set(seed, rates);
    }

    /// Queues a fault for the next write that it can strike.
    pub fn fail_next_write(&self, fault: Fault) {
        lock(&self.shared.faults).scripted.push_back(fault);
    }

    /// Makes writes to the document `id` wait, with all that follows them on their connections, until this is
    /// called with `None`.
    pub fn set_held(&self, id: Option<&str>) {
        lock(&self.shared.faults).held = id.map(str::to_owned);
    }

    /// How many writes have had to wait.
    pub fn writes_held(&self) -> usize {
        lock(&self.shared.faults).writes_held
    }

    /// How many faults have struck.
    pub fn faults_injected(&self) -> usize {
        lock(&self.shared.faults).injected
    }

    /// Starts or ends an outage: open connections are cut and new ones closed. Documents are kept.
    pub fn set_outage(&self, down: bool) {
        for listener in [&self.kv, &self.http] {
            listener.set_refusing(down);
            if down {
                listener.cut();
            }
        }
    }
}

fn listen(
    socket: TcpListener,
    shared: &Arc<Shared>,
    serve: fn(&Shared, Peer) -> io::Result<()>,
) -> io::Result<Listener> {
    let shared = Arc::clone(shared);
    Listener::spawn(socket, move |mut socket: &TcpStream| {
        let Some(config) = &shared.tls else {
            return serve(&shared, Peer { stream: BufReader::new(&mut socket), certified: false });
        };
        let mut tls = ServerConnection::new(Arc::clone(config)).map_err(io::Error::other)?;
        tls.complete_io(&mut socket)?;
        let certified = tls.peer_certificates().is_some();
        serve(&shared, Peer { stream: BufReader::new(&mut StreamOwned::new(tls, socket)), certified })
    })
}
