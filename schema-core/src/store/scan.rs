//! Ordered reads of a table or an index.

use std::marker::PhantomData;
use std::time::SystemTime;

use super::paging::{self, Mark};
use crate::backend::{Query, Rows, Source, Span};
use crate::codec::{CodecResult, KeyBuf, KeyEncoder};
use crate::key::{self, Key, KeyRange, Prefix, Stem, WholeFields};
use crate::row::visit_bytes;
use crate::visit::{Kept, KeyOnly, Live, Owned, Viewed, Visit, VisitView};
use crate::{Error, OwnedKey, Result, Row, Schema, Table};

/// Rows of table `T`, ordered by the fields `K`, as they were when the scan was made.
///
/// Each of `prefix`, `equals`, `starts_with`, `range` and `after` narrows the scan further. Once rows have been
/// taken, these, `rev` and `keys` apply to the rows that are left. A corrupt row is an error item, and the scan goes
/// on after it.
///
/// ```
#[doc = include_str!("../../doctests/event.txt")]
/// db.load::<Event>([(1, 1), (1, 2), (2, 1)].map(|(day, id)| Event { day, id }))?;
/// let mut latest_first = db.scan::<Event>().prefix((1,)).rev();
/// assert_eq!(latest_first.next().transpose()?, Some(Event { day: 1, id: 2 }));
/// assert_eq!(latest_first.try_count()?, 1);
/// # Ok::<(), schema_core::Error>(())
/// ```
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan<'a, S: Source + 'a, T, K> {
    rows: Option<S::Rows<'a>>,
    query: Query,
    state: State,
    table: &'a Table,
    /// What paging leaves. It is kept apart because, unlike a range's end, it does not rule out `None`.
    left: Option<Box<Span>>,
    /// The rows read since the start, corrupt and expired ones included.
    taken: usize,
    /// The time by which rows expire, if they do.
    now: SystemTime,
    types: PhantomData<fn() -> (T, K)>,
}

enum State {
    Ready,
    Reading,
    Failed(Box<Error>),
    Done,
}

impl<'a, S: Source, T: Schema, K: Key> Scan<'a, S, T, K> {
    pub(super) fn new(source: &'a S, table: usize, index: Option<usize>, now: SystemTime) -> Self {
        let (rows, state) = match source.rows() {
            Ok(rows) => (Some(rows), State::Ready),
            Err(error) => (None, State::Failed(error.into())),
        };
        Self {
            rows,
            state,
            query: Query { table, index, span: Span::default(), reverse: false },
            table: source.table(table),
            left: None,
            taken: 0,
            now,
            types: PhantomData,
        }
    }

