//! Ordered reads of a table or an index.

use std::marker::PhantomData;

use crate::backend::{Query, Rows, Source, Span};
use crate::codec::{CodecResult, KeyBuf, KeyEncoder};
use crate::key::{Key, KeyRange, Prefix};
use crate::visit::{Kept, KeyOnly, Owned, Viewed, Visit};
use crate::{Error, Result, Schema};

/// Rows of table `T`, ordered by the fields `K`, as they were when the scan was made.
///
/// Each of `prefix`, `equals` and `range` narrows the scan further. Call them and `rev` before reading:
/// they start the scan again. A corrupt row is an error item, and the scan goes on after it.
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan<'a, S: Source + 'a, T, K> {
    rows: Option<S::Rows<'a>>,
    query: Query,
    state: State,
    types: PhantomData<fn() -> (T, K)>,
}

enum State {
    Ready,
    Reading,
    Failed(Box<Error>),
    Done,
}

impl<'a, S: Source, T: Schema, K: Key> Scan<'a, S, T, K> {
    pub(super) fn new(source: &'a S, table: usize, index: Option<usize>) -> Self {
        let (rows, state) = match source.rows() {
            Ok(rows) => (Some(rows), State::Ready),
            Err(error) => (None, State::Failed(error.into())),
        };
        Self {
            rows,
            state,
            query: Query { table, index, span: Span::default(), reverse: false },
            types: PhantomData,
        }
    }

    /// Keeps the rows whose first fields are these.
    pub fn prefix<'k, P: Prefix<'k, K>>(self, prefix: P) -> Self {
        let (raw, mut bytes) = (self.is_raw(), KeyBuf::new());
        let encoded = prefix.encode(&mut KeyEncoder::new(&mut bytes, raw));
        self.narrow(encoded.map(|()| Span::within(&bytes, P::LEN, raw && P::LEN == K::LEN)))
    }

    /// Keeps the rows that have exactly this value.
    pub fn equals(self, value: K::Ref<'_>) -> Self {
        let mut bytes = KeyBuf::new();
        match K::encode(value, &mut KeyEncoder::new(&mut bytes, self.is_raw())) {
            Ok(()) => self.with_value(&bytes),
            Err(error) => self.narrow(Err(error)),
        }
    }

    /// Keeps the rows in a range, whose ends may be prefixes.
    pub fn range<'k>(self, range: impl KeyRange<'k, K>) -> Self {
        let span = range.span(self.is_raw());
        self.narrow(span)
    }

    /// Reads in the opposite order. `range(..=key).rev().next()` is "latest at or before", in one seek.
    pub fn rev(mut self) -> Self {
        self.query.reverse ^= true;
        self.restart()
    }

    /// Reads only each row's primary key.
    pub fn keys(self) -> Keys<'a, S, T, K> {
        Keys(self.restart())
    }

    /// Calls `read` with each row's view, and stops at the first error.
    pub fn for_each_view(mut self, read: impl FnMut(T::View<'_>)) -> Result<()> {
        let mut visit = Viewed::<T, _>(read, PhantomData);
        while self.visit_next(&mut visit).transpose()?.is_some() {}
        Ok(())
    }

    pub(super) fn with_value(self, bytes: &[u8]) -> Self {
        let span = Span::within(bytes, K::LEN, self.is_raw());
        self.narrow(Ok(span))
    }

    fn is_raw(&self) -> bool {
        T::DESCRIPTOR.raw && self.query.index.is_none()
    }

    fn narrow(mut self, span: CodecResult<Span>) -> Self {
        match span {
            Ok(span) => self.query.span.narrow(span),
            Err(error) => self.state = State::Failed(Error::unstorable(T::DESCRIPTOR.name, error).into()),
        }
        self.restart()
    }

    fn restart(mut self) -> Self {
        if let State::Reading = self.state {
            self.state = State::Ready;
        }
        self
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
        if !matches!(next, Some(Ok(_) | Err(Error::Corrupt { .. }))) {
            self.finish();
        }
        next
    }

    fn start(&mut self) -> Result<()> {
        match (std::mem::replace(&mut self.state, State::Reading), &mut self.rows) {
            (State::Failed(error), _) => return Err(*error),
            (State::Ready, Some(rows)) if !self.query.span.is_empty() => {
                rows.start(&self.query)?;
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
        match self.visit_next(&mut row)? {
            Ok(()) => row.1.map(Ok),
            Err(error) => Some(Err(error)),
        }
    }
}

/// The primary keys of a [`Scan`].
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Keys<'a, S: Source + 'a, T, K>(Scan<'a, S, T, K>);

impl<S: Source, T: Schema, K: Key> Keys<'_, S, T, K> {
    /// Reads in the opposite order.
    pub fn rev(self) -> Self {
        Self(self.0.rev())
    }
}

impl<S: Source, T: Schema, K: Key> Iterator for Keys<'_, S, T, K> {
    type Item = Result<<T::Key as Key>::Owned>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.visit_next(&mut KeyOnly::<T::Key>(PhantomData))
    }
}
