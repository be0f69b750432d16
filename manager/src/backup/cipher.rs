//! Encrypts and authenticates a stream, a chunk at a time.
//!
//! A stream is a random salt, then chunks sealed with AES-256-GCM under a key that HKDF-SHA256 derives from that salt.
//! Each nonce is the chunk's number. Only the last chunk is short, and may be empty, so a stream that is truncated,
//! extended or reordered fails to decrypt.

use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce},
    hkdf::{HKDF_SHA256, Salt},
};

/// Bytes of plaintext in every chunk but the last.
pub(crate) const CHUNK: usize = 256 * 1024;
pub(crate) const TAG: usize = 16;
pub(crate) const SALT: usize = 32;
/// Part of every derived key, so that another format can never be mistaken for this one.
const FORMAT: &[u8] = b"troupe backup 1 ";

pub(crate) type Key = [u8; 32];

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum CipherError {
    #[error("it is cut short or altered, or was encrypted with another key")]
    Unauthentic,
    #[error("the operating system's random number generator failed")]
    Random,
}

pub(crate) fn random() -> Result<Key, CipherError> {
    let mut key = Key::default();
    getrandom::fill(&mut key).map_err(|_| CipherError::Random)?;
    Ok(key)
}

/// Encrypts or decrypts one stream. An instance must not do both.
pub(crate) struct Stream {
    key: LessSafeKey,
    chunks: u64,
}

impl Stream {
    /// `context` says what the stream is for. Decryption needs the same context.
    pub(crate) fn new(secret: &[u8], salt: &[u8], context: &str) -> Self {
        let (extracted, info) = (Salt::new(HKDF_SHA256, salt).extract(secret), [FORMAT, context.as_bytes()]);
        let key = extracted.expand(&info, &AES_256_GCM).expect("HKDF can give the 32 bytes of a key");
        Self { key: LessSafeKey::new(key.into()), chunks: 0 }
    }

    pub(crate) fn seal(&mut self, mut chunk: Vec<u8>) -> Vec<u8> {
        let nonce = self.next_nonce();
        self.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut chunk).expect("a chunk is far below GCM's limit");
        chunk
    }

    pub(crate) fn open<'a>(&mut self, chunk: &'a mut [u8]) -> Result<&'a [u8], CipherError> {
        let nonce = self.next_nonce();
        Ok(self.key.open_in_place(nonce, Aad::empty(), chunk).map_err(|_| CipherError::Unauthentic)?)
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.chunks.to_be_bytes());
        self.chunks += 1;
        Nonce::assume_unique_for_key(nonce)
    }
}

/// Encrypts a small document as a stream of one chunk.
pub(super) fn seal(secret: &[u8], context: &str, document: Vec<u8>) -> Result<Vec<u8>, CipherError> {
    let salt = random()?;
    Ok([salt.to_vec(), Stream::new(secret, &salt, context).seal(document)].concat())
}

pub(super) fn open(secret: &[u8], context: &str, sealed: &[u8]) -> Result<Vec<u8>, CipherError> {
    let (salt, chunk) = sealed.split_at_checked(SALT).ok_or(CipherError::Unauthentic)?;
    Stream::new(secret, salt, context).open(&mut chunk.to_vec()).map(Vec::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_opens_only_whole_under_its_own_key_and_name() {
        let sealed = seal(b"key", "a", b"text".into()).unwrap();
        assert_eq!(open(b"key", "a", &sealed).unwrap(), b"text");
        assert_ne!(sealed, seal(b"key", "a", b"text".into()).unwrap());
        assert!(open(b"other", "a", &sealed).is_err() && open(b"key", "b", &sealed).is_err());
        for at in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[at] ^= 1;
            assert!(open(b"key", "a", &altered).is_err() && open(b"key", "a", &sealed[..at]).is_err(), "{at}");
        }
    }

    #[test]
    fn chunks_open_only_in_their_order() {
        let stream = || Stream::new(b"key", b"salt", "");
        let mut sealing = stream();
        let [first, second] = [b"1", b"2"].map(|chunk| sealing.seal(chunk.into()));
        assert!(stream().open(&mut second.clone()).is_err());
        let mut opening = stream();
        assert_eq!([first, second].map(|mut chunk| opening.open(&mut chunk).unwrap().to_vec()), [b"1", b"2"]);
    }
}
