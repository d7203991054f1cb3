//! Reads, shared by stores, snapshots and transactions.

use std::marker::PhantomData;
use std::time::SystemTime;

use super::Scan;
use crate::backend::Source;
use crate::codec::{KeyBuf, KeyEncoder};
use crate::key::Key;
use crate::observe::observe;
use crate::visit::{Exists, Live, Owned, Viewed, VisitView};
use crate::{Catalog, Contains, Error, IndexOf, KeyRef, Result, Schema, Unique};

#[inline]
pub(super) fn encode_key<T: Schema>(key: KeyRef<'_, T>, bytes: &mut KeyBuf) -> Result<()> {
    T::Key::encode(key, &mut KeyEncoder::new(bytes, T::DESCRIPTOR.raw))
        .map_err(|error| Error::unstorable(T::DESCRIPTOR.name, error))
}

#[inline]
fn lookup<S, T, V>(reader: &S, key: KeyRef<'_, T>, visit: V) -> Result<Option<V::Output>>
where
    S: Reader<Catalog: Contains<T>> + ?Sized,
    T: Schema,
    V: VisitView<T>,
{
    let mut bytes = KeyBuf::new();
    encode_key::<T>(key, &mut bytes)?;
    lookup_encoded::<S, T, V>(reader, &bytes, visit)
}

#[inline]
pub(super) fn lookup_encoded<S, T, V>(reader: &S, key: &[u8], mut visit: V) -> Result<Option<V::Output>>
where
    S: Reader<Catalog: Contains<T>> + ?Sized,
    T: Schema,
    V: VisitView<T>,
{
    let table = <S::Catalog as Contains<T>>::INDEX;
    if const { T::DESCRIPTOR.expiry.is_some() } {
        let live = &mut Live::<T, V>::new(&mut visit, reader.now());
        return reader.source().visit_row(table, key, live).map(Option::flatten);
    }
    reader.source().visit_row(table, key, &mut visit)
}

fn start_scan<S, T, K>(reader: &S, index: Option<usize>) -> Scan<'_, S::Source, T, K>
where
    S: Reader<Catalog: Contains<T>> + ?Sized,
    T: Schema,
    K: Key,
{
    let now = if const { T::DESCRIPTOR.expiry.is_some() } { reader.now() } else { SystemTime::UNIX_EPOCH };
    Scan::new(reader.source(), <S::Catalog as Contains<T>>::INDEX, index, now)
}

/// The reads of a store, a snapshot or a transaction. A row that does not decode is [`Error::Corrupt`].
pub trait Reader {
    /// The tables that can be read.
    type Catalog: Catalog;
    /// The backend's side.
    #[doc(hidden)]
    type Source: Source;

    #[doc(hidden)]
    fn source(&self) -> &Self::Source;

    /// The time by which rows expire. A snapshot and a transaction keep one reading.
    #[doc(hidden)]
    fn now(&self) -> SystemTime;

    /// The row with this key.
    #[inline]
    fn get<T: Schema>(&self, key: KeyRef<'_, T>) -> Result<Option<T>>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("get", T);
        lookup::<_, T, _>(self, key, Owned::<T>::new())
    }

    /// What `read` makes of the row with this key, whose strings and bytes it may borrow.
    #[inline]
    fn view<T: Schema, R>(&self, key: KeyRef<'_, T>, read: impl FnOnce(T::View<'_>) -> R) -> Result<Option<R>>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("view", T);
        let mut read = Some(read);
        let once = Viewed::<T, _>(|view: T::View<'_>| read.take().map(|read| read(view)), PhantomData);
        lookup::<_, T, _>(self, key, once).map(Option::flatten)
    }

    /// Whether a row has this key. The row is not decoded, unless it can expire.
    #[inline]
    fn contains<T: Schema>(&self, key: KeyRef<'_, T>) -> Result<bool>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("contains", T);
        lookup::<_, T, _>(self, key, Exists).map(|found| found.is_some())
    }

    /// The row of each key, in the order given and all as of one moment.
    fn multi_get<'k, T: Schema>(
        &self,
        keys: impl IntoIterator<Item = KeyRef<'k, T>>,
    ) -> Result<Vec<Option<T>>>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("multi_get", T);
        let keys = keys.into_iter();
        let mut encoded = Vec::with_capacity(keys.size_hint().0);
        for key in keys {
            encode_key::<T>(key, encoded.push_mut(KeyBuf::new()))?;
        }
        let table = <Self::Catalog as Contains<T>>::INDEX;
        let owned = &mut Owned::<T>::new();
        if const { T::DESCRIPTOR.expiry.is_some() } {
            let rows =
                self.source().visit_rows(table, &encoded, &mut Live::<T, _>::new(owned, self.now()))?;
            return Ok(rows.into_iter().map(Option::flatten).collect());
        }
        self.source().visit_rows(table, &encoded, owned)
    }

    /// The row with this value under a unique index. Of several rows with `None`, the first by key.
    fn find<T: Schema, K: Key>(
        &self,
        index: impl IndexOf<T, K> + Unique,
        value: K::Ref<'_>,
    ) -> Result<Option<T>>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("find", T);
        let mut bytes = KeyBuf::new();
        let mut to = KeyEncoder::new(&mut bytes, false);
        K::encode(value, &mut to).map_err(|error| Error::unstorable(T::DESCRIPTOR.name, error))?;
        if to.wrote_none() {
            return self.index(index).with_value(&bytes).next().transpose();
        }
        let table = <Self::Catalog as Contains<T>>::INDEX;
        let owned = &mut Owned::<T>::new();
        if const { T::DESCRIPTOR.expiry.is_some() } {
            let live = &mut Live::<T, _>::new(owned, self.now());
            return self.source().visit_unique(table, index.position(), &bytes, live).map(Option::flatten);
        }
        self.source().visit_unique(table, index.position(), &bytes, owned)
    }

    /// The table's rows in key order, as they are now.
    fn scan<T: Schema>(&self) -> Scan<'_, Self::Source, T, T::Key>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("scan", T);
        start_scan(self, None)
    }

    /// The table's rows in the order of an index, then of the key, as they are now.
    fn index<T: Schema, K: Key>(&self, index: impl IndexOf<T, K>) -> Scan<'_, Self::Source, T, K>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("index", T);
        start_scan(self, Some(index.position()))
    }
}
