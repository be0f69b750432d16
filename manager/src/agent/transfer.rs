//! Streams a snapshot from etcd to the bucket, or from the bucket to a file, with only a few chunks in memory.
//!
//! An upload to a signed URL needs a known length of at most 5 GiB, so the stream is split into parts.

use std::{convert::Infallible, io::Write, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt, channel::mpsc, future::join_all};
use prost::Message;
use reqwest::{Body, Client, RequestBuilder, Response, StatusCode, header::CONTENT_LENGTH};
use serde::{Deserialize, Serialize};

use super::etcd::{Etcd, Replies};
use crate::backup::cipher::{self, CHUNK, CipherError, Key, SALT, Stream, TAG};

/// The maximum number of parts. At 1 GiB each, they hold more than the largest etcd quota.
pub(crate) const PARTS: usize = 12;
const CHUNKS_IN_A_PART: usize = (1 << 30) / CHUNK;
/// etcd ends a snapshot with its SHA-256.
const DIGEST: usize = 32;
const CONTEXT: &str = "snapshot";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Upload {
    pub key: Key,
    pub parts: Vec<String>,
    /// Encrypted by the manager. The agent uploads it but cannot read it.
    pub manifest: Vec<u8>,
    pub manifest_url: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Download {
    pub key: Key,
    pub parts: Vec<String>,
}

#[derive(Message)]
struct Piece {
    #[prost(uint64, tag = 2)]
    remaining: u64,
    #[prost(bytes = "bytes", tag = 3)]
    blob: Bytes,
}

impl Upload {
    /// Uploads a snapshot of the member with the highest revision. This works without a quorum.
    pub(super) async fn run(self, etcd: &Etcd) -> Result<()> {
        let statuses = join_all(etcd.endpoints.iter().map(|endpoint| etcd.status(endpoint))).await;
        let members = etcd.endpoints.iter().zip(statuses);
        let newest = members.max_by_key(|(_, status)| status.as_ref().ok().map(|status| status.header.revision));
        let (endpoint, status) = newest.context("etcd has no member")?;
        status?;
        let mut snapshot = Snapshot::open(etcd, endpoint).await?;

        let (client, salt) = (client()?, cipher::random()?);
        let (mut stream, lengths) = (Stream::new(&self.key, &salt, CONTEXT), chunk_lengths(snapshot.size));
        let parts = lengths.chunks(CHUNKS_IN_A_PART);
        ensure!(
            parts.len() <= self.parts.len(),
            "etcd holds more than {PARTS} GiB, which is the size limit of a backup"
        );
        for (number, (lengths, url)) in parts.zip(&self.parts).enumerate() {
            let header = if number == 0 { salt.to_vec() } else { Vec::new() };
            let size = header.len() + lengths.iter().map(|length| length + TAG).sum::<usize>();
            let (mut sender, receiver) = mpsc::channel(2);
            let feed = async {
                // A closed channel means that the request failed, and the request reports the cause.
                _ = sender.send(header).await;
                for &length in lengths {
                    if sender.send(stream.seal(snapshot.take(length).await?)).await.is_err() {
                        break;
                    }
                }
                sender.close_channel();
                Ok(())
            };
            let body = Body::wrap_stream(receiver.map(Ok::<_, Infallible>));
            futures::try_join!(feed, send(client.put(url).header(CONTENT_LENGTH, size).body(body)))?;
        }
        ensure!(snapshot.take(1).await.is_err(), "etcd sent more than it announced");
        send(client.put(self.manifest_url).body(self.manifest)).await.map(drop)
    }
}

/// Splits `size` into chunk lengths. The last chunk is always short, and may be empty.
fn chunk_lengths(size: usize) -> Vec<usize> {
    std::iter::repeat_n(CHUNK, size / CHUNK).chain([size % CHUNK]).collect()
}

struct Snapshot {
    pieces: Replies,
    unread: Bytes,
    size: usize,
}

impl Snapshot {
    async fn open(etcd: &Etcd, endpoint: &str) -> Result<Self> {
        let mut pieces = etcd.open(endpoint, "Maintenance/Snapshot", &()).await?;
        let Piece { remaining, blob } = pieces.next().await?.context("etcd sent an empty snapshot")?;
        Ok(Self { pieces, size: usize::try_from(remaining)? + blob.len() + DIGEST, unread: blob })
    }

    async fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(length + TAG);
        while chunk.len() < length {
            if self.unread.is_empty() {
                self.unread = self.pieces.next::<Piece>().await?.context("etcd's snapshot ended early")?.blob;
            }
            chunk.extend_from_slice(&self.unread.split_to(self.unread.len().min(length - chunk.len())));
        }
        Ok(chunk)
    }
}

