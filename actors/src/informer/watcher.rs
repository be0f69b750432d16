//! One watch after another, each from the version that the last one reached.

use std::{pin::pin, task::Poll, time::Duration};

use http_body_util::BodyExt;
use kube::core::Status;
use memchr::memchr;
use serde::{Deserialize, de};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};

use super::{CacheWriter, witness::Witness};
use crate::{
    client::{BrokenReply, Download, RequestError, RestClient},
    core::{Identified, Uid},
};

/// The watch timeout, in seconds. A watch has no heartbeat, so the server is asked to end it this soon, and a longer
/// silence means a dead connection.
const LONGEST_WATCH: u32 = 35;
const SHORTEST_WATCH: u32 = 5;
const GRACE: Duration = Duration::from_secs(5);
/// As in client-go, a watch that ends this soon and brought nothing is not tried again from the same version.
const STILLBORN: Duration = Duration::from_secs(1);
/// Relist after this many watches in a row were cut without even a bookmark, since a proxy is probably dropping the
/// events.
const MOST_FRUITLESS: u32 = 3;

pub(super) struct Watcher<'a> {
    pub(super) writer: &'a CacheWriter,
    pub(super) api: RestClient<'a>,
    pub(super) version: String,
    pub(super) witness: Witness,
    /// How many watches in a row were cut without delivering anything.
    pub(super) fruitless: u32,
}

/// How a watch ended, if another may follow it.
enum End {
    /// The server ended the watch at the requested timeout, so it was reachable a moment ago.
    OnTime,
    /// It was cut, or its end was late to arrive.
    Untimely(RequestError),
}

