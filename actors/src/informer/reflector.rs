//! Keeping one shard of a cache up to date: list, watch, and list again whenever in doubt.

use std::{collections::HashSet, rc::Rc, task::Poll, time::Duration};

use http_body_util::BodyExt;
use kube::core::Status;
use memchr::memchr;
use serde::{Deserialize, de};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{Cache, CacheWriter};
use crate::{
    client::{Download, RequestError, RestClient, Transport},
    core::{Backoff, Header, Id},
    telemetry::{InformerState, RuntimeEvent},
};

/// A watch has no heartbeat, so the server is asked to end it this soon. One that does not end is dead.
const WATCH_SECONDS: std::ops::RangeInclusive<u32> = 25..=35;
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// A watch that lasted this long shows that earlier failures are over.
const STEADY: Duration = Duration::from_secs(5);

pub(super) struct Reflector {
    pub(super) writer: Rc<CacheWriter>,
    pub(super) transport: Transport,
}

/// Kinds of failure. Each has its own pace, and does not inherit the delay that another built up.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// Nobody answered. Asking costs the server nothing, and work should resume as soon as it is back.
    Unreachable,
    Absent,
    Refused(u16),
    BrokenWatch,
    /// Each try costs a list, and rights seldom change.
    ForbiddenWatch,
}

