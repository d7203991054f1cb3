//! Collections and their documents.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// Ids below this are reserved, and 0 is a bucket's default collection.
const FIRST_COLLECTION_ID: u32 = 8;

/// The full name of a collection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keyspace {
    /// The bucket.
    pub bucket: String,
    /// The scope in the bucket.
    pub scope: String,
    /// The collection in the scope.
    pub collection: String,
}

impl Keyspace {
    pub(super) fn new(bucket: &str, scope: &str, collection: &str) -> Self {
        Self { bucket: bucket.into(), scope: scope.into(), collection: collection.into() }
    }
}

/// A stored document.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    /// Its id.
    pub id: String,
    /// Its content.
    pub value: Vec<u8>,
    /// The client's flags, which name the content's format.
    pub flags: u32,
    /// Changes with every write.
    pub cas: u64,
    /// When it expires, in seconds since 1970.
    pub expires_at: Option<u64>,
}

impl Document {
    /// The content as JSON. Panics if it is something else.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.value).unwrap_or_else(|error| panic!("{} is not JSON: {error}", self.id))
    }

    pub(super) fn is_live(&self, now: u64) -> bool {
        self.expires_at.is_none_or(|at| now < at)
    }
}

/// What a write asks to be true before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// It is in memory on most copies.
    Majority,
    /// It is also on the active copy's disk.
    MajorityAndPersistActive,
    /// It is on disk on most copies.
    PersistToMajority,
}

/// A write that took effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mutation {
    /// The collection written to.
    pub keyspace: Keyspace,
    /// The document's id.
    pub id: String,
    /// Whether it removed the document.
    pub removed: bool,
    /// The durability it asked for.
    pub durability: Option<Durability>,
}

/// A right that the user has unless it is taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// To write and remove documents.
    DataWriter,
    /// To list ids.
    QuerySelect,
    /// To create the index.
    QueryManageIndex,
}

pub(super) struct Collection {
    pub keyspace: Keyspace,
    pub id: u32,
    pub indexed: bool,
    pub documents: BTreeMap<String, Document>,
}

#[derive(Default)]
pub(super) struct Store {
    pub collections: Vec<Collection>,
    pub mutations: Vec<Mutation>,
    pub denied: Option<Role>,
    pub clock_offset: Duration,
}

impl Store {
    pub fn create(&mut self, keyspace: &Keyspace) {
        if self.named(keyspace).is_some() {
            return;
        }
        let is_default = keyspace.scope == "_default" && keyspace.collection == "_default";
        let next = self.collections.iter().map(|other| other.id + 1).fold(FIRST_COLLECTION_ID, u32::max);
        let id = if is_default { 0 } else { next };
        let keyspace = keyspace.clone();
        self.collections.push(Collection { keyspace, id, indexed: false, documents: BTreeMap::new() });
    }

    pub fn named(&mut self, keyspace: &Keyspace) -> Option<&mut Collection> {
        self.collections.iter_mut().find(|collection| collection.keyspace == *keyspace)
    }

    pub fn numbered(&mut self, bucket: &str, id: u32) -> Option<&mut Collection> {
        self.collections.iter_mut().find(|found| found.id == id && found.keyspace.bucket == bucket)
    }

    pub fn has_scope(&self, bucket: &str, scope: &str) -> bool {
        self.collections.iter().any(|found| found.keyspace.bucket == bucket && found.keyspace.scope == scope)
    }

    /// Seconds since 1970.
    pub fn now(&self) -> u64 {
        (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + self.clock_offset).as_secs()
    }
}
