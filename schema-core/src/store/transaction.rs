//! The two readers that hold a moment still.

use std::marker::PhantomData;
use std::time::SystemTime;

use super::buffer::Buffer;
use super::expiry::{Purger, any_expires};
use super::reader::{encode_key, lookup_encoded};
use super::{Batch, Reader, Store, batch, counter};
use crate::backend::{Engine, Op, Source, Writes};
use crate::codec::KeyBuf;
use crate::key::KeyRange;
use crate::observe::observe;
use crate::row::visit_bytes;
use crate::visit::{KeyOnly, Owned};
use crate::{AutoKey, Catalog, Contains, Error, KeyRef, OwnedKey, Result, Row, Schema};

/// The clock is not read for a catalog in which nothing expires.
fn read_clock<S: Store>(store: &S) -> SystemTime {
    if const { any_expires(S::Catalog::TABLES) } { store.now() } else { SystemTime::UNIX_EPOCH }
}

/// The store as it was at [`Store::snapshot`]. Its calls are those of [`Reader`].
///
/// ```
#[doc = include_str!("../../doctests/job.txt")]
/// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
/// let snapshot = db.snapshot()?;
/// let count = snapshot.scan::<Job>().try_count()?;
/// db.delete::<Job>(3)?;
/// assert_eq!((count, snapshot.contains::<Job>(3)?), (3, true));
/// # Ok::<(), schema_core::Error>(())
/// ```
pub struct Snapshot<'a, S: Store> {
    source: <S::Source as Engine>::Snapshot<'a>,
    now: SystemTime,
}

impl<'a, S: Store> Snapshot<'a, S> {
    pub(super) fn new(store: &'a S) -> Result<Self> {
        Ok(Self { source: store.source().snapshot()?, now: read_clock(store) })
    }
}

impl<'a, S: Store> Reader for Snapshot<'a, S> {
    type Catalog = S::Catalog;
    type Source = <S::Source as Engine>::Snapshot<'a>;

    fn source(&self) -> &Self::Source {
        &self.source
    }

    fn now(&self) -> SystemTime {
        self.now
    }
}

/// The inside of [`Store::transaction`]. Its [`Reader`] calls see its own writes.
///
/// A write that fails changes nothing, so the transaction may go on.
///
/// ```
#[doc = include_str!("../../doctests/job.txt")]
/// db.transaction(|tx| {
///     tx.put(&Job { id: 1, tries: 0 })?;
///     assert!(tx.contains::<Job>(1)?);
///     assert!(!db.contains::<Job>(1)?); // Not committed yet.
///     Ok(())
/// })?;
/// assert!(db.contains::<Job>(1)?);
/// # Ok::<(), schema_core::Error>(())
/// ```
pub struct Transaction<'a, S: Store> {
    writes: <S::Source as Engine>::Transaction<'a>,
    purger: Purger,
}

impl<'a, S: Store> Transaction<'a, S> {
    pub(super) fn begin(store: &'a S) -> Result<Self> {
        // The clock is read once the other writers are done.
        let writes = store.source().begin()?;
        Ok(Self { writes, purger: Purger::new(S::Catalog::TABLES, read_clock(store)) })
    }

    pub(super) fn commit(mut self) -> Result<()> {
        self.purger.finish(&mut self.writes)?;
        self.writes.commit()
    }

    #[inline]
    pub(super) fn apply(&mut self, op: Op<'_>) -> Result<()> {
        self.purger.apply(&mut self.writes, op)
    }

    pub(super) fn purge(&mut self, table: usize, most: usize) -> Result<usize> {
        self.purger.purge(&mut self.writes, table, most)
    }
}

impl<'a, S: Store> Reader for Transaction<'a, S> {
    type Catalog = S::Catalog;
    type Source = <S::Source as Engine>::Transaction<'a>;

    fn source(&self) -> &Self::Source {
        &self.writes
    }

    fn now(&self) -> SystemTime {
        self.purger.now
    }
}

