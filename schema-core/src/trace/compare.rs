//! Whether bytes that one type wrote mean the same to another.

use std::fmt;

use super::{Parts, Trace};

/// In each of these, postcard reads a type as any later one.
const WIDENINGS: [&[&str]; 3] =
    [&["u16", "u32", "u64", "u128"], &["i16", "i32", "i64", "i128"], &["char", "String"]];

impl Trace {
    /// The first reason why `new` would misread this type's bytes, for a person. `name` is the field's.
    pub(crate) fn misread_by(&self, new: &Self, name: &str) -> Option<String> {
        match (self, new) {
            (Self::Unknown, _) | (_, Self::Unknown) => None,
            (Self::Scalar(old), Self::Scalar(new)) if old == new || is_widened(old, new) => None,
            (Self::Scalar(old), Self::List(item)) if old == "String" && **item == Self::byte() => None,
            (Self::Option(old), Self::Option(new)) | (Self::List(old), Self::List(new)) => {
                old.misread_by(new, name)
            }
            (Self::Fields(old), Self::Fields(new)) if old.len() == new.len() && !has_moved(old, new) => {
                misread_part(old, new, name)
            }
            (Self::Variants(old), Self::Variants(new)) if old.len() <= new.len() && !has_moved(old, new) => {
                misread_part(old, new, name)
            }
            // A lone field is written as it would be by itself.
            (Self::Fields(old), _) if old.len() == 1 && old[0].1.misread_by(new, name).is_none() => None,
            (_, Self::Fields(new)) if new.len() == 1 && self.misread_by(&new[0].1, name).is_none() => None,
            (Self::Fields(old), Self::Fields(new)) => {
                Some(format!("field `{name}` had the fields ({}), has now ({})", labels(old), labels(new)))
            }
            (Self::Variants(old), Self::Variants(new)) => {
                Some(format!("field `{name}` had the variants ({}), has now ({})", labels(old), labels(new)))
            }
            _ => Some(format!("field `{name}` was {self}, is now {new}")),
        }
    }
}

fn is_widened(old: &str, new: &str) -> bool {
    WIDENINGS.iter().any(|types| types.iter().skip_while(|name| **name != old).any(|name| *name == new))
}

/// A name may change, but one that stays must keep its position.
fn has_moved(old: &Parts, new: &Parts) -> bool {
    old.iter().enumerate().any(|(position, (name, _))| {
        !name.is_empty() && new.iter().position(|(other, _)| other == name).is_some_and(|now| now != position)
    })
}

fn misread_part(old: &Parts, new: &Parts, name: &str) -> Option<String> {
    old.iter().zip(new).enumerate().find_map(|(position, ((_, old), (part, new)))| {
        old.misread_by(new, &format!("{name}.{}", label(position, part)))
    })
}

fn label(position: usize, name: &str) -> String {
    if name.is_empty() { position.to_string() } else { name.to_owned() }
}

fn labels(parts: &Parts) -> String {
    parts.iter().enumerate().map(|(position, (name, _))| label(position, name)).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("_"),
            Self::Scalar(name) => f.write_str(name),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::List(item) => write!(f, "Vec<{item}>"),
            Self::Fields(parts) => write!(f, "({})", labels(parts)),
            Self::Variants(parts) => write!(f, "enum {{ {} }}", labels(parts)),
        }
    }
}
