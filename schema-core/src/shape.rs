//! What a field looks like when stored, with the Rust types left out.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The stored form of a [`Field`](crate::Field). Newtypes and `Box` leave no trace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// `bool`.
    Bool,
    /// An unsigned integer of this many bits.
    Uint(u8),
    /// A signed integer of this many bits.
    Int(u8),
    /// A float of this many bits.
    Float(u8),
    /// UTF-8 text.
    Text,
    /// A date, as text.
    Date,
    /// A date and a time in no zone, as text.
    DateTime,
    /// A date and a time in UTC, as text.
    UtcDateTime,
    /// Any number of bytes.
    Bytes,
    /// Exactly this many bytes.
    Fixed(usize),
    /// The JSON text of a serde type.
    Json,
    /// The postcard bytes of a serde type, in a descriptor that says no more of it.
    Postcard,
    /// The same, with JSON text of the type's layout.
    TracedPostcard(String),
    /// The bytes of a `with` codec.
    Custom,
    /// A value or none.
    Option(Box<Shape>),
    /// Values in order.
    List(Box<Shape>),
    /// Distinct values.
    Set(Box<Shape>),
    /// Keys and their values.
    Map(Box<Shape>, Box<Shape>),
    /// Values by position.
    Tuple(Vec<Shape>),
    /// Values by name.
    Struct(Vec<Member>),
    /// One of several variants.
    Enum(Vec<Variant>),
    /// The same, sorted by position rather than by name.
    RankedEnum(Vec<Variant>),
    /// Exactly this many values.
    Array(Box<Shape>, usize),
    /// A value that sorts in the opposite order.
    Reverse(Box<Shape>),
}

/// A named field of a table or of a nested struct.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// The stored name.
    pub name: String,
    /// The stored form.
    pub shape: Shape,
    /// The table version that added the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u32>,
    /// JSON text of the value that rows without the field read as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// Stored, but never captured.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
}

/// A variant of an enum.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variant {
    /// The stored name.
    pub name: String,
    /// What the variant holds, unless it is a unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
}

/// The kind of value that a SQL column prefers, by SQLite's rules.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "SQLite's own names")]
pub enum Affinity {
    Integer,
    Real,
    Text,
    Blob,
    Numeric,
}

impl Affinity {
    /// The SQL type name that has this affinity.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Real => "REAL",
            Self::Text => "TEXT",
            Self::Blob => "BLOB",
            Self::Numeric => "NUMERIC",
        }
    }
}

/// The way that SQL sorts a column to put its values in their stored order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// `ASC`.
    Ascending,
    /// `DESC`.
    Descending,
}

impl Shape {
    /// How SQL sorts cells of this shape into the order of their key bytes, if it can.
    #[doc(hidden)]
    pub fn sql_order(&self) -> Option<Direction> {
        match self {
            Self::Reverse(inner) => inner.is_plain().then_some(Direction::Descending),
            Self::Option(inner) => inner.is_plain().then_some(Direction::Ascending),
            other => other.is_plain().then_some(Direction::Ascending),
        }
    }

    /// Whether SQLite holds a key field of this shape as a blob of its key bytes, since its own cell would
    /// not sort as they do, or could be `NULL`.
    #[doc(hidden)]
    #[inline]
    pub fn is_packed_in_key(&self) -> bool {
        match self {
            Self::Reverse(inner) => !inner.is_plain(),
            other => !other.is_plain(),
        }
    }

    /// Whether the cell is never `NULL`, and sorts as the key bytes do.
    #[inline]
    fn is_plain(&self) -> bool {
        match self {
            Self::Float(_) | Self::Option(_) | Self::Reverse(_) | Self::RankedEnum(_) => false,
            other => other.is_flat(),
        }
    }

    /// The shape less any `Reverse` around it, on which only key bytes depend.
    #[inline]
    pub(crate) fn unreversed(&self) -> &Self {
        let mut shape = self;
        while let Self::Reverse(inner) = shape {
            shape = inner;
        }
        shape
    }

    /// Whether `None` is among the values.
    pub fn is_nullable(&self) -> bool {
        matches!(self.unreversed(), Self::Option(_))
    }

    /// The shape inside an `Option`, or else this one, less any `Reverse`.
    #[inline]
    pub fn present(&self) -> &Self {
        match self.unreversed() {
            Self::Option(inner) => inner.unreversed(),
            other => other,
        }
    }

