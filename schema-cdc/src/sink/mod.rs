//! Where changes end up: SQLite, JSON Lines, Couchbase, or a [`Sink`] of your own.

mod contract;
#[cfg(feature = "couchbase")]
mod couchbase;
pub(crate) mod json;
mod jsonl;
mod row;
mod sqlite;
pub mod state;

pub use contract::{Refusal, Sink};
pub use jsonl::JsonlSink;
#[doc(hidden)]
pub use row::Digest;
pub use row::Row;
pub use sqlite::SqliteSink;
pub use state::{FileRecords, Records};

#[cfg(feature = "couchbase")]
pub(crate) use self::couchbase::CouchbaseSink;
#[cfg(feature = "couchbase")]
pub use self::couchbase::Keyspace;
pub use crate::protocol::{Position, row_key};
