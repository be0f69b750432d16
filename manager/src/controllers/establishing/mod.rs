//! The Establishing controller: marks a CRD as Established once every API server can serve it.
//!
//! The API server has such a controller too, and the first writer wins. The built-in one forgets pending CRDs for 5
//! minutes when it restarts, and in HA mode waits a fixed 5 s without checking the other servers.

mod plan;
mod servers;
mod view;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tracing::{info, warn};
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::{Context, Controller, Error, Key, Next, RawClient, Rule, Setup, StatusWriter};

use servers::{ApiServer, Doubt};
use view::CrdView;

static DELAY: Setting<Duration> = Setting::new(
    "establishing-delay",
    "5s",
    "How long to wait after a CRD's names are accepted before establishing it, so that every API server has seen it",
);
static API_SERVERS: Setting<Vec<ApiServer>> = Setting::new(
    "establishing-api-servers",
    "",
    "Instead of waiting, ask these API servers, and establish a CRD as soon as all of them have it",
);

/// A server may be behind for this long before it is reported.
const USUAL_LAG: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Establishing {
    delay: Duration,
    api_servers: Vec<ApiServer>,
    client: RawClient,
    status: StatusWriter<CrdView>,
    waits: Rc<RefCell<HashMap<Key<CrdView>, Wait>>>,
}

/// One CRD's time as pending, as this process saw it.
struct Wait {
    /// The UID and the transition time of NamesAccepted. If either changes, the wait starts again.
    of: (Option<String>, Option<Timestamp>),
    since: Instant,
    warned: Option<Instant>,
}

impl Controller for Establishing {
    type Object = CrdView;
    const NAME: &str = "establishing";
    const SETTINGS: &[&dyn AnySetting] = &[&DELAY, &API_SERVERS];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.workers(1);
        Self {
            delay: s.setting(&DELAY),
            api_servers: s.setting(&API_SERVERS),
            client: s.client(&[Rule::cluster_wide("apiextensions.k8s.io", "customresourcedefinitions", &["get"])]),
            status: s.status(),
            waits: s.shared(),
        }
    }

    async fn reconcile(&self, crd: Arc<CrdView>, cx: &Context) -> Result<Next, Error> {
        if !plan::is_pending(&crd) {
            self.waits.borrow_mut().remove(&Key::of(&crd));
            return Ok(Next::Done);
        }
        let watched = self.with_wait(&crd, |wait| wait.since.elapsed());
        if !self.all_servers_serve(&crd, watched, cx).await {
            let pause = (watched / 4).clamp(Duration::from_millis(20), Duration::from_secs(2));
            return Ok(Next::After(pause));
        }
        let server_time = servers::time(self.client.get(cx)).await;
        let remaining = plan::remaining(&crd, self.delay, watched, server_time);
        if self.api_servers.is_empty() && !remaining.is_zero() {
            return Ok(Next::After(remaining));
        }
        // Use the server's clock: it delays creates of custom resources while this timestamp is recent by that clock.
        let conditions = plan::established(&crd, server_time.unwrap_or_else(Timestamp::now));
        // A conflict must be retried: a change outside the view brings no event.
        let status = json!({ "conditions": conditions });
        self.status.patch(cx, &crd.metadata, status).await?;
        info!(crd = crd.name_any(), "established a CRD");
        Ok(Next::Done)
    }

    async fn gone(&self, key: &Key<CrdView>, _: &Context) -> Result<(), Error> {
        self.waits.borrow_mut().remove(key);
        Ok(())
    }
}

impl Establishing {
    /// Asks the listed servers, if any, and reports those that hold the CRD up.
    async fn all_servers_serve(&self, crd: &CrdView, watched: Duration, cx: &Context) -> bool {
        let ask = async |server: &ApiServer| {
            let answer = servers::serves(self.client.at(cx, &server.0), crd).await;
            answer.err().map(|doubt| (server.to_string(), doubt))
        };
        let answers = join_all(self.api_servers.iter().map(ask)).await;
        let doubts: Vec<_> = answers.into_iter().flatten().collect();
        let is_unusual = |doubt: &Doubt| !matches!(doubt, Doubt::Behind) || watched >= USUAL_LAG;
        if doubts.iter().any(|(_, doubt)| is_unusual(doubt)) && self.with_wait(crd, Wait::take_warning) {
            for (server, doubt) in &doubts {
                warn!(crd = crd.name_any(), server, reason = doubt.to_string(), "a CRD is waiting for an API server");
            }
        }
        doubts.is_empty()
    }

    fn with_wait<T>(&self, crd: &CrdView, then: impl FnOnce(&mut Wait) -> T) -> T {
        let of = (crd.uid(), plan::accepted_at(crd));
        let new = || Wait { of: of.clone(), since: Instant::now(), warned: None };
        let mut waits = self.waits.borrow_mut();
        let wait = waits.entry(Key::of(crd)).or_insert_with(new);
        if wait.of != of {
            *wait = new();
        }
        then(wait)
    }
}

impl Wait {
    /// Whether a warning is due. It then counts as given.
    fn take_warning(&mut self) -> bool {
        let is_due = self.warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL);
        if is_due {
            self.warned = Some(Instant::now());
        }
        is_due
    }
}
