//! The things that a caller can ask of a stored row.

#![allow(clippy::inline_always, reason = "each call would copy the row, which shows in a scan of small ones")]

use std::marker::PhantomData;
use std::time::SystemTime;

use crate::Schema;
use crate::codec::CodecResult;
use crate::deadline::has_passed;
use crate::field::RowDecoder;
use crate::key::Key;

/// Turns a stored row into what the caller asked for.
pub trait Visit {
    /// What the caller gets.
    type Output;
    /// Whether only the key is read, so that a backend need not fetch the rest.
    const KEYS_ONLY: bool = false;
    /// Whether the caller gets a copy of the row, so that a backend may allocate too, and no closure runs meanwhile.
    const MAY_ALLOCATE: bool = false;

    /// Reads the row.
    fn visit<'a>(&mut self, row: &mut impl RowDecoder<'a>) -> CodecResult<Self::Output>;
}

#[inline(always)]
fn whole<'a, T: Schema>(row: &mut impl RowDecoder<'a>) -> CodecResult<T::View<'a>> {
    let view = T::decode(row)?;
    row.finish(false)?;
    Ok(view)
}

/// The row itself.
pub(crate) struct Owned<T>(PhantomData<T>);

impl<T> Owned<T> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Schema> Visit for Owned<T> {
    type Output = T;
    const MAY_ALLOCATE: bool = true;

    #[inline(always)]
    fn visit<'a>(&mut self, row: &mut impl RowDecoder<'a>) -> CodecResult<T> {
        Ok(T::from_view(whole::<T>(row)?))
    }
}

/// What a closure makes of the row's view.
pub(crate) struct Viewed<T, F>(pub F, pub PhantomData<T>);

impl<T: Schema, R, F: FnMut(T::View<'_>) -> R> Visit for Viewed<T, F> {
    type Output = R;

    #[inline(always)]
    fn visit<'a>(&mut self, row: &mut impl RowDecoder<'a>) -> CodecResult<R> {
        Ok(self.0(whole::<T>(row)?))
    }
}

/// Keeps what another visitor makes. Returned instead, a row is copied anew by each layer that wraps it.
pub(crate) struct Kept<V: Visit>(pub V, pub Option<V::Output>);

impl<V: Visit> Visit for Kept<V> {
    type Output = ();
    const KEYS_ONLY: bool = V::KEYS_ONLY;
    const MAY_ALLOCATE: bool = V::MAY_ALLOCATE;

    #[inline(always)]
    fn visit<'a>(&mut self, row: &mut impl RowDecoder<'a>) -> CodecResult {
        self.1 = Some(self.0.visit(row)?);
        Ok(())
    }
}

/// The row's key.
pub(crate) struct KeyOnly<K>(pub PhantomData<K>);

impl<K: Key> Visit for KeyOnly<K> {
    type Output = K::Owned;
    const KEYS_ONLY: bool = true;

    #[inline]
    fn visit<'a>(&mut self, row: &mut impl RowDecoder<'a>) -> CodecResult<K::Owned> {
        let key = K::decode(row)?;
        row.finish(true).map(|()| key)
    }
}

/// Only that the row is there.
pub(crate) struct Exists;

impl Visit for Exists {
    type Output = ();
    const KEYS_ONLY: bool = true;

    #[inline]
    fn visit<'a>(&mut self, _: &mut impl RowDecoder<'a>) -> CodecResult {
        Ok(())
    }
}

/// A visitor that can also work from a view that is already decoded.
pub(crate) trait VisitView<T: Schema>: Visit {
    fn visit_view(&mut self, view: T::View<'_>) -> Self::Output;
}

impl<T: Schema> VisitView<T> for Owned<T> {
    #[inline(always)]
    fn visit_view(&mut self, view: T::View<'_>) -> T {
        T::from_view(view)
    }
}

impl<T: Schema, R, F: FnMut(T::View<'_>) -> R> VisitView<T> for Viewed<T, F> {
    #[inline(always)]
    fn visit_view(&mut self, view: T::View<'_>) -> R {
        self.0(view)
    }
}

impl<T: Schema, V: VisitView<T>> VisitView<T> for Kept<V> {
    #[inline(always)]
    fn visit_view(&mut self, view: T::View<'_>) {
        self.1 = Some(self.0.visit_view(view));
    }
}

impl<T: Schema> VisitView<T> for Exists {
    fn visit_view(&mut self, _: T::View<'_>) {}
}

/// What another visitor makes of a row, unless the row has expired.
pub(crate) struct Live<'v, T, V> {
    visitor: &'v mut V,
    now: SystemTime,
    table: PhantomData<T>,
}

impl<'v, T, V> Live<'v, T, V> {
    pub(crate) fn new(visitor: &'v mut V, now: SystemTime) -> Self {
        Self { visitor, now, table: PhantomData }
    }
}

impl<T: Schema, V: VisitView<T>> Visit for Live<'_, T, V> {
    type Output = Option<V::Output>;
    const MAY_ALLOCATE: bool = V::MAY_ALLOCATE;

    #[inline(always)]
    fn visit<'a>(&mut self, row: &mut impl RowDecoder<'a>) -> CodecResult<Self::Output> {
        let view = whole::<T>(row)?;
        let is_expired = has_passed(T::deadline(&view), self.now);
        Ok((!is_expired).then(|| self.visitor.visit_view(view)))
    }
}
