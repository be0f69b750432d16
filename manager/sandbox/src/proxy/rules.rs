//! The faults in force.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::request::{Match, Request};
use crate::wait::eventually;

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The request is forwarded after this delay.
    Delay(Duration),
    /// The request is never forwarded and never answered.
    Hang,
    /// The request is forwarded when the rule is lifted, if its client is still waiting.
    Hold,
    /// The server applies the request at once, but the reply is held until the rule is lifted.
    HoldReply,
    /// The server applies the request, and the connection is cut before the reply.
    LoseReply,
    /// The connection is cut, and the server sees nothing.
    Cut,
    /// The proxy answers with this HTTP status, and the server sees nothing.
    Status(u16),
    /// The proxy answers with this HTTP status and a plain-text page, and the server sees nothing.
    #[doc(hidden)]
    Page(u16),
    /// The reply's head is held back until its body begins, as a buffering proxy does.
    #[doc(hidden)]
    HoldHead,
    /// The reply is cut once it has been silent for this long, as a load balancer does.
    #[doc(hidden)]
    CutWhenIdle(Duration),
    /// The reply's body flows at this many bytes a second.
    #[doc(hidden)]
    Trickle(usize),
    /// A watch is told that its resource version is too old, as by a real server: 200, then a 410 event.
    Expire,
    /// The reply's body stops, with the connection open, until the rule is lifted. This also
    /// strikes watches that are already open, and ignores `skip` and `times`.
    Stall,
    /// Nothing moves in either direction: replies [stall](Self::Stall), and new requests hang, to be
    /// cut when the rule is lifted.
    Partition,
}

impl Fault {
    pub(super) fn strikes_the_reply(self) -> bool {
        matches!(self, Self::HoldReply | Self::LoseReply)
    }
}

pub(super) struct Entry {
    wanted: Match,
    pub(super) fault: Fault,
    seen: Mutex<usize>,
    struck: Mutex<Vec<Request>>,
}

impl Entry {
    fn claims(&self, request: &Request) -> bool {
        if self.fault == Fault::Stall || !self.wanted.covers(request) {
            return false;
        }
        let mut seen = self.seen.lock();
        *seen += 1;
        *seen > self.wanted.skip && *seen - self.wanted.skip <= self.wanted.times
    }

    pub(super) fn record(&self, request: &Request) {
        self.struck.lock().push(request.clone());
    }
}

#[derive(Default)]
struct State {
    entries: Vec<Arc<Entry>>,
    cuts: Vec<Match>,
}

/// Shared by the test, which changes it, and the connections, which wait on it.
#[derive(Clone, Default)]
pub(super) struct Rules(watch::Sender<State>);

impl Rules {
    pub(super) fn add(&self, wanted: Match, fault: Fault) -> FaultRule {
        let entry = Arc::new(Entry { wanted, fault, seen: Mutex::new(0), struck: Mutex::default() });
        self.0.send_modify(|state| state.entries.push(entry.clone()));
        FaultRule { rules: self.clone(), entry }
    }

    pub(super) fn cut(&self, wanted: Match) {
        self.0.send_modify(|state| state.cuts.push(wanted));
    }

    /// The oldest rule that strikes a new request.
    pub(super) fn claim(&self, request: &Request) -> Option<Arc<Entry>> {
        self.0.borrow().entries.iter().find(|entry| entry.claims(request)).cloned()
    }

    pub(super) async fn until_lifted(&self, entry: &Arc<Entry>) {
        self.until(|state| !state.entries.iter().any(|other| Arc::ptr_eq(other, entry))).await;
    }

    pub(super) async fn until_flowing(&self, request: &Request) {
        let stalls =
            |entry: &Arc<Entry>| matches!(entry.fault, Fault::Stall | Fault::Partition) && entry.wanted.covers(request);
        self.until(|state| !state.entries.iter().any(stalls)).await;
    }

    pub(super) async fn until_cut(&self, request: &Request) {
        self.until(|state| state.cuts.iter().any(|wanted| wanted.covers(request))).await;
    }

    async fn until(&self, test: impl FnMut(&State) -> bool) {
        self.0.subscribe().wait_for(test).await.expect("we hold the sender");
    }
}

/// A fault in force until this is dropped.
#[must_use = "dropping a rule lifts it"]
pub struct FaultRule {
    rules: Rules,
    entry: Arc<Entry>,
}

impl FaultRule {
    /// The new requests that the fault was applied to. If the reply is held or lost, a request counts once the server
    /// has answered it.
    pub fn hits(&self) -> Vec<Request> {
        self.entry.struck.lock().clone()
    }

    /// Waits for the `count`-th [hit](Self::hits), counting from 1, and returns it. It panics as
    /// [`eventually`] does.
    pub async fn wait_for_hit(&self, count: usize) -> Request {
        eventually(&format!("{count} requests to meet {:?}", self.entry.fault), async || {
            let hits = self.hits();
            hits.get(count.saturating_sub(1)).cloned().with_context(|| format!("{} did", hits.len()))
        })
        .await
    }

    /// Ends the fault, and releases what it holds.
    pub fn lift(self) {}
}

impl Drop for FaultRule {
    fn drop(&mut self) {
        self.rules.0.send_modify(|state| state.entries.retain(|other| !Arc::ptr_eq(other, &self.entry)));
    }
}