impl Watcher<'_> {
    /// Watches until a relist is needed, and returns the reason.
    pub(super) async fn follow(mut self) -> RequestError {
        let mut longest = LONGEST_WATCH;
        loop {
            let (began, from) = (Instant::now(), self.version.clone());
            let ended = self.watch(fastrand::u32(longest * 5 / 7..=longest)).await;
            self.writer.advance(&self.version);
            match ended {
                Ok(End::OnTime) => (longest, self.fruitless) = (LONGEST_WATCH.min(longest + 1), 0),
                Ok(End::Untimely(cause)) if self.fruitless == MOST_FRUITLESS => return cause,
                Ok(End::Untimely(cause)) if self.version == from && began.elapsed() < STILLBORN => return cause,
                Ok(End::Untimely(_)) => {
                    self.fruitless += 1;
                    // Shorten the watch so that it ends before a load balancer cuts it. It then also brings a bookmark,
                    // which keeps the resource version fresh.
                    longest = (began.elapsed().as_secs() as u32 / 2).clamp(SHORTEST_WATCH, LONGEST_WATCH);
                    let (namespace, selector) = (self.writer.namespace(), &self.writer.cache.spec.selector);
                    if let Err(doubt) = self.witness.confirm(self.api, namespace, selector, &self.version).await {
                        return doubt;
                    }
                }
                Err(error) => return error,
            }
        }
    }

    async fn watch(&mut self, seconds: u32) -> Result<End, RequestError> {
        let (namespace, selector) = (self.writer.namespace(), &self.writer.cache.spec.selector);
        match self.api.watch(namespace, selector, &self.version, seconds).await {
            Ok(body) => {
                self.writer.set_watch_refusal(None);
                self.read(body, Duration::from_secs(seconds.into())).await
            }
            // A proxy may hold back the head until the first event, and be cut off before that.
            Err(error) if error.was_cut() => Ok(End::Untimely(error)),
            Err(error) => Err(error),
        }
    }

    async fn read(&mut self, mut body: Download, length: Duration) -> Result<End, RequestError> {
        let (api, due, mut unfinished) = (self.api, body.sent + length, Vec::<u8>::new());
        // A slow link may still be bringing what the server sent in time.
        let silence_ends = || due.max(Instant::now() + GRACE) + GRACE;
        let (mut silence, mut is_announced) = (pin!(sleep_until(silence_ends())), true);
        body.wait_without_limit();
        loop {
            let Poll::Ready(frame) = futures::poll!(body.frame()) else {
                // Subscribers are woken once for all the events that one read brought.
                if !std::mem::replace(&mut is_announced, true) {
                    self.writer.advance(&self.version);
                }
                if futures::poll!(&mut silence).is_ready() {
                    api.transport.reconnect();
                    return Err(api.failure("watch", "", "the connection went silent"));
                }
                futures::pending!();
                continue;
            };
            silence.as_mut().reset(silence_ends());
            let frame = match frame {
                Some(Ok(frame)) => frame,
                Some(Err(error)) if error.is::<BrokenReply>() => {
                    return Ok(End::Untimely(api.failure("watch", "", error)));
                }
                Some(Err(error)) => return Err(api.failure("watch", "", error)),
                None if (due - STILLBORN..due + GRACE).contains(&Instant::now()) => return Ok(End::OnTime),
                None => return Ok(End::Untimely(api.failure("watch", "", "the server ended it early"))),
            };
            let mut data = frame.data_ref().map_or(&[][..], |data| data);
            while let Some(end) = memchr(b'\n', data) {
                let rest = data.split_off(..=end).unwrap_or_default();
                let applied = match std::mem::take(&mut unfinished) {
                    start if start.is_empty() => self.apply(rest),
                    start => self.apply(&[&start, rest].concat()),
                };
                let reached = applied.map_err(|error| api.failure("watch", "", error))?;
                self.version = reached.map_err(|status| api.refusal("watch", *status))?;
                (is_announced, self.fruitless) = (false, 0);
            }
            unfinished.extend(data);
        }
    }

    /// Applies one line of a watch, and returns the version that it reached or the error that it held.
    fn apply(&mut self, line: &[u8]) -> serde_json::Result<Result<String, Box<Status>>> {
        let (what, object) = split(str::from_utf8(line).map_err(de::Error::custom)?)?;
        let version = match what {
            "ADDED" | "MODIFIED" => {
                let entry = self.writer.put(object)?;
                let version = entry.meta().resource_version.clone();
                self.witness = Witness::Stored(entry);
                version
            }
            "ERROR" => return serde_json::from_str(object).map(Err),
            _ => {
                let Identified { metadata, .. } = serde_json::from_str(object)?;
                if what == "DELETED" {
                    let id = metadata.id();
                    self.writer.remove(&id);
                    self.witness = Witness::Deleted(id, Uid::new(metadata.uid.as_deref().unwrap_or_default()));
                }
                metadata.resource_version
            }
        };
        // Watching from no version would replay the objects that exist, and miss those that are gone.
        version.map(Ok).ok_or_else(|| de::Error::missing_field("resourceVersion"))
    }
}

/// The type and the object in one line of a watch.
fn split(line: &str) -> serde_json::Result<(&str, &str)> {
    #[derive(Deserialize)]
    struct Line<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    // The API server always writes this form. Knowing it saves a pass over the object: 2% of the `publisher` benchmark's CPU.
    let as_the_server_writes = || {
        let (what, rest) = line.strip_prefix(r#"{"type":""#)?.split_once('"')?;
        Some((what, rest.strip_prefix(r#","object":"#)?.strip_suffix("}\n")?))
    };
    as_the_server_writes()
        .map_or_else(|| serde_json::from_str(line).map(|Line { r#type, object }| (r#type, object.get())), Ok)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn a_line_that_a_proxy_rewrote_reads_as_the_servers_does() {
        for line in [r#"{"type":"ADDED","object":{"a":1}}"#, r#"{"object": {"a":1}, "type": "ADDED"}"#] {
            for end in ["\n", "\r\n"] {
                assert_eq!(split(&format!("{line}{end}")).unwrap(), ("ADDED", r#"{"a":1}"#));
            }
        }
    }
}
