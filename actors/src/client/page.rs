//! Reading one page of a list as it arrives, so that memory follows the largest item and not the page.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use kube::core::ListMeta;
use serde_json::{Deserializer, value::RawValue};
use tower::BoxError;

use super::shape::LARGEST_OBJECT;

/// An item that is cut off by the end of the buffer is scanned twice, so a buffer should hold several.
const LEAST_REFILL: usize = 32 << 10;

/// Hands each item's JSON to `take`, so that one which does not decode can fail alone.
pub(super) async fn read<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin>(
    body: B,
    take: &mut impl FnMut(&str) -> serde_json::Result<()>,
) -> Result<ListMeta, BoxError> {
    let (mut json, mut metadata) = (Json { body, buffer: Vec::new(), read: 0 }, None);
    json.expect(b'{').await?;
    while json.has_next(b'}').await? {
        let field: String = serde_json::from_str(json.value().await?)?;
        json.expect(b':').await?;
        if field == "items" && json.skip(b'[').await? {
            while json.has_next(b']').await? {
                take(json.value().await?)?;
            }
        } else if field == "metadata" {
            metadata = Some(serde_json::from_str(json.value().await?)?);
        } else {
            json.value().await?;
        }
    }
    // A connection is used again only if its last body was read to the end.
    match json.peek().await? {
        None => metadata.ok_or_else(|| "the list has no metadata".into()),
        Some(_) => Err("the list has extra data after its end".into()),
    }
}

/// The punctuation of a JSON text is read here, and whole values by `serde_json`.
struct Json<B> {
    body: B,
    buffer: Vec<u8>,
    read: usize,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Json<B> {
    async fn has_next(&mut self, closer: u8) -> Result<bool, BoxError> {
        self.skip(b',').await?;
        Ok(!self.skip(closer).await?)
    }

    async fn expect(&mut self, mark: u8) -> Result<(), BoxError> {
        let found = self.skip(mark).await?;
        found
            .then_some(())
            .ok_or_else(|| format!("the reply is not a list: a {:?} is missing", char::from(mark)).into())
    }

    async fn skip(&mut self, mark: u8) -> Result<bool, BoxError> {
        let found = self.peek().await? == Some(mark);
        self.read += usize::from(found);
        Ok(found)
    }

    async fn peek(&mut self) -> Result<Option<u8>, BoxError> {
        loop {
            let rest = self.buffer[self.read..].trim_ascii_start();
            self.read = self.buffer.len() - rest.len();
            match rest.first().copied() {
                None if self.refill().await? => {}
                next => return Ok(next),
            }
        }
    }

    async fn value(&mut self) -> Result<&str, BoxError> {
        self.peek().await?;
        loop {
            let mut values = Deserializer::from_slice(&self.buffer[self.read..]).into_iter::<&RawValue>();
            // A value that is cut off can fail in many ways, so any failure is final only at the body's end.
            let error: BoxError = match values.next() {
                Some(Ok(_)) => {
                    let start = self.read;
                    self.read += values.byte_offset();
                    return Ok(str::from_utf8(&self.buffer[start..self.read])?);
                }
                Some(Err(error)) => error.into(),
                None => "the list is cut off".into(),
            };
            if !self.refill().await? {
                return Err(error);
            }
        }
    }

    /// Says whether there was more. Doubling what is unread keeps the scans of a large item linear.
    async fn refill(&mut self) -> Result<bool, BoxError> {
        self.buffer.drain(..std::mem::take(&mut self.read));
        let unread = self.buffer.len();
        if unread > LARGEST_OBJECT {
            return Err("an item of the list is not JSON, or is larger than the limit of 16 MiB".into());
        }
        while self.buffer.len() < LEAST_REFILL.max(unread * 2)
            && let Some(frame) = self.body.frame().await
        {
            self.buffer.extend_from_slice(frame.map_err(Into::into)?.data_ref().map_or(&[], |data| data));
        }
        Ok(self.buffer.len() > unread)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use serde_json::{Value, json};

    use super::*;

    async fn page(text: &str, frame: usize) -> Result<(Option<String>, Vec<Value>), BoxError> {
        let frames = text.as_bytes().chunks(frame).map(|data| Ok::<_, Infallible>(Frame::data(data.to_vec().into())));
        let mut items = Vec::new();
        let take = &mut |item: &str| serde_json::from_str(item).map(|item| items.push(item));
        let metadata = read(StreamBody::new(futures::stream::iter(frames)), take).await?;
        Ok((metadata.resource_version, items))
    }

    #[tokio::test]
    async fn a_page_reads_the_same_wherever_its_buffers_end() {
        let tricky = json!({ "text": "],\"é}", "numbers": [-1.5e30, 7], "none": null });
        for padding in (LEAST_REFILL - 120..LEAST_REFILL).chain([LEAST_REFILL * 9]) {
            let items = vec![json!({ "padding": "x".repeat(padding) }), tricky.clone(), json!({})];
            let list = json!({ "items": items, "kind": "List", "metadata": { "resourceVersion": "7" } });
            for text in [format!("{list}\n"), format!("{list:#}")] {
                assert_eq!(page(&text, 512).await.unwrap(), (Some("7".into()), items.clone()));
            }
        }
    }

    #[tokio::test]
    async fn a_page_without_items_is_empty() {
        for items in ["", r#","items":null"#, r#","items":[]"#] {
            assert_eq!(page(&format!(r#"{{"metadata":{{}}{items}}}"#), 3).await.unwrap(), (None, Vec::new()));
        }
    }

    #[tokio::test]
    async fn a_page_that_is_cut_off_or_is_no_list_is_an_error() {
        let whole = r#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        for text in (0..whole.len()).map(|end| &whole[..end]).chain(["<html>", "{}", r#"{"metadata":{}}x"#]) {
            assert!(page(text, 3).await.is_err(), "{text}");
        }
    }
}
