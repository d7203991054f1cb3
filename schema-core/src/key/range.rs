//! Ranges over typed keys.

use std::ops::{self, Bound};
use std::range;

use super::prefixes::Composite;
use super::{Key, Ordered, Prefix};
use crate::codec::{CodecResult, KeyBuf, KeyEncoder};
use crate::span::{Edge, Span};

/// Any Rust range over [`Prefix`]es of `K`, or a pair of [`Bound`]s. A bound that is a prefix stands for
/// every key that starts with it: `..=(9,)` takes all of 9, and `..(9,)` none of it. As in SQL, `None` is not below a
/// value: `..=Some(9)` leaves it out, and `None..=Some(9)` takes it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a range over the key `{K}`",
    note = "use a range such as `a..b`, `a..=b` or `..b`, whose ends are keys or prefixes of the key"
)]
pub trait KeyRange<'a, K> {
    #[doc(hidden)]
    fn span(self, raw: bool) -> CodecResult<Span>;
}

fn edge<'a, K: Key, P: Prefix<'a, K>>(bound: Bound<P>, is_end: bool, raw: bool) -> CodecResult<Option<Edge>> {
    let (prefix, after) = match bound {
        Bound::Included(prefix) => (prefix, is_end),
        Bound::Excluded(prefix) => (prefix, !is_end),
        Bound::Unbounded => return Ok(None),
    };
    let mut bytes = KeyBuf::new();
    prefix.encode(&mut KeyEncoder::new(&mut bytes, raw))?;
    Ok(Some(Edge::new(&bytes, P::LEN, after, raw && P::LEN == K::LEN)))
}

fn between<'a, K: Key>(
    start: Bound<impl Prefix<'a, K>>,
    end: Bound<impl Prefix<'a, K>>,
    raw: bool,
) -> CodecResult<Span> {
    let mut span = Span { start: edge::<K, _>(start, false, raw)?, end: edge::<K, _>(end, true, raw)? };
    span.skip_none(K::NULLABLE);
    Ok(span)
}

macro_rules! range {
    ($ty:ty, |$range:pat_param| $bounds:expr) => {
        #[diagnostic::do_not_recommend]
        impl<'a, K: Key, P: Prefix<'a, K>> KeyRange<'a, K> for $ty {
            fn span(self, raw: bool) -> CodecResult<Span> {
                let $range = self;
                let (start, end) = $bounds;
                between::<K>(start, end, raw)
            }
        }
    };
}

range!(ops::Range<P>, |range| (Bound::Included(range.start), Bound::Excluded(range.end)));
range!(ops::RangeFrom<P>, |range| (Bound::Included(range.start), Bound::<P>::Unbounded));
range!(ops::RangeTo<P>, |range| (Bound::<P>::Unbounded, Bound::Excluded(range.end)));
range!(ops::RangeToInclusive<P>, |range| (Bound::<P>::Unbounded, Bound::Included(range.end)));
range!(range::Range<P>, |range| (Bound::Included(range.start), Bound::Excluded(range.end)));
range!(range::RangeFrom<P>, |range| (Bound::Included(range.start), Bound::<P>::Unbounded));
range!(range::RangeInclusive<P>, |range| (Bound::Included(range.start), Bound::Included(range.last)));
range!(range::RangeToInclusive<P>, |range| (Bound::<P>::Unbounded, Bound::Included(range.last)));
range!(ops::RangeInclusive<P>, |range| {
    let (start, end) = range.into_inner();
    (Bound::Included(start), Bound::Included(end))
});

#[diagnostic::do_not_recommend]
impl<K: Key> KeyRange<'_, K> for ops::RangeFull {
    fn span(self, _: bool) -> CodecResult<Span> {
        Ok(Span::default())
    }
}

// With one type for both ends, `Unbounded` needs no annotation.
#[diagnostic::do_not_recommend]
impl<'a, A: Ordered> KeyRange<'a, (A,)> for (Bound<A::Ref<'a>>, Bound<A::Ref<'a>>) {
    fn span(self, raw: bool) -> CodecResult<Span> {
        between::<(A,)>(self.0, self.1, raw)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, K: Key + Composite, P: Prefix<'a, K>, Q: Prefix<'a, K>> KeyRange<'a, K> for (Bound<P>, Bound<Q>) {
    fn span(self, raw: bool) -> CodecResult<Span> {
        between::<K>(self.0, self.1, raw)
    }
}
