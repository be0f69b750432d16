//! The latest word on each actor, and the snapshot that is made from it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use super::{
    Ending, Happening, Ledger, Monitor, brief,
    metrics::Metrics,
    now,
    snapshot::{
        Actor, Controller, ControllerState, Election, Incident, Informer, InformerState, KeyState, Snapshot, Trouble,
    },
};
use crate::{
    controller::Inputs,
    informer::{Cache, Phase},
};

/// However many keys are in trouble, a snapshot shows this many.
const KEYS_SHOWN: usize = 200;

/// What a controller declared, as far as the snapshot shows it.
pub(crate) struct Wiring {
    pub(crate) kind: String,
    pub(crate) woken_by: Vec<String>,
    pub(crate) reads: Vec<String>,
    /// Each cache, and whether the controller can do without its kind.
    pub(crate) caches: Vec<(Weak<Cache>, bool)>,
}

#[derive(Clone)]
pub(super) struct Board {
    started: i64,
    pub(super) controllers: Vec<(Arc<Ledger>, Arc<Wiring>)>,
    actors: BTreeMap<String, Actor>,
    read_errors: BTreeMap<String, Incident>,
    election: Option<Election>,
}

impl Default for Board {
    fn default() -> Self {
        Self {
            started: now(),
            controllers: Vec::new(),
            actors: BTreeMap::new(),
            read_errors: BTreeMap::new(),
            election: None,
        }
    }
}

/// Informers of different views of one resource go by one name.
pub(crate) fn informer_name(resource: &str, namespace: Option<&str>) -> String {
    let scope = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("informer of {resource}{scope}")
}

impl Board {
    pub(super) fn post(&mut self, happening: Happening<'_>, metrics: &Metrics) {
        let incident = |message: &str| Incident { at: now(), message: brief(message.to_owned()) };
        match happening {
            Happening::Started { actor } => self.update(actor, metrics, |actor| actor.running = true),
            Happening::Crashed { actor, cause, .. } => {
                self.update(actor, metrics, |actor| (actor.running, actor.last_panic) = (false, Some(incident(cause))));
            }
            Happening::Restarted { actor } => {
                self.update(actor, metrics, |actor| (actor.running, actor.restarts) = (true, actor.restarts + 1));
            }
            Happening::Degraded { actor } => self.update(actor, metrics, |actor| actor.degraded = true),
            Happening::Recovered { actor } => self.update(actor, metrics, |actor| actor.degraded = false),
            Happening::Reconciled { controller, ending: Ending::Panicked(panic), .. } => {
                self.update(controller, metrics, |actor| actor.last_panic = Some(incident(panic)));
            }
            Happening::ReadFailed(error) => {
                self.read_errors.insert(error.resource().to_owned(), incident(&error.to_string()));
            }
            Happening::StandingBy { identity, lease } => {
                let election = self.election.get_or_insert_default();
                (election.identity, election.lease) = (identity.to_owned(), lease.as_str().to_owned());
                self.set_leading(false, metrics);
            }
            Happening::Leading { .. } => self.set_leading(true, metrics),
            Happening::StoppedLeading { .. } => self.set_leading(false, metrics),
            Happening::NewHolder { holder } => {
                self.election.get_or_insert_default().holder = holder.map(|holder| brief(holder.to_owned()));
            }
            Happening::RenewalInDoubt => metrics.slow_renewals.with_label_values(&[self.lease_name()]).inc(),
            _ => {}
        }
    }

    fn update(&mut self, name: &str, metrics: &Metrics, change: impl FnOnce(&mut Actor)) {
        let actor =
            self.actors.entry(name.to_owned()).or_insert_with(|| Actor { name: name.to_owned(), ..Actor::default() });
        let restarts = actor.restarts;
        change(actor);
        metrics.restarts.with_label_values(&[name]).inc_by(actor.restarts - restarts);
        metrics.degraded.with_label_values(&[name]).set(actor.degraded.into());
    }

    fn set_leading(&mut self, leading: bool, metrics: &Metrics) {
        let election = self.election.get_or_insert_default();
        (election.leading, election.since) = (leading, now());
        if leading {
            election.holder = Some(election.identity.clone());
        } else {
            election.holder.take_if(|holder| *holder == election.identity);
        }
        metrics.leading.with_label_values(&[self.lease_name()]).set(leading.into());
        metrics.slow_renewals.with_label_values(&[self.lease_name()]);
    }

    fn lease_name(&self) -> &str {
        self.election.as_ref().and_then(|election| election.lease.rsplit('/').next()).unwrap_or_default()
    }

    fn actor(&self, name: &str) -> Actor {
        self.actors.get(name).cloned().unwrap_or_else(|| Actor { name: name.to_owned(), ..Actor::default() })
    }

