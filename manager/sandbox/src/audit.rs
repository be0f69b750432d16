//! Reads the API server's audit log.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

use crate::error::{Error, Result, cannot};
use crate::https::Https;
use crate::wait::PATIENCE;

/// One request, as the API server recorded it. Fields that do not apply are empty.
#[derive(Clone)]
#[non_exhaustive]
pub struct AuditEvent {
    /// Who sent it.
    pub user: String,
    /// Its `User-Agent`.
    pub agent: String,
    /// The RBAC verb: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`.
    pub verb: String,
    /// The resource's plural name, such as `deployments`.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The request body.
    pub body: Value,
    /// The HTTP status of the response.
    pub code: u16,
    /// When it arrived.
    pub received: Timestamp,
    /// When it was answered.
    pub answered: Timestamp,
}

impl AuditEvent {
    fn parse(line: &str) -> Option<Arc<Self>> {
        let mut event: Value = serde_json::from_str(line).ok()?;
        let body = event["requestObject"].take();
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let code = event["responseStatus"]["code"].as_u64().unwrap_or_default();
        // A watch is recorded when it opens, and again when it ends.
        if event["verb"] == "watch" && event["stage"] != "ResponseStarted" {
            return None;
        }
        Some(Arc::new(Self {
            user: text("/user/username"),
            agent: text("/userAgent"),
            verb: text("/verb"),
            resource: text("/objectRef/resource"),
            subresource: text("/objectRef/subresource"),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            body,
            code: code.try_into().ok()?,
            received: text("/requestReceivedTimestamp").parse().ok()?,
            answered: text("/stageTimestamp").parse().ok()?,
        }))
    }

    /// Whether the request is a write, successful or not. A dry run does not count.
    pub fn is_write(&self) -> bool {
        is_write(&self.verb) && !self.uri.contains("dryRun=")
    }

    /// Whether the answer was 2xx.
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether it concerns a Lease, or is an Event about one.
    #[doc(hidden)]
    pub fn is_election(&self) -> bool {
        self.resource == "leases"
            || (self.resource == "events"
                && ["involvedObject", "regarding"].iter().any(|key| self.body[key]["kind"] == "Lease"))
    }
}

pub(crate) fn is_write(verb: &str) -> bool {
    matches!(verb, "create" | "update" | "patch" | "delete" | "deletecollection")
}

impl fmt::Debug for AuditEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { received, user, verb, uri, name, code, .. } = self;
        write!(formatter, "{received:.3} {user} {verb} {uri} ({name}) {code}")
    }
}

/// Requests in the order of their arrival: a slice, with filters. From [`Sandbox::audit`](crate::Sandbox::audit).
#[derive(Clone)]
#[must_use]
pub struct Audit(Vec<Arc<AuditEvent>>);

impl Audit {
    /// The requests for which `test` returns true.
    pub fn filter(&self, test: impl Fn(&AuditEvent) -> bool) -> Self {
        Self(self.0.iter().filter(|event| test(event)).cloned().collect())
    }

    /// The requests of one user.
    pub fn by(&self, user: &str) -> Self {
        self.filter(|event| event.user == user)
    }

    /// The requests with one verb.
    pub fn verb(&self, verb: &str) -> Self {
        self.filter(|event| event.verb == verb)
    }

    /// The requests on one resource, including its subresources.
    pub fn resource(&self, resource: &str) -> Self {
        self.filter(|event| event.resource == resource)
    }

    /// The writes, including rejected ones. Leader election (Leases and their Events) is left out.
    pub fn writes(&self) -> Self {
        self.filter(|event| event.is_write() && !event.is_election())
    }

    /// The requests that got a 2xx response.
    pub fn succeeded(&self) -> Self {
        self.filter(AuditEvent::succeeded)
    }

    /// The requests that arrived at this time or later. The API server uses this machine's clock.
    pub fn since(&self, time: Timestamp) -> Self {
        self.filter(|event| event.received >= time)
    }

    /// The [writes](Self::writes) that one of these users made while not the leader: before claiming a Lease, after
    /// another of them claimed it, or after releasing it.
    #[doc(hidden)]
    pub fn out_of_turn(&self, users: &[&str]) -> Self {
        let mut holder = None;
        let mut strays = Vec::new();
        for event in self.iter().filter(|event| event.is_write() && users.contains(&event.user.as_str())) {
            if event.resource == "leases" && event.succeeded() {
                let is_claim = event.body["spec"]["holderIdentity"].as_str().is_some_and(|name| !name.is_empty());
                holder = is_claim.then_some(&event.user);
            } else if !event.is_election() && holder != Some(&event.user) {
                strays.push(event.clone());
            }
        }
        Self(strays)
    }

    /// The time on the API server's clock, for [`since`](Self::since).
    #[doc(hidden)]
    pub fn now() -> Timestamp {
        Timestamp::now()
    }
}

impl Deref for Audit {
    type Target = [Arc<AuditEvent>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|event| write!(formatter, "\n  {event:?}"))
    }
}

/// The file, whose lines are each parsed once.
pub(crate) struct AuditLog {
    path: PathBuf,
    /// How many bytes have been parsed, and what they held.
    parsed: Mutex<(u64, Vec<Arc<AuditEvent>>)>,
}

impl AuditLog {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, parsed: Mutex::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) async fn read(&self, client: &Https, server: &str) -> Result<Audit> {
        // A response can reach its client before it is logged, so send a marker request and wait for that to appear.
        let sentinel = format!("/version?sentinel={:x}", fastrand::u64(..));
        let (url, began) = (format!("{server}{sentinel}"), Instant::now());
        while let Err(error) = client.get(&url).await {
            if began.elapsed() > PATIENCE {
                return Err(error);
            }
            sleep(Duration::from_millis(100)).await;
        }
        while began.elapsed() <= PATIENCE {
            let mut events = self.catch_up().map_err(cannot("read", &self.path))?;
            if events.iter().rev().any(|event| event.uri == sentinel) {
                events.sort_by_key(|event| event.received);
                return Ok(Audit(events));
            }
            sleep(Duration::from_millis(10)).await;
        }
        Err(Error::Request { url, reason: format!("the audit log does not show it after {PATIENCE:?}") })
    }

    fn catch_up(&self) -> io::Result<Vec<Arc<AuditEvent>>> {
        let (offset, events) = &mut *self.parsed.lock();
        let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(*offset))?;
        file.read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        *offset += bytes.len() as u64;
        events.extend(String::from_utf8_lossy(&bytes).lines().filter_map(AuditEvent::parse));
        Ok(events.clone())
    }
}
