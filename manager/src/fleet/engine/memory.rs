//! What one pass over a fleet leaves for the next. Losing it costs requests, and never a wrong result.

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
    /// What the fleet's spec was made from.
    pub spec_inputs: Digest,
    pub changes: Changes,
    /// Whether the workloads were compared with the server's in this term. From then on, whatever gave a pool its
    /// turn was a write of ours, so a stale cache cannot hide it.
    pub is_surveyed: bool,
    pub confirmed: Option<Instant>,
    /// Set while no round has got anywhere. From the second such round on it has a backoff.
    pub fruitless: Option<Option<Retry>>,
    /// The last write to a revision, if the server refused it.
    pub revision_refusal: Option<RevisionRefusal>,
    /// When OpenYurt was last seen to write.
    pub openyurt_wrote: Option<Timestamp>,
    pub reported: Reported,
    /// `None` while no pool is slow to come up.
    pub diagnosis: Option<Diagnosis>,
    /// As it was last cached. `None` if the owner names none.
    pub policy: Option<Result<Arc<RolloutPolicy>, String>>,
    /// If a pass finds this set, the last one was cancelled or panicked.
    pub is_in_use: bool,
}

impl Memory {
    /// A round counts as fruitless until a write of its own is answered.
    pub fn count_round(&mut self) {
        self.fruitless = Some(self.fruitless.map(|earlier| Retry::quick(earlier, Instant::now())));
    }
}

/// What the fleet has yet to be told.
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

    /// The keys, in one namespace or in all, of those fleets for which `note` says that a change concerns them.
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
