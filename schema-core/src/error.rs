//! The one error type that every store call returns.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of a store call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Keys and values are shown as they would be written in SQL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields hold")]
pub enum Error {
    /// The database could not be opened. Nothing was changed.
    #[error("cannot open {}: {reason}", path.display())]
    Open { path: PathBuf, reason: String },

    /// A stored row does not decode.
    #[error("row {key} of table `{table}` is corrupt: {reason}; overwrite it, delete it or restore a backup")]
    Corrupt { table: String, key: String, reason: String },

    /// A value would not read back equal, or is too large. Nothing was written.
    #[error("cannot store this value in table `{table}`: {reason}")]
    Unstorable { table: String, reason: String },

    /// `insert` found a row with the same key. Nothing was written.
    #[error("table `{table}` already has a row with key {key}; use `put` to replace it")]
    KeyExists { table: String, key: String },

    /// Another row has this value under a unique index. Nothing was written.
    #[error("unique index `{index}` already has the value {value}")]
    UniqueViolation { index: String, value: String },

    /// The closure of `update` or `update_or` changed the row's key. Nothing was written.
    #[error(
        "an update changed the key of row {key} in table `{table}`; delete the row and put a new one instead"
    )]
    KeyChanged { table: String, key: String },

    /// A watch lost its position in the change log. It goes on from the newest change.
    #[error("the watch of table `{table}` missed changes; read the rows again")]
    Lagged { table: String },

    /// The struct differs from the stored table, and its version does not say so.
    #[error(
        "table `{table}` changed, but is still version {version}:\n  {}\nraise `version`, or undo the change",
        diff.join("\n  ")
    )]
    ShapeChanged { table: String, version: u32, diff: Vec<String> },

    /// The version was raised, but the declared steps do not lead from the stored table to the struct.
    #[error(
        "table `{table}` cannot go from version {stored} to {version} as declared:\n  {}\n\
         keep the old struct and name it in `from = ...`",
        diff.join("\n  ")
    )]
    NoMigration { table: String, stored: u32, version: u32, diff: Vec<String> },

    /// A stored table left the catalog as one of its shape came, which is what renaming a struct does.
    #[error(
        "table `{stored}` is no longer in the catalog, and the new table `{table}` has its fields; to keep its rows, \
         declare `#[schema(name = {stored:?})]`; to start an empty table, open with `Options::retired({stored:?})`"
    )]
    Renamed { table: String, stored: String },

    /// A newer program has migrated this table.
    #[error(
        "table `{table}` is stored at version {stored}, but this program knows {version}; upgrade the program"
    )]
    NewerDatabase { table: String, stored: u32, version: u32 },

    /// Opening would need a change that the options forbid.
    #[error("opening would change table `{table}`, but {reason}")]
    MigrationRefused { table: String, reason: String },

    /// A row could not be migrated. The database is as the previous program left it.
    #[error("cannot migrate row {key} of table `{table}`: {reason}; no data was changed")]
    Migration { table: String, key: String, reason: String },

    /// Something that this library did not write has the table's name.
    #[error("`{table}` already exists and was not written by this store: {reason}")]
    Foreign { table: String, reason: String },

    /// Stored bookkeeping is damaged, or in a format that this release does not know.
    #[error("cannot read {what}: {reason}")]
    Format { what: String, reason: String },

    /// The store was opened read-only.
    #[error("the store is open read-only; open it without `read_only` to write")]
    ReadOnly,

    /// The store was written from inside this thread's own transaction.
    #[error("this thread is inside a transaction on the store; write through the transaction instead")]
    NestedWrite,

    /// A sync failed, so what is on disk is unknown.
    #[error("writes are stopped because a sync failed ({0}); fix the disk and open the store again")]
    SyncFailed(String),

    /// Another process holds a lock. Trying again later may work.
    #[error("the database is busy: {0}")]
    Busy(String),

    /// The call cannot be carried out as asked; the message names the fix.
    #[error("{0}")]
    Invalid(String),

    /// The storage engine failed.
    #[error("storage engine: {0}")]
    Engine(String),
}

impl Error {
    /// An [`Error::Open`] from any cause.
    #[doc(hidden)]
    pub fn open(path: &Path, reason: impl Display) -> Self {
        Self::Open { path: path.to_owned(), reason: reason.to_string() }
    }

    /// An [`Error::Format`] from any cause.
    #[doc(hidden)]
    pub fn format(what: impl Display, reason: impl Display) -> Self {
        Self::Format { what: what.to_string(), reason: reason.to_string() }
    }

    pub(crate) fn unstorable(table: &str, reason: impl Display) -> Self {
        Self::Unstorable { table: table.to_owned(), reason: reason.to_string() }
    }
}
