//! The writes that a store, a batch and a transaction share.

use super::{Batch, Store, Transaction};
use crate::key::KeyRange;
use crate::{Catalog, Contains, KeyRef, Result, Row, Schema};

/// Somewhere to write: `&store`, `&mut batch`, or a transaction. A batch reports a conflict only when it is written.
///
/// ```
#[doc = include_str!("../../doctests/job.txt")]
/// fn enqueue(mut out: impl Writer<Catalog = App>, id: u64) -> schema_core::Result<()> {
///     out.put(&Job { id, tries: 0 })
/// }
///
/// enqueue(&db, 1)?;
/// db.transaction(|tx| enqueue(tx, 2))?;
/// let mut batch = db.batch();
/// enqueue(&mut batch, 3)?;
/// db.write(batch)?;
/// assert_eq!(db.scan::<Job>().try_count()?, 3);
/// # Ok::<(), schema_core::Error>(())
/// ```
pub trait Writer {
    /// The tables that can be written.
    type Catalog: Catalog;

    /// As [`Store::put`].
    fn put<R: Row>(&mut self, row: &R) -> Result<()>
    where
        Self::Catalog: Contains<R::Table>;

    /// As [`Store::insert`].
    fn insert<R: Row>(&mut self, row: &R) -> Result<()>
    where
        Self::Catalog: Contains<R::Table>;

    /// As [`Store::delete`].
    fn delete<T: Schema>(&mut self, key: KeyRef<'_, T>) -> Result<()>
    where
        Self::Catalog: Contains<T>;

    /// As [`Store::delete_range`].
    fn delete_range<'k, T: Schema>(&mut self, range: impl KeyRange<'k, T::Key>) -> Result<()>
    where
        Self::Catalog: Contains<T>;
}

/// The body of `impl Writer` that hands each call to the one of the same name on `$owner`.
macro_rules! forward {
    ($owner:ty, |$writer:ident| $target:expr) => {
        fn put<R: Row>(&mut self, row: &R) -> Result<()>
        where
            Self::Catalog: Contains<R::Table>,
        {
            let $writer = self;
            <$owner>::put($target, row)
        }

        fn insert<R: Row>(&mut self, row: &R) -> Result<()>
        where
            Self::Catalog: Contains<R::Table>,
        {
            let $writer = self;
            <$owner>::insert($target, row)
        }

        fn delete<T: Schema>(&mut self, key: KeyRef<'_, T>) -> Result<()>
        where
            Self::Catalog: Contains<T>,
        {
            let $writer = self;
            <$owner>::delete::<T>($target, key)
        }

        fn delete_range<'k, T: Schema>(&mut self, range: impl KeyRange<'k, T::Key>) -> Result<()>
        where
            Self::Catalog: Contains<T>,
        {
            let $writer = self;
            <$owner>::delete_range::<T>($target, range)
        }
    };
}

impl<S: Store> Writer for &S {
    type Catalog = S::Catalog;
    forward!(S, |store| *store);
}

impl<C: Catalog> Writer for Batch<C> {
    type Catalog = C;
    forward!(Self, |batch| batch);
}

impl<S: Store> Writer for Transaction<'_, S> {
    type Catalog = S::Catalog;
    forward!(Self, |transaction| transaction);
}

impl<W: Writer> Writer for &mut W {
    type Catalog = W::Catalog;
    forward!(W, |writer| *writer);
}
