//! The keys that `create` hands out.

use super::paging::first_readable;
use crate::backend::{Edge, Query, Span, Writes};
use crate::codec::{Decoder, Encoder, KeyBuf, KeyDecoder, KeyEncoder};
use crate::{Result, Shape, Table};

/// A number above every key that the table has or has handed out, and its key bytes.
pub(super) fn next_key(writes: &impl Writes, at: usize) -> Result<(u64, KeyBuf)> {
    let table = writes.table(at);
    let counter = writes.counter(at)?;
    // Below the counter, an emptied queue would have the engine step over all that it deleted.
    let above = Span { start: Some(Edge::new(&encode(table, counter.into())?, 1, true, false)), end: None };
    let query = Query { table: at, index: None, span: above, reverse: true };
    let last = match first_readable(writes.rows()?, &query)? {
        Some(position) => decode(table, &position.key)?,
        None => counter.into(),
    };
    let key = encode(table, last + 1)?;
    Ok((u64::try_from(last + 1).expect("it fits the key, and is above the counter"), key))
}

fn encode(table: &Table, number: i128) -> Result<KeyBuf> {
    let mut key = KeyBuf::new();
    let mut to = KeyEncoder::new(&mut key, table.raw);
    match table.key()[0].shape {
        Shape::Uint(bits) if number < 1 << bits => to.uint(number.cast_unsigned(), bits),
        Shape::Int(bits) if number < 1 << (bits - 1) => to.int(number, bits),
        _ => return Err(table.unstorable("`create` has used up the keys; give the key a wider type")),
    }
    Ok(key)
}

fn decode(table: &Table, key: &[u8]) -> Result<i128> {
    let mut from = KeyDecoder::raw(key);
    let number = match table.key()[0].shape {
        Shape::Uint(bits) => from.uint(bits).map(u128::cast_signed),
        Shape::Int(bits) => from.int(bits),
        _ => unreachable!("only an integer is encoded as a counter"),
    };
    number.map_err(|error| table.corrupt(table.show(None, key), error))
}
