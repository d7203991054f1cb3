//! Typed writes turned into a backend's [`Op`]s, one at a time or gathered in a batch.

use std::marker::PhantomData;

use super::buffer::Buffer;
use super::reader::encode_key;
use crate::backend::{BATCH_BYTES, BATCH_ROWS, Op, Span};
use crate::codec::KeyBuf;
use crate::key::KeyRange;
use crate::{Catalog, Contains, Error, KeyRef, Result, Row, Schema, row};

/// Writes to any tables of catalog `C`, applied in order and atomically by [`Store::write`](crate::Store::write).
///
/// Rows are encoded as they are added, so a batch borrows nothing. A call that fails adds nothing. A new
/// batch takes over up to 4 MiB that its thread's earlier writes left.
///
/// ```
#[doc = include_str!("../../doctests/job.txt")]
/// db.put(&Job { id: 1, tries: 0 })?;
/// let mut batch = db.batch();
/// batch.delete::<Job>(1)?;
/// batch.put(&Job { id: 2, tries: 1 })?;
/// db.write(batch)?;
/// assert_eq!(db.multi_get::<Job>([1, 2])?, [None, Some(Job { id: 2, tries: 1 })]);
/// # Ok::<(), schema_core::Error>(())
/// ```
#[must_use = "a batch does nothing until it is written"]
pub struct Batch<C> {
    entries: Vec<Entry>,
    bytes: Buffer,
    catalog: PhantomData<fn() -> C>,
}

/// An [`Op`] whose bytes are ranges of the batch's.
enum Entry {
    Put { table: usize, value: usize, key: usize, end: usize, replace: bool },
    Delete { table: usize, key: usize, end: usize },
    DeleteRange { table: usize, span: Box<Span> },
}

impl<C: Catalog> Batch<C> {
    /// An empty batch.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let mut batch = schema_core::Batch::<App>::new(); // No store is needed yet.
    /// batch.put(&Job { id: 1, tries: 0 })?;
    /// db.write(batch)?;
    /// assert!(db.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn new() -> Self {
        Self { entries: Vec::new(), bytes: Buffer::take(), catalog: PhantomData }
    }

    /// The number of writes.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let mut batch = db.batch();
    /// batch.put(&Job { id: 1, tries: 0 })?;
    /// batch.delete::<Job>(1)?;
    /// assert_eq!(batch.len(), 2);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no writes.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let mut batch = db.batch();
    /// assert!(batch.is_empty());
    /// batch.delete::<Job>(1)?;
    /// assert!(!batch.is_empty());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds a [`Store::put`](crate::Store::put).
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// let mut batch = db.batch();
    /// batch.put(&Job { id: 1, tries: 0 })?;
    /// batch.put(&Job { id: 1, tries: 1 })?;
    /// db.write(batch)?;
    /// assert_eq!(db.get::<Job>(1)?, Some(Job { id: 1, tries: 1 }));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn put<R: Row>(&mut self, row: &R) -> Result<()>
    where
        C: Contains<R::Table>,
    {
        self.add_row(C::INDEX, row, true)
    }

    /// Adds a [`Store::insert`](crate::Store::insert).
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let mut batch = db.batch();
    /// batch.insert(&Job { id: 1, tries: 5 })?; // The key is checked when the batch is written.
    /// assert!(matches!(db.write(batch), Err(schema_core::Error::KeyExists { .. })));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn insert<R: Row>(&mut self, row: &R) -> Result<()>
    where
        C: Contains<R::Table>,
    {
        self.add_row(C::INDEX, row, false)
    }

    /// Adds a [`Store::delete`](crate::Store::delete).
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let mut batch = db.batch();
    /// batch.delete::<Job>(1)?;
    /// db.write(batch)?;
    /// assert!(!db.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn delete<T: Schema>(&mut self, key: KeyRef<'_, T>) -> Result<()>
    where
        C: Contains<T>,
    {
        let mut bytes = KeyBuf::new();
        encode_key::<T>(key, &mut bytes)?;
        let (key, end) = self.append(&bytes);
        self.entries.push(Entry::Delete { table: C::INDEX, key, end });
        Ok(())
    }

    /// Adds a [`Store::delete_range`](crate::Store::delete_range).
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
    /// let mut batch = db.batch();
    /// batch.delete_range::<Job>(..3)?;
    /// db.write(batch)?;
    /// assert_eq!(db.scan::<Job>().keys().next(), Some(Ok(3)));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn delete_range<'k, T: Schema>(&mut self, range: impl KeyRange<'k, T::Key>) -> Result<()>
    where
        C: Contains<T>,
    {
        let span = span_to_delete::<T>(range)?;
        self.entries.extend(span.map(|span| Entry::DeleteRange { table: C::INDEX, span: Box::new(span) }));
        Ok(())
    }

    /// Whether a bulk load should write the batch before it goes on.
    pub(super) fn is_full(&self) -> bool {
        self.len() >= BATCH_ROWS || self.bytes.len() >= BATCH_BYTES
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
    }

    pub(super) fn ops(&self) -> impl ExactSizeIterator<Item = Op<'_>> + Clone {
        self.entries.iter().map(|entry| match *entry {
            Entry::Put { table, value, key, end, replace } => {
                Op::Put { table, key: &self.bytes[key..end], value: &self.bytes[value..key], replace }
            }
            Entry::Delete { table, key, end } => Op::Delete { table, key: &self.bytes[key..end] },
            Entry::DeleteRange { table, ref span } => Op::DeleteRange { table, span },
        })
    }

    fn add_row<R: Row>(&mut self, table: usize, row: &R, replace: bool) -> Result<()> {
        let (mut bytes, value) = (KeyBuf::new(), self.bytes.len());
        encode_row(row, &mut bytes, &mut self.bytes).inspect_err(|_| self.bytes.truncate(value))?;
        let (key, end) = self.append(&bytes);
        self.entries.push(Entry::Put { table, value, key, end, replace });
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> (usize, usize) {
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len(), self.bytes.len())
    }
}

impl<C: Catalog> Default for Batch<C> {
    fn default() -> Self {
        Self::new()
    }
}

#[inline]
pub(super) fn encode_row<R: Row>(row: &R, key: &mut KeyBuf, value: &mut Vec<u8>) -> Result<()> {
    row::encode(row, key, value).map_err(|error| Error::unstorable(R::Table::DESCRIPTOR.name, error))
}

/// Hands one put to `apply`.
pub(super) fn with_put<C: Contains<R::Table>, R: Row>(
    row: &R,
    replace: bool,
    apply: impl FnOnce(Op<'_>) -> Result<()>,
) -> Result<()> {
    let (mut key, mut value) = (KeyBuf::new(), Buffer::take());
    encode_row(row, &mut key, &mut value)?;
    apply(Op::Put { table: C::INDEX, key: &key, value: &value, replace })
}

pub(super) fn with_delete<C: Contains<T>, T: Schema>(
    key: KeyRef<'_, T>,
    apply: impl FnOnce(Op<'_>) -> Result<()>,
) -> Result<()> {
    let mut bytes = KeyBuf::new();
    encode_key::<T>(key, &mut bytes)?;
    apply(Op::Delete { table: C::INDEX, key: &bytes })
}

/// The span of a range, unless no key can be in it.
pub(super) fn span_to_delete<'k, T: Schema>(range: impl KeyRange<'k, T::Key>) -> Result<Option<Span>> {
    let span = range.span(T::DESCRIPTOR.raw).map_err(|error| Error::unstorable(T::DESCRIPTOR.name, error))?;
    Ok((!span.is_empty()).then_some(span))
}