    fn controller(&self, ledger: &Ledger, wiring: &Wiring, leading: bool) -> Controller {
        let waiting_for = wiring.caches.iter().find_map(|(cache, optional)| {
            cache.upgrade().filter(|cache| !cache.phase().is_usable(*optional)).map(|cache| cache.kind.resource.clone())
        });
        let state = ledger.state.lock();
        Controller {
            name: ledger.name.to_owned(),
            kind: wiring.kind.clone(),
            actor: self.actor(ledger.name),
            state: match (leading, &waiting_for) {
                (false, _) => ControllerState::Standby,
                (true, Some(_)) => ControllerState::Waiting,
                (true, None) => ControllerState::Working,
            },
            waiting_for,
            woken_by: wiring.woken_by.clone(),
            reads: wiring.reads.clone(),
            workers: ledger.workers,
            running: state.running.len(),
            fresh: state.load.fresh,
            backlog: state.load.backlog,
            delayed: state.load.delayed,
            reconciles: ledger.meters.reconcile_time.get_sample_count(),
            errors: ledger.meters.errors.get(),
            overflows: ledger.meters.overflows.get(),
            history: state.history.iter().cloned().collect(),
        }
    }

    fn informer(&self, resource: &str, caches: &[Arc<Cache>], monitor: &Monitor) -> Informer {
        let meters = monitor.cache_meters(resource);
        let namespaces = caches.first().map(|cache| cache.namespaces()).unwrap_or_default();
        Informer {
            resource: resource.to_owned(),
            state: match caches.iter().map(|cache| cache.phase()).max() {
                Some(Phase::Synced) => InformerState::Synced,
                Some(Phase::Absent) => InformerState::Absent,
                Some(Phase::Unsynced) | None => InformerState::Unsynced,
            },
            objects: meters.cached.get().unsigned_abs(),
            unreadable: meters.unreadable.get().unsigned_abs(),
            events: meters.events.get(),
            relists: meters.relists.get(),
            last_error: self.read_errors.get(resource).cloned(),
            actors: namespaces
                .iter()
                .map(|namespace| self.actor(&informer_name(resource, namespace.as_deref())))
                .collect(),
        }
    }

    /// The first keys that match, how many match, and how many there are.
    fn keys(&self, search: &str) -> (Vec<KeyState>, usize, usize) {
        let (mut shown, mut matching, mut total) = (Vec::new(), 0, 0);
        for (ledger, _) in &self.controllers {
            let state = ledger.state.lock();
            let mut found: Vec<_> =
                state.notes.iter().filter(|(id, note)| note.matches(ledger.name, id, search)).collect();
            (matching, total) = (matching + found.len(), total + state.notes.len());
            found.sort_by_key(|(_, note)| note.trouble);
            shown.extend(found.iter().take(KEYS_SHOWN).map(|(id, note)| note.state(ledger.name, id)).enumerate());
        }
        // Controllers take turns, so that one with thousands of failing keys hides no other's few.
        shown.sort_by_key(|(rank, key)| (key.state > Trouble::Terminal, *rank));
        let mut shown: Vec<_> = shown.into_iter().take(KEYS_SHOWN).map(|(_, key)| key).collect();
        shown.sort_by(|a, b| (a.state, &a.controller, &a.key).cmp(&(b.state, &b.controller, &b.key)));
        (shown, matching, total)
    }
}

impl Monitor {
    /// `search` narrows the keys to those that have it in their controller, name, error or what they wait for.
    pub(crate) fn snapshot(&self, inputs: &Inputs, search: &str) -> Snapshot {
        // A copy, so that the elector never waits for the search.
        let board = self.0.board.lock().clone();
        let election = inputs
            .options
            .election
            .as_ref()
            .map(|_| Election { actor: board.actor("elector"), ..board.election.clone().unwrap_or_default() });
        let leading = election.as_ref().is_none_or(|election| election.leading);
        let mut by_resource = BTreeMap::<_, Vec<_>>::new();
        for cache in inputs.caches.all() {
            by_resource.entry(cache.kind.resource.clone()).or_default().push(cache);
        }
        let (keys, keys_matching, keys_total) = board.keys(&search.trim().to_lowercase());
        Snapshot {
            program: inputs.owner.program.clone(),
            version: inputs.owner.version.clone(),
            now: now(),
            started: board.started,
            election,
            trace_url: inputs.options.trace_url.clone(),
            informers: by_resource.iter().map(|(resource, caches)| board.informer(resource, caches, self)).collect(),
            controllers: board
                .controllers
                .iter()
                .map(|(ledger, wiring)| board.controller(ledger, wiring, leading))
                .collect(),
            keys,
            keys_matching,
            keys_total,
        }
    }
}
