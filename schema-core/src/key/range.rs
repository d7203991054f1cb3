//! Ranges over typed keys.

use std::ops::{self, Bound};

use super::{Key, Prefix};
use crate::codec::{CodecResult, KeyBuf, KeyEncoder};
use crate::span::{Edge, EdgeBytes, Span};

/// Any Rust range over [`Prefix`]es of `K`, or a pair of [`Bound`]s. A bound that is a prefix stands for
/// every key that starts with it: `..=(9,)` takes all of 9, and `..(9,)` none of it.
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
    Ok(Some(Edge {
        prefix: EdgeBytes::from(&bytes[..]),
        fields: P::LEN,
        after,
        unframed: raw && P::LEN == K::LEN,
    }))
}

macro_rules! range {
    ([$($end:ident)*] $ty:ty, |$range:pat_param| $bounds:expr) => {
        #[diagnostic::do_not_recommend]
        impl<'a, K: Key, $($end: Prefix<'a, K>),*> KeyRange<'a, K> for $ty {
            fn span(self, raw: bool) -> CodecResult<Span> {
                let $range = self;
                let (start, end) = $bounds;
                Ok(Span { start: edge::<K, _>(start, false, raw)?, end: edge::<K, _>(end, true, raw)? })
            }
        }
    };
}

range!([P] ops::Range<P>, |range| (Bound::Included(range.start), Bound::Excluded(range.end)));
range!([P] ops::RangeFrom<P>, |range| (Bound::Included(range.start), Bound::<P>::Unbounded));
range!([P] ops::RangeTo<P>, |range| (Bound::<P>::Unbounded, Bound::Excluded(range.end)));
range!([P] ops::RangeToInclusive<P>, |range| (Bound::<P>::Unbounded, Bound::Included(range.end)));
range!([P Q] (Bound<P>, Bound<Q>), |bounds| bounds);
range!([P] ops::RangeInclusive<P>, |range| {
    let (start, end) = range.into_inner();
    (Bound::Included(start), Bound::Included(end))
});

#[diagnostic::do_not_recommend]
impl<K: Key> KeyRange<'_, K> for ops::RangeFull {
    fn span(self, _: bool) -> CodecResult<Span> {
        Ok(Span::default())
    }
}
