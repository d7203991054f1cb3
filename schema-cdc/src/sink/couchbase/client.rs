//! The few SDK calls that the sink makes, each with a timeout.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use couchbase::cluster::Cluster;
use couchbase::collection::Collection;
use couchbase::error::{Error, ErrorKind};
use couchbase::options::kv_options::{InsertOptions, RemoveOptions, ReplaceOptions, UpsertOptions};
use couchbase::options::query_options::{QueryOptions, ScanConsistency};
use couchbase::scope::Scope;
use couchbase::transcoding::raw_json;
use futures_util::TryStreamExt;

use super::keyspace::no_answer;
use super::{Keyspace, login};
use crate::{Failure, Outcome};

/// Couchbase's limit.
pub(super) const MAX_DOCUMENT_BYTES: usize = 20 << 20;
const PAGE_IDS: usize = 1024;
/// Each call is retried, since one failure would repeat a frame's thousands of calls.
const RETRIES: usize = 5;

#[derive(Clone)]
pub(super) struct Client(Arc<Handles>);

struct Handles {
    keyspace: Keyspace,
    scope: Scope,
    collection: Collection,
    /// The others stop working when it is dropped.
    _cluster: Cluster,
}

pub(super) struct Stored {
    pub cas: u64,
    pub body: Vec<u8>,
}

/// Ids in order.
pub(super) struct Page {
    pub ids: Vec<String>,
    /// Where the next page starts, unless this is the last.
    pub more_after: Option<String>,
}

/// Makes a call that is safe to repeat. The inner error is one that repeating would not change.
async fn call<T, F: Future<Output = Result<T, Error>>>(
    timeout: Duration,
    attempt: impl Fn() -> F,
) -> Outcome<Result<T, Error>> {
    use ErrorKind::{
        AuthenticationFailure, CasMismatch, DocumentExists, DocumentNotFound, DurabilityLevelNotAvailable,
        IndexExists, PlanningFailure, ValueTooLarge,
    };
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(RETRIES);
    let mut pauses = pauses.with_jitter().build();
    loop {
        let error = match tokio::time::timeout(timeout, Box::pin(attempt())).await {
            Ok(Ok(value)) => return Ok(Ok(value)),
            Ok(Err(error)) => error,
            Err(_) => return Err(no_answer(timeout)),
        };
        let is_final = matches!(
            error.kind(),
            AuthenticationFailure
                | CasMismatch
                | DocumentExists
                | DocumentNotFound
                | DurabilityLevelNotAvailable
                | IndexExists
                | PlanningFailure
                | ValueTooLarge
        );
        match pauses.next().filter(|_| !is_final) {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return Ok(Err(error)),
        }
    }
}

/// Leaves out the error's context, which has a row's key and differs from one attempt to the next.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::AuthenticationFailure => Self::fatal(
                "access is denied; the user needs the roles Data Reader, Data Writer and Query Select",
            ),
            ErrorKind::DurabilityLevelNotAvailable => Self::fatal(
                "the bucket refuses this durability; an ephemeral one takes only `?durability=majority`",
            ),
            ErrorKind::DurabilityImpossible => Self::transient(
                "too few data nodes are up for a durable write; a bucket on one node needs 0 replicas, and none may have 3",
            ),
            kind @ ErrorKind::ValueTooLarge => Self::fatal(kind),
            kind => Self::transient(kind),
        }
        .caused_by(crate::System::Couchbase, error)
    }
}

impl Client {
    pub(super) async fn connect(keyspace: &Keyspace, create: bool) -> Outcome<Self> {
        let scheme = if keyspace.remote.is_tls() { "couchbases" } else { "couchbase" };
        let address = format!("{scheme}://{}:{}", keyspace.remote.host(), keyspace.port());
        let options = login::options(keyspace)?;
        let cluster = call(keyspace.timeout, || Cluster::connect(&address, options.clone())).await??;
        let scope = cluster.bucket(&keyspace.bucket).scope(&keyspace.scope);
        let collection = scope.collection(&keyspace.collection);
        let client =
            Self(Arc::new(Handles { keyspace: keyspace.clone(), scope, collection, _cluster: cluster }));
        // The SDK can miss the news that a bucket is open if its first caller waits on another thread than
        // the one that opens it. The runtime has one worker.
        let first = client.clone();
        tokio::spawn(async move { first.get(super::id::RECORD).await })
            .await
            .map_err(Failure::transient)??;
        if create {
            match client.query(&client.create_index(), QueryOptions::new()).await? {
                // A user without the right to make it relies on an administrator's.
                Err(error)
                    if !matches!(error.kind(), ErrorKind::AuthenticationFailure | ErrorKind::IndexExists) =>
                {
                    return Err(Failure::from(error).at("cannot create the primary index"));
                }
                _ => {}
            }
        }
        Ok(client)
    }

