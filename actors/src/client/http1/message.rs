//! Requests as bytes, and where a reply's head and body end. Nothing here touches a socket.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use httparse::{
    Header, ParserConfig,
    Status::{Complete, Partial},
};
use tower::BoxError;

/// As in hyper.
const MOST_HEADERS: usize = 100;

/// A request header's name and value. Neither may hold a line break, which `http`'s types see to.
pub(in crate::client) type Field<'a> = (&'a str, &'a [u8]);

pub(in crate::client) fn fields_of(headers: &HeaderMap) -> impl Iterator<Item = Field<'_>> {
    headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()))
}

/// `target` comes in parts. `fields` must not say how long the body is.
pub(super) fn encode<'a>(
    method: &Method,
    target: [&str; 4],
    fields: impl Iterator<Item = Field<'a>>,
    body: &[u8],
) -> Bytes {
    let mut message = Vec::with_capacity(512 + body.len());
    let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| message.extend_from_slice(part));
    put(&[method.as_str().as_bytes(), b" "]);
    put(&target.map(str::as_bytes));
    put(&[b" HTTP/1.1\r\n"]);
    for (name, value) in fields {
        put(&[name.as_bytes(), b": ", value, b"\r\n"]);
    }
    if !body.is_empty() || !method.is_safe() {
        put(&[b"content-length: ", body.len().to_string().as_bytes(), b"\r\n"]);
    }
    put(&[b"\r\n", body]);
    message.into()
}

/// Which headers of a successful reply are copied out. Any other reply keeps all.
#[derive(Clone, Copy)]
pub(in crate::client) enum Keep {
    All,
    Only(&'static [&'static str]),
}

pub(super) struct Head {
    pub(super) response: Response<()>,
    pub(super) rest: Rest,
    /// Whether the connection can carry another request afterwards.
    pub(super) keeps_alive: bool,
}

impl Head {
    /// Takes the head of the reply to a `method` request off `input`, if all of it is there. It skips interim replies.
    pub(super) fn take(input: &mut BytesMut, method: &Method, keep: Keep) -> Result<Option<Self>, BoxError> {
        loop {
            let (mut room, mut reply) = ([MaybeUninit::uninit(); MOST_HEADERS], httparse::Response::new(&mut []));
            let parsed = ParserConfig::default().parse_response_with_uninit_headers(&mut reply, input, &mut room)?;
            let Complete(length) = parsed else { return Ok(None) };
            let head = Self::of(&reply, method, keep)?;
            input.advance(length);
            match head.response.status() {
                StatusCode::SWITCHING_PROTOCOLS => return Err("the server switched protocols unasked".into()),
                status if status.is_informational() => {}
                _ => return Ok(Some(head)),
            }
        }
    }

    fn of(reply: &httparse::Response<'_, '_>, method: &Method, keep: Keep) -> Result<Self, BoxError> {
        let (mut response, status) = (Response::new(()), StatusCode::from_u16(reply.code.unwrap_or_default())?);
        *response.status_mut() = status;
        let (mut keeps_alive, mut length, mut is_chunked) = (reply.version == Some(1), None, None);
        for &Header { name, value } in &*reply.headers {
            let is = |known: &str| name.eq_ignore_ascii_case(known);
            let mut items = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if is("connection") {
                keeps_alive &= !items.any(|item| item.eq_ignore_ascii_case(b"close"));
            } else if is("transfer-encoding") {
                is_chunked = items.next_back().map(|last| last.eq_ignore_ascii_case(b"chunked"));
            } else if is("content-length") {
                for item in items {
                    let given = str::from_utf8(item).ok().and_then(|digits| digits.parse().ok());
                    let agreed = given.filter(|given| length.is_none_or(|earlier| earlier == *given));
                    length = Some(agreed.ok_or("the reply's content-length is not one number")?);
                }
            }
            let is_kept = match keep {
                Keep::Only(names) if status.is_success() => names.iter().copied().any(is),
                _ => true,
            };
            if is_kept {
                response.headers_mut().append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value)?);
            }
        }
        let rest = match (is_chunked, length) {
            _ if method == Method::HEAD || matches!(status.as_u16(), 204 | 304) => Rest::NOTHING,
            (Some(true), _) => Rest::ChunkSize,
            (None, Some(length)) => Rest::Sized(length),
            (Some(false), _) | (None, None) => Rest::UntilClosed,
        };
        // If the reply has both a length and an encoding, a proxy on the way may have believed the other.
        keeps_alive &= rest != Rest::UntilClosed && (is_chunked.is_none() || length.is_none());
        Ok(Self { response, rest, keeps_alive })
    }
}

