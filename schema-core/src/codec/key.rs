//! Bytes that sort as their values do.
//!
//! Integers are big-endian, signed ones with the sign bit flipped. In text and bytes, `00` is written as
//! `00 ff` and the end as `00 01`, so no field is a prefix of another. `raw` tables leave that framing out.
//! A list has `01` before each item and `00` at its end. Since no value is a prefix of another, inverting
//! each byte reverses the order.

use smallvec::SmallVec;

use super::{
    CodecError, CodecResult, Decoder, Encoder, consumed, flag, truncated, variant_at, variant_named,
};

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

    /// Several rows may have a value with a `None` in it, even under a unique index.
    pub(crate) fn wrote_none(&self) -> bool {
        self.wrote_none
    }

    /// A negative float has all its bits flipped and any other only its sign, which is `total_cmp`'s order.
    /// A `raw` table has floats only outside its key, and keeps their bits.
    fn float(&mut self, value: u64, bits: u8) {
        let sign = 1 << (bits - 1);
        let sorted = if value & sign == 0 { value | sign } else { !value };
        self.uint(if self.raw { value } else { sorted }.into(), bits);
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
        self.float(value.to_bits().into(), 32);
    }
    fn f64(&mut self, value: f64) {
        self.float(value.to_bits(), 64);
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
    fn count(&mut self, _: usize) {}
    #[inline]
    fn variant(&mut self, _: u32, name: &str) {
        self.text(name.as_bytes());
    }
    fn item(&mut self) {
        self.bool(true);
    }
    fn end(&mut self) {
        self.bool(false);
    }
    #[inline]
    fn ranked(&mut self, index: u32, _: &str) {
        self.uint(index.into(), 16);
    }
    #[inline]
    fn reversed(&mut self, write: impl FnOnce(&mut Self) -> CodecResult) -> CodecResult {
        let start = self.out.len();
        write(self)?;
        self.out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        Ok(())
    }
}

/// Reads what [`KeyEncoder`] wrote.
pub(crate) struct KeyDecoder<'a> {
    rest: &'a [u8],
    /// `None` if the bytes are `raw`.
    room: Option<Room<'a>>,
    /// The bits to flip in each byte: all of them inside a `Reverse`, and else none.
    flip: u8,
}

/// Where a field that is escaped or inverted is restored, so that it too can be borrowed.
enum Room<'a> {
    Unused(&'a mut KeyBuf),
    Left(&'a mut [u8]),
}

impl<'a> KeyDecoder<'a> {
    /// `spare` is empty.
    #[inline]
    pub(crate) fn new(rest: &'a [u8], raw: bool, spare: &'a mut KeyBuf) -> Self {
        Self { rest, room: (!raw).then_some(Room::Unused(spare)), flip: 0 }
    }

    /// `room` has as many zeros as `rest` has bytes.
    pub(crate) fn with_room(rest: &'a [u8], room: &'a mut [u8]) -> Self {
        Self { rest, room: Some(Room::Left(room)), flip: 0 }
    }

    #[inline]
    pub(crate) fn raw(rest: &'a [u8]) -> Self {
        Self { rest, room: None, flip: 0 }
    }

    #[inline]
    pub(crate) fn finish(&self) -> CodecResult {
        consumed(self.rest.len())
    }

    /// The next bytes, as they are stored.
    #[inline]
    fn take(&mut self, len: usize) -> CodecResult<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(truncated)
    }

    /// The stored bytes before the next NUL, and whether they end the field.
    #[inline]
    fn run(&mut self) -> CodecResult<(&'a [u8], bool)> {
        let run = self.take(memchr::memchr(self.flip, self.rest).ok_or_else(truncated)?)?;
        match self.take(2)?[1] ^ self.flip {
            END => Ok((run, true)),
            ESCAPED_NUL => Ok((run, false)),
            _ => Err(CodecError::new("a NUL byte is not escaped")),
        }
    }

    /// Copies the field that starts with `run` into the room, as it was before it was stored.
    fn restore(&mut self, mut run: &'a [u8], mut is_last: bool) -> CodecResult<&'a [u8]> {
        let room = match self.room.take().expect("only framed bytes are escaped or inverted") {
            Room::Left(left) => left,
            Room::Unused(spare) => {
                spare.resize(run.len() + self.rest.len(), 0);
                &mut spare[..]
            }
        };
        let mut len = 0;
        loop {
            let restored = room.get_mut(len..len + run.len()).ok_or_else(truncated)?;
            restored.iter_mut().zip(run).for_each(|(byte, stored)| *byte = stored ^ self.flip);
            len += run.len();
            if is_last {
                let (field, left) = room.split_at_mut(len);
                self.room = Some(Room::Left(left));
                return Ok(field);
            }
            // The room starts as zeros, so a NUL is a byte left out.
            len += 1;
            (run, is_last) = self.run()?;
        }
    }

    /// The float's own bits, and above them any others.
    fn float(&mut self, bits: u8) -> CodecResult<u128> {
        let stored = self.uint(bits)?;
        let sign = 1 << (bits - 1);
        Ok(match self.room {
            None => stored,
            Some(_) if stored & sign == 0 => !stored,
            Some(_) => stored ^ sign,
        })
    }
}

#[allow(clippy::cast_possible_truncation, reason = "only so many bits were read")]
impl<'a> Decoder<'a> for KeyDecoder<'a> {
    #[inline]
    fn bool(&mut self) -> CodecResult<bool> {
        flag(self.take(1)?[0] ^ self.flip)
    }
    #[inline]
    fn uint(&mut self, bits: u8) -> CodecResult<u128> {
        let len = usize::from(bits / 8);
        let mut bytes = [0; 16];
        bytes[16 - len..].copy_from_slice(self.take(len)?);
        let stored = u128::from_be_bytes(bytes);
        Ok(if self.flip == 0 { stored } else { stored ^ (u128::MAX >> (128 - bits)) })
    }
    #[inline]
    fn int(&mut self, bits: u8) -> CodecResult<i128> {
        Ok(self.uint(bits)?.wrapping_sub(1 << (bits - 1)).cast_signed())
    }
    fn f32(&mut self) -> CodecResult<f32> {
        Ok(f32::from_bits(self.float(32)? as u32))
    }
    fn f64(&mut self) -> CodecResult<f64> {
        Ok(f64::from_bits(self.float(64)? as u64))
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
        if is_whole && self.flip == 0 { Ok(run) } else { self.restore(run, is_whole) }
    }
    #[inline]
    fn fixed(&mut self, len: usize) -> CodecResult<&'a [u8]> {
        let stored = self.take(len)?;
        if self.flip == 0 { Ok(stored) } else { self.restore(stored, true) }
    }
    #[inline]
    fn option(&mut self) -> CodecResult<bool> {
        self.bool()
    }
    /// A list has marks instead, which [`Self::more`] reads.
    fn count(&mut self) -> CodecResult<usize> {
        Ok(0)
    }
    fn variant<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        variant_named(self.text()?, names)
    }
    fn more(&mut self, _: &mut usize) -> CodecResult<bool> {
        self.bool()
    }
    #[inline]
    fn ranked<'n>(&mut self, names: impl ExactSizeIterator<Item = &'n str>) -> CodecResult<u32> {
        variant_at(self.uint(16)? as u32, names.len())
    }
    #[inline]
    fn reversed<T>(&mut self, read: impl FnOnce(&mut Self) -> CodecResult<T>) -> CodecResult<T> {
        self.flip = !self.flip;
        let value = read(self);
        self.flip = !self.flip;
        value
    }
}