    /// Whether reading a value runs a codec of the user's.
    #[doc(hidden)]
    pub fn has_user_codec(&self) -> bool {
        match self {
            Self::Json | Self::Postcard | Self::TracedPostcard(_) | Self::Custom => true,
            Self::Option(inner)
            | Self::List(inner)
            | Self::Set(inner)
            | Self::Array(inner, _)
            | Self::Reverse(inner) => inner.has_user_codec(),
            Self::Map(key, value) => key.has_user_codec() || value.has_user_codec(),
            Self::Tuple(items) => items.iter().any(Self::has_user_codec),
            Self::Struct(members) => members.iter().any(|member| member.shape.has_user_codec()),
            Self::Enum(variants) | Self::RankedEnum(variants) => {
                variants.iter().flat_map(|variant| &variant.shape).any(Self::has_user_codec)
            }
            _ => false,
        }
    }

    /// Forgets the layout of each `postcard` type within.
    pub(crate) fn forget_traces(&mut self) {
        match self {
            Self::TracedPostcard(_) => *self = Self::Postcard,
            Self::Option(inner)
            | Self::List(inner)
            | Self::Set(inner)
            | Self::Array(inner, _)
            | Self::Reverse(inner) => inner.forget_traces(),
            Self::Map(key, value) => {
                key.forget_traces();
                value.forget_traces();
            }
            Self::Tuple(items) => items.iter_mut().for_each(Self::forget_traces),
            Self::Struct(members) => members.iter_mut().for_each(|member| member.shape.forget_traces()),
            Self::Enum(variants) | Self::RankedEnum(variants) => {
                variants.iter_mut().flat_map(|variant| &mut variant.shape).for_each(Self::forget_traces);
            }
            _ => {}
        }
    }

    /// The layout of a date's or a time's text, with `0` for each digit.
    #[inline]
    pub(crate) fn time_layout(&self) -> Option<&'static str> {
        match self.unreversed() {
            Self::Date => Some("0000-00-00"),
            Self::DateTime => Some("0000-00-00T00:00:00.000000000"),
            Self::UtcDateTime => Some("0000-00-00T00:00:00.000000000Z"),
            _ => None,
        }
    }

    /// Whether a map with such keys is a JSON object.
    pub(crate) fn names_entries(&self) -> bool {
        *self.unreversed() == Self::Text || self.time_layout().is_some()
    }

    /// Whether a SQL column holds the value directly, rather than as JSON text.
    #[inline]
    pub(crate) fn is_flat(&self) -> bool {
        match self.present() {
            Self::Enum(variants) | Self::RankedEnum(variants) => {
                variants.iter().all(|variant| variant.shape.is_none())
            }
            Self::Option(_)
            | Self::List(_)
            | Self::Set(_)
            | Self::Map(..)
            | Self::Array(..)
            | Self::Tuple(_)
            | Self::Struct(_) => false,
            _ => true,
        }
    }

    /// The affinity of the SQL column that holds the value.
    pub fn affinity(&self) -> Affinity {
        match self.present() {
            Self::Int(128)
            | Self::Bytes
            | Self::Fixed(_)
            | Self::Postcard
            | Self::TracedPostcard(_)
            | Self::Custom => Affinity::Blob,
            Self::Bool | Self::Uint(_) | Self::Int(_) => Affinity::Integer,
            Self::Float(_) => Affinity::Real,
            _ => Affinity::Text,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
            items.iter().map(show).collect::<Vec<_>>().join(", ")
        }
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Uint(bits) => write!(f, "u{bits}"),
            Self::Int(bits) => write!(f, "i{bits}"),
            Self::Float(bits) => write!(f, "f{bits}"),
            Self::Text => f.write_str("String"),
            Self::Date => f.write_str("NaiveDate"),
            Self::DateTime => f.write_str("NaiveDateTime"),
            Self::UtcDateTime => f.write_str("DateTime<Utc>"),
            Self::Bytes => f.write_str("Vec<u8>"),
            Self::Fixed(len) => write!(f, "[u8; {len}]"),
            Self::Json => f.write_str("json"),
            Self::Postcard | Self::TracedPostcard(_) => f.write_str("postcard"),
            Self::Custom => f.write_str("custom bytes"),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::List(item) => write!(f, "Vec<{item}>"),
            Self::Set(item) => write!(f, "Set<{item}>"),
            Self::Map(key, value) => write!(f, "Map<{key}, {value}>"),
            Self::Tuple(items) => write!(f, "({})", list(items, Self::to_string)),
            Self::Struct(members) => {
                write!(f, "{{ {} }}", list(members, |m| format!("{}: {}", m.name, m.shape)))
            }
            Self::Enum(variants) => write!(f, "enum {{ {} }}", list(variants, |v| v.name.clone())),
            Self::RankedEnum(variants) => {
                write!(f, "enum in declared order {{ {} }}", list(variants, |v| v.name.clone()))
            }
            Self::Array(item, len) => write!(f, "[{item}; {len}]"),
            Self::Reverse(inner) => write!(f, "Reverse<{inner}>"),
        }
    }
}
