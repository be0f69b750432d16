//! A controller's place in the manager: all that stays the same when its actor is restarted.

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use super::{
    ControllerSpec, Declarations, Inputs,
    actor::ControllerActor,
    instance::{Instance, Kept},
};
use crate::{
    client::Endpoint,
    cluster::Clusters,
    election::Leadership,
    informer::{Cache, Subscription},
    mailbox::Inbox,
    telemetry::{ControllerStats, Wiring},
};

pub(crate) struct ControllerEnv {
    pub(super) spec: ControllerSpec,
    pub(super) inputs: Arc<Inputs>,
    /// The caches that `setup` declared at start-up. The informers fill only these.
    pub(crate) caches: Vec<Arc<Cache>>,
    pub(crate) inbox: Arc<Inbox>,
    pub(super) stats: Arc<ControllerStats>,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) clusters: Arc<Clusters>,
    pub(super) leadership: Leadership,
}

impl ControllerEnv {
    /// Subscribes the controller to the caches that it declared.
    pub(crate) fn new(
        spec: ControllerSpec,
        declared: &Declarations,
        inputs: Arc<Inputs>,
        endpoint: Arc<Endpoint>,
        clusters: Arc<Clusters>,
        leadership: Leadership,
    ) -> Self {
        let stats = inputs.telemetry.add_controller(spec.name, declared.workers, wiring(declared));
        let inbox = Arc::new(Inbox::counting(stats.overflows()));
        for source in &declared.sources {
            let (wants_changes, optional) = (source.wakes.get(), source.optional.get());
            source.cache.subscribe(&Subscription { subscriber: inbox.clone(), wants_changes, optional });
        }
        let caches = declared.sources.iter().map(|source| source.cache.clone()).collect();
        Self { spec, inputs, caches, inbox, stats, endpoint, clusters, leadership }
    }

    /// Returns a factory that builds the actor on each restart, with the same mailbox and shared state.
    pub(crate) fn into_factory(self) -> impl FnMut() -> ControllerActor {
        let (env, mailbox, kept) = (Rc::new(self), Rc::default(), Rc::default());
        move || ControllerActor::new(env.clone(), Rc::clone(&mailbox), Rc::clone(&kept))
    }

    /// Runs `setup`. A panic here crashes the actor, and the supervisor restarts it.
    pub(super) fn set_up(&self, kept: &Rc<Kept>) -> Rc<Instance> {
        let instance =
            (self.spec.set_up)(self.inputs.clone(), kept.clone()).unwrap_or_else(|mistake| panic!("{mistake}"));
        let caches = instance.declared.sources.iter().map(|source| Arc::as_ptr(&source.cache));
        assert!(caches.eq(self.caches.iter().map(Arc::as_ptr)), "setup must declare the same caches each time");
        Rc::new(instance)
    }
}

fn wiring(declared: &Declarations) -> Wiring {
    let resources = |wakes| {
        let sources = declared.sources.iter().filter(|source| source.wakes.get() == wakes);
        let resources: BTreeSet<_> = sources.map(|source| source.cache.kind().resource.clone()).collect();
        resources.into_iter().collect()
    };
    let caches = declared.sources.iter().map(|source| (source.cache.stats.clone(), source.optional.get()));
    Wiring { kind: declared.kind.clone(), woken_by: resources(true), reads: resources(false), caches: caches.collect() }
}
