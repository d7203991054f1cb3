//! A whole row as bytes.

use super::{CodecResult, KeyBuf, PackedDecoder};

/// A row as RocksDB holds it, and as a batch does for either backend.
#[derive(Debug, Default, Clone)]
pub struct EncodedRow {
    /// The key's fields, in bytes that sort as they do.
    pub key: KeyBuf,
    /// The table's version, then the other fields.
    pub value: Vec<u8>,
}

/// Parts a value of a table that is not `raw` into its version and its fields.
#[inline]
pub fn split_version(value: &[u8]) -> CodecResult<(u32, &[u8])> {
    let mut from = PackedDecoder(value);
    Ok((from.varint()?, from.0))
}