    /// Keeps the rows whose first fields are these.
    ///
    /// ```
    #[doc = include_str!("../../doctests/event.txt")]
    /// db.load::<Event>([(1, 1), (1, 2), (2, 1)].map(|(day, id)| Event { day, id }))?;
    /// let first_day = db.scan::<Event>().prefix((1,));
    /// assert_eq!(first_day.keys().collect::<Result<Vec<_>, _>>()?, [(1, 1), (1, 2)]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn prefix<'k, P: Prefix<'k, K> + WholeFields<K>>(self, prefix: P) -> Self {
        let (raw, mut bytes) = (self.is_raw(), KeyBuf::new());
        let encoded = prefix.encode(&mut KeyEncoder::new(&mut bytes, raw));
        self.narrow(encoded.map(|()| Span::within(&bytes, P::LEN, raw && P::LEN == K::LEN)))
    }

    /// Keeps the rows that have exactly this value.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
    /// assert_eq!(db.index(User::BY_AGE).equals(20).keys().next(), Some(Ok(2)));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn equals(self, value: K::Ref<'_>) -> Self {
        let mut bytes = KeyBuf::new();
        match K::encode(value, &mut KeyEncoder::new(&mut bytes, self.is_raw())) {
            Ok(()) => self.with_value(&bytes),
            Err(error) => self.narrow(Err(error)),
        }
    }

    /// Keeps the rows in a range, whose ends may be prefixes.
    ///
    /// ```
    #[doc = include_str!("../../doctests/event.txt")]
    /// db.load::<Event>([(1, 1), (1, 2), (2, 1)].map(|(day, id)| Event { day, id }))?;
    /// assert_eq!(db.scan::<Event>().range((1, 2)..).try_count()?, 2);
    /// assert_eq!(db.scan::<Event>().range(..=(1,)).try_count()?, 2); // All of day 1.
    /// assert_eq!(db.scan::<Event>().range(..(1,)).try_count()?, 0);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn range<'k>(self, range: impl KeyRange<'k, K>) -> Self {
        let span = range.span(self.is_raw());
        self.narrow(span)
    }

    /// Keeps the rows whose text or bytes start with `stem`. In a tuple, the fields before the last are matched whole.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] struct Setting { #[schema(key)] name: String }
    /// # catalog!(App { Setting });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// db.put(&SettingRef { name: "job:1" })?;
    /// db.put(&SettingRef { name: "user:1" })?;
    /// assert_eq!(db.scan::<Setting>().starts_with("job").try_count()?, 1);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn starts_with<'k, P: Prefix<'k, K> + Stem>(self, stem: P) -> Self {
        let span = key::starting_with::<K, P>(stem, self.is_raw());
        self.narrow(span)
    }

    /// Keeps what follows `row` in the scan's present direction: the next page, given the last row of one. The row
    /// need not be stored any more.
    ///
    /// If the index lists the row under several values, first narrow the scan to one of them.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// for id in 1..=3 {
    ///     db.put(&Job { id, tries: 0 })?;
    /// }
    /// let page = db.scan::<Job>().take(2).collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(db.scan::<Job>().after(&page[1]).keys().next(), Some(Ok(3)));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn after(self, row: &impl Row<Table = T>) -> Self {
        let mark = Mark::of_row(self.table, &self.query, row);
        self.pass_taken().pass(mark)
    }

    /// Keeps what follows, in the scan's present direction, all the rows with this key, index value or prefix.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// for id in 1..=3 {
    ///     db.put(&Job { id, tries: 0 })?;
    /// }
    /// assert_eq!(db.scan::<Job>().rev().after_key(3).keys().next(), Some(Ok(2)));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn after_key<'k, P: Prefix<'k, K>>(self, key: P) -> Self {
        let raw = self.is_raw();
        let mut bytes = KeyBuf::new();
        let mark = match key.encode(&mut KeyEncoder::new(&mut bytes, raw)) {
            Ok(()) => Ok(Mark::of_prefix(&bytes, P::LEN, raw && P::LEN == K::LEN)),
            Err(error) => Err(self.table.unstorable(error)),
        };
        self.pass_taken().pass(mark)
    }

    /// The number of rows, or the first error. Each row is decoded.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// for id in 1..=3 {
    ///     db.put(&Job { id, tries: 0 })?;
    /// }
    /// assert_eq!(db.scan::<Job>().range(2..).try_count()?, 2);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn try_count(self) -> Result<usize> {
        let mut count = 0;
        self.for_each_view(|_| count += 1).map(|()| count)
    }

    /// The number of items, errors included.
    #[deprecated = "this counts an error as a row; use `try_count()?`"]
    pub fn count(self) -> usize {
        Iterator::count(self)
    }

    /// Reads in the opposite order. `range(..=key).rev().next()` is "latest at or before", in one seek.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
    /// assert_eq!(db.scan::<Job>().range(..=2).rev().next(), Some(Ok(Job { id: 2, tries: 0 })));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn rev(self) -> Self {
        let mut scan = self.pass_taken();
        scan.query.reverse ^= true;
        scan
    }

    /// Reads only each row's primary key.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
    /// assert_eq!(db.index(User::BY_AGE).keys().collect::<Result<Vec<_>, _>>()?, [2, 1]);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn keys(self) -> Keys<'a, S, T, K> {
        Keys(self.pass_taken())
    }

    /// Calls `read` with each row's view, and stops at the first error.
    ///
    /// ```
    #[doc = include_str!("../../doctests/user.txt")]
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
    /// let mut names = String::new();
    /// db.scan::<User>().for_each_view(|user| names.push_str(user.name))?;
    /// assert_eq!(names, "adabob");
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn for_each_view(mut self, read: impl FnMut(T::View<'_>)) -> Result<()> {
        let mut visit = Viewed::<T, _>(read, PhantomData);
        while self.visit_live(&mut visit).transpose()?.is_some() {}
        Ok(())
    }

    pub(super) fn with_value(self, bytes: &[u8]) -> Self {
        let span = Span::within(bytes, K::LEN, self.is_raw());
        self.narrow(Ok(span))
    }

    fn is_raw(&self) -> bool {
        T::DESCRIPTOR.raw && self.query.index.is_none()
    }

    fn narrow(self, bounds: CodecResult<Span>) -> Self {
        let mut scan = self.pass_taken();
        match bounds {
            Ok(bounds) => scan.query.span.narrow(bounds),
            Err(error) => scan.state = State::Failed(scan.table.unstorable(error).into()),
        }
        scan
    }

    /// Leaves out the rows up to `mark`, in the present direction.
    fn pass(mut self, mark: Result<Mark>) -> Self {
        match mark {
            Ok(mark) => self.left.get_or_insert_default().narrow(mark.rest(&self.query)),
            Err(error) => self.state = State::Failed(error.into()),
        }
        self
    }

    /// Makes the scan ready to start again, without the rows that were taken.
    #[inline]
    fn pass_taken(self) -> Self {
        if matches!(self.state, State::Reading) { self.find_taken() } else { self }
    }

    /// Reading the rows again here spares every other scan from remembering each row's position.
    #[cold]
    fn find_taken(mut self) -> Self {
        self.state = State::Ready;
        let query = self.effective_query();
        let taken = std::mem::take(&mut self.taken);
        let Some(rows) = &mut self.rows else { return self };
        match paging::nth_position(rows, &query, taken).transpose() {
            Some(last) => self.pass(last.map(|last| Mark::of_position(&last, &query, K::LEN))),
            None => self,
        }
    }

    fn effective_query(&self) -> Query {
        let mut query = self.query.clone();
        query.span.skip_none(K::NULLABLE);
        if let Some(left) = &self.left {
            query.span.narrow(Span::clone(left));
        }
        query
    }

    /// Visits the next row that has not expired.
    #[inline]
    fn visit_live<V: VisitView<T>>(&mut self, visit: &mut V) -> Option<Result<V::Output>> {
        if const { T::DESCRIPTOR.expiry.is_none() } {
            return self.visit_next(visit);
        }
        let mut live = Live::<T, V>::new(visit, self.now);
        loop {
            if let Some(item) = self.visit_next(&mut live)?.transpose() {
                return Some(item);
            }
        }
    }

    #[inline]
    fn visit_next<V: Visit>(&mut self, visit: &mut V) -> Option<Result<V::Output>> {
        if !matches!(self.state, State::Reading)
            && let Err(error) = self.start()
        {
            self.finish();
            return Some(Err(error));
        }
        let next = self.rows.as_mut()?.next(visit).transpose();
        self.taken += 1;
        if !matches!(next, Some(Ok(_) | Err(Error::Corrupt { .. }))) {
            self.finish();
        }
        next
    }

    fn start(&mut self) -> Result<()> {
        let effective = (K::NULLABLE != 0 || self.left.is_some()).then(|| self.effective_query());
        let query = effective.as_ref().unwrap_or(&self.query);
        match (std::mem::replace(&mut self.state, State::Reading), &mut self.rows) {
            (State::Failed(error), _) => return Err(*error),
            (State::Ready, Some(rows)) if !query.span.is_empty() => {
                rows.start(query)?;
            }
            _ => self.finish(),
        }
        Ok(())
    }

    /// Lets go of the moment that the scan held, so that a finished scan holds back no clean-up.
    fn finish(&mut self) {
        (self.rows, self.state) = (None, State::Done);
    }
}

