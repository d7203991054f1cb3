//! Random keys and ranges from small pools of awkward values, ordered by Rust's own `Ord`.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::ops::Bound;

use fastrand::Rng;
use schema_core::backend::{Source, Span};
use schema_core::codec::CodecResult;
use schema_core::key::{Key, KeyRange, Ordered};
use schema_core::{Field, Scan, Schema};

pub fn one_of<T: Clone>(rng: &mut Rng, pool: &[T]) -> T {
    pool[rng.usize(..pool.len())].clone()
}

/// One field of a key or an index.
pub trait Part: Ordered<Owned = Self> + Ord + Clone + Debug {
    fn pick(rng: &mut Rng) -> Self;
    fn lend(&self) -> Self::Ref<'_>;
    fn is_none(&self) -> bool {
        false
    }
}

macro_rules! parts {
    ($($ty:ty: |$it:ident| $lend:expr, $pool:expr;)*) => {$(
        impl Part for $ty {
            fn pick(rng: &mut Rng) -> Self {
                one_of(rng, &$pool).to_owned()
            }
            fn lend(&self) -> <Self as Ordered>::Ref<'_> {
                let $it = self;
                $lend
            }
        }
    )*};
}

/// Declared out of the order of its names, which is the stored one.
#[derive(Field, Debug, Clone, Copy, PartialEq, Eq)]
#[schema(order = name)]
pub enum Tier {
    Silver,
    Gold,
    Golden,
}

impl Ord for Tier {
    fn cmp(&self, other: &Self) -> Ordering {
        format!("{self:?}").cmp(&format!("{other:?}"))
    }
}

impl PartialOrd for Tier {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

parts! {
    bool: |it| *it, [false, true];
    u8: |it| *it, [0, 1, 0xff];
    i16: |it| *it, [i16::MIN, -1, 0, i16::MAX];
    i64: |it| *it, [i64::MIN, -256, -2, -1, 0, 1, 255, 256, i64::MAX];
    u64: |it| *it, [0, 1, 255, 256, (1 << 63) - 1, 1 << 63, u64::MAX - 1, u64::MAX];
    i128: |it| *it, [i128::MIN, -(1 << 64), -1, 0, 1, 1 << 64, i128::MAX];
    u128: |it| *it, [0, 7, 1 << 63, 1 << 64, u128::MAX];
    Tier: |it| *it, [Tier::Silver, Tier::Gold, Tier::Golden];
    String: |it| it, ["", "\0", "a", "a\0", "a\0b", "a\u{1}", "a ", "A", "ab", "1", "1.0", "it's", "\u{10ffff}"];
    Vec<u8>: |it| it, [&[][..], &[0], &[0, 0], &[0, 1], &[0, 0xff], &[1], &[0xff], &[0xff, 0], &[0xff, 0xff]];
}

impl<T: Part> Part for Option<T> {
    fn pick(rng: &mut Rng) -> Self {
        (rng.u8(..3) > 0).then(|| T::pick(rng))
    }
    fn is_none(&self) -> bool {
        Option::is_none(self)
    }
    fn lend(&self) -> Self::Ref<'_> {
        self.as_ref().map(Part::lend)
    }
}

/// A whole key or index value. Where a `len` is given, it stands for that many of its first fields.
pub trait Parts: Key + Ord + Clone + Debug {
    fn pick(rng: &mut Rng) -> Self;
    fn lend(&self) -> Self::Ref<'_>;
    fn from_owned(owned: Self::Owned) -> Self;
    fn compare(&self, other: &Self, len: usize) -> Ordering;
    fn is_none(&self, field: usize) -> bool;
    fn span(range: &Range<Self>, raw: bool) -> CodecResult<Span>;
    fn prefix<'s, S: Source, T: Schema>(
        &self,
        len: usize,
        scan: Scan<'s, S, T, Self>,
    ) -> Scan<'s, S, T, Self>;
}

/// Evaluates `$body` with `$lend` giving the first `$len` fields of a key, whose type differs by length.
macro_rules! with_prefix {
    ($len:expr, [$($count:literal: |$key:ident| $prefix:expr),*], |$lend:ident| $body:expr) => {
        match $len {
            $($count => {
                macro_rules! $lend { ($of:expr) => {{ let $key = $of; $prefix }} }
                $body
            })*
            _ => unreachable!("a prefix is no longer than its key"),
        }
    };
}

