//! Many nodes' rows in one Couchbase collection, one JSON document each.

mod client;
mod document;
mod id;
mod keyspace;
mod lease;
mod login;
mod rows;

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Runtime;

use super::{Position, Records, Refusal, Row, Sink};
use crate::{Failure, Outcome, remote};
use client::{Client, Stored};
pub use keyspace::Keyspace;
use lease::Lease;

/// A lease that is not given back in this time is left to lapse.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// A collection with a document for each row. Every call is durable when it returns.
pub(crate) struct CouchbaseSink {
    keyspace: Keyspace,
    create: bool,
    has_connected: bool,
    /// Tells this sink's leases from those of others.
    owner: String,
    session: Option<Session>,
}

/// All that is thrown away after a failure. The SDK retries for ever in tasks that only the end of their
/// runtime stops.
struct Session {
    client: Client,
    leases: HashMap<String, Lease>,
    runtime: Runtime,
}

impl CouchbaseSink {
    /// Opens the sink, and with `create` makes the primary index that it needs.
    ///
    /// A cluster that cannot be reached is tried again by each call. One that refuses is an error here.
    pub(crate) fn open(keyspace: Keyspace, create: bool) -> Outcome<Self> {
        let owner = format!("{:032x}", fastrand::u128(..));
        let mut sink = Self { keyspace, create, has_connected: false, owner, session: None };
        match sink.run(async |_| Ok(())) {
            Err(failure) if !failure.can_retry() => Err(failure),
            _ => Ok(sink),
        }
    }

    fn connect(&mut self) -> Outcome<Session> {
        // The SDK relies on its having one worker: see `Client::connect`.
        let runtime = remote::runtime()?;
        let connected = runtime.block_on(async {
            Box::pin(login::check(&self.keyspace, self.has_connected)).await?;
            Box::pin(Client::connect(&self.keyspace, self.create)).await
        });
        match connected {
            Ok(client) => {
                self.has_connected = true;
                Ok(Session { client, leases: HashMap::new(), runtime })
            }
            Err(failure) => {
                // A name look-up may still hang.
                runtime.shutdown_background();
                Err(failure)
            }
        }
    }

    fn run<T>(&mut self, work: impl AsyncFnOnce(&Client) -> Outcome<T>) -> Outcome<T> {
        self.in_session(|session| session.runtime.block_on(work(&session.client)))
    }

    fn in_session<T>(&mut self, work: impl FnOnce(&mut Session) -> Outcome<T>) -> Outcome<T> {
        let session = self.session.take().map_or_else(|| self.connect(), Ok);
        let result = session.and_then(|mut session| {
            let result = work(&mut session);
            if result.as_ref().is_err_and(Failure::can_retry) {
                session.close();
            } else {
                self.session = Some(session);
            }
            result
        });
        result.map_err(|failure| failure.at(&self.keyspace))
    }
}

impl Session {
    fn close(self) {
        let context = self.runtime.enter();
        drop((self.leases, self.client));
        drop(context);
        self.runtime.shutdown_background();
    }
}

impl Drop for CouchbaseSink {
    fn drop(&mut self) {
        let Some(mut session) = self.session.take() else { return };
        // Where blocking would panic, the leases lapse.
        if tokio::runtime::Handle::try_current().is_err() {
            let releases = join_all(session.leases.drain().map(|(_, lease)| lease.release()));
            let _ = session.runtime.block_on(async { tokio::time::timeout(RELEASE_TIMEOUT, releases).await });
        }
        session.close();
    }
}

impl Sink for CouchbaseSink {
    fn apply(&mut self, node: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.run(async |client| rows::apply(client, node, rows).await)
    }

    fn keep(&mut self, node: &str, rows: &[Row]) -> Outcome {
        self.run(async |client| rows::keep(client, node, rows).await)
    }

    fn raise_floor(&mut self, node: &str, table: Option<&str>, floor: Position) -> Outcome {
        self.run(async |client| rows::raise_floor(client, node, table, floor).await)
    }

    fn commit(&mut self) -> Outcome {
        Ok(())
    }

    fn records(&mut self) -> &mut dyn Records {
        self
    }

    fn read_back(&mut self, node: &str, table: &str, cursor: &mut Vec<u8>) -> Outcome<Vec<Row>> {
        let after = String::from_utf8_lossy(cursor).into_owned();
        let (rows, last) = self.run(async |client| rows::read_back(client, node, table, after).await)?;
        *cursor = last.into_bytes();
        Ok(rows)
    }

    fn tables(&mut self, node: &str) -> Outcome<Vec<String>> {
        self.run(async |client| rows::tables(client, node).await)
    }
}

impl Records for CouchbaseSink {
    fn get(&mut self, key: &str) -> Outcome<Option<String>> {
        let id = id::record(key);
        self.run(async |client| {
            client.get(&id).await?.map(|found| document::record_text(&id, &found.body)).transpose()
        })
    }

    fn set(&mut self, key: &str, text: Option<&str>) -> Outcome {
        self.run(async |client| client.set(&id::record(key), text.map(document::record).as_deref()).await)
    }

    fn update(
        &mut self,
        key: &str,
        change: &mut dyn FnMut(Option<String>) -> Outcome<Option<String>>,
    ) -> Outcome {
        let id = id::record(key);
        let rewrite = |seen: Option<&Stored>| {
            let text = seen.map(|seen| document::record_text(&id, &seen.body)).transpose()?;
            Ok(change(text)?.as_deref().map(document::record))
        };
        self.run(async |client| client.update(&id, rewrite).await)
    }

    fn keys(&mut self, prefix: &str) -> Outcome<Vec<String>> {
        let prefix = id::record(prefix);
        let ids = self.run(async |client| {
            // A listing starts after its prefix, which may be a key itself.
            let mut ids = Vec::from_iter(client.get(&prefix).await?.map(|_| prefix.clone()));
            let mut next = Some(String::new());
            while let Some(after) = next {
                let page = client.ids(&prefix, &after).await?;
                ids.extend(page.ids);
                next = page.more_after;
            }
            Ok(ids)
        })?;
        Ok(ids.iter().filter_map(|id| id.strip_prefix(id::RECORD)).map(str::to_owned).collect())
    }

    fn release(&mut self, node: &str) {
        if let Some(session) = &mut self.session
            && let Some(lease) = session.leases.remove(node)
        {
            // If this fails, the lease lapses.
            let _ = session
                .runtime
                .block_on(async { tokio::time::timeout(RELEASE_TIMEOUT, lease.release()).await });
        }
    }

    fn claim(&mut self, node: &str) -> Outcome {
        let owner = self.owner.clone();
        let term = self.keyspace.lease;
        self.in_session(|session| match session.leases.get(node) {
            Some(lease) if lease.is_valid() => Ok(()),
            // Another agent may have come and gone, so the caller must read the node's mark again.
            Some(_) => Err(Failure::transient(format_args!("the lease on the name `{node}` has lapsed"))),
            None => {
                let lease = session.runtime.block_on(Lease::take(&session.client, node, &owner, term))?;
                session.leases.insert(node.to_owned(), lease);
                Ok(())
            }
        })
    }
}