/// What is still to come of a reply's body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rest {
    Sized(u64),
    UntilClosed,
    ChunkSize,
    /// This many bytes of a chunk, and its line break.
    Chunk(u64),
    Trailers,
}

impl Rest {
    pub(super) const NOTHING: Self = Self::Sized(0);

    /// Takes the next piece of the body off `input`. It is empty if more input is needed, or the body has ended.
    pub(super) fn take(&mut self, input: &mut BytesMut) -> Result<Bytes, BoxError> {
        while !input.is_empty() {
            let (used, next) = match self {
                Self::UntilClosed => return Ok(input.split().freeze()),
                Self::Sized(left) | Self::Chunk(left @ 1..) => {
                    let length = (*left).min(input.len() as u64);
                    *left -= length;
                    return Ok(input.split_to(length as usize).freeze());
                }
                Self::Chunk(0) => match input.first_chunk() {
                    Some(b"\r\n") => (2, Self::ChunkSize),
                    Some(_) => return Err("a chunk is longer than its size".into()),
                    None => break,
                },
                // httparse would read an empty line as the last chunk.
                Self::ChunkSize => match (httparse::parse_chunk_size(input), input[0].is_ascii_hexdigit()) {
                    (Err(_), _) | (_, false) => return Err("a chunk's size is not a number".into()),
                    (Ok(Complete((used, 0))), _) => (used, Self::Trailers),
                    (Ok(Complete((used, size))), _) => (used, Self::Chunk(size)),
                    (Ok(Partial), _) => break,
                },
                Self::Trailers => match httparse::parse_headers(input, &mut [httparse::EMPTY_HEADER; MOST_HEADERS])? {
                    Complete((used, _)) => (used, Self::NOTHING),
                    Partial => break,
                },
            };
            input.advance(used);
            *self = next;
        }
        Ok(Bytes::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEXT: &str = "HTTP/1.1 500 Next";

    /// Gives a reply's head and body, and what is left, when `wire` arrives `step` bytes at a time.
    fn read(method: &Method, wire: &str, step: usize) -> Result<(Head, String, String), BoxError> {
        let (mut input, mut head, mut body) = (BytesMut::new(), None, Vec::new());
        for piece in wire.as_bytes().chunks(step) {
            input.extend_from_slice(piece);
            if head.is_none() {
                head = Head::take(&mut input, method, Keep::All)?;
            }
            while let Some(head) = &mut head
                && let data = head.rest.take(&mut input)?
                && !data.is_empty()
            {
                body.extend(data);
            }
        }
        Ok((head.ok_or("no head")?, String::from_utf8(body)?, String::from_utf8(input.to_vec())?))
    }

    #[test]
    fn a_reply_ends_at_the_same_byte_however_it_is_cut_up() {
        let chunked = "200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";
        for (method, reply, expected) in [
            (Method::GET, "200 OK\r\nContent-Length: 2\r\n\r\nok", "ok"),
            (Method::GET, "200 OK\r\ncontent-length: 2, 2\r\ncontent-length: 2\r\n\r\nok", "ok"),
            (Method::GET, "200\r\ncontent-length: 0\r\n\r\n", ""),
            (Method::GET, &format!("{chunked}2\r\n\r\n\r\nA\r\n0123456789\r\n0\r\n\r\n"), "\r\n0123456789"),
            (Method::GET, &format!("{chunked}02;name=value\r\nok\r\n0\r\ndigest: abc\r\n\r\n"), "ok"),
            (Method::PUT, "100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok", "ok"),
            (Method::HEAD, "200 OK\r\ncontent-length: 2\r\n\r\n", ""),
            (Method::GET, "204 No Content\r\n\r\n", ""),
            (Method::GET, "304 Not Modified\r\ntransfer-encoding: chunked\r\n\r\n", ""),
        ] {
            let wire = format!("HTTP/1.1 {reply}{NEXT}");
            for step in 1..=wire.len() {
                let (head, body, left) = read(&method, &wire, step).unwrap();
                let found = (head.rest, head.keeps_alive, body.as_str(), left.as_str());
                assert_eq!(found, (Rest::NOTHING, true, expected, NEXT), "{reply:?} by {step}");
            }
        }
    }

    #[test]
    fn a_connection_is_not_kept_if_the_server_or_a_proxy_may_disagree() {
        for (wire, rest) in [
            ("HTTP/1.1 200 OK\r\nConnection: TE, Close\r\ncontent-length: 2\r\n\r\nok", Rest::NOTHING),
            ("HTTP/1.0 200 OK\r\ncontent-length: 2\r\n\r\nok", Rest::NOTHING),
            ("HTTP/1.0 200 OK\r\n\r\nok", Rest::UntilClosed),
            (
                "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
                Rest::NOTHING,
            ),
        ] {
            let (head, body, _) = read(&Method::GET, wire, 1).unwrap();
            assert_eq!((head.keeps_alive, head.rest, body.as_str()), (false, rest, "ok"), "{wire:?}");
        }
    }

    #[test]
    fn broken_framing_is_named() {
        let chunked = "200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
        for (reply, expected) in [
            (
                "200 OK\r\ncontent-length: 2\r\ncontent-length: 3\r\n\r\n",
                "the reply's content-length is not one number",
            ),
            ("200 OK\r\ncontent-length: -1\r\n\r\n", "the reply's content-length is not one number"),
            ("101 Switching Protocols\r\n\r\n", "the server switched protocols unasked"),
            (&format!("{chunked}1\r\nok\r\n"), "a chunk is longer than its size"),
            (&format!("{chunked}\r\n\r\n"), "a chunk's size is not a number"),
            (&format!("{chunked}10000000000000000\r\n"), "a chunk's size is not a number"),
        ] {
            for step in [1, 1000] {
                let error = read(&Method::GET, &format!("HTTP/1.1 {reply}"), step).err().map(|it| it.to_string());
                assert_eq!(error.as_deref(), Some(expected), "{reply:?}");
            }
        }
    }

    #[test]
    fn headers_are_left_out_only_of_a_success() {
        for (status, expected) in [(200, &["warning"][..]), (429, &["retry-after", "warning"])] {
            let mut input = format!("HTTP/1.1 {status} X\r\nRetry-After: 1\r\nWarning: w\r\n\r\n").as_str().into();
            let head = Head::take(&mut input, &Method::GET, Keep::Only(&["warning"])).unwrap().unwrap();
            assert_eq!(head.response.headers().keys().collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_write_says_how_long_its_body_is_even_if_it_has_none() {
        let encoded =
            |method, body: &str| encode(&method, ["/a", "/b", "", ""], [("x", &b"y"[..])].into_iter(), body.as_ref());
        assert_eq!(encoded(Method::GET, ""), "GET /a/b HTTP/1.1\r\nx: y\r\n\r\n");
        assert_eq!(encoded(Method::POST, ""), "POST /a/b HTTP/1.1\r\nx: y\r\ncontent-length: 0\r\n\r\n");
        assert_eq!(encoded(Method::PUT, "é"), "PUT /a/b HTTP/1.1\r\nx: y\r\ncontent-length: 2\r\n\r\né");
    }
}
