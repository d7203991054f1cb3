//! A deserializer that follows one path into a type, and fails with what the type asks for there.
//!
//! It goes straight to a struct's field and builds no value, so a field that would refuse a made-up one, as a
//! `Uuid` or a date does, hides nothing.

use std::any::type_name;
use std::fmt;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};

/// The way from a type to one of its parts.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Position(usize),
    Name(&'static str),
}

#[derive(Debug, thiserror::Error)]
#[error("the type is only being traced")]
pub(super) enum Found {
    /// The path leads nowhere.
    Nothing,
    Unknown,
    Scalar(&'static str),
    Bytes,
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
}

impl de::Error for Found {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Nothing
    }
}

pub(super) fn run<T: DeserializeOwned>(path: &[Step]) -> Found {
    T::deserialize(Probe { path, outer_types: Vec::new() }).err().unwrap_or(Found::Unknown)
}

struct Probe<'p> {
    path: &'p [Step],
    outer_types: Vec<&'static str>,
}

impl<'p> Probe<'p> {
    /// Takes the next step, or at the path's end fails with `found`.
    fn step(self, found: Found) -> Result<Inside<'p>, Found> {
        let (&step, path) = self.path.split_first().ok_or(found)?;
        Ok(Inside { step, probe: Some(Self { path, ..self }), position: 0 })
    }

    /// The same in the type `T`, unless that is a part of itself.
    fn step_into<T>(mut self, found: Found) -> Result<Inside<'p>, Found> {
        if self.outer_types.contains(&type_name::<T>()) {
            return Err(Found::Unknown);
        }
        self.outer_types.push(type_name::<T>());
        self.step(found)
    }
}

macro_rules! leaves {
    ($($method:ident => $found:expr,)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Found> {
            Err($found)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Found;

    leaves! {
        deserialize_any => Found::Unknown,
        deserialize_identifier => Found::Unknown,
        deserialize_ignored_any => Found::Nothing,
        deserialize_bool => Found::Scalar("bool"),
        deserialize_u8 => Found::Scalar("u8"),
        deserialize_u16 => Found::Scalar("u16"),
        deserialize_u32 => Found::Scalar("u32"),
        deserialize_u64 => Found::Scalar("u64"),
        deserialize_u128 => Found::Scalar("u128"),
        deserialize_i8 => Found::Scalar("i8"),
        deserialize_i16 => Found::Scalar("i16"),
        deserialize_i32 => Found::Scalar("i32"),
        deserialize_i64 => Found::Scalar("i64"),
        deserialize_i128 => Found::Scalar("i128"),
        deserialize_f32 => Found::Scalar("f32"),
        deserialize_f64 => Found::Scalar("f64"),
        deserialize_char => Found::Scalar("char"),
        deserialize_str => Found::Scalar("String"),
        deserialize_string => Found::Scalar("String"),
        deserialize_bytes => Found::Bytes,
        deserialize_byte_buf => Found::Bytes,
        deserialize_unit => Found::Tuple(0),
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Found> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_some(self.step_into::<V::Value>(Found::Option)?.probe()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_seq(self.step_into::<V::Value>(Found::List)?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_seq(self.step_into::<V::Value>(Found::Tuple(length))?)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Found> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_map(Entry(self.step_into::<V::Value>(Found::Map)?))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Found> {
        visitor.visit_map(self.step_into::<V::Value>(Found::Struct(names))?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Found> {
        visitor.visit_enum(self.step_into::<V::Value>(Found::Enum(names))?)
    }
}

/// The parts of a tuple, a struct or an enum, of which `step` names the one to probe.
struct Inside<'p> {
    step: Step,
    probe: Option<Probe<'p>>,
    position: usize,
}

impl<'p> Inside<'p> {
    fn probe(&mut self) -> Result<Probe<'p>, Found> {
        self.probe.take().ok_or(Found::Unknown)
    }

    fn identify<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Found> {
        match self.step {
            Step::Position(position) => seed.deserialize((position as u64).into_deserializer()),
            Step::Name(name) => seed.deserialize(name.into_deserializer()),
        }
    }

    /// A tuple's items come only in order, so those before the wanted one are read from zeros.
    fn next_item<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Found> {
        if matches!(self.step, Step::Position(wanted) if self.position < wanted) {
            self.position += 1;
            return seed
                .deserialize(&mut postcard::Deserializer::from_bytes(&[0; 128]))
                .map_err(|_| Found::Unknown);
        }
        seed.deserialize(self.probe()?)
    }
}

impl<'de> SeqAccess<'de> for Inside<'_> {
    type Error = Found;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Found> {
        self.next_item(seed).map(Some)
    }
}

impl<'de> MapAccess<'de> for Inside<'_> {
    type Error = Found;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Found> {
        self.identify(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Found> {
        seed.deserialize(self.probe()?)
    }
}

impl<'de, 'p> EnumAccess<'de> for Inside<'p> {
    type Error = Found;
    type Variant = Probe<'p>;

    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<(S::Value, Probe<'p>), Found> {
        Ok((self.identify(seed)?, self.probe()?))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Found;

    fn unit_variant(self) -> Result<(), Found> {
        Err(Found::Tuple(0))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Found> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Found> {
        visitor.visit_seq(self.step(Found::Tuple(length))?)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Found> {
        visitor.visit_map(self.step(Found::Struct(names))?)
    }
}

/// A map's one entry, as a pair.
struct Entry<'p>(Inside<'p>);

impl<'de> MapAccess<'de> for Entry<'_> {
    type Error = Found;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Found> {
        self.0.next_item(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Found> {
        self.0.next_item(seed)
    }
}
