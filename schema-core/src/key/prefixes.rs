//! The two ways in which a key can start: with whole fields, or with a part of a text.

use std::borrow::Borrow;

use super::{Key, Ordered, Prefix};
use crate::codec::{CodecResult, Encoder, KeyBuf, KeyEncoder};
use crate::span::{Edge, Span};

/// A key of several fields.
#[doc(hidden)]
pub trait Composite {}

/// What [`Scan::prefix`](crate::Scan::prefix) takes: a [`Prefix`] that no one would read as the start of a text.
#[diagnostic::on_unimplemented(
    message = "`prefix` matches whole fields, and this key has only one",
    label = "would match only a row that is equal",
    note = "use `starts_with(...)` for the start of a text or of bytes, or `equals(...)` for the whole value"
)]
pub trait WholeFields<K> {}

// Text and bytes are passed as slices, which do not borrow as the owned value.
#[diagnostic::do_not_recommend]
impl<A: Ordered, P: Borrow<A::Owned>> WholeFields<(A,)> for P {}

#[diagnostic::do_not_recommend]
impl<K: Composite, P> WholeFields<K> for P {}

/// What [`Scan::starts_with`](crate::Scan::starts_with) takes: a [`Prefix`] whose last field is text or bytes.
#[diagnostic::on_unimplemented(
    message = "`starts_with` needs text or bytes as its last field",
    label = "does not end in `&str` or `&[u8]`",
    note = "use `prefix(...)` to match whole fields, or `range(...)`"
)]
pub trait Stem {
    /// The bytes that say, ahead of the text, that an `Option` has one.
    #[doc(hidden)]
    const TAG_BYTES: usize = 0;

    /// The last field, unless it is `None`.
    #[doc(hidden)]
    fn text(&self) -> Option<&[u8]>;
}

#[diagnostic::do_not_recommend]
impl Stem for &str {
    fn text(&self) -> Option<&[u8]> {
        Some(self.as_bytes())
    }
}

#[diagnostic::do_not_recommend]
impl Stem for &[u8] {
    fn text(&self) -> Option<&[u8]> {
        Some(self)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T: ?Sized> Stem for Option<&'a T>
where
    &'a T: Stem,
{
    const TAG_BYTES: usize = 1;

    fn text(&self) -> Option<&[u8]> {
        self.as_ref()?.text()
    }
}

macro_rules! tuples {
    ($($last:tt: $($first:ident)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($first,)* Last: Stem> Stem for ($($first,)* Last,) {
            const TAG_BYTES: usize = Last::TAG_BYTES;

            fn text(&self) -> Option<&[u8]> {
                self.$last.text()
            }
        }
        tuples!(composite $($first)*);
    )*};
    (composite) => {};
    (composite $($first:ident)+) => {
        #[diagnostic::do_not_recommend]
        impl<$($first,)+ Last> Composite for ($($first,)+ Last) {}
    };
}

tuples! { 0: ; 1: A; 2: A B; 3: A B C; 4: A B C D; 5: A B C D E; 6: A B C D E F; 7: A B C D E F G; }

/// The keys from `stem` up to the first text that does not start with it.
pub(crate) fn starting_with<'a, K: Key, P: Prefix<'a, K> + Stem>(stem: P, raw: bool) -> CodecResult<Span> {
    let text = stem.text().map(KeyBuf::from);
    let mut bytes = KeyBuf::new();
    stem.encode(&mut KeyEncoder::new(&mut bytes, raw))?;
    let Some(mut text) = text else { return Ok(Span::within(&bytes, P::LEN, false)) };
    let start = Some(Edge::new(&bytes, P::LEN, false, false));

    let mut encoded_text = KeyBuf::new();
    KeyEncoder::new(&mut encoded_text, raw).bytes(&text);
    bytes.truncate(bytes.len() - encoded_text.len());
    let Some(last) = text.iter().rposition(|byte| *byte != 0xff) else {
        // Every text from the stem on starts with it.
        bytes.truncate(bytes.len() - P::TAG_BYTES);
        return Ok(Span { start, end: (P::LEN > 1).then(|| Edge::new(&bytes, P::LEN - 1, true, false)) });
    };
    text.truncate(last + 1);
    text[last] += 1;
    KeyEncoder::new(&mut bytes, raw).bytes(&text);
    Ok(Span { start, end: Some(Edge::new(&bytes, P::LEN, false, false)) })
}