impl Download {
    /// Downloads and decrypts the snapshot. After an error, `file` may hold a part of it and must not be used.
    pub(super) async fn run(self, file: &mut impl Write) -> Result<()> {
        let (client, mut reader) = (client()?, Reader::new(self.key));
        for url in &self.parts {
            let mut response = send(client.get(url)).await?;
            while let Some(bytes) = response.chunk().await.map_err(lost)? {
                reader.read(&bytes, file)?;
            }
            if reader.end_part(file)? {
                return Ok(());
            }
        }
        bail!(damaged(CipherError::Unauthentic))
    }
}

struct Reader {
    key: Key,
    /// `None` until the salt has been received.
    stream: Option<Stream>,
    buffer: BytesMut,
}

impl Reader {
    fn new(key: Key) -> Self {
        Self { key, stream: None, buffer: BytesMut::new() }
    }

    fn read(&mut self, bytes: &[u8], file: &mut impl Write) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.stream.is_none() && self.buffer.len() >= SALT {
            self.stream = Some(Stream::new(&self.key, &self.buffer.split_to(SALT), CONTEXT));
        }
        while self.buffer.len() >= CHUNK + TAG {
            self.open(CHUNK + TAG, file)?;
        }
        Ok(())
    }

    /// Finishes a part, and returns whether it was the last one.
    fn end_part(&mut self, file: &mut impl Write) -> Result<bool> {
        let rest = self.buffer.len();
        if rest > 0 { self.open(rest, file).map(|()| true) } else { Ok(false) }
    }

    fn open(&mut self, length: usize, file: &mut impl Write) -> Result<()> {
        let (stream, mut chunk) = (self.stream.as_mut(), self.buffer.split_to(length));
        let text =
            stream.ok_or(CipherError::Unauthentic).and_then(|stream| stream.open(&mut chunk)).map_err(damaged)?;
        file.write_all(text).context("cannot save the snapshot")
    }
}

fn client() -> Result<Client> {
    let client = Client::builder().http1_only().connect_timeout(Duration::from_secs(10));
    Ok(client.tcp_keepalive(Duration::from_secs(15)).build()?)
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(lost)?;
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::NOT_FOUND => bail!("the bucket, or a part of the backup, is missing"),
        status => bail!("the bucket answered {status}"),
    }
}

fn lost(error: reqwest::Error) -> anyhow::Error {
    anyhow::anyhow!("the connection to the bucket failed: {}", crate::seeds::root_cause(&error.without_url()))
}

fn damaged(error: CipherError) -> anyhow::Error {
    anyhow::anyhow!("the backup is refused: {error}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(text: &[u8]) -> Vec<u8> {
        let (mut stream, mut rest) = (Stream::new(&[1; 32], &[2; SALT], CONTEXT), text);
        let seal = |length| stream.seal(rest.split_off(..length).unwrap().into());
        [2; SALT].into_iter().chain(chunk_lengths(text.len()).into_iter().flat_map(seal)).collect()
    }

    fn opened(parts: &[&[u8]]) -> Option<Vec<u8>> {
        let (mut reader, mut text) = (Reader::new([1; 32]), Vec::new());
        for part in parts {
            part.chunks(10_007).try_for_each(|bytes| reader.read(bytes, &mut text)).ok()?;
            if reader.end_part(&mut text).ok()? {
                return Some(text);
            }
        }
        None
    }

    #[test]
    fn a_snapshot_of_any_length_opens_only_if_it_is_whole() {
        for length in [1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK] {
            let text = vec![7; length];
            let (whole, first_chunk) = (sealed(&text), SALT + CHUNK + TAG);
            assert_eq!(opened(&[&whole]), Some(text.clone()));
            assert_eq!(opened(&[&[&whole[..], &[0]].concat()]), None);
            for cut in [0, 1, SALT, first_chunk, whole.len() - TAG, whole.len() - 1] {
                assert_eq!(whole.get(..cut).filter(|_| cut < whole.len()).and_then(|part| opened(&[part])), None);
            }
            if let Some((one, other)) = whole.split_at_checked(first_chunk) {
                assert_eq!((opened(&[one, other]), opened(&[other, one])), (Some(text), None));
            }
        }
    }
}