macro_rules! tuples {
    ($(($($ty:ident $at:tt),*), |$whole:ident| $lend:expr, |$owned:ident| $own:expr, $narrow:ident, $prefixes:tt;)*) => {$(
        impl<$($ty: Part),*> Parts for ($($ty,)*) {
            fn pick(rng: &mut Rng) -> Self {
                ($($ty::pick(rng),)*)
            }
            fn lend(&self) -> Self::Ref<'_> {
                let $whole = self;
                $lend
            }
            fn from_owned($owned: Self::Owned) -> Self {
                $own
            }
            fn compare(&self, other: &Self, len: usize) -> Ordering {
                [$(self.$at.cmp(&other.$at)),*].into_iter().take(len).fold(Ordering::Equal, Ordering::then)
            }
            fn is_none(&self, field: usize) -> bool {
                [$(self.$at.is_none()),*][field]
            }
            fn span(range: &Range<Self>, raw: bool) -> CodecResult<Span> {
                with_prefix!(range.lens.0, $prefixes, |low| with_prefix!(range.lens.1, $prefixes, |high| {
                    let ends = (range.start.as_ref().map(|key| low!(key)), range.end.as_ref().map(|key| high!(key)));
                    KeyRange::<Self>::span(ends, raw)
                }))
            }
            fn prefix<'s, S: Source, T: Schema>(&self, len: usize, scan: Scan<'s, S, T, Self>) -> Scan<'s, S, T, Self> {
                with_prefix!(len, $prefixes, |first| scan.$narrow(first!(self)))
            }
        }
    )*};
}

tuples! {
    (A 0), |k| k.0.lend(), |owned| (owned,), equals, [1: |k| k.0.lend()];
    (A 0, B 1), |k| (k.0.lend(), k.1.lend()), |owned| owned, prefix,
        [1: |k| (k.0.lend(),), 2: |k| (k.0.lend(), k.1.lend())];
    (A 0, B 1, C 2), |k| (k.0.lend(), k.1.lend(), k.2.lend()), |owned| owned, prefix,
        [1: |k| (k.0.lend(),), 2: |k| (k.0.lend(), k.1.lend()), 3: |k| (k.0.lend(), k.1.lend(), k.2.lend())];
}

/// Two bounds, each a prefix of its own length.
#[derive(Debug, Clone)]
pub struct Range<K> {
    start: Bound<K>,
    end: Bound<K>,
    lens: (usize, usize),
}

impl<K: Parts> Range<K> {
    /// A range whose ends come from `key`. A few are backwards.
    pub fn pick(rng: &mut Rng, key: impl Fn(&mut Rng) -> K) -> Self {
        let mut ends = [key(rng), key(rng)];
        if rng.u8(..5) > 0 {
            ends.sort();
        }
        let [start, end] = ends.map(|key| match rng.u8(..7) {
            0 => Bound::Unbounded,
            1..4 => Bound::Included(key),
            _ => Bound::Excluded(key),
        });
        Self { start, end, lens: (rng.usize(1..=K::LEN), rng.usize(1..=K::LEN)) }
    }

    /// Whether `key` is below the end only by a `None` in `field`.
    pub fn meets_none(&self, key: &K, field: usize) -> bool {
        let (Bound::Included(end) | Bound::Excluded(end)) = &self.end else { return false };
        field < self.lens.1 && key.compare(end, field).is_eq() && key.is_none(field) && !end.is_none(field)
    }

    pub fn holds(&self, key: &K) -> bool {
        let inside = |bound: &Bound<K>, len, side| match bound {
            Bound::Unbounded => true,
            Bound::Included(edge) => [side, Ordering::Equal].contains(&key.compare(edge, len)),
            Bound::Excluded(edge) => key.compare(edge, len) == side,
        };
        let open_field = match &self.start {
            Bound::Unbounded => Some(0),
            Bound::Included(start) if key.compare(start, self.lens.0).is_eq() => Some(self.lens.0),
            _ => None,
        };
        !open_field.is_some_and(|field| self.meets_none(key, field))
            && inside(&self.start, self.lens.0, Ordering::Greater)
            && inside(&self.end, self.lens.1, Ordering::Less)
    }
}

/// Passes on to the library's pair of `Bound`s of the right types.
impl<K: Parts> KeyRange<'_, K> for Range<K> {
    fn span(self, raw: bool) -> CodecResult<Span> {
        K::span(&self, raw)
    }
}
