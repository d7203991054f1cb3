//! What a storage engine implements. Applications need nothing from here.
//!
//! Everything is untyped: a table is its position in the catalog, and keys and rows are bytes. Typed
//! calls, bounds and migration planning are built on top, once.

mod idle;
mod sync;
mod writer;

use std::path::Path;
use std::sync::Arc;

pub use idle::Idle;
pub use sync::GroupSync;
pub use writer::{Writer, WriterGuard};

pub use crate::codec::{EncodedRow, split_version};
pub use crate::placement::{
    FORMAT_KEY, FORMAT_VERSION, Placement, check_format, free_name, from_json, to_json,
};
pub use crate::retention::Retention;
pub use crate::row::{visit_bytes, visit_cells};
pub use crate::span::{Edge, EdgeBytes, Span};
pub use crate::table::IndexValue;
pub use crate::temporary::TemporaryFolder;
pub use crate::visit::Visit;

use crate::changes::Log;
use crate::codec::KeyBuf;
use crate::{Descriptor, Options, Plan, Result, Table, TableStats};

/// The rows after which a migration saves its place.
pub const BATCH_ROWS: usize = 4096;
/// The bytes after which it does, if those come first.
pub const BATCH_BYTES: usize = 4 << 20;
/// The start of an unfinished migration's bookkeeping key, which the table's name ends.
pub const PENDING: &str = "pending/";

/// The bookkeeping key of the last key that `create` handed out for a table.
pub fn counter_key(table: &str) -> String {
    format!("counter/{table}")
}

/// One write.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "keys and values are those of `EncodedRow`")]
pub enum Op<'a> {
    /// Stores a row. Unless `replace` is set, an existing key is an error.
    Put { table: usize, key: &'a [u8], value: &'a [u8], replace: bool },
    /// Removes a row, if it is there.
    Delete { table: usize, key: &'a [u8] },
    /// Removes every row in a span that is not empty.
    DeleteRange { table: usize, span: &'a Span },
}

/// What a scan reads.
#[derive(Debug, Clone)]
pub struct Query {
    /// The table.
    pub table: usize,
    /// The index that orders the rows, if the key does not. Rows with equal values come in key order.
    pub index: Option<usize>,
    /// The keys or index values to read.
    pub span: Span,
    /// Whether to read from the end.
    pub reverse: bool,
}

/// Where a row stands in a scan.
#[derive(Debug, Clone)]
pub struct Position {
    /// The bytes that the scan is sorted by. In a table, the key. In an index, the value and then the key, which may
    /// be left out if the value is exclusive.
    pub entry: KeyBuf,
    /// The row's key.
    pub key: KeyBuf,
}

/// Something that rows are read from: an engine, a snapshot or a transaction.
///
/// Its methods are not named as those of `Reader`, or rustc would suggest them to whoever passes a wrong key.
pub trait Source {
    /// A scan in progress.
    type Rows<'a>: Rows
    where
        Self: 'a;

    /// The descriptor of a table.
    fn table(&self, table: usize) -> &Table;

    /// The row with this key, as the table's current version encodes it.
    fn encoded_row(&self, table: usize, key: &[u8]) -> Result<Option<EncodedRow>>;

    /// Visits the row with this key.
    fn visit_row<V: Visit>(&self, table: usize, key: &[u8], visit: &mut V) -> Result<Option<V::Output>>;

    /// Visits the row of each key, all as of one moment.
    fn visit_rows<V: Visit>(
        &self,
        table: usize,
        keys: &[KeyBuf],
        visit: &mut V,
    ) -> Result<Vec<Option<V::Output>>>;

    /// Visits the row with this value, which has no `None` in it, under a unique index.
    fn visit_unique<V: Visit>(
        &self,
        table: usize,
        index: usize,
        value: &[u8],
        visit: &mut V,
    ) -> Result<Option<V::Output>>;

    /// Fixes the moment that a scan will see.
    fn rows(&self) -> Result<Self::Rows<'_>>;
}

/// A scan in progress.
pub trait Rows {
    /// Goes to the first row of `query`, whose span is not empty.
    fn start(&mut self, query: &Query) -> Result<()>;

    /// Visits the next row, with the same kind of visitor since the start.
    /// After [`Error::Corrupt`](crate::Error::Corrupt), the scan can go on.
    fn next<V: Visit>(&mut self, visit: &mut V) -> Result<Option<V::Output>>;

    /// Steps over one row, and decodes nothing outside its key and the index. Not to be mixed with [`Rows::next`]
    /// since the start.
    fn next_position(&mut self) -> Result<Option<Position>>;
}

/// Writes that are not yet committed. Dropping them rolls back.
pub trait Writes: Source {
    /// Applies one write, or on an error nothing.
    fn apply(&mut self, op: Op<'_>) -> Result<()>;

    /// Opens a savepoint, inside any that are open.
    fn savepoint(&mut self) -> Result<()>;

    /// Undoes the writes since the newest savepoint, which stays open.
    fn roll_back(&mut self) -> Result<()>;

    /// Closes the newest savepoint.
    fn release(&mut self) -> Result<()>;

    /// Runs `work`, and undoes its writes if it fails.
    fn attempt<R>(&mut self, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.savepoint()?;
        let output = work(self);
        let undone = if output.is_err() { self.roll_back() } else { Ok(()) };
        let released = undone.and_then(|()| self.release());
        output.and_then(|output| released.map(|()| output))
    }

    /// The number last given to [`Writes::set_counter`] for this table, or 0.
    fn counter(&self, table: usize) -> Result<u64>;

    /// Saves the last key that was handed out, under [`counter_key`].
    fn set_counter(&mut self, table: usize, last: u64) -> Result<()>;

    /// Makes the writes visible, and as durable as the store promises.
    fn commit(self) -> Result<()>;
}

/// A storage engine.
#[allow(missing_docs, reason = "the methods are those of `Store`")]
pub trait Engine: Source + Sized + Send + Sync + 'static {
    /// The engine's own options.
    type Tuning: Default + Clone;
    type Snapshot<'a>: Source;
    type Transaction<'a>: Writes;
    type Log: Log + 'static;
    /// The path that stands for a store in memory.
    const MEMORY_PATH: Option<&str> = None;

    fn open(path: &Path, tables: &[&'static Descriptor], options: &Options<Self::Tuning>) -> Result<Self>;
    fn plan(path: &Path, tables: &[&'static Descriptor], options: &Options<Self::Tuning>) -> Result<Plan>;

    /// Applies all the writes in order, or none.
    fn write<'o>(&self, ops: impl ExactSizeIterator<Item = Op<'o>> + Clone) -> Result<()>;
    fn begin(&self) -> Result<Self::Transaction<'_>>;
    fn snapshot(&self) -> Result<Self::Snapshot<'_>>;
    fn log(self: &Arc<Self>) -> Result<Self::Log>;

    fn flush(&self) -> Result<()>;
    fn checkpoint(&self, path: &Path) -> Result<()>;
    fn compact(&self) -> Result<()>;
    fn stats(&self, table: usize) -> Result<TableStats>;
    /// `name` is not in the catalog. Returns whether it was stored.
    fn drop_retired(&self, name: &str) -> Result<bool>;
}

/// An engine that is small enough to keep its files in memory.
#[diagnostic::on_unimplemented(message = "this backend has no store in memory", note = "use `temporary()`")]
pub trait InMemory: Engine {}
