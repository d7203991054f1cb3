//! The SQLite backend of [`schema_core`], change capture for any SQLite file, and the relay that carries
//! changes to a central store.
//!
//! ```
//! use schema_cdc::SqliteStore;
//! use schema_core::prelude::*;
//!
//! #[derive(Schema, Debug, PartialEq)]
//! #[schema(cdc)]
//! struct Note {
//!     #[schema(key)]
//!     id: u64,
//!     text: String,
//! }
//!
//! catalog!(App { Note });
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let db = SqliteStore::<App>::open(folder.path().join("app.db"))?;
//! db.put(&NoteRef { id: 7, text: "hello" })?;
//! assert_eq!(db.view::<Note, _>(7, |note| note.text.len())?, Some(5));
//! # Ok::<(), schema_core::Error>(())
//! ```

pub mod capture;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "relay")]
mod error;
#[cfg(feature = "relay")]
pub mod protocol;
#[cfg(feature = "relay")]
pub mod relay;
#[cfg(any(feature = "amqp", feature = "couchbase"))]
mod remote;
#[cfg(feature = "relay")]
pub mod sink;
mod sql;
mod sqlite;

#[cfg(feature = "relay")]
pub use error::{External, Failure, Outcome, Reason, System};
/// The engine's own crate, for [`Tuning`].
pub use rusqlite;
pub use sqlite::{Sqlite, Tuning};

/// The catalog `C` in a SQLite file, as tables that any SQL client can query.
pub type SqliteStore<C> = schema_core::Database<Sqlite, C>;

/// Options for [`SqliteStore::open_with`](schema_core::Database::open_with).
pub type Options = schema_core::Options<Tuning>;
