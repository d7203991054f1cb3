//! Fields made of other fields.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use super::{Field, Form, Ordered, first_problem};
use crate::Shape;
use crate::codec::{CodecResult, Decoder, Encoder, PackedEncoder};

impl<T: Field> Field for Option<T> {
    const FORM: Form = Form::nested(&[T::FORM]);

    fn shape() -> CodecResult<Shape> {
        Ok(Shape::Option(Box::new(T::shape()?)))
    }
    #[inline]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        to.option(self.is_some());
        self.as_ref().map_or(Ok(()), |value| value.encode(to))
    }
    #[inline]
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        from.option()?.then(|| T::decode(from)).transpose()
    }
}

impl<T: Field> Field for Box<T> {
    const FORM: Form = T::FORM;

    fn shape() -> CodecResult<Shape> {
        T::shape()
    }
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        T::encode(self, to)
    }
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        T::decode(from).map(Self::new)
    }
}

impl<T: Field> Field for Reverse<T> {
    const FORM: Form = Form::nested(&[T::FORM]);

    fn shape() -> CodecResult<Shape> {
        Ok(Shape::Reverse(Box::new(T::shape()?)))
    }
    #[inline]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        to.reversed(|to| self.0.encode(to))
    }
    #[inline]
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        from.reversed(T::decode).map(Self)
    }
}

impl<T: Field, const N: usize> Field for [T; N] {
    const FORM: Form = {
        assert!(N > 0, "an empty array stores nothing; remove the field");
        T::ARRAY_FORM
    };

    fn shape() -> CodecResult<Shape> {
        T::array_shape(N)
    }
    #[inline]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        T::encode_array(self, to)
    }
    #[inline]
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        T::decode_array(from)
    }
}

impl<T: Field> Field for Vec<T> {
    const FORM: Form = T::VEC_FORM;

    fn shape() -> CodecResult<Shape> {
        T::vec_shape()
    }
    #[inline]
    fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
        T::encode_vec(self, to)
    }
    #[inline]
    fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
        T::decode_vec(from)
    }
}

pub(super) fn decode_all<'a, T: Field, C: FromIterator<T>>(from: &mut impl Decoder<'a>) -> CodecResult<C> {
    let mut left = from.count()?;
    let mut next = || from.more(&mut left)?.then(|| T::decode(from)).transpose();
    std::iter::from_fn(|| next().transpose()).collect()
}

/// Puts hashed entries in the order of their keys' bytes, so that equal values have equal bytes.
fn by_key_bytes<'k, K: Field + 'k, V>(
    entries: impl Iterator<Item = (&'k K, V)>,
) -> CodecResult<Vec<(&'k K, V)>> {
    let mut keyed = Vec::new();
    for entry in entries {
        let mut bytes = Vec::new();
        entry.0.encode(&mut PackedEncoder(&mut bytes))?;
        keyed.push((bytes, entry));
    }
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(keyed.into_iter().map(|(_, entry)| entry).collect())
}

macro_rules! set {
    ([$($generics:tt)*] $ty:ty, |$set:ident| $items:expr) => {
        impl<$($generics)*> Field for $ty {
            const FORM: Form = Form::nested(&[K::FORM]);

            fn shape() -> CodecResult<Shape> {
                Ok(Shape::Set(Box::new(K::shape()?)))
            }
            fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
                let $set = self;
                to.count(self.len());
                $items.try_for_each(|item| item.encode(to))
            }
            fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                decode_all::<K, _>(from)
            }
        }
    };
}

set!([K: Field + Ord] BTreeSet<K>, |set| set.iter());
set!([K: Field + Eq + Hash, S: BuildHasher + Default] HashSet<K, S>, |set| {
    by_key_bytes(set.iter().map(|item| (item, ())))?.into_iter().map(|(item, ())| item)
});

macro_rules! map {
    ([$($generics:tt)*] $ty:ty, |$map:ident| $entries:expr) => {
        impl<V: Field, $($generics)*> Field for $ty {
            const FORM: Form = Form::nested(&[K::FORM, V::FORM]);

            fn shape() -> CodecResult<Shape> {
                Ok(Shape::Map(Box::new(K::shape()?), Box::new(V::shape()?)))
            }
            fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
                let $map = self;
                to.count(self.len());
                $entries.try_for_each(|(key, value)| key.encode(to).and_then(|()| value.encode(to)))
            }
            fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                decode_all::<(K, V), _>(from)
            }
        }
    };
}

map!([K: Field + Ord] BTreeMap<K, V>, |map| map.iter());
map!([K: Field + Eq + Hash, S: BuildHasher + Default] HashMap<K, V, S>, |map| by_key_bytes(map.iter())?.into_iter());

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($ty:ident $at:tt)*] $next:ident $next_at:tt $($rest:tt)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($ty: Field,)* $next: Field> Field for ($($ty,)* $next,) {
            const FORM: Form = Form::nested(&[$($ty::FORM,)* $next::FORM]);

            fn shape() -> CodecResult<Shape> {
                Ok(Shape::Tuple(vec![$($ty::shape()?,)* $next::shape()?]))
            }
            fn encode<E: Encoder>(&self, to: &mut E) -> CodecResult {
                $(self.$at.encode(to)?;)*
                self.$next_at.encode(to)
            }
            fn decode<'a, D: Decoder<'a>>(from: &mut D) -> CodecResult<Self> {
                Ok(($($ty::decode(from)?,)* $next::decode(from)?,))
            }
        }
        #[diagnostic::do_not_recommend]
        impl<$($ty: Field + Ordered,)* $next: Field + Ordered> Ordered for ($($ty,)* $next,) {
            const ORDER_PROBLEM: Option<&'static str> = first_problem(&[$($ty::ORDER_PROBLEM,)* $next::ORDER_PROBLEM]);
            crate::ordered_as_field!(by_ref);
        }
        tuples!([$($ty $at)* $next $next_at] $($rest)*);
    };
}

tuples!([] T0 0 T1 1 T2 2 T3 3 T4 4 T5 5 T6 6 T7 7 T8 8 T9 9 T10 10 T11 11);
