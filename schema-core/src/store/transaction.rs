//! The two readers that hold a moment still.

use super::{Reader, Store, batch};
use crate::backend::{Engine, Op, Writes};
use crate::key::KeyRange;
use crate::observe::observe;
use crate::{Contains, KeyRef, Result, Row, Schema};

/// The store as it was at [`Store::snapshot`]. Its calls are those of [`Reader`].
pub struct Snapshot<'a, S: Store>(pub(super) <S::Source as Engine>::Snapshot<'a>);

impl<'a, S: Store> Reader for Snapshot<'a, S> {
    type Catalog = S::Catalog;
    type Source = <S::Source as Engine>::Snapshot<'a>;

    fn source(&self) -> &Self::Source {
        &self.0
    }
}

/// The inside of [`Store::transaction`]. Its [`Reader`] calls see its own writes.
///
/// A write that fails changes nothing, so the transaction may go on.
pub struct Transaction<'a, S: Store>(pub(super) <S::Source as Engine>::Transaction<'a>);

impl<'a, S: Store> Reader for Transaction<'a, S> {
    type Catalog = S::Catalog;
    type Source = <S::Source as Engine>::Transaction<'a>;

    fn source(&self) -> &Self::Source {
        &self.0
    }
}

impl<S: Store> Transaction<'_, S> {
    /// As [`Store::put`].
    pub fn put<R: Row>(&mut self, row: &R) -> Result<()>
    where
        S::Catalog: Contains<R::Table>,
    {
        observe!("put", R::Table);
        batch::with_put::<S::Catalog, R>(row, true, |op| self.0.apply(op))
    }

    /// As [`Store::insert`].
    pub fn insert<R: Row>(&mut self, row: &R) -> Result<()>
    where
        S::Catalog: Contains<R::Table>,
    {
        observe!("insert", R::Table);
        batch::with_put::<S::Catalog, R>(row, false, |op| self.0.apply(op))
    }

    /// As [`Store::delete`].
    pub fn delete<T: Schema>(&mut self, key: KeyRef<'_, T>) -> Result<()>
    where
        S::Catalog: Contains<T>,
    {
        observe!("delete", T);
        batch::with_delete::<S::Catalog, T>(key, |op| self.0.apply(op))
    }

    /// As [`Store::delete_range`].
    pub fn delete_range<'k, T: Schema>(&mut self, range: impl KeyRange<'k, T::Key>) -> Result<()>
    where
        S::Catalog: Contains<T>,
    {
        observe!("delete_range", T);
        let table = <S::Catalog as Contains<T>>::INDEX;
        batch::span_to_delete::<T>(range)?
            .map_or(Ok(()), |span| self.0.apply(Op::DeleteRange { table, span: &span }))
    }
}
