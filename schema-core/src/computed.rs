//! What generated code calls to run the function of a computed index.

use std::borrow::Borrow;

use crate::Field;
use crate::codec::{CodecError, CodecResult, KeyBuf, KeyEncoder};
use crate::row::MAX_KEY_BYTES;

/// What the function of an index with `of = V` returns.
#[diagnostic::on_unimplemented(
    message = "`with` returns `{Self}`, but the index needs any number of `{V}`",
    label = "not a collection of `{V}`",
    note = "return `[value]` for one value, an `Option` for one or none, or a `Vec` or an iterator for many"
)]
pub trait IndexValues<V> {
    /// Hands each value to `take`.
    fn each(self, take: impl FnMut(&V) -> CodecResult) -> CodecResult;
}

#[diagnostic::do_not_recommend]
impl<V, I: IntoIterator<Item: Borrow<V>>> IndexValues<V> for I {
    fn each(self, mut take: impl FnMut(&V) -> CodecResult) -> CodecResult {
        self.into_iter().try_for_each(|value| take(value.borrow()))
    }
}

/// Hands each value to `take`, in key bytes.
pub fn encode_values<V: Field>(values: impl IndexValues<V>, take: &mut dyn FnMut(&[u8])) -> CodecResult {
    values.each(|value| {
        let mut bytes = KeyBuf::new();
        value.encode(&mut KeyEncoder::new(&mut bytes, false))?;
        if bytes.len() > MAX_KEY_BYTES {
            return Err(CodecError::new(
                "a computed index's value may have 1 MiB; index a hash or a prefix of it",
            ));
        }
        take(&bytes);
        Ok(())
    })
}
