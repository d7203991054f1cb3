//! Row values, in postcard's wire format.

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

use super::{CodecError, CodecResult, Decoder, Encoder, consumed, truncated, variant_at};

/// Appends to a vector.
pub struct PackedEncoder<'b>(pub(crate) &'b mut Vec<u8>);

impl Flavor for &mut PackedEncoder<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }
    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
    #[inline]
    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

impl PackedEncoder<'_> {
    #[inline]
    fn put(&mut self, number: impl Serialize) {
        postcard::serialize_with_flavor(&number, self).expect("a number always fits a vector");
    }

    /// See [`PackedDecoder::varint`].
    #[inline]
    fn varint(&mut self, number: u64) {
        if let Ok(byte @ ..0x80) = u8::try_from(number) { self.0.push(byte) } else { self.put(number) }
    }
}

#[allow(clippy::cast_possible_truncation, reason = "the caller states that the value fits `bits`")]
impl Encoder for PackedEncoder<'_> {
    #[inline]
    fn bool(&mut self, value: bool) {
        self.put(value);
    }
    #[inline]
    fn uint(&mut self, value: u128, bits: u8) {
        match bits {
            8 => self.put(value as u8),
            128 => self.put(value),
            _ => self.varint(value as u64),
        }
    }
    #[inline]
    fn int(&mut self, value: i128, bits: u8) {
        match bits {
            8 => self.put(value as i8),
            128 => self.put(value),
            _ => self.put(value as i64),
        }
    }
    #[inline]
    fn f32(&mut self, value: f32) {
        self.put(value);
    }
    #[inline]
    fn f64(&mut self, value: f64) {
        self.put(value);
    }
    #[inline]
    fn text(&mut self, value: &[u8]) {
        self.bytes(value);
    }
    #[inline]
    fn bytes(&mut self, value: &[u8]) {
        self.count(value.len());
        self.fixed(value);
    }
    #[inline]
    fn fixed(&mut self, value: &[u8]) {
        self.0.extend_from_slice(value);
    }
    #[inline]
    fn option(&mut self, present: bool) {
        self.put(present);
    }
    #[inline]
    fn count(&mut self, count: usize) {
        self.varint(count as u64);
    }
    #[inline]
    fn variant(&mut self, index: u32, _: &str) {
        self.varint(index.into());
    }
}

pub(crate) struct PackedDecoder<'a>(pub &'a [u8]);

impl<'a> PackedDecoder<'a> {
    #[inline]
    pub(crate) fn take<T: Deserialize<'a>>(&mut self) -> CodecResult<T> {
        let (value, rest) = postcard::take_from_bytes(self.0).map_err(CodecError::new)?;
        self.0 = rest;
        Ok(value)
    }

    /// Most counts and many numbers are one byte, for which the call into postcard would be the whole cost.
    #[inline]
    pub(crate) fn varint<T: Deserialize<'a> + From<u8>>(&mut self) -> CodecResult<T> {
        let [byte @ ..0x80, rest @ ..] = self.0 else { return self.take() };
        self.0 = rest;
        Ok((*byte).into())
    }

    #[inline]
    pub(crate) fn finish(&self) -> CodecResult {
        consumed(self.0.len())
    }
}

impl<'a> Decoder<'a> for PackedDecoder<'a> {
    #[inline]
    fn bool(&mut self) -> CodecResult<bool> {
        self.take()
    }
    #[inline]
    fn uint(&mut self, bits: u8) -> CodecResult<u128> {
        match bits {
            8 => self.take::<u8>().map(u128::from),
            16 => self.varint::<u16>().map(u128::from),
            32 => self.varint::<u32>().map(u128::from),
            64 => self.varint::<u64>().map(u128::from),
            _ => self.take(),
        }
    }
    #[inline]
    fn int(&mut self, bits: u8) -> CodecResult<i128> {
        match bits {
            8 => self.take::<i8>().map(i128::from),
            16 => self.take::<i16>().map(i128::from),
            32 => self.take::<i32>().map(i128::from),
            64 => self.take::<i64>().map(i128::from),
            _ => self.take(),
        }
    }
    #[inline]
    fn f32(&mut self) -> CodecResult<f32> {
        self.take()
    }
    #[inline]
    fn f64(&mut self) -> CodecResult<f64> {
        self.take()
    }
    #[inline]
    fn text(&mut self) -> CodecResult<&'a [u8]> {
        self.bytes()
    }
    #[inline]
    fn bytes(&mut self) -> CodecResult<&'a [u8]> {
        let len = self.varint()?;
        self.fixed(len)
    }
    #[inline]
    fn fixed(&mut self, len: usize) -> CodecResult<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(truncated)
    }
    #[inline]
    fn option(&mut self) -> CodecResult<bool> {
        self.take()
    }
    #[inline]
    fn count(&mut self) -> CodecResult<usize> {
        // Every item takes at least a byte, so a corrupt count cannot make us loop or allocate.
        Some(self.varint()?).filter(|count| *count <= self.0.len()).ok_or_else(truncated)
    }
    #[inline]
    fn variant<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        variant_at(self.varint()?, names.len())
    }
}
