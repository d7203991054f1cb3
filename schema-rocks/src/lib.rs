//! The RocksDB backend of [`schema_core`]: one column family per table and per index.
//!
//! ```
//! use schema_core::prelude::*;
//! use schema_rocks::RocksStore;
//!
//! #[derive(Schema, Debug, PartialEq)]
//! struct Note {
//!     #[schema(key)]
//!     id: u64,
//!     text: String,
//! }
//!
//! catalog!(App { Note });
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let db = RocksStore::<App>::open(folder.path().join("app"))?;
//! db.put(&NoteRef { id: 7, text: "hello" })?;
//! assert_eq!(db.view::<Note, _>(7, |note| note.text.len())?, Some(5));
//! # Ok::<(), schema_core::Error>(())
//! ```

mod changes;
mod engine;
mod families;
mod filters;
mod gaps;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod inspect;
mod log;
mod merged;
mod meta;
mod migrate;
mod moment;
mod primary;
mod recent;
mod row_cache;
mod secondary;
mod staged;
mod stored;
mod transaction;
mod tuning;
mod wal;

pub use changes::RocksLog;
pub use engine::Rocks;
/// The engine's own crate, for [`Tuning`].
pub use rocksdb;
pub use tuning::Tuning;

/// The catalog `C` in a RocksDB folder.
pub type RocksStore<C> = schema_core::Database<Rocks, C>;

/// Options for [`RocksStore::open_with`](schema_core::Database::open_with).
pub type Options = schema_core::Options<Tuning>;

/// The column family of the change log.
const LOG_FAMILY: &str = "_log";
/// The column family of the bookkeeping.
const META_FAMILY: &str = "_schema";
/// The file that says how far the write-ahead log is on disk.
const SYNCED_FILE: &str = "SYNCED";

#[allow(clippy::needless_pass_by_value, reason = "made for `map_err`")]
fn engine_error(error: rocksdb::Error) -> schema_core::Error {
    schema_core::Error::Engine(error.to_string())
}
