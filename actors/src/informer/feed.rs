//! Keeping one shard of a cache up to date: list, watch, and list again whenever in doubt.

use std::{collections::HashSet, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use kube::core::Status;
use memchr::memchr;
use serde::{Deserialize, de};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{Cache, Phase};
use crate::{
    client::{Api, Download, RequestError, Transport},
    key::Id,
    monitor::{Happening, Monitor},
    retry::Backoff,
    view::Header,
};

/// A watch has no heartbeat, so the server is asked to end it this soon. One that does not end is dead.
const WATCH_SECONDS: std::ops::RangeInclusive<u32> = 25..=35;
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// A watch that lasted this long shows that earlier failures are over.
const STEADY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Feed {
    pub(crate) cache: Arc<Cache>,
    pub(crate) namespace: Option<String>,
    pub(crate) transport: Transport,
    pub(crate) monitor: Monitor,
}

/// Kinds of failure. Each has its own pace, and does not inherit the delay that another built up.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// Nobody answered. Asking costs the server nothing, and work should resume as soon as it is back.
    Unreachable,
    Absent,
    Refused(u16),
    BrokenWatch,
}

impl Trouble {
    fn backoff(self) -> Backoff {
        let longest = match self {
            Self::Unreachable => Duration::from_millis(500),
            Self::Absent => Duration::from_secs(5),
            Self::Refused(_) | Self::BrokenWatch => Duration::from_secs(10),
        };
        Backoff::new(Duration::from_millis(100), longest)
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
    // The API server always writes this form, and knowing it saves a pass over the object.
    let as_the_server_writes = || {
        let (what, rest) = line.strip_prefix(r#"{"type":""#)?.split_once('"')?;
        Some((what, rest.strip_prefix(r#","object":"#)?.strip_suffix("}\n")?))
    };
    as_the_server_writes()
        .map_or_else(|| serde_json::from_str(line).map(|Line { r#type, object }| (r#type, object.get())), Ok)
}

impl Feed {
    pub(crate) async fn run(self) {
        let mut pace: Option<(Trouble, Backoff)> = None;
        loop {
            let hurried = self.cache.hurried();
            let trouble = match self.list().await {
                Ok(version) => {
                    let began = Instant::now();
                    self.follow(version).await;
                    pace.take_if(|_| began.elapsed() >= STEADY);
                    Trouble::BrokenWatch
                }
                Err(error) => self.list_failed(&error),
            };
            pace.take_if(|(last, _)| *last != trouble);
            let (_, backoff) = pace.get_or_insert_with(|| (trouble, trouble.backoff()));
            tokio::select! {
                () = sleep(backoff.next()) => {}
                () = hurried => {}
            }
        }
    }

    fn api(&self) -> Api<'_> {
        Api { transport: &self.transport, kind: &self.cache.kind }
    }

    /// Each item goes straight into the cache, so a relist needs no second copy of it.
    async fn list(&self) -> Result<String, RequestError> {
        let (cache, namespace) = (&self.cache, self.namespace.as_deref());
        let mut listed = HashSet::new();
        let version = self.api().list(namespace, &cache.selector, |json| {
            listed.insert(Id::of(cache.put(json)?.meta()));
            cache.announce();
            Ok(())
        });
        let version = version.await?;
        cache.retain(namespace, &listed);
        cache.advance(namespace, &version);
        cache.set_phase(namespace, Phase::Synced);
        self.monitor.record(Happening::Listed { resource: &cache.kind.resource, objects: listed.len() });
        Ok(version)
    }

    fn list_failed(&self, error: &RequestError) -> Trouble {
        let namespace = self.namespace.as_deref();
        if error.is_not_found() {
            if self.cache.set_phase(namespace, Phase::Absent) {
                self.monitor.record(Happening::KindAbsent { resource: &self.cache.kind.resource });
            }
            return Trouble::Absent;
        }
        self.cache.set_phase(namespace, Phase::Unsynced);
        self.monitor.record(Happening::ReadFailed(error));
        match error.code() {
            Some(code) => Trouble::Refused(code),
            None if error.is_unreachable() => Trouble::Unreachable,
            None => Trouble::Refused(0),
        }
    }

    /// Watches until something goes wrong.
    ///
    /// Only a watch that ran its full time is resumed. After any other end the server may have come
    /// back with an older history, and a watch from a version that it never had is silent for ever.
    async fn follow(&self, mut version: String) {
        let error = loop {
            if let Err(error) = self.watch(&mut version).await {
                break error;
            }
        };
        match error.code() {
            None | Some(404 | 410) => {
                self.monitor.record(Happening::Relisting { resource: error.resource(), reason: error.message() });
            }
            Some(_) => self.monitor.record(Happening::ReadFailed(&error)),
        }
    }

    async fn watch(&self, version: &mut String) -> Result<(), RequestError> {
        let (api, seconds) = (self.api(), fastrand::u32(WATCH_SECONDS));
        let length = Duration::from_secs(seconds.into());
        let body = api.watch(self.namespace.as_deref(), &self.cache.selector, version, seconds).await?;
        // The server counts from about here, after any wait for the rate limit.
        let began = Instant::now();
        match timeout(length + WATCH_GRACE, self.read_watch(body, version)).await {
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
        let (api, namespace) = (self.api(), self.namespace.as_deref());
        let mut unfinished = Vec::<u8>::new();
        while let Some(frame) = body.frame().await {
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
                self.cache.advance(namespace, version);
            }
            unfinished.extend(data);
        }
        Ok(())
    }

    /// Applies one line of a watch, and returns the version that it reached or the error that it held.
    fn apply(&self, line: &[u8]) -> serde_json::Result<Result<String, Box<Status>>> {
        let (what, object) = split(str::from_utf8(line).map_err(de::Error::custom)?)?;
        let version = match what {
            "ADDED" | "MODIFIED" => self.cache.put(object)?.meta().resource_version.clone(),
            "ERROR" => return serde_json::from_str(object).map(Err),
            _ => {
                let Header { metadata } = serde_json::from_str(object)?;
                if what == "DELETED" {
                    self.cache.remove(&Id::of(&metadata));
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
