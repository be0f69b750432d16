//! Turns the bytes of a user's file into text.

use std::borrow::Cow;

/// Bytes that are not valid in their encoding.
#[derive(Debug, thiserror::Error)]
#[error("not {encoding} text; save the file as UTF-8")]
pub struct Malformed {
    /// Where the first of them is.
    pub line: u64,
    /// Such as `UTF-16LE`.
    pub encoding: &'static str,
}

/// UTF-8, or UTF-16 if a byte order mark says so.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Malformed> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let valid = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(Malformed { line: valid.split('\n').count() as u64, encoding: encoding.name() });
    }
    Ok(text)
}
