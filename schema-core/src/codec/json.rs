//! Values as JSON, without loss.
//!
//! Integers beyond 64 bits and floats that are not finite are strings, bytes are base64, a map whose keys
//! are not text is a list of pairs, and an `Option` inside an `Option` is wrapped in a list.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use super::{
    CodecError, CodecResult, Decoder, Encoder, exactly, fit_int, fit_uint, names, read_variant,
    variant_named, write_variant,
};
use crate::{Member, Shape};

/// Appends the JSON text of one value of `shape`.
pub(crate) fn write<'a>(shape: &Shape, from: &mut impl Decoder<'a>, out: &mut Vec<u8>) -> CodecResult {
    match shape {
        Shape::Bool => put(out, &from.bool()?),
        Shape::Uint(bits) => {
            let value = from.uint(*bits)?;
            if let Ok(small) = u64::try_from(value) { put(out, &small) } else { put(out, &value.to_string()) }
        }
        Shape::Int(bits) => {
            let value = from.int(*bits)?;
            if let Ok(small) = i64::try_from(value) { put(out, &small) } else { put(out, &value.to_string()) }
        }
        Shape::Float(32) => match from.f32()? {
            value if value.is_nan() => put(out, &format!("NaN:{:x}", value.to_bits())),
            value => write_number(value.into(), out),
        },
        Shape::Float(_) => match from.f64()? {
            value if value.is_nan() => put(out, &format!("NaN:{:x}", value.to_bits())),
            value => write_number(value, out),
        },
        Shape::Text | Shape::Date | Shape::DateTime | Shape::UtcDateTime | Shape::Json => {
            put(out, from.str()?)
        }
        Shape::Bytes | Shape::Postcard | Shape::TracedPostcard(_) | Shape::Custom => {
            put(out, &BASE64_STANDARD.encode(from.bytes()?))
        }
        Shape::Fixed(len) => put(out, &BASE64_STANDARD.encode(from.fixed(*len)?)),
        Shape::Option(_) if !from.option()? => put(out, &()),
        Shape::Option(inner) if inner.is_nullable() => {
            join(out, *b"[]", [inner], |s, out| write(s, from, out))
        }
        Shape::Option(inner) => write(inner, from, out),
        Shape::List(item) | Shape::Set(item) => {
            let mut left = from.count()?;
            let mut separator = None;
            out.push(b'[');
            while from.more(&mut left)? {
                out.extend(separator.replace(b','));
                write(item, from, out)?;
            }
            out.push(b']');
            Ok(())
        }
        Shape::Array(item, len) => join(out, *b"[]", 0..*len, |_, out| write(item, from, out)),
        Shape::Reverse(inner) => from.reversed(|from| write(inner, from, out)),
        Shape::Map(key, value) if key.names_entries() => {
            join(out, *b"{}", 0..from.count()?, |_, out| entry(from.str()?, value, from, out))
        }
        Shape::Map(key, value) => join(out, *b"[]", 0..from.count()?, |_, out| {
            join(out, *b"[]", [key, value], |shape, out| write(shape, from, out))
        }),
        Shape::Tuple(items) => join(out, *b"[]", items, |item, out| write(item, from, out)),
        Shape::Struct(members) => join(out, *b"{}", members, |m, out| entry(&m.name, &m.shape, from, out)),
        Shape::Enum(variants) | Shape::RankedEnum(variants) => {
            let variant = &variants[read_variant(shape, variants, from)? as usize];
            match &variant.shape {
                None => put(out, &variant.name),
                Some(shape) => {
                    join(out, *b"{}", [shape], |shape, out| entry(&variant.name, shape, from, out))
                }
            }
        }
    }
}

/// Appends `"name":value`.
pub(crate) fn entry<'a>(
    name: &str,
    shape: &Shape,
    from: &mut impl Decoder<'a>,
    out: &mut Vec<u8>,
) -> CodecResult {
    put(out, name)?;
    out.push(b':');
    write(shape, from, out)
}

fn write_number(value: f64, out: &mut Vec<u8>) -> CodecResult {
    match value {
        f64::INFINITY => put(out, "Infinity"),
        f64::NEG_INFINITY => put(out, "-Infinity"),
        finite => put(out, &finite),
    }
}

fn put(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> CodecResult {
    serde_json::to_writer(out, value).map_err(CodecError::new)
}

fn join<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(T, &mut Vec<u8>) -> CodecResult,
) -> CodecResult {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(item, out)?;
    }
    out.push(close);
    Ok(())
}

