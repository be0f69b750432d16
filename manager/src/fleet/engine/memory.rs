//! State kept between reconciles of a fleet. Losing it costs extra requests, but never causes a wrong result.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use troupe_actors::{Key, View};

use super::diagnose::Diagnosis;
use super::report::Reported;
use crate::api::RolloutPolicy;
use crate::fleet::digest::Digest;
use crate::fleet::plan::{Fleet, Retry};
use crate::fleet::template::Kind;

#[derive(Default)]
pub struct Memory {
    /// `None` while the owner is blocked.
    pub fleet: Option<Fleet>,
    /// The digest of the inputs that the fleet's spec was built from.
    pub spec_inputs: Digest,
    pub changes: Changes,
    /// Whether the cached workloads were checked against the API server in this leadership term. After that, only our
    /// own writes give a pool its turn, so a stale cache cannot hide one.
    pub is_surveyed: bool,
    pub confirmed: Option<Instant>,
    /// Set while rounds make no progress. From the second such round on, it holds a backoff.
    pub fruitless: Option<Option<Retry>>,
    /// The last write to a revision, if the server refused it.
    pub revision_refusal: Option<RevisionRefusal>,
    /// When OpenYurt was last seen to write.
    pub openyurt_wrote: Option<Timestamp>,
    pub reported: Reported,
    /// `None` while no pool is slow to come up.
    pub diagnosis: Option<Diagnosis>,
    /// The cached RolloutPolicy, or why it is unavailable. `None` if the owner names none.
    pub policy: Option<Result<Arc<RolloutPolicy>, String>>,
    /// Set during a pass. If a new pass finds it set, the previous one was cancelled or panicked.
    pub is_in_use: bool,
}

impl Memory {
    /// Counts a round as fruitless. The first answer to one of its writes clears that.
    pub fn count_round(&mut self) {
        self.fruitless = Some(self.fruitless.map(|earlier| Retry::quick(earlier, Instant::now())));
    }
}

/// Changes from watch events that have not been applied to the fleet yet.
#[derive(Default)]
pub struct Changes {
    pub has_missed_some: bool,
    pub pools: BTreeSet<String>,
    /// By pool, kind and name.
    pub workloads: BTreeSet<(String, Kind, String)>,
}

pub struct RevisionRefusal {
    /// The fleet's revision at the time.
    pub revision: String,
    pub message: String,
    pub retry: Retry,
}

pub struct Memories<O>(RefCell<BTreeMap<Key<O>, Rc<RefCell<Memory>>>>);

impl<O> Default for Memories<O> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<O: View> Memories<O> {
    pub fn begin(&self, key: &Key<O>) -> Rc<RefCell<Memory>> {
        let memory = self.0.borrow_mut().entry(key.clone()).or_default().clone();
        if std::mem::replace(&mut memory.borrow_mut().is_in_use, true) {
            memory.replace(Memory { is_in_use: true, ..Memory::default() });
        }
        memory
    }

    /// Calls `note` for each fleet in one namespace, or in all. Returns the keys for which it returned true.
    pub fn note(&self, namespace: Option<&str>, note: impl Fn(&Fleet, &mut Changes) -> bool) -> Vec<Key<O>> {
        let all = self.0.borrow();
        let near = all.range(Key::new(namespace, "")..);
        let near = near.take_while(|(key, _)| namespace.is_none() || key.namespace() == namespace);
        let concerned = near.filter(|(_, memory)| {
            let Memory { fleet, changes, .. } = &mut *memory.borrow_mut();
            fleet.as_ref().is_some_and(|fleet| note(fleet, changes))
        });
        concerned.map(|(key, _)| key.clone()).collect()
    }

    pub fn reload_all(&self) {
        self.0.borrow().values().for_each(|memory| memory.borrow_mut().changes.has_missed_some = true);
    }

    pub fn forget(&self, key: &Key<O>) {
        self.0.borrow_mut().remove(key);
    }

    pub fn forget_all(&self) -> Vec<Key<O>> {
        self.0.take().into_keys().collect()
    }
}