impl<S: Store> Transaction<'_, S> {
    /// As [`Store::put`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.transaction(|tx| tx.put(&Job { id: 1, tries: 0 }))?;
    /// assert!(db.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn put<R: Row>(&mut self, row: &R) -> Result<()>
    where
        S::Catalog: Contains<R::Table>,
    {
        observe!("put", R::Table);
        batch::with_put::<S::Catalog, R>(row, true, |op| self.apply(op))
    }

    /// As [`Store::insert`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// db.transaction(|tx| {
    ///     assert!(tx.insert(&Job { id: 1, tries: 5 }).is_err());
    ///     tx.insert(&Job { id: 2, tries: 5 })
    /// })?;
    /// assert!(db.contains::<Job>(2)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn insert<R: Row>(&mut self, row: &R) -> Result<()>
    where
        S::Catalog: Contains<R::Table>,
    {
        observe!("insert", R::Table);
        batch::with_put::<S::Catalog, R>(row, false, |op| self.apply(op))
    }

    /// As [`Store::delete`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// db.transaction(|tx| tx.delete::<Job>(1))?;
    /// assert!(!db.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn delete<T: Schema>(&mut self, key: KeyRef<'_, T>) -> Result<()>
    where
        S::Catalog: Contains<T>,
    {
        observe!("delete", T);
        batch::with_delete::<S::Catalog, T>(key, |op| self.apply(op))
    }

    /// As [`Store::delete_range`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
    /// let left = db.transaction(|tx| {
    ///     tx.delete_range::<Job>(..3)?;
    ///     tx.scan::<Job>().try_count()
    /// })?;
    /// assert_eq!(left, 1);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn delete_range<'k, T: Schema>(&mut self, range: impl KeyRange<'k, T::Key>) -> Result<()>
    where
        S::Catalog: Contains<T>,
    {
        observe!("delete_range", T);
        let table = <S::Catalog as Contains<T>>::INDEX;
        batch::span_to_delete::<T>(range)?
            .map_or(Ok(()), |span| self.apply(Op::DeleteRange { table, span: &span }))
    }

    /// As [`Store::write`]: all of the batch, or on an error none of it.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let mut batch = db.batch();
    /// batch.put(&Job { id: 1, tries: 5 })?;
    /// let was_there = db.transaction(|tx| {
    ///     tx.write(batch)?;
    ///     tx.update::<Job>(1, |job| job.tries = 0)
    /// })?;
    /// assert!(was_there);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[allow(clippy::needless_pass_by_value, reason = "as in `Store::write`, a batch is written once")]
    pub fn write(&mut self, batch: Batch<S::Catalog>) -> Result<()> {
        observe!("write");
        self.writes.attempt(|writes| batch.ops().try_for_each(|op| self.purger.apply(writes, op)))
    }

    /// As [`Store::create`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let ids = db.transaction(|tx| {
    ///     let first = tx.create(Job { id: 0, tries: 0 })?;
    ///     Ok([first, tx.create(Job { id: 0, tries: 0 })?])
    /// })?;
    /// assert_eq!(ids, [1, 2]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[allow(clippy::needless_pass_by_value, reason = "the row that is passed has the wrong key afterwards")]
    pub fn create<R: Row<Table: AutoKey>>(&mut self, row: R) -> Result<OwnedKey<R::Table>>
    where
        S::Catalog: Contains<R::Table>,
    {
        observe!("create", R::Table);
        let table = <S::Catalog as Contains<R::Table>>::INDEX;
        let mut value = Buffer::take();
        batch::encode_row(&row, &mut KeyBuf::new(), &mut value)?;
        let (number, key) = counter::next_key(&self.writes, table)?;
        let typed = &mut KeyOnly::<<R::Table as Schema>::Key>(PhantomData);
        let typed = visit_bytes(R::Table::DESCRIPTOR.raw, &key, &[], typed)
            .map_err(|error| Error::unstorable(R::Table::DESCRIPTOR.name, error))?;
        self.writes.attempt(|writes| {
            self.purger.apply(writes, Op::Put { table, key: &key, value: &value, replace: false })?;
            writes.set_counter(table, number)
        })?;
        Ok(typed)
    }

    /// As [`Store::update`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let job = db.transaction(|tx| {
    ///     tx.update::<Job>(1, |job| job.tries += 1)?;
    ///     tx.get::<Job>(1)
    /// })?;
    /// assert_eq!(job, Some(Job { id: 1, tries: 1 }));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn update<T: Schema>(&mut self, key: KeyRef<'_, T>, change: impl FnOnce(&mut T)) -> Result<bool>
    where
        S::Catalog: Contains<T>,
    {
        observe!("update", T);
        let mut bytes = KeyBuf::new();
        encode_key::<T>(key, &mut bytes)?;
        self.change_row(&bytes, change)
    }

    /// As [`Store::update_or`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.transaction(|tx| {
    ///     tx.update_or(Job { id: 1, tries: 1 }, |job| job.tries += 1)?;
    ///     tx.update_or(Job { id: 1, tries: 1 }, |job| job.tries += 1)
    /// })?;
    /// assert_eq!(db.get::<Job>(1)?, Some(Job { id: 1, tries: 2 }));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[allow(clippy::needless_pass_by_value, reason = "as in `Entry::or_insert`")]
    pub fn update_or<T: Schema>(&mut self, row: T, change: impl FnOnce(&mut T)) -> Result<()>
    where
        S::Catalog: Contains<T>,
    {
        observe!("update_or", T);
        let mut key = KeyBuf::new();
        encode_key::<T>(row.key(), &mut key)?;
        if self.change_row(&key, change)? {
            return Ok(());
        }
        batch::with_put::<S::Catalog, T>(&row, true, |op| self.apply(op))
    }

    /// As [`Store::pop_first`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
    /// let pair = db.transaction(|tx| Ok([tx.pop_first::<Job>()?, tx.pop_first::<Job>()?]))?;
    /// assert_eq!(pair.map(|job| job.map(|job| job.id)), [Some(1), Some(2)]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn pop_first<T: Schema>(&mut self) -> Result<Option<T>>
    where
        S::Catalog: Contains<T>,
    {
        observe!("pop_first", T);
        let Some(row) = self.scan::<T>().next().transpose()? else { return Ok(None) };
        batch::with_delete::<S::Catalog, T>(row.key(), |op| self.apply(op))?;
        Ok(Some(row))
    }

    /// Returns whether there was a row.
    fn change_row<T: Schema>(&mut self, key: &[u8], change: impl FnOnce(&mut T)) -> Result<bool>
    where
        S::Catalog: Contains<T>,
    {
        let Some(mut row) = lookup_encoded::<_, T, _>(self, key, Owned::<T>::new())? else {
            return Ok(false);
        };
        change(&mut row);
        batch::with_put::<S::Catalog, T>(&row, true, |op| match op {
            Op::Put { table, key: new_key, .. } if new_key != key => {
                let table = self.writes.table(table);
                Err(Error::KeyChanged { table: table.name.clone(), key: table.show(None, key) })
            }
            _ => self.apply(op),
        })?;
        Ok(true)
    }
}
