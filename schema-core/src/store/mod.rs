//! The typed calls, written once over [`Engine`].

mod batch;
mod buffer;
mod changes;
mod counter;
mod database;
mod either;
mod expiry;
mod paging;
mod reader;
mod scan;
mod transaction;
mod writer;

use std::borrow::Borrow;
use std::path::Path;
use std::sync::Arc;

pub use batch::Batch;
pub use changes::Changes;
pub use database::Database;
pub use either::Either;
pub use reader::Reader;
pub use scan::{Keys, Scan};
pub use transaction::{Snapshot, Transaction};
pub use writer::Writer;

use crate::backend::{Engine, Op};
use crate::changes::{Captured, Watch};
use crate::key::KeyRange;
use crate::observe::observe;
use crate::{AutoKey, Catalog, Contains, Error, Expiring, KeyRef, OwnedKey, Result, Row, Schema, TableStats};

/// The most rows that one transaction of [`Store::purge`] deletes, so that other writers get their turn.
const PURGED_AT_ONCE: usize = 1000;

/// Applies all the writes, or none.
#[inline]
fn write_ops<'o, S: Store>(store: &S, mut ops: impl ExactSizeIterator<Item = Op<'o>> + Clone) -> Result<()> {
    let tables = S::Catalog::TABLES;
    if const { expiry::any_expires(S::Catalog::TABLES) } && ops.clone().any(|op| expiry::concerns(tables, op))
    {
        let mut transaction = Transaction::begin(store)?;
        ops.try_for_each(|op| transaction.apply(op))?;
        return transaction.commit();
    }
    store.source().write(ops)
}