/// Writes the value of `shape` that `value` holds. A missing member takes its default.
pub(crate) fn read(shape: &Shape, value: &Value, to: &mut impl Encoder) -> CodecResult {
    let mismatch = || CodecError::new(format_args!("expected {shape} in the JSON"));
    let text = || value.as_str().ok_or_else(mismatch);
    let bytes = || BASE64_STANDARD.decode(text()?).map_err(CodecError::new);
    let items = || value.as_array().ok_or_else(mismatch);
    let nan_bits = value.as_str().and_then(|text| u64::from_str_radix(text.strip_prefix("NaN:")?, 16).ok());
    match shape {
        Shape::Bool => to.bool(value.as_bool().ok_or_else(mismatch)?),
        Shape::Uint(bits) => {
            let number = value.as_u64().map(u128::from).or_else(|| value.as_str()?.parse().ok());
            to.uint(fit_uint(number.ok_or_else(mismatch)?, *bits)?, *bits);
        }
        Shape::Int(bits) => {
            let number = value.as_i64().map(i128::from).or_else(|| value.as_str()?.parse().ok());
            to.int(fit_int(number.ok_or_else(mismatch)?, *bits)?, *bits);
        }
        Shape::Float(bits) => {
            let number = || value.as_f64().or_else(|| value.as_str()?.parse().ok()).ok_or_else(mismatch);
            #[allow(clippy::cast_possible_truncation, reason = "an f32 was widened exactly when written")]
            match (bits, nan_bits) {
                (32, Some(nan)) => to.f32(f32::from_bits(nan as u32)),
                (32, None) => to.f32(number()? as f32),
                (_, Some(nan)) => to.f64(f64::from_bits(nan)),
                (_, None) => to.f64(number()?),
            }
        }
        Shape::Text | Shape::Date | Shape::DateTime | Shape::UtcDateTime | Shape::Json => {
            to.text(text()?.as_bytes());
        }
        Shape::Bytes | Shape::Postcard | Shape::TracedPostcard(_) | Shape::Custom => to.bytes(&bytes()?),
        Shape::Fixed(len) => to.fixed(exactly(&bytes()?, *len)?),
        Shape::Option(inner) => {
            to.option(!value.is_null());
            match value {
                Value::Null => {}
                _ if inner.is_nullable() => read_all(&[inner], value, to)?,
                _ => read(inner, value, to)?,
            }
        }
        Shape::List(item) | Shape::Set(item) => {
            to.count(items()?.len());
            for value in items()? {
                to.item();
                read(item, value, to)?;
            }
            to.end();
        }
        Shape::Array(item, len) => read_all(&vec![&**item; *len], value, to)?,
        Shape::Reverse(inner) => to.reversed(|to| read(inner, value, to))?,
        Shape::Map(key, item) if key.names_entries() => {
            let entries = value.as_object().ok_or_else(mismatch)?;
            to.count(entries.len());
            for (name, value) in entries {
                to.text(name.as_bytes());
                read(item, value, to)?;
            }
        }
        Shape::Map(key, item) => {
            to.count(items()?.len());
            items()?.iter().try_for_each(|pair| read_all(&[key, item], pair, to))?;
        }
        Shape::Tuple(shapes) => read_all(&shapes.iter().collect::<Vec<_>>(), value, to)?,
        Shape::Struct(members) => read_struct(members, value.as_object().ok_or_else(mismatch)?, to)?,
        Shape::Enum(variants) | Shape::RankedEnum(variants) => {
            let only_entry = value.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
            let name = only_entry.map_or_else(text, |(name, _)| Ok(name))?;
            let index = variant_named(name.as_bytes(), names(variants))?;
            write_variant(shape, index, name, to);
            match (&variants[index as usize].shape, only_entry) {
                (None, None) => {}
                (Some(shape), Some((_, value))) => read(shape, value, to)?,
                _ => return Err(mismatch()),
            }
        }
    }
    Ok(())
}

fn read_all(shapes: &[&Shape], value: &Value, to: &mut impl Encoder) -> CodecResult {
    let items = (value.as_array().filter(|items| items.len() == shapes.len()))
        .ok_or_else(|| CodecError::new(format_args!("expected a JSON list of {}", shapes.len())))?;
    shapes.iter().zip(items).try_for_each(|(shape, item)| read(shape, item, to))
}

fn read_struct(
    members: &[Member],
    entries: &serde_json::Map<String, Value>,
    to: &mut impl Encoder,
) -> CodecResult {
    if let Some(unknown) = entries.keys().find(|name| members.iter().all(|member| member.name != **name)) {
        return Err(CodecError::new(format_args!("there is no field `{unknown}`")));
    }
    members.iter().try_for_each(|member| {
        match entries.get(&member.name) {
            Some(value) => read(&member.shape, value, to),
            None => read_default(member, to),
        }
        .map_err(|error| error.in_field(&member.name))
    })
}

/// Writes the value that stands in for a member that is missing.
pub(crate) fn read_default(member: &Member, to: &mut impl Encoder) -> CodecResult {
    let text =
        member.default.as_deref().ok_or_else(|| CodecError::new("it is missing and has no default"))?;
    read(&member.shape, &serde_json::from_str(text).map_err(CodecError::new)?, to)
}
