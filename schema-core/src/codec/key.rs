//! Bytes that sort as their values do.
//!
//! Integers are big-endian, signed ones with the sign bit flipped. In text and bytes, `00` is written as
//! `00 ff` and the end as `00 01`, so no field is a prefix of another. `raw` tables leave that framing out.

use smallvec::SmallVec;

use super::{CodecError, CodecResult, Decoder, Encoder, consumed, flag, truncated, variant_named};

/// Key bytes, on the stack unless they are long.
pub type KeyBuf = SmallVec<[u8; 128]>;

const ESCAPED_NUL: u8 = 0xff;
const END: u8 = 0x01;

/// Writes keys, index values and the rows of `raw` tables.
pub struct KeyEncoder<'b> {
    out: &'b mut KeyBuf,
    raw: bool,
    wrote_none: bool,
}

impl<'b> KeyEncoder<'b> {
    #[inline]
    pub(crate) fn new(out: &'b mut KeyBuf, raw: bool) -> Self {
        Self { out, raw, wrote_none: false }
    }

    /// A value with a `None` in it never collides in a unique index.
    pub(crate) fn wrote_none(&self) -> bool {
        self.wrote_none
    }
}

impl Encoder for KeyEncoder<'_> {
    #[inline]
    fn bool(&mut self, value: bool) {
        self.out.push(value.into());
    }
    #[inline]
    fn uint(&mut self, value: u128, bits: u8) {
        self.fixed(&value.to_be_bytes()[16 - usize::from(bits / 8)..]);
    }
    #[inline]
    fn int(&mut self, value: i128, bits: u8) {
        self.uint(value.cast_unsigned() ^ (1 << (bits - 1)), bits);
    }
    fn f32(&mut self, value: f32) {
        self.uint(value.to_bits().into(), 32);
    }
    fn f64(&mut self, value: f64) {
        self.uint(value.to_bits().into(), 64);
    }
    #[inline]
    fn text(&mut self, value: &[u8]) {
        self.bytes(value);
    }
    #[inline]
    fn bytes(&mut self, mut value: &[u8]) {
        if self.raw {
            return self.fixed(value);
        }
        while let Some(nul) = memchr::memchr(0, value) {
            self.fixed(&value[..=nul]);
            self.out.push(ESCAPED_NUL);
            value = &value[nul + 1..];
        }
        self.fixed(value);
        self.fixed(&[0, END]);
    }
    #[inline]
    fn fixed(&mut self, value: &[u8]) {
        self.out.extend_from_slice(value);
    }
    #[inline]
    fn option(&mut self, present: bool) {
        self.wrote_none |= !present;
        self.bool(present);
    }
    fn count(&mut self, count: usize) {
        self.uint(count as u128, 64);
    }
    #[inline]
    fn variant(&mut self, _: u32, name: &str) {
        self.text(name.as_bytes());
    }
}

/// Reads what [`KeyEncoder`] wrote.
pub(crate) enum KeyDecoder<'a> {
    /// Unescaped in place, so that text can be borrowed.
    Framed(&'a mut [u8]),
    Raw(&'a [u8]),
}

impl<'a> KeyDecoder<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a mut [u8], raw: bool) -> Self {
        if raw { Self::Raw(bytes) } else { Self::Framed(bytes) }
    }

    #[inline]
    fn unread(&self) -> usize {
        match self {
            Self::Framed(rest) => rest.len(),
            Self::Raw(rest) => rest.len(),
        }
    }

    #[inline]
    pub(crate) fn finish(&self) -> CodecResult {
        consumed(self.unread())
    }
}

impl<'a> Decoder<'a> for KeyDecoder<'a> {
    #[inline]
    fn bool(&mut self) -> CodecResult<bool> {
        flag(self.fixed(1)?[0])
    }
    #[inline]
    fn uint(&mut self, bits: u8) -> CodecResult<u128> {
        let len = usize::from(bits / 8);
        let mut bytes = [0; 16];
        bytes[16 - len..].copy_from_slice(self.fixed(len)?);
        Ok(u128::from_be_bytes(bytes))
    }
    #[inline]
    fn int(&mut self, bits: u8) -> CodecResult<i128> {
        Ok(self.uint(bits)?.wrapping_sub(1 << (bits - 1)).cast_signed())
    }
    #[allow(clippy::cast_possible_truncation, reason = "only 32 bits were read")]
    fn f32(&mut self) -> CodecResult<f32> {
        Ok(f32::from_bits(self.uint(32)? as u32))
    }
    #[allow(clippy::cast_possible_truncation, reason = "only 64 bits were read")]
    fn f64(&mut self) -> CodecResult<f64> {
        Ok(f64::from_bits(self.uint(64)? as u64))
    }
    #[inline]
    fn text(&mut self) -> CodecResult<&'a [u8]> {
        self.bytes()
    }
    fn bytes(&mut self) -> CodecResult<&'a [u8]> {
        let Self::Framed(rest) = self else { return self.fixed(self.unread()) };
        let (mut read, mut written) = (0, 0);
        loop {
            let run = memchr::memchr(0, &rest[read..]).ok_or_else(truncated)?;
            let mark = *rest.get(read + run + 1).ok_or_else(truncated)?;
            if read != written {
                rest.copy_within(read..=read + run, written);
            }
            read += run + 2;
            match mark {
                END => return Ok(&self.fixed(read)?[..written + run]),
                ESCAPED_NUL => written += run + 1,
                _ => return Err(CodecError::new("a NUL byte is not escaped")),
            }
        }
    }
    #[inline]
    fn fixed(&mut self, len: usize) -> CodecResult<&'a [u8]> {
        match self {
            Self::Framed(rest) => Ok(rest.split_off_mut(..len).ok_or_else(truncated)?),
            Self::Raw(rest) => rest.split_off(..len).ok_or_else(truncated),
        }
    }
    #[inline]
    fn option(&mut self) -> CodecResult<bool> {
        self.bool()
    }
    fn count(&mut self) -> CodecResult<usize> {
        usize::try_from(self.uint(64)?).ok().filter(|count| *count <= self.unread()).ok_or_else(truncated)
    }
    fn variant<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        variant_named(self.text()?, names)
    }
}