/// Runs one call in a transaction of its own. If it wrote nothing, there is no commit, and so no sync.
fn write_once<S: Store, R>(
    store: &S,
    call: impl FnOnce(&mut Transaction<'_, S>) -> Result<R>,
    has_written: impl FnOnce(&R) -> bool,
) -> Result<R> {
    let mut transaction = Transaction::begin(store)?;
    let output = call(&mut transaction)?;
    if has_written(&output) {
        transaction.commit()?;
    }
    Ok(output)
}

/// A database on either backend. Clones share it.
///
/// A write that returns is on disk, unless the store was opened with [`Durability::Buffered`](crate::Durability::Buffered). A row, its
/// index entries and its change record commit together.
///
/// ```
/// use schema_core::prelude::*;
///
/// #[derive(Schema)]
/// struct User {
///     #[schema(key)]
///     id: u64,
///     name: String,
/// }
///
/// catalog!(App { User });
///
/// // This works on either backend, and in any catalog that lists `User`.
/// fn register(db: &impl Store<Catalog: Contains<User>>, id: u64, name: &str) -> schema_core::Result<()> {
///     db.insert(&UserRef { id, name })
/// }
///
/// let db = schema_cdc::SqliteStore::<App>::in_memory()?;
/// register(&db, 1, "ada")?;
/// assert!(register(&db, 1, "bob").is_err());
/// # Ok::<(), schema_core::Error>(())
/// ```
pub trait Store: Reader<Source: Engine> + Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn engine(&self) -> &Arc<Self::Source>;

    /// Stores a row, or its view, replacing any row with the same key.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&User { id: 1, name: "ada".into(), age: 36 })?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 37 })?;
    /// assert_eq!(db.get::<User>(1)?.map(|user| user.age), Some(37));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn put<R: Row>(&self, row: &R) -> Result<()>
    where
        Self::Catalog: Contains<R::Table>,
    {
        observe!("put", R::Table);
        batch::with_put::<Self::Catalog, R>(row, true, |op| write_ops(self, [op].into_iter()))
    }

    /// Stores a row, or fails with [`Error::KeyExists`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.insert(&Job { id: 1, tries: 0 })?;
    /// let again = db.insert(&Job { id: 1, tries: 5 });
    /// assert!(matches!(again, Err(schema_core::Error::KeyExists { .. })));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn insert<R: Row>(&self, row: &R) -> Result<()>
    where
        Self::Catalog: Contains<R::Table>,
    {
        observe!("insert", R::Table);
        batch::with_put::<Self::Catalog, R>(row, false, |op| write_ops(self, [op].into_iter()))
    }

    /// Removes the row with this key, if there is one.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// db.delete::<Job>(1)?;
    /// assert_eq!(db.get::<Job>(1)?, None);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn delete<T: Schema>(&self, key: KeyRef<'_, T>) -> Result<()>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("delete", T);
        batch::with_delete::<Self::Catalog, T>(key, |op| self.source().write([op].into_iter()))
    }

    /// Removes every row in a range of keys or prefixes.
    ///
    /// ```
    #[doc = include_str!("../../doctests/event.txt")]
    /// db.load::<Event>([(1, 1), (1, 2), (2, 1)].map(|(day, id)| Event { day, id }))?;
    /// db.delete_range::<Event>(..=(1,))?; // Up to the end of day 1.
    /// assert_eq!(db.scan::<Event>().keys().collect::<Result<Vec<_>, _>>()?, [(2, 1)]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn delete_range<'k, T: Schema>(&self, range: impl KeyRange<'k, T::Key>) -> Result<()>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("delete_range", T);
        let mut batch = self.batch();
        batch.delete_range::<T>(range)?;
        self.source().write(batch.ops())
    }

    /// Stores a row under a new key, and returns that key; the row's own is ignored. Keys count up from 1, above
    /// every key that the table has or that `create` has handed out.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let first = db.create(Job { id: 0, tries: 0 })?;
    /// db.delete::<Job>(first)?;
    /// assert_eq!((first, db.create(Job { id: 0, tries: 0 })?), (1, 2));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn create<R: Row<Table: AutoKey>>(&self, row: R) -> Result<OwnedKey<R::Table>>
    where
        Self::Catalog: Contains<R::Table>,
    {
        write_once(self, |tx| tx.create(row), |_| true)
    }

    /// Reads a row, changes it and stores it, while no other write can run. Returns whether there was a row. To
    /// change its key is [`Error::KeyChanged`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// assert!(db.update::<Job>(1, |job| job.tries += 1)?);
    /// assert!(!db.update::<Job>(2, |job| job.tries += 1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn update<T: Schema>(&self, key: KeyRef<'_, T>, change: impl FnOnce(&mut T)) -> Result<bool>
    where
        Self::Catalog: Contains<T>,
    {
        write_once(self, |tx| tx.update(key, change), |was_there| *was_there)
    }

    /// [`Store::update`] of the row with the key of `row`. If there is none, stores `row` and does not call `change`.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// for _ in 0..3 {
    ///     db.update_or(Job { id: 1, tries: 1 }, |job| job.tries += 1)?;
    /// }
    /// assert_eq!(db.get::<Job>(1)?, Some(Job { id: 1, tries: 3 }));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn update_or<T: Schema>(&self, row: T, change: impl FnOnce(&mut T)) -> Result<()>
    where
        Self::Catalog: Contains<T>,
    {
        write_once(self, |tx| tx.update_or(row, change), |()| true)
    }

    /// Removes the row with the lowest key, and returns it. A corrupt first row is an error, and stays.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.create(Job { id: 0, tries: 0 })?;
    /// assert_eq!(db.pop_first::<Job>()?, Some(Job { id: 1, tries: 0 }));
    /// assert_eq!(db.pop_first::<Job>()?, None);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[allow(clippy::redundant_closure_for_method_calls, reason = "the path would fix one lifetime")]
    fn pop_first<T: Schema>(&self) -> Result<Option<T>>
    where
        Self::Catalog: Contains<T>,
    {
        write_once(self, |tx| tx.pop_first(), Option::is_some)
    }

    /// Puts any number of rows in bounded memory, and returns how many. They are indexed and logged as usual.
    ///
    /// It commits every few thousand rows, so after an error or a crash some first part of the rows is stored.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// assert_eq!(db.load::<Job>((0..10_000).map(|id| Job { id, tries: 0 }))?, 10_000);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn load<T: Schema>(&self, rows: impl IntoIterator<Item: Borrow<T>>) -> Result<u64>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("load", T);
        let mut batch = self.batch();
        let mut count = 0;
        for row in rows {
            batch.put::<T>(row.borrow())?;
            count += 1;
            if batch.is_full() {
                write_ops(self, batch.ops())?;
                batch.clear();
            }
        }
        write_ops(self, batch.ops()).map(|()| count)
    }

    /// Deletes every expired row, and returns how many. Reads never see such rows; this frees their space, and
    /// logs their deletes.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # use std::sync::{Arc, Mutex};
    /// # use std::time::{Duration, SystemTime};
    /// # #[derive(Schema)] struct Lease { #[schema(key)] id: u64, #[schema(expires)] until: SystemTime }
    /// # catalog!(App { Lease });
    /// # let now = Arc::new(Mutex::new(SystemTime::now()));
    /// # let clock = now.clone();
    /// # let options = schema_cdc::Options::default().clock(move || *clock.lock().unwrap());
    /// # let db = schema_cdc::SqliteStore::<App>::temporary_with(&options)?;
    /// db.put(&Lease { id: 1, until: SystemTime::now() + Duration::from_hours(1) })?;
    /// assert_eq!(db.purge::<Lease>()?, 0);
    /// // Two hours later:
    /// # *now.lock().unwrap() += Duration::from_hours(2);
    /// assert_eq!(db.purge::<Lease>()?, 1);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn purge<T: Expiring>(&self) -> Result<u64>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("purge", T);
        let table = <Self::Catalog as Contains<T>>::INDEX;
        let mut total = 0;
        loop {
            let purged = write_once(self, |tx| tx.purge(table, PURGED_AT_ONCE), |purged| *purged > 0)?;
            total += purged as u64;
            if purged < PURGED_AT_ONCE {
                return Ok(total);
            }
        }
    }

    /// An empty batch of writes, for [`Store::write`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let mut batch = db.batch();
    /// batch.put(&Job { id: 1, tries: 0 })?;
    /// assert!(!db.contains::<Job>(1)?);
    /// db.write(batch)?;
    /// assert!(db.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn batch(&self) -> Batch<Self::Catalog> {
        Batch::new()
    }

    /// Applies a batch in order: all of it, or on an error none.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let mut batch = db.batch();
    /// batch.insert(&Job { id: 2, tries: 0 })?;
    /// batch.insert(&Job { id: 1, tries: 0 })?; // This key is taken.
    /// assert!(db.write(batch).is_err());
    /// assert!(!db.contains::<Job>(2)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn write(&self, batch: Batch<Self::Catalog>) -> Result<()> {
        observe!("write");
        write_ops(self, batch.ops())
    }

    /// Runs `work` while no other write can, and commits if it returns `Ok`. An error or a panic rolls back.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let retried = db.transaction(|tx| {
    ///     let Some(job) = tx.pop_first::<Job>()? else { return Ok(false) };
    ///     tx.put(&Job { id: 9, tries: job.tries + 1 })?;
    ///     Ok(true)
    /// })?;
    /// assert!(retried);
    /// assert_eq!(db.multi_get::<Job>([1, 9])?, [None, Some(Job { id: 9, tries: 1 })]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn transaction<R>(&self, work: impl FnOnce(&mut Transaction<'_, Self>) -> Result<R>) -> Result<R> {
        self.try_transaction(work)
    }

    /// [`Store::transaction`] with the caller's error type.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let outcome: Result<(), Box<dyn std::error::Error>> = db.try_transaction(|tx| {
    ///     let tries = "many";
    ///     tx.put(&Job { id: 1, tries: 0 })?;
    ///     tx.put(&Job { id: 2, tries: tries.parse()? })?;
    ///     Ok(())
    /// });
    /// assert!(outcome.is_err_and(|error| error.is::<std::num::ParseIntError>()));
    /// assert!(!db.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn try_transaction<R, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_, Self>) -> Result<R, E>,
    ) -> Result<R, E> {
        observe!("transaction");
        let mut transaction = Transaction::begin(self)?;
        let output = work(&mut transaction)?;
        transaction.commit()?;
        Ok(output)
    }

    /// The store as it is now, for several reads that must agree.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let before = db.snapshot()?;
    /// db.delete::<Job>(1)?;
    /// assert!(before.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn snapshot(&self) -> Result<Snapshot<'_, Self>> {
        Snapshot::new(self)
    }

    /// The log of the tables marked `cdc`.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// let mut cursor = db.changes().cursor("audit")?;
    /// while !cursor.read(100)?.is_empty() {} // The first snapshot.
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert_eq!(cursor.read(100)?[0].typed::<User>()?.map(|change| change.key), Some(1));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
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
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let options = Options::default().durability(schema_core::Durability::Buffered);
    /// let db = SqliteStore::<App>::open_with(&path, &options)?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.flush()?; // From here on, the row survives a power cut.
    /// drop(db);
    /// assert!(SqliteStore::<App>::open(&path)?.contains::<User>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn flush(&self) -> Result<()> {
        observe!("flush");
        self.source().flush()
    }

    /// Writes a consistent copy, which opens like any store, to a path that does not exist yet.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let backup = folder.path().join("backup.db");
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// db.checkpoint(&backup)?;
    /// assert!(schema_cdc::SqliteStore::<App>::open(&backup)?.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        observe!("checkpoint");
        self.source().checkpoint(path.as_ref())
    }

    /// Gives the space of deleted rows back to the file system.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// # let size_on_disk = || folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>();
    /// let db = SqliteStore::<App>::open(&path)?;
    /// db.put(&User { id: 1, name: "a".repeat(500_000), age: 36 })?;
    /// db.delete::<User>(1)?;
    /// let before = size_on_disk();
    /// db.compact()?;
    /// assert!(size_on_disk() < before);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn compact(&self) -> Result<()> {
        observe!("compact");
        self.source().compact()
    }

    /// The size of a table.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
    /// assert_eq!(db.stats::<Job>()?.rows, 3);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn stats<T: Schema>(&self) -> Result<TableStats>
    where
        Self::Catalog: Contains<T>,
    {
        self.source().stats(<Self::Catalog as Contains<T>>::INDEX)
    }

    /// Erases a stored table that the catalog no longer lists. Returns whether there was one.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// # #[derive(Schema)] struct Draft { #[schema(key)] title: String }
    /// # catalog!(Old { User, Draft });
    /// SqliteStore::<Old>::open(&path)?.put(&DraftRef { title: "hello" })?;
    /// let db = SqliteStore::<App>::open(&path)?; // `App` no longer lists `Draft`.
    /// assert!(db.drop_retired("draft")?);
    /// assert!(!db.drop_retired("draft")?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn drop_retired(&self, name: &str) -> Result<bool> {
        if Self::Catalog::TABLES.iter().any(|table| table.name.eq_ignore_ascii_case(name)) {
            return Err(Error::Invalid(format!(
                "table `{name}` is in use; take it out of the catalog first"
            )));
        }
        self.source().drop_retired(name)
    }
}
