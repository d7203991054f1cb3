//! Fields of foreign types: `json`, `postcard`, `text`, `via` and `with`.

use std::any::type_name;
use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Shape;
use crate::codec::{CodecError, CodecResult, Encoder, PackedDecoder};
use crate::trace::Trace;

/// The type of a `json` or `postcard` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored as `json` or `postcard`",
    label = "needs `Serialize`, `Deserialize` and `PartialEq`",
    note = "derive all three, since each write checks that the value reads back equal, or use `with = module`"
)]
pub trait Serde: Sized {
    /// Writes the value as JSON text, if that reads back equal.
    fn encode_json(&self, to: &mut impl Encoder) -> CodecResult;
    /// Reads what [`Serde::encode_json`] wrote.
    fn decode_json(text: &str) -> CodecResult<Self>;
    /// Writes the value as postcard bytes, if those read back equal.
    fn encode_postcard(&self, to: &mut impl Encoder) -> CodecResult;
    /// Reads what [`Serde::encode_postcard`] wrote.
    fn decode_postcard(bytes: &[u8]) -> CodecResult<Self>;
    /// The stored form as `postcard`.
    fn postcard_shape() -> Shape;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + PartialEq> Serde for T {
    fn encode_json(&self, to: &mut impl Encoder) -> CodecResult {
        const FIX: &str = "use `postcard` or `with`, or keep NaN, nested `None` and skipped fields out of it";
        let text = serde_json::to_string(self).map_err(|error| refuse::<T>("json", error, FIX))?;
        reads_back::<T, _>(self, Self::decode_json(&text), "json", FIX)?;
        to.text(text.as_bytes());
        Ok(())
    }

    fn decode_json(text: &str) -> CodecResult<Self> {
        serde_json::from_str(text).map_err(CodecError::new)
    }

    fn encode_postcard(&self, to: &mut impl Encoder) -> CodecResult {
        const FIX: &str =
            "use `json` for `skip_serializing_if`, `flatten` and `untagged`, and `with` for NaN";
        let bytes = postcard::to_stdvec(self).map_err(|error| refuse::<T>("postcard", error, FIX))?;
        reads_back::<T, _>(self, Self::decode_postcard(&bytes), "postcard", FIX)?;
        to.bytes(&bytes);
        Ok(())
    }

    fn decode_postcard(bytes: &[u8]) -> CodecResult<Self> {
        let mut from = PackedDecoder(bytes);
        let value = from.take()?;
        from.finish().map(|()| value)
    }

    fn postcard_shape() -> Shape {
        Shape::TracedPostcard(serde_json::to_string(&Trace::of::<T>()).expect("a trace is plain data"))
    }
}

/// The type of a `text` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored as `text`",
    label = "needs `Display` and `FromStr`",
    note = "implement both, with an error that has `Display`, or use `via = Type` or `json`"
)]
pub trait Text: Sized {
    /// The value's text, if that parses to a value with the same text.
    fn store(&self) -> CodecResult<String>;
    /// Parses what [`Text::store`] returned.
    fn restore(text: String) -> CodecResult<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Display + FromStr<Err: Display>> Text for T {
    fn store(&self) -> CodecResult<String> {
        const FIX: &str = "make `FromStr` read what `Display` writes, or use `via` or `json`";
        let text = self.to_string();
        let again = text.parse::<T>().map(|read| read.to_string()).map_err(CodecError::new);
        reads_back::<T, _>(&text, again, "text", FIX).map(|()| text)
    }

    fn restore(text: String) -> CodecResult<Self> {
        text.parse().map_err(CodecError::new)
    }
}

/// The type of a field marked `via = Stored`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored via `{Stored}`",
    label = "needs `Clone`, and conversions both ways",
    note = "implement `Clone`, `From<{Self}>` for `{Stored}`, and `From<{Stored}>` or `TryFrom<{Stored}>` with an error that has `Display`"
)]
pub trait Via<Stored>: Sized {
    /// The value to store, if that converts back.
    fn store(&self) -> CodecResult<Stored>;
    /// Converts what [`Via::store`] returned.
    fn restore(stored: Stored) -> CodecResult<Self>;
}

#[diagnostic::do_not_recommend]
impl<Stored, T: Clone + Into<Stored> + TryFrom<Stored, Error: Display>> Via<Stored> for T {
    #[inline]
    fn store(&self) -> CodecResult<Stored> {
        const FIX: &str = "make `TryFrom` accept whatever `Into` gives";
        // `Stored` need not be `Clone`, so the check converts a copy of its own.
        Self::try_from(self.clone().into()).map_err(|error| refuse::<T>("via", error, FIX))?;
        Ok(self.clone().into())
    }

    #[inline]
    fn restore(stored: Stored) -> CodecResult<Self> {
        Self::try_from(stored).map_err(CodecError::new)
    }
}

/// Writes what a `with` module's `encode` returned.
#[inline]
pub fn encode_with(encoded: Result<impl AsRef<[u8]>, impl Display>, to: &mut impl Encoder) -> CodecResult {
    to.bytes(encoded.map_err(CodecError::new)?.as_ref());
    Ok(())
}

/// Passes on what a `with` module's `decode` returned.
#[inline]
pub fn decode_with<T>(decoded: Result<T, impl Display>) -> CodecResult<T> {
    decoded.map_err(CodecError::new)
}

fn reads_back<T, V: PartialEq>(value: &V, read: CodecResult<V>, format: &str, fix: &str) -> CodecResult {
    match read {
        Ok(read) if read == *value => Ok(()),
        Ok(_) => Err(refuse::<T>(format, "it reads back different", fix)),
        Err(error) => Err(refuse::<T>(format, error, fix)),
    }
}

fn refuse<T>(format: &str, cause: impl Display, fix: &str) -> CodecError {
    CodecError::new(format_args!("this `{}` does not survive `{format}` ({cause}); {fix}", type_name::<T>()))
}