impl<S: Source, T: Schema, K: Key> Iterator for Scan<'_, S, T, K> {
    type Item = Result<T>;

    #[allow(
        clippy::inline_always,
        reason = "returning the row copies it, which shows in a scan of small ones"
    )]
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut row = Kept(Owned::new(), None);
        match self.visit_live(&mut row)? {
            Ok(()) => row.1.map(Ok),
            Err(error) => Some(Err(error)),
        }
    }

    /// The last item, or the first error on the way to it.
    fn last(self) -> Option<Self::Item> {
        last_or_error(self)
    }

    /// The item after `n` others, or the first error on the way to it.
    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        nth_or_error(self, n)
    }
}

/// The primary keys of a [`Scan`].
///
/// ```
#[doc = include_str!("../../doctests/job.txt")]
/// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
/// for key in db.scan::<Job>().range(2..).keys() {
///     db.delete::<Job>(key?)?;
/// }
/// assert_eq!(db.scan::<Job>().try_count()?, 1);
/// # Ok::<(), schema_core::Error>(())
/// ```
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Keys<'a, S: Source + 'a, T, K>(Scan<'a, S, T, K>);

impl<S: Source, T: Schema, K: Key> Keys<'_, S, T, K> {
    /// Reads in the opposite order.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// db.load::<Job>((1..=3).map(|id| Job { id, tries: 0 }))?;
    /// assert_eq!(db.scan::<Job>().keys().rev().next(), Some(Ok(3)));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn rev(self) -> Self {
        Self(self.0.rev())
    }

    /// The number of keys, or the first error.
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// for id in 1..=3 {
    ///     db.put(&Job { id, tries: 0 })?;
    /// }
    /// assert_eq!(db.scan::<Job>().keys().try_count()?, 3);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn try_count(mut self) -> Result<usize> {
        self.try_fold(0, |count, key| key.map(|_| count + 1))
    }

    /// The number of items, errors included.
    #[deprecated = "this counts an error as a key; use `try_count()?`"]
    pub fn count(self) -> usize {
        Iterator::count(self)
    }
}

