//! A controller's place in the manager: all that stays the same when its actor is restarted.

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use super::{
    Declarations, Inputs, Role,
    actor::ControllerActor,
    instance::{Instance, Kept},
};
use crate::{
    client::Endpoint,
    elector::Leadership,
    informer::{Cache, Subscription},
    mailbox::Inbox,
    monitor::{Ledger, Wiring},
};

pub(crate) struct Post {
    pub(super) role: Role,
    pub(super) inputs: Arc<Inputs>,
    /// What `setup` asked for at start-up, which is what the informers feed.
    pub(super) caches: Vec<Arc<Cache>>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) leadership: Leadership,
}

impl Post {
    /// Subscribes the controller to the caches that it declared.
    pub(crate) fn new(
        role: Role,
        declared: &Declarations,
        inputs: Arc<Inputs>,
        endpoint: Arc<Endpoint>,
        leadership: Leadership,
    ) -> Self {
        let ledger = inputs.monitor.open_ledger(role.name, declared.workers, wiring(declared));
        let inbox = Arc::new(Inbox::counting(ledger.overflows()));
        for source in &declared.sources {
            let (wants_changes, optional) = (source.wakes.get(), source.optional.get());
            source.cache.subscribe(Subscription { inbox: inbox.clone(), wants_changes, optional });
        }
        let caches = declared.sources.iter().map(|source| source.cache.clone()).collect();
        Self { role, inputs, caches, inbox, ledger, endpoint, leadership }
    }

    /// Gives a way to build the actor again and again, around the same mailbox and shared state.
    pub(crate) fn into_factory(self) -> impl FnMut() -> ControllerActor {
        let (post, mailbox, kept) = (Rc::new(self), Rc::default(), Rc::default());
        move || ControllerActor::new(post.clone(), Rc::clone(&mailbox), Rc::clone(&kept))
    }

    /// A panic here is the actor's crash, and the supervisor's to deal with.
    pub(super) fn set_up(&self, kept: &Rc<Kept>) -> Rc<Instance> {
        let instance =
            (self.role.set_up)(self.inputs.clone(), kept.clone()).unwrap_or_else(|mistake| panic!("{mistake}"));
        let caches = instance.declared.sources.iter().map(|source| Arc::as_ptr(&source.cache));
        assert!(caches.eq(self.caches.iter().map(Arc::as_ptr)), "setup must declare the same sources each time");
        Rc::new(instance)
    }
}

fn wiring(declared: &Declarations) -> Wiring {
    let resources = |wakes| {
        let sources = declared.sources.iter().filter(|source| source.wakes.get() == wakes);
        let resources: BTreeSet<_> = sources.map(|source| source.cache.kind.resource.clone()).collect();
        resources.into_iter().collect()
    };
    let caches = declared.sources.iter().map(|source| (Arc::downgrade(&source.cache), source.optional.get()));
    Wiring { kind: declared.kind.clone(), woken_by: resources(true), reads: resources(false), caches: caches.collect() }
}
