//! Which daemons a change concerns.

use kube::ResourceExt;
use kube::api::ObjectMeta;
use troupe_actors::{Event, Key, Reader};

use super::desired::{self, selects};
use super::openyurt::Webhooks;
use super::template::selector;
use super::view::{Revision, Workload};
use crate::api::{NodePool, YurtAppDaemon, YurtAppOverrider};

type Daemons = Reader<YurtAppDaemon>;
type Keys = Vec<Key<YurtAppDaemon>>;

/// Those that gain or lose the pool, or keep it with other taints.
pub fn for_pool(event: &Event<NodePool>, daemons: &Daemons) -> Keys {
    let (old, new) = before_and_after(event);
    let same_taints = old.map(desired::taints) == new.map(desired::taints);
    if same_taints && old.map(NodePool::labels) == new.map(NodePool::labels) {
        return Keys::new();
    }
    let concerned = daemons.list().into_iter().flatten().filter(|daemon| {
        selector::parse("", daemon.spec.nodepool_selector.as_ref()).is_ok_and(|selector| {
            let [had, has] = [old, new].map(|pool| pool.is_some_and(|pool| desired::selects_pool(&selector, pool)));
            had != has || (has && !same_taints)
        })
    });
    concerned.map(|daemon| Key::of(&*daemon)).collect()
}

pub fn for_overrider(event: &Event<YurtAppOverrider>, _: &Daemons) -> Keys {
    let subject = |overrider: &YurtAppOverrider| {
        Some(Key::new(overrider.metadata.namespace.as_deref(), desired::subject(overrider)?))
    };
    event.objects().filter_map(|overrider| subject(overrider)).collect()
}

/// Beyond its owner.
pub fn for_workload<K: AsRef<Workload>>(event: &Event<K>, daemons: &Daemons) -> Keys {
    let (old, new) = before_and_after(event);
    let (old, new) = (old.map(K::as_ref), new.map(K::as_ref));
    if old.is_some_and(|w| w.runs_openyurt) != new.is_some_and(|w| w.runs_openyurt) {
        return all(daemons);
    }
    new.map(|workload| adopters(&workload.metadata, daemons)).unwrap_or_default()
}

/// Beyond its owner.
pub fn for_revision(event: &Event<Revision>, daemons: &Daemons) -> Keys {
    let (_, new) = before_and_after(event);
    new.map(|revision| adopters(&revision.metadata, daemons)).unwrap_or_default()
}

pub fn for_webhooks(event: &Event<Webhooks>, daemons: &Daemons) -> Keys {
    match event.objects().any(|webhooks| webhooks.complaint().is_some()) {
        true => all(daemons),
        false => Keys::new(),
    }
}

fn adopters(object: &ObjectMeta, daemons: &Daemons) -> Keys {
    let (Some(namespace), Some(_)) = (&object.namespace, &object.labels) else {
        return Keys::new();
    };
    let near = daemons.list_in(namespace).into_iter().flatten();
    near.filter(|daemon| desired::workload_selector(daemon).is_ok_and(|selector| selects(&selector, object)))
        .map(|daemon| Key::of(&*daemon))
        .collect()
}

fn all(daemons: &Daemons) -> Keys {
    daemons.list().iter().flatten().map(|daemon| Key::of(&**daemon)).collect()
}

fn before_and_after<K>(event: &Event<K>) -> (Option<&K>, Option<&K>) {
    match event {
        Event::Added(new) => (None, Some(new)),
        Event::Updated { old, new } => (Some(old), Some(new)),
        Event::Deleted(old) => (Some(old), None),
    }
}
