//! What a serde type looks like to postcard, whose bytes carry no names and so cannot show that it changed.

mod compare;
mod probe;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::probe::{Found, Step};

/// Types that contain each other can have very many paths. What lies past these limits is unknown.
const MOST_PARTS: usize = 4096;
const DEEPEST: usize = 32;

/// A type's layout. Types that postcard writes alike are traced alike: a newtype as what it wraps, bytes as a list,
/// a map as a list of pairs, and a unit or a tuple as fields with empty names.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trace {
    /// It cannot be traced, or is a type that it is part of.
    Unknown,
    /// A primitive type or `String`, by name.
    Scalar(String),
    Option(Box<Self>),
    List(Box<Self>),
    Fields(Parts),
    Variants(Parts),
}

type Parts = Vec<(String, Trace)>;

impl Trace {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        let mut tracer = Tracer { probe: probe::run::<T>, path: Vec::new(), parts_left: MOST_PARTS };
        tracer.trace().unwrap_or(Self::Unknown)
    }

    fn byte() -> Self {
        Self::Scalar("u8".into())
    }
}

struct Tracer {
    probe: fn(&[Step]) -> Found,
    path: Vec<Step>,
    parts_left: usize,
}

impl Tracer {
    /// `None` if the type has no part at the path.
    fn trace(&mut self) -> Option<Trace> {
        let found = (self.probe)(&self.path);
        self.parts_left = self.parts_left.saturating_sub(1);
        Some(match found {
            Found::Nothing => return None,
            _ if self.parts_left == 0 || self.path.len() > DEEPEST => Trace::Unknown,
            Found::Unknown => Trace::Unknown,
            Found::Scalar(name) => Trace::Scalar(name.into()),
            Found::Bytes => Trace::List(Trace::byte().into()),
            Found::Option => Trace::Option(self.part_or_unknown(0).into()),
            Found::List => Trace::List(self.part_or_unknown(0).into()),
            Found::Map => Trace::List(self.tuple(2).into()),
            Found::Tuple(length) => self.tuple(length),
            Found::Struct(names) => self.named(names).map_or(Trace::Unknown, Trace::Fields),
            Found::Enum(names) => self.named(names).map_or(Trace::Unknown, Trace::Variants),
        })
    }

    fn part(&mut self, step: Step) -> Option<Trace> {
        self.path.push(step);
        let part = self.trace();
        self.path.pop();
        part
    }

    fn part_or_unknown(&mut self, position: usize) -> Trace {
        self.part(Step::Position(position)).unwrap_or(Trace::Unknown)
    }

    fn tuple(&mut self, length: usize) -> Trace {
        if length > self.parts_left {
            return Trace::Unknown;
        }
        Trace::Fields((0..length).map(|position| (String::new(), self.part_or_unknown(position))).collect())
    }

    fn named(&mut self, names: &[&'static str]) -> Option<Parts> {
        let mut parts: Vec<_> =
            (0..names.len()).map_while(|position| self.part(Step::Position(position))).collect();
        if parts.is_empty() {
            // A hand-written type may know its fields only by name.
            parts = names.iter().map(|name| self.part(Step::Name(name))).collect::<Option<_>>()?;
        }
        // Serde lists aliases among the names, and then nothing tells which name is whose.
        let has_aliases = parts.len() < names.len();
        let names = names.iter().map(|name| if has_aliases { String::new() } else { (*name).to_owned() });
        Some(names.zip(parts).collect())
    }
}
