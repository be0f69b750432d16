//! The latest status of each actor, and the snapshot that is built from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use super::{
    CacheStats, ControllerStats, Ending, RuntimeEvent, Telemetry, WebhookStats, brief,
    metrics::Metrics,
    now,
    snapshot::{
        Actor, Controller, ControllerState, Election, Incident, Informer, KeyState, Snapshot, Trouble, qualified,
    },
};

/// However many keys are in trouble, a snapshot shows this many.
const KEYS_SHOWN: usize = 200;

/// What a controller declared, as far as the snapshot shows it.
pub(crate) struct Wiring {
    pub(crate) kind: String,
    pub(crate) woken_by: Vec<String>,
    pub(crate) reads: Vec<String>,
    /// Each cache, and whether the controller can do without its kind.
    pub(crate) caches: Vec<(Arc<CacheStats>, bool)>,
}

/// What the snapshot says of the program itself.
#[derive(Default)]
pub(crate) struct ProgramInfo {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) elects: bool,
    pub(crate) trace_url: Option<String>,
}

#[derive(Clone)]
pub(super) struct StatusRegistry {
    started: i64,
    pub(super) controllers: Vec<(Arc<ControllerStats>, Arc<Wiring>)>,
    actors: BTreeMap<String, Actor>,
    reconcile_panics: BTreeMap<String, Incident>,
    pub(super) caches: Vec<Weak<CacheStats>>,
    election: Option<Election>,
    pub(super) webhooks: Option<Arc<WebhookStats>>,
}

impl Default for StatusRegistry {
    fn default() -> Self {
        Self {
            started: now(),
            controllers: Vec::new(),
            actors: BTreeMap::new(),
            reconcile_panics: BTreeMap::new(),
            caches: Vec::new(),
            election: None,
            webhooks: None,
        }
    }
}

