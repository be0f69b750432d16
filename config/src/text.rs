//! Reads a user's file, and turns its bytes into text.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Read};

/// Bytes that are not valid in their encoding.
#[derive(Debug, thiserror::Error)]
#[error("not {encoding} text; save the file as UTF-8")]
pub struct Malformed {
    /// Where the first of them is.
    pub line: u64,
    /// Such as `UTF-16LE`.
    pub encoding: &'static str,
}

/// Reads at most `limit` bytes. It counts as it reads, because a pipe has no length to check first.
pub fn read(name: impl Display, source: io::Result<impl Read>, limit: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        Ok(length) if length <= limit => Ok(bytes),
        Ok(_) => Err(format!("{name} is larger than {} MiB", limit >> 20)),
        Err(error) => Err(format!("cannot read {name}: {error}")),
    }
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
