//! The typed calls, written once over [`Engine`].

mod batch;
mod buffer;
mod changes;
mod database;
mod reader;
mod scan;
mod transaction;

use std::path::Path;
use std::sync::Arc;

pub use batch::Batch;
pub use changes::Changes;
pub use database::Database;
pub use reader::Reader;
pub use scan::{Keys, Scan};
pub use transaction::{Snapshot, Transaction};

use crate::backend::{Engine, Writes};
use crate::changes::{Captured, Watch};
use crate::key::KeyRange;
use crate::observe::observe;
use crate::{Catalog, Contains, Error, KeyRef, Result, Row, Schema, TableStats};

/// A database on either backend. Clones share it.
///
/// A write that returns is on disk, unless the store was opened with [`Durability::Buffered`](crate::Durability::Buffered). A row, its
/// index entries and its change record commit together.
pub trait Store: Reader<Source: Engine> + Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn engine(&self) -> &Arc<Self::Source>;

    /// Stores a row, or its view, replacing any row with the same key.
    fn put<R: Row>(&self, row: &R) -> Result<()>
    where
        Self::Catalog: Contains<R::Table>,
    {
        observe!("put", R::Table);
        batch::with_put::<Self::Catalog, R>(row, true, |op| self.source().write([op].into_iter()))
    }

    /// Stores a row, or fails with [`Error::KeyExists`].
    fn insert<R: Row>(&self, row: &R) -> Result<()>
    where
        Self::Catalog: Contains<R::Table>,
    {
        observe!("insert", R::Table);
        batch::with_put::<Self::Catalog, R>(row, false, |op| self.source().write([op].into_iter()))
    }

    /// Removes the row with this key, if there is one.
    fn delete<T: Schema>(&self, key: KeyRef<'_, T>) -> Result<()>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("delete", T);
        batch::with_delete::<Self::Catalog, T>(key, |op| self.source().write([op].into_iter()))
    }

    /// Removes every row in a range of keys or prefixes.
    fn delete_range<'k, T: Schema>(&self, range: impl KeyRange<'k, T::Key>) -> Result<()>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("delete_range", T);
        let mut batch = self.batch();
        batch.delete_range::<T>(range)?;
        self.source().write(batch.ops())
    }

    /// An empty batch of writes, for [`Store::write`].
    fn batch(&self) -> Batch<Self::Catalog> {
        Batch::new()
    }

    /// Applies a batch in order: all of it, or on an error none.
    fn write(&self, batch: Batch<Self::Catalog>) -> Result<()> {
        observe!("write");
        self.source().write(batch.ops())
    }

    /// Runs `work` while no other write can, and commits if it returns `Ok`. An error or a panic rolls back.
    fn transaction<R>(&self, work: impl FnOnce(&mut Transaction<'_, Self>) -> Result<R>) -> Result<R> {
        self.try_transaction(work)
    }

    /// [`Store::transaction`] with the caller's error type.
    fn try_transaction<R, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_, Self>) -> Result<R, E>,
    ) -> Result<R, E> {
        observe!("transaction");
        let mut transaction = Transaction(self.source().begin()?);
        let output = work(&mut transaction)?;
        transaction.0.commit()?;
        Ok(output)
    }

    /// The store as it is now, for several reads that must agree.
    fn snapshot(&self) -> Result<Snapshot<'_, Self>> {
        self.source().snapshot().map(Snapshot)
    }

    /// The log of the tables marked `cdc`.
    fn changes(&self) -> Changes<Self::Source> {
        Changes::new(self.engine().clone())
    }

    /// The changes to a table marked `cdc`, from now on. Unlike a cursor, a watch saves nothing.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// # catalog!(App { Job });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// let mut watch = db.watch::<Job>()?;
    /// db.put(&JobRef { queue: "backup", id: 1 })?;
    /// db.put(&JobRef { queue: "mail", id: 2 })?;
    /// assert_eq!(watch.next().unwrap()?.key, ("backup".into(), 1));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn watch<T: Captured>(&self) -> Result<Watch<<Self::Source as Engine>::Log, T>>
    where
        Self::Catalog: Contains<T>,
    {
        Watch::new(self.changes().log()?)
    }

    /// Puts every write so far on disk. Only [`Durability::Buffered`](crate::Durability::Buffered) needs it.
    fn flush(&self) -> Result<()> {
        observe!("flush");
        self.source().flush()
    }

    /// Writes a consistent copy, which opens like any store, to a path that does not exist yet.
    fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        observe!("checkpoint");
        self.source().checkpoint(path.as_ref())
    }

    /// Gives the space of deleted rows back to the file system.
    fn compact(&self) -> Result<()> {
        observe!("compact");
        self.source().compact()
    }

    /// The size of a table.
    fn stats<T: Schema>(&self) -> Result<TableStats>
    where
        Self::Catalog: Contains<T>,
    {
        self.source().stats(<Self::Catalog as Contains<T>>::INDEX)
    }

    /// Erases a stored table that the catalog no longer lists. Returns whether there was one.
    fn drop_retired(&self, name: &str) -> Result<bool> {
        if Self::Catalog::TABLES.iter().any(|table| table.name.eq_ignore_ascii_case(name)) {
            return Err(Error::Invalid(format!(
                "table `{name}` is in use; take it out of the catalog first"
            )));
        }
        self.source().drop_retired(name)
    }
}