impl Trouble {
    fn backoff(self) -> Backoff {
        let (first, longest) = match self {
            Self::Unreachable => (100, 500),
            Self::Absent => (100, 5000),
            Self::Refused(_) | Self::BrokenWatch => (100, 10_000),
            Self::ForbiddenWatch => (5000, 10_000),
        };
        Backoff::new(Duration::from_millis(first), Duration::from_millis(longest))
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

impl Reflector {
    pub(super) async fn run(self) {
        let mut pace: Option<(Trouble, Backoff)> = None;
        loop {
            let hurried = self.cache().hurry.notified();
            let trouble = match self.list().await {
                Ok(version) => {
                    let began = Instant::now();
                    let trouble = self.follow(version).await;
                    pace.take_if(|_| began.elapsed() >= STEADY);
                    trouble
                }
                Err(error) => self.list_failed(error),
            };
            pace.take_if(|(last, _)| *last != trouble);
            let (_, backoff) = pace.get_or_insert_with(|| (trouble, trouble.backoff()));
            tokio::select! {
                () = sleep(backoff.next()) => {}
                () = hurried => {}
            }
        }
    }

    fn cache(&self) -> &Cache {
        &self.writer.cache
    }

    fn api(&self) -> RestClient<'_> {
        RestClient { transport: &self.transport, kind: self.cache().kind() }
    }

    /// Each item goes straight into the cache, so a relist needs no second copy of it.
    async fn list(&self) -> Result<String, RequestError> {
        let (writer, cache) = (&self.writer, self.cache());
        let mut listed = HashSet::new();
        let version = self.api().list(writer.namespace(), &cache.spec.selector, |json| {
            listed.insert(Id::of(writer.put(json)?.meta()));
            writer.announce();
            Ok(())
        });
        let version = version.await?;
        writer.retain(&listed);
        writer.advance(&version);
        writer.set_state(InformerState::Synced, None);
        cache.telemetry.record(RuntimeEvent::Listed { resource: &cache.kind().resource, objects: listed.len() });
        Ok(version)
    }

    fn list_failed(&self, error: RequestError) -> Trouble {
        if error.is_not_found() {
            if self.writer.set_state(InformerState::Absent, Some(error)) {
                self.cache().telemetry.record(RuntimeEvent::KindAbsent { resource: &self.cache().kind().resource });
            }
            return Trouble::Absent;
        }
        let trouble = match error.code() {
            None if error.is_unreachable() => Trouble::Unreachable,
            code => Trouble::Refused(code.unwrap_or(0)),
        };
        self.report(&error);
        self.writer.set_state(InformerState::Unsynced, Some(error));
        trouble
    }

    fn report(&self, error: &RequestError) {
        let Cache { stats, telemetry, .. } = self.cache();
        stats.failed(error.to_string());
        telemetry.record(RuntimeEvent::ReadFailed {
            verb: error.verb(),
            resource: error.resource(),
            namespace: self.writer.namespace(),
            cluster: stats.cluster.as_deref(),
            error: error.message(),
        });
    }

    /// Watches until something goes wrong.
    ///
    /// Only a watch that ran its full time is resumed. After any other end the server may have come
    /// back with an older history, and a watch from a version that it never had is silent for ever.
    async fn follow(&self, mut version: String) -> Trouble {
        let error = loop {
            if let Err(error) = self.watch(&mut version).await {
                break error;
            }
        };
        match error.code() {
            None | Some(404 | 410) => {
                let (resource, reason) = (error.resource(), error.message());
                self.cache().telemetry.record(RuntimeEvent::Relisting { resource, reason });
            }
            Some(code) => {
                self.report(&error);
                if matches!(code, 401 | 403) {
                    self.writer.set_watch_refusal(Some(error.clone()));
                }
            }
        }
        if error.code() == Some(403) { Trouble::ForbiddenWatch } else { Trouble::BrokenWatch }
    }

    async fn watch(&self, version: &mut String) -> Result<(), RequestError> {
        let (api, seconds) = (self.api(), fastrand::u32(WATCH_SECONDS));
        let length = Duration::from_secs(seconds.into());
        let body = api.watch(self.writer.namespace(), &self.cache().spec.selector, version, seconds).await?;
        self.writer.set_watch_refusal(None);
        // The server counts from about here, after any wait for the rate limit.
        let began = Instant::now();
        let ended = timeout(length + WATCH_GRACE, self.read_watch(body, version)).await;
        self.writer.advance(version);
        match ended {
            Ok(Ok(())) if began.elapsed() + WATCH_GRACE < length => {
                Err(api.failure("watch", "", "the server ended it early"))
            }
            Ok(ended) => ended,
            Err(_) => {
                self.transport.reconnect();
                Err(api.failure("watch", "", "the connection went silent"))
            }
        }
    }

    async fn read_watch(&self, mut body: Download, version: &mut String) -> Result<(), RequestError> {
        let (api, mut unfinished) = (self.api(), Vec::<u8>::new());
        let mut is_announced = true;
        loop {
            let mut next = body.frame();
            let frame = match futures::poll!(&mut next) {
                Poll::Ready(frame) => frame,
                // Subscribers are woken once for all the events that one read brought.
                Poll::Pending => {
                    if !std::mem::replace(&mut is_announced, true) {
                        self.writer.advance(version);
                    }
                    next.await
                }
            };
            let Some(frame) = frame else { return Ok(()) };
            let frame = frame.map_err(|error| api.failure("watch", "", error))?;
            let mut data = frame.data_ref().map_or(&[][..], |data| data);
            while let Some(end) = memchr(b'\n', data) {
                let rest = data.split_off(..=end).unwrap_or_default();
                let applied = match std::mem::take(&mut unfinished) {
                    start if start.is_empty() => self.apply(rest),
                    start => self.apply(&[&start, rest].concat()),
                };
                let reached = applied.map_err(|error| api.failure("watch", "", error))?;
                *version = reached.map_err(|status| api.refusal("watch", *status))?;
                is_announced = false;
            }
            unfinished.extend(data);
        }
    }

    /// Applies one line of a watch, and returns the version that it reached or the error that it held.
    fn apply(&self, line: &[u8]) -> serde_json::Result<Result<String, Box<Status>>> {
        let (what, object) = split(str::from_utf8(line).map_err(de::Error::custom)?)?;
        let version = match what {
            "ADDED" | "MODIFIED" => self.writer.put(object)?.meta().resource_version.clone(),
            "ERROR" => return serde_json::from_str(object).map(Err),
            _ => {
                let Header { metadata } = serde_json::from_str(object)?;
                if what == "DELETED" {
                    self.writer.remove(&Id::of(&metadata));
                }
                metadata.resource_version
            }
        };
        // Watching from no version would replay the objects that exist, and miss those that are gone.
        version.map(Ok).ok_or_else(|| de::Error::missing_field("resourceVersion"))
    }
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
