//! Keys of random shapes: their bytes sort as the documented rules say, and read back.

use std::cmp::Ordering;

use fastrand::Rng;
use schema_core::{Member, Shape, Table, Variant};
use serde_json::{Value, json};

const NAMES: [&str; 4] = ["b", "a", "ab", "B"];

fn member(name: &str, shape: Shape) -> Member {
    Member { name: name.into(), shape, since: None, default: None, private: false }
}

fn shape(rng: &mut Rng, depth: u8) -> Shape {
    let inner = |rng: &mut Rng| shape(rng, depth - 1);
    let variants = |rng: &mut Rng| {
        NAMES.map(|name| Variant { name: name.into(), shape: rng.bool().then(|| inner(rng)) }).into()
    };
    match rng.u8(if depth == 0 { 0..7 } else { 3..16 }) {
        0 => Shape::Bool,
        1 => Shape::Uint(8 << rng.u8(..5)),
        2 => Shape::Int(8 << rng.u8(..5)),
        3 => Shape::Float(32 << rng.u8(..2)),
        4 => Shape::Text,
        5 => Shape::Bytes,
        6 => Shape::Fixed(1),
        7 => Shape::Option(inner(rng).into()),
        8 => Shape::List(inner(rng).into()),
        9 => Shape::Array(inner(rng).into(), 2),
        10 => Shape::Tuple(vec![inner(rng), inner(rng)]),
        11 => Shape::Struct(vec![member("z", inner(rng)), member("a", inner(rng))]),
        12 => Shape::Enum(variants(rng)),
        13 => Shape::RankedEnum(variants(rng)),
        _ => Shape::Reverse(inner(rng).into()),
    }
}

/// A value's place in the order. Lists compare item by item, with a prefix first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    At(usize),
    Named(&'static str),
    Parts(Vec<Rank>),
    Reversed(std::cmp::Reverse<Box<Rank>>),
}

/// A value as JSON, and its rank. Each pool of scalars is in ascending order.
fn value(rng: &mut Rng, shape: &Shape) -> (Value, Rank) {
    let pool = match shape {
        Shape::Bool => json!([false, true]),
        Shape::Uint(128) => json!([0, u64::MAX, u128::MAX.to_string()]),
        Shape::Uint(bits) => json!([0, 1, u64::MAX >> (64 - bits)]),
        Shape::Int(128) => json!([i128::MIN.to_string(), -1, 0, i128::MAX.to_string()]),
        Shape::Int(bits) => json!([i64::MIN >> (64 - bits), -1, 0, i64::MAX >> (64 - bits)]),
        Shape::Float(32) => json!(["NaN:ffc00000", "-Infinity", -1.5, -0.0, 0.0, 2.0, "NaN:7fc00000"]),
        Shape::Float(_) => json!(["NaN:fff8000000000001", -2.0, -0.0, 0.0, 0.5, "Infinity"]),
        Shape::Text => json!(["", "\0", "\0\0", "\u{1}", "a", "a\0", "a\0b", "null"]),
        // No bytes, `00`, `00 ff`, `ff` and `ff 00`.
        Shape::Bytes => json!(["", "AA==", "AP8=", "/w==", "/wA="]),
        Shape::Fixed(_) => json!(["AA==", "AQ==", "/w=="]),
        _ => return nested_value(rng, shape),
    };
    let at = rng.usize(..pool.as_array().unwrap().len());
    (pool[at].clone(), Rank::At(at))
}

fn values<'s>(rng: &mut Rng, shapes: impl IntoIterator<Item = &'s Shape>) -> (Vec<Value>, Rank) {
    let (values, ranks) = shapes.into_iter().map(|shape| value(rng, shape)).unzip();
    (values, Rank::Parts(ranks))
}

fn nested_value(rng: &mut Rng, shape: &Shape) -> (Value, Rank) {
    let len = rng.usize(..3);
    let (items, rank) = match shape {
        Shape::Option(_) if len == 0 => return (Value::Null, Rank::Parts(Vec::new())),
        Shape::Option(inner) => {
            let (some, rank) = values(rng, [&**inner]);
            return (if inner.is_nullable() { some.into() } else { some[0].clone() }, rank);
        }
        Shape::Reverse(inner) => {
            let (value, rank) = value(rng, inner);
            return (value, Rank::Reversed(std::cmp::Reverse(rank.into())));
        }
        Shape::Struct(members) => {
            let (fields, rank) = values(rng, members.iter().map(|member| &member.shape));
            return (members.iter().map(|member| member.name.clone()).zip(fields).collect(), rank);
        }
        Shape::Enum(variants) | Shape::RankedEnum(variants) => {
            let at = rng.usize(..NAMES.len());
            let tag = if let Shape::Enum(_) = shape { Rank::Named(NAMES[at]) } else { Rank::At(at) };
            let (data, rank) = values(rng, &variants[at].shape);
            let json = data.first().map_or(json!(NAMES[at]), |data| json!({ NAMES[at]: data }));
            return (json, Rank::Parts(vec![tag, rank]));
        }
        Shape::List(item) => values(rng, vec![&**item; len]),
        Shape::Array(item, len) => values(rng, vec![&**item; *len]),
        Shape::Tuple(items) => values(rng, items),
        other => unreachable!("{other} is in no key"),
    };
    (items.into(), rank)
}

#[test]
fn any_key_sorts_by_the_rules_and_reads_back() -> crate::Outcome {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let shapes = [shape(rng, 3), shape(rng, 1)];
        let columns = [member("a", shapes[0].clone()), member("b", shapes[1].clone())];
        let table: Table = serde_json::from_value(json!({
            "name": "t", "version": 1, "raw": false, "cdc": false, "key_len": 2, "columns": columns, "indexes": []
        }))?;
        let mut keys = Vec::new();
        for _ in 0..25 {
            let (fields, rank) = values(rng, &shapes);
            let key = table.key_from_json(&fields)?;
            let mut written = Vec::new();
            table.write_json(&key, &[1], &mut written)?;
            assert_eq!(serde_json::from_slice::<Value>(&written)?, json!({"a": fields[0], "b": fields[1]}));

            let shown = table.key_cells(&key)?;
            assert!(!shown.contains(&schema_core::Cell::Null), "seed {seed}");
            let from_shown =
                table.encode_cells(|column| Some(shown[table.position(&column.name)?].view()))?;
            assert_eq!(from_shown.key, key, "seed {seed}");

            let mut stored = Vec::<schema_core::Cell>::new();
            table.each_cell(&key, None, |_, cell| stored.push(cell.into()))?;
            assert_eq!(table.encode_stored(|at| stored[at].view())?.key, key, "seed {seed}");
            assert_eq!(shapes[0].shown_in_key(stored[0].view())?, shown[0], "seed {seed}");
            keys.push((key, rank));
        }
        for (a, a_rank) in &keys {
            for (b, b_rank) in &keys {
                let order = a_rank.cmp(b_rank);
                assert_eq!(a.cmp(b), order, "seed {seed}: {a_rank:?} and {b_rank:?} of {shapes:?}");
                assert_eq!(a.starts_with(b), order == Ordering::Equal, "seed {seed}");
            }
        }
    }
    Ok(())
}
