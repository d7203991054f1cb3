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
///
/// ```
#[doc = include_str!("../../doctests/job.txt")]
/// fn tries(db: &impl Reader<Catalog = App>, id: u64) -> schema_core::Result<Option<u32>> {
///     db.view::<Job, _>(id, |job| job.tries)
/// }
///
/// db.put(&Job { id: 1, tries: 2 })?;
/// assert_eq!(tries(&db, 1)?, Some(2));
/// assert_eq!(tries(&db.snapshot()?, 1)?, Some(2));
/// assert_eq!(db.transaction(|tx| tries(tx, 1))?, Some(2));
/// # Ok::<(), schema_core::Error>(())
/// ```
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
    ///
    /// ```
    #[doc = include_str!("../../doctests/event.txt")]
    /// db.put(&Event { day: 1, id: 7 })?;
    /// assert_eq!(db.get::<Event>((1, 7))?, Some(Event { day: 1, id: 7 }));
    /// assert_eq!(db.get::<Event>((2, 7))?, None);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[inline]
    fn get<T: Schema>(&self, key: KeyRef<'_, T>) -> Result<Option<T>>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("get", T);
        lookup::<_, T, _>(self, key, Owned::<T>::new())
    }

    /// What `read` makes of the row with this key, whose strings and bytes it may borrow.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert_eq!(db.view::<User, _>(1, |user| user.name.len())?, Some(3));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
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
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// assert!(db.contains::<Job>(1)?);
    /// assert!(!db.contains::<Job>(2)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[inline]
    fn contains<T: Schema>(&self, key: KeyRef<'_, T>) -> Result<bool>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("contains", T);
        lookup::<_, T, _>(self, key, Exists).map(|found| found.is_some())
    }

    /// The row of each key, in the order given and all as of one moment.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// assert_eq!(db.multi_get::<Job>([2, 1])?, [None, Some(Job { id: 1, tries: 0 })]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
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
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert_eq!(db.find(User::BY_NAME, "ada")?.map(|user| user.id), Some(1));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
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
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 2, tries: 0 })?;
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let jobs = db.scan::<Job>().collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(jobs, [Job { id: 1, tries: 0 }, Job { id: 2, tries: 0 }]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn scan<T: Schema>(&self) -> Scan<'_, Self::Source, T, T::Key>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("scan", T);
        start_scan(self, None)
    }

    /// The table's rows in the order of an index, then of the key, as they are now.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
    /// let youngest = db.index(User::BY_AGE).next().transpose()?;
    /// assert_eq!(youngest.map(|user| user.name), Some("bob".into()));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    fn index<T: Schema, K: Key>(&self, index: impl IndexOf<T, K>) -> Scan<'_, Self::Source, T, K>
    where
        Self::Catalog: Contains<T>,
    {
        observe!("index", T);
        start_scan(self, Some(index.position()))
    }
}