    pub(super) async fn get(&self, id: &str) -> Outcome<Option<Stored>> {
        match call(self.0.keyspace.timeout, || self.0.collection.get(id, None)).await? {
            Ok(found) => Ok(Some(Stored { cas: found.cas(), body: found.content_as_raw().0.to_vec() })),
            Err(error) if *error.kind() == ErrorKind::DocumentNotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes a document if it still is as `seen`. After `false`, read it again: even then this very write may
    /// be there, from an attempt whose answer was lost.
    pub(super) async fn swap(&self, id: &str, seen: Option<&Stored>, body: &[u8]) -> Outcome<bool> {
        let Handles { keyspace, collection, .. } = &*self.0;
        let (body, flags) = raw_json::encode(&body)?;
        let level = || keyspace.durability.clone();
        let written = if let Some(seen) = seen {
            let options = ReplaceOptions::new().cas(seen.cas).durability_level(level());
            call(keyspace.timeout, || collection.replace_raw(id, body, flags, options.clone())).await?
        } else {
            let options = InsertOptions::new().durability_level(level());
            call(keyspace.timeout, || collection.insert_raw(id, body, flags, options.clone())).await?
        };
        took_effect(written)
    }

    /// Writes what `change` makes of a document, unless that is `None`. It starts again if another writer came first.
    pub(super) async fn update(
        &self,
        id: &str,
        mut change: impl FnMut(Option<&Stored>) -> Outcome<Option<Vec<u8>>>,
    ) -> Outcome {
        while let seen = self.get(id).await?
            && let Some(body) = change(seen.as_ref())?
            && !self.swap(id, seen.as_ref(), &body).await?
        {}
        Ok(())
    }

    /// Removes a document if it meets the condition. It starts again if another writer came first.
    pub(super) async fn remove_if(&self, id: &str, condition: impl Fn(&Stored) -> bool) -> Outcome {
        while let Some(seen) = self.get(id).await?
            && condition(&seen)
            && !self.remove(id, Some(&seen)).await?
        {}
        Ok(())
    }

    /// Inserts a document unless there is one. It need not be durable, since a durable write replaces it.
    pub(super) async fn reserve(&self, id: &str, body: Vec<u8>) -> Outcome<Option<Stored>> {
        let (bytes, flags) = raw_json::encode(&body)?;
        match call(self.0.keyspace.timeout, || self.0.collection.insert_raw(id, bytes, flags, None)).await? {
            Ok(done) => Ok(Some(Stored { cas: done.cas(), body })),
            Err(error) if *error.kind() == ErrorKind::DocumentExists => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes a document; with `seen`, only if it has not changed. Returns whether it did.
    async fn remove(&self, id: &str, seen: Option<&Stored>) -> Outcome<bool> {
        let mut options = RemoveOptions::new().durability_level(self.0.keyspace.durability.clone());
        options.cas = seen.map(|seen| seen.cas);
        took_effect(call(self.0.keyspace.timeout, || self.0.collection.remove(id, options.clone())).await?)
    }

    /// Writes or removes a document, whatever is in it.
    pub(super) async fn set(&self, id: &str, body: Option<&[u8]>) -> Outcome {
        let Some(body) = body else { return self.remove(id, None).await.map(drop) };
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(Failure::fatal(format_args!(
                "`{id}` would pass the 20 MiB that a document may have"
            )));
        }
        let (body, flags) = raw_json::encode(&body)?;
        let options = UpsertOptions::new().durability_level(self.0.keyspace.durability.clone());
        call(self.0.keyspace.timeout, || self.0.collection.upsert_raw(id, body, flags, options.clone()))
            .await??;
        Ok(())
    }

    /// The ids above `after` that start with `prefix`. It sees every write that was done before it began.
    pub(super) async fn ids(&self, prefix: &str, after: &str) -> Outcome<Page> {
        let statement = format!(
            "SELECT RAW META(d).id FROM `{}` AS d \
             WHERE META(d).id > $after AND META(d).id < $before ORDER BY META(d).id LIMIT $limit",
            self.0.keyspace.collection
        );
        let options = QueryOptions::new()
            .scan_consistency(ScanConsistency::RequestPlus)
            .add_named_parameter("after", after.max(prefix))?
            .add_named_parameter("before", super::id::above(prefix))?
            .add_named_parameter("limit", PAGE_IDS)?;
        match self.query(&statement, options).await? {
            Ok(ids) => Ok(Page { more_after: ids.get(PAGE_IDS - 1).cloned(), ids }),
            // It may still be being built.
            Err(error) if *error.kind() == ErrorKind::PlanningFailure => {
                Err(Failure::transient(format_args!(
                    "the collection has no primary index yet; start a relay whose user has the role Query Manage Index, \
                 or run in its scope: {}",
                    self.create_index()
                )))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn create_index(&self) -> String {
        format!("CREATE PRIMARY INDEX IF NOT EXISTS ON `{}`", self.0.keyspace.collection)
    }

    async fn query(&self, statement: &str, options: QueryOptions) -> Outcome<Result<Vec<String>, Error>> {
        let run =
            || async { self.0.scope.query(statement, options.clone()).await?.rows().try_collect().await };
        call(self.0.keyspace.timeout, run).await
    }
}

fn took_effect<T>(result: Result<T, Error>) -> Outcome<bool> {
    use ErrorKind::{CasMismatch, DocumentExists, DocumentNotFound};
    match result {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.kind(), CasMismatch | DocumentExists | DocumentNotFound) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
