//! Fields of foreign types: `json`, `postcard` and `with`.

use std::any::type_name;
use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{CodecError, CodecResult, Encoder, PackedDecoder};

/// Writes `value` as JSON text, if that reads back equal.
pub fn encode_json<T: Serialize + DeserializeOwned + PartialEq>(
    value: &T,
    to: &mut impl Encoder,
) -> CodecResult {
    const FIX: &str = "use `postcard` or `with`, or keep NaN, nested `None` and skipped fields out of it";
    let text = serde_json::to_string(value).map_err(|error| refuse::<T>("json", error, FIX))?;
    reads_back(value, decode_json(&text), "json", FIX)?;
    to.text(text.as_bytes());
    Ok(())
}

/// Reads what [`encode_json`] wrote.
pub fn decode_json<T: DeserializeOwned>(text: &str) -> CodecResult<T> {
    serde_json::from_str(text).map_err(CodecError::new)
}

/// Writes `value` as postcard bytes, if those read back equal.
pub fn encode_postcard<T>(value: &T, to: &mut impl Encoder) -> CodecResult
where
    T: Serialize + DeserializeOwned + PartialEq,
{
    const FIX: &str = "use `json`, which supports `skip_serializing_if`, `flatten` and `untagged`";
    let bytes = postcard::to_stdvec(value).map_err(|error| refuse::<T>("postcard", error, FIX))?;
    reads_back(value, decode_postcard(&bytes), "postcard", FIX)?;
    to.bytes(&bytes);
    Ok(())
}

/// Reads what [`encode_postcard`] wrote.
pub fn decode_postcard<T: DeserializeOwned>(bytes: &[u8]) -> CodecResult<T> {
    let mut from = PackedDecoder(bytes);
    let value = from.take()?;
    from.finish().map(|()| value)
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

fn reads_back<T: PartialEq>(value: &T, read: CodecResult<T>, format: &str, fix: &str) -> CodecResult {
    match read {
        Ok(read) if read == *value => Ok(()),
        Ok(_) => Err(refuse::<T>(format, "it reads back different", fix)),
        Err(error) => Err(refuse::<T>(format, error, fix)),
    }
}

fn refuse<T>(format: &str, cause: impl Display, fix: &str) -> CodecError {
    CodecError::new(format_args!("this `{}` does not survive `{format}` ({cause}); {fix}", type_name::<T>()))
}