impl<S: Source, T: Schema, K: Key> Iterator for Keys<'_, S, T, K> {
    type Item = Result<<T::Key as Key>::Owned>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if const { T::DESCRIPTOR.expiry.is_none() } {
            return self.0.visit_next(&mut KeyOnly::<T::Key>(PhantomData));
        }
        // The deadline is outside the key, so the whole row is read.
        let mut key = Viewed::<T, _>(|view: T::View<'_>| key_of::<T>(&view), PhantomData);
        Some(self.0.visit_live(&mut key)?.and_then(|key| key.map_err(|error| self.0.table.unstorable(error))))
    }

    /// The last item, or the first error on the way to it.
    fn last(self) -> Option<Self::Item> {
        last_or_error(self)
    }

    /// The item after `n` others, or the first error on the way to it.
    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        nth_or_error(self, n)
    }
}

fn key_of<T: Schema>(view: &T::View<'_>) -> CodecResult<OwnedKey<T>> {
    let mut bytes = KeyBuf::new();
    view.encode_key(&mut KeyEncoder::new(&mut bytes, T::DESCRIPTOR.raw))?;
    visit_bytes(T::DESCRIPTOR.raw, &bytes, &[], &mut KeyOnly::<T::Key>(PhantomData))
}

fn last_or_error<T>(mut items: impl Iterator<Item = Result<T>>) -> Option<Result<T>> {
    items.try_fold(None, |_, item| item.map(Some)).transpose()
}

fn nth_or_error<T>(items: &mut impl Iterator<Item = Result<T>>, n: usize) -> Option<Result<T>> {
    for _ in 0..n {
        if let Err(error) = items.next()? {
            return Some(Err(error));
        }
    }
    items.next()
}