impl StatusRegistry {
    pub(super) fn record(&mut self, event: RuntimeEvent<'_>, metrics: &Metrics) {
        let incident = |message: &str| Incident { at: now(), message: brief(message.to_owned()) };
        match event {
            RuntimeEvent::Started { actor } => self.update(actor, metrics, |actor| actor.running = true),
            RuntimeEvent::Crashed { actor, cause, .. } => {
                self.update(actor, metrics, |actor| {
                    (actor.running, actor.last_crash) = (false, Some(incident(cause)));
                    actor.last_panic.clone_from(&actor.last_crash);
                });
            }
            RuntimeEvent::Restarted { actor } => {
                self.update(actor, metrics, |actor| (actor.running, actor.restarts) = (true, actor.restarts + 1));
            }
            RuntimeEvent::Degraded { actor } => self.update(actor, metrics, |actor| actor.degraded = true),
            RuntimeEvent::Recovered { actor } => self.update(actor, metrics, |actor| actor.degraded = false),
            RuntimeEvent::Reconciled { controller, ending: Ending::Panicked(panic), .. } => {
                self.update(controller, metrics, |actor| actor.last_panic = Some(incident(panic)));
                self.reconcile_panics.insert(controller.to_owned(), incident(panic));
            }
            RuntimeEvent::StandingBy { identity, lease } => {
                let election = self.election.get_or_insert_default();
                (election.identity, election.lease) = (identity.to_owned(), lease.as_str().to_owned());
                self.set_leading(false, metrics);
            }
            RuntimeEvent::Leading { .. } => self.set_leading(true, metrics),
            RuntimeEvent::StoppedLeading { .. } => self.set_leading(false, metrics),
            RuntimeEvent::NewHolder { holder } => {
                self.election.get_or_insert_default().holder = holder.map(|holder| brief(holder.to_owned()));
            }
            RuntimeEvent::LeaseFailed { error, .. } => {
                let earlier = &mut self.election.get_or_insert_default().error;
                *earlier =
                    Some(Incident { at: earlier.as_ref().map_or_else(now, |first| first.at), ..incident(error) });
            }
            RuntimeEvent::LeaseReached => self.election.get_or_insert_default().error = None,
            RuntimeEvent::RenewalInDoubt => metrics.slow_renewals.with_label_values(&[self.lease_name()]).inc(),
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

    fn election(&self) -> Election {
        let mut election = Election { actor: self.actor("elector"), ..self.election.clone().unwrap_or_default() };
        // While the Lease is unreachable, the last holder that was seen may have stepped down long ago.
        election.holder.take_if(|_| election.error.is_some() && !election.leading);
        election
    }

    fn controller(&self, stats: &ControllerStats, wiring: &Wiring, leading: bool) -> Controller {
        let awaited = wiring.caches.iter().find(|(cache, optional)| !cache.figures.lock().state.is_usable(*optional));
        let waiting_for = awaited.map(|(cache, _)| cache.resource.clone());
        let state = stats.state.lock();
        let watches = state.watches.iter().map(|cache| qualified(&cache.resource, cache.cluster.as_deref()));
        let woken_by: BTreeSet<_> = watches.chain(wiring.woken_by.iter().cloned()).collect();
        Controller {
            name: stats.name.to_owned(),
            kind: wiring.kind.clone(),
            actor: self.actor(stats.name),
            state: match (leading, &waiting_for) {
                (false, _) => ControllerState::Standby,
                (true, Some(_)) => ControllerState::Waiting,
                (true, None) => ControllerState::Working,
            },
            waiting_for,
            woken_by: woken_by.into_iter().collect(),
            reads: wiring.reads.clone(),
            workers: stats.workers,
            running: state.running.len(),
            fresh: state.load.fresh,
            backlog: state.load.backlog,
            delayed: state.load.delayed,
            reconciles: stats.meters.reconcile_time.get_sample_count(),
            errors: stats.meters.errors.get(),
            overflows: stats.meters.overflows.get(),
            last_reconcile_panic: self.reconcile_panics.get(stats.name).cloned(),
            history: state.history.iter().cloned().collect(),
        }
    }

    fn informers(&self) -> Vec<Informer> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for cache in self.caches.iter().filter_map(Weak::upgrade) {
            let place = (cache.cluster.as_deref().map(str::to_owned), cache.resource.clone());
            groups.entry(place).or_default().push(cache.figures.lock().clone());
        }
        let informers = groups.into_iter().map(|((cluster, resource), caches)| {
            let actors: BTreeSet<_> = caches.iter().flat_map(|cache| &cache.actors).collect();
            Informer {
                resource,
                cluster,
                state: caches.iter().map(|cache| cache.state).max().unwrap_or_default(),
                objects: caches.iter().map(|cache| cache.objects.unsigned_abs()).sum(),
                unreadable: caches.iter().map(|cache| cache.unreadable.unsigned_abs()).sum(),
                events: caches.iter().map(|cache| cache.events).sum(),
                relists: caches.iter().map(|cache| cache.relists).sum(),
                last_error: caches.iter().filter_map(|cache| cache.last_error.clone()).max_by_key(|error| error.at),
                actors: actors.into_iter().map(|name| self.actor(name)).collect(),
            }
        });
        informers.collect()
    }

    /// The first keys that match, how many match, and how many there are.
    fn keys(&self, words: &[&str]) -> (Vec<KeyState>, usize, usize) {
        let (mut shown, mut matching, mut total) = (Vec::new(), 0, 0);
        for (stats, _) in &self.controllers {
            let state = stats.state.lock();
            let mut found: Vec<_> =
                state.notes.iter().filter(|(id, note)| note.matches(stats.name, id, words)).collect();
            (matching, total) = (matching + found.len(), total + state.notes.len());
            found.sort_by_key(|(_, note)| note.trouble);
            shown.extend(found.iter().take(KEYS_SHOWN).map(|(id, note)| note.state(stats.name, id)).enumerate());
        }
        // Controllers take turns, so that one with thousands of failing keys hides no other's few.
        shown.sort_by_key(|(rank, key)| (key.state > Trouble::Terminal, *rank));
        let mut shown: Vec<_> = shown.into_iter().take(KEYS_SHOWN).map(|(_, key)| key).collect();
        shown.sort_by(|a, b| (a.state, &a.controller, &a.key).cmp(&(b.state, &b.controller, &b.key)));
        (shown, matching, total)
    }
}

impl Telemetry {
    /// `search` narrows the keys to those that have each of its words in their controller, name, state or message.
    pub(crate) fn snapshot(&self, program: &ProgramInfo, search: &str) -> Snapshot {
        // A copy, so that the elector never waits for the search.
        let registry = self.0.registry.lock().clone();
        let election = program.elects.then(|| registry.election());
        let leading = election.as_ref().is_none_or(|election| election.leading);
        let (keys, keys_matching, keys_total) =
            registry.keys(&search.to_lowercase().split_whitespace().collect::<Vec<_>>());
        Snapshot {
            program: program.name.clone(),
            version: program.version.clone(),
            now: now(),
            started: registry.started,
            election,
            trace_url: program.trace_url.clone(),
            informers: registry.informers(),
            controllers: registry
                .controllers
                .iter()
                .map(|(stats, wiring)| registry.controller(stats, wiring, leading))
                .collect(),
            webhooks: registry.webhooks.as_ref().map(|stats| stats.snapshot(|name| registry.actor(name))),
            keys,
            keys_matching,
            keys_total,
        }
    }
}
