//! Bytes that sort as their values do.
//!
//! Integers are big-endian, signed ones with the sign bit flipped. In text and bytes, `00` is written as
//! `00 ff` and the end as `00 01`, so no field is a prefix of another. `raw` tables leave that framing out.

use smallvec::SmallVec;

use super::{CodecError, CodecResult, Decoder, Encoder, consumed, flag, truncated, variant_named};

/// Key bytes, on the stack unless they are long.
pub type KeyBuf = SmallVec<u8, 128>;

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
        self.out.extend_from_slice_copy(value);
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
pub(crate) struct KeyDecoder<'a> {
    rest: &'a [u8],
    /// `None` if the bytes are `raw`.
    room: Option<Room<'a>>,
}

/// Where a field with a NUL in it is unescaped, so that it too can be borrowed.
enum Room<'a> {
    Unused(&'a mut KeyBuf),
    Left(&'a mut [u8]),
}

impl<'a> KeyDecoder<'a> {
    /// `spare` is empty.
    #[inline]
    pub(crate) fn new(rest: &'a [u8], raw: bool, spare: &'a mut KeyBuf) -> Self {
        Self { rest, room: (!raw).then_some(Room::Unused(spare)) }
    }

    #[inline]
    pub(crate) fn raw(rest: &'a [u8]) -> Self {
        Self { rest, room: None }
    }

    #[inline]
    pub(crate) fn finish(&self) -> CodecResult {
        consumed(self.rest.len())
    }

    /// The bytes before the next NUL, and whether they end the field.
    #[inline]
    fn run(&mut self) -> CodecResult<(&'a [u8], bool)> {
        let run = self.fixed(memchr::memchr(0, self.rest).ok_or_else(truncated)?)?;
        match self.fixed(2)?[1] {
            END => Ok((run, true)),
            ESCAPED_NUL => Ok((run, false)),
            _ => Err(CodecError::new("a NUL byte is not escaped")),
        }
    }

    fn unescape(&mut self, first: &[u8]) -> CodecResult<&'a [u8]> {
        let room = match self.room.take().expect("only framed bytes have escapes") {
            Room::Left(left) => left,
            Room::Unused(spare) => {
                spare.resize(first.len() + self.rest.len(), 0);
                &mut spare[..]
            }
        };
        let (mut len, mut run) = (0, (first, false));
        loop {
            // The room starts as zeros, so a NUL is a byte left out.
            room.get_mut(len..len + run.0.len()).ok_or_else(truncated)?.copy_from_slice(run.0);
            len += run.0.len();
            if run.1 {
                let (field, left) = room.split_at_mut(len);
                self.room = Some(Room::Left(left));
                return Ok(field);
            }
            (len, run) = (len + 1, self.run()?);
        }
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
    #[inline]
    fn bytes(&mut self) -> CodecResult<&'a [u8]> {
        if self.room.is_none() {
            return Ok(std::mem::take(&mut self.rest));
        }
        let (run, is_whole) = self.run()?;
        if is_whole { Ok(run) } else { self.unescape(run) }
    }
    #[inline]
    fn fixed(&mut self, len: usize) -> CodecResult<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(truncated)
    }
    #[inline]
    fn option(&mut self) -> CodecResult<bool> {
        self.bool()
    }
    fn count(&mut self) -> CodecResult<usize> {
        usize::try_from(self.uint(64)?).ok().filter(|count| *count <= self.rest.len()).ok_or_else(truncated)
    }
    fn variant<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        variant_named(self.text()?, names)
    }
}
