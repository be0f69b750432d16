//! Maps watch events to the fleets to reconcile, and records which of their pools changed.

use std::rc::Rc;
use std::sync::Arc;

use kube::ResourceExt;
use troupe_actors::{Controller, Event, Key, Reader, Setup, View};

use super::memory::Memories;
use crate::api::{NodePool, YurtAppOverrider};
use crate::fleet::Flavor;
use crate::fleet::openyurt::Webhooks;
use crate::fleet::owner::Owner;
use crate::fleet::spec;
use crate::fleet::view::{Deployments, Revision, StatefulSets, Workload};

pub fn declare<O: Owner, C: Controller<Object = O>>(s: &mut Setup<C>, memories: &Rc<Memories<O>>, openyurts: &str) {
    fn with<O, K>(
        memories: &Rc<Memories<O>>,
        map: fn(&Event<K>, &Memories<O>) -> Vec<Key<O>>,
    ) -> impl Fn(&Event<K>, &Reader<O>) -> Vec<Key<O>> + use<O, K> {
        let memories = memories.clone();
        move |event, _| map(event, &memories)
    }
    s.watches(with(memories, for_pool));
    s.watches(with(memories, for_workload::<O, Deployments>));
    s.watches(with(memories, for_workload::<O, StatefulSets>));
    s.watches(with(memories, for_revision));
    if O::FLAVOR == Flavor::Daemon {
        s.watches(|event: &Event<YurtAppOverrider>, _| {
            let key = |it: &YurtAppOverrider| Some(Key::new(it.metadata.namespace.as_deref(), spec::subject::<O>(it)?));
            event.objects().filter_map(|overrider| key(overrider)).collect()
        });
        s.watches(|event: &Event<Webhooks>, owners| match event.objects().any(|it| it.complaint().is_some()) {
            true => owners.keys(),
            false => Vec::new(),
        });
    }

    let namespace = openyurts.to_owned();
    s.watches(move |event: &Event<Deployments>, owners| {
        let is_sign = |deployment: &Deployments| deployment.as_ref().runs_openyurt_in(&namespace, O::FLAVOR);
        let (old, new) = before_and_after(event);
        if old.is_some_and(|it| is_sign(it)) == new.is_some_and(|it| is_sign(it)) { Vec::new() } else { owners.keys() }
    });
}

/// The fleets that gain or lose the pool, or that depend on what changed in it.
fn for_pool<O: View>(event: &Event<NodePool>, memories: &Memories<O>) -> Vec<Key<O>> {
    let (old, new) = before_and_after(event);
    let is_dark = |pool: &NodePool| pool.status.as_ref().map(|status| status.ready_node_num == 0);
    let is_alike = |old: &NodePool, new: &NodePool| {
        (old.labels(), old.annotations(), &old.spec, is_dark(old))
            == (new.labels(), new.annotations(), &new.spec, is_dark(new))
    };
    if old.zip(new).is_some_and(|(old, new)| is_alike(old, new)) {
        return Vec::new();
    }
    let (key, [old, new]) = (event.key(), [old, new].map(|pool| pool.cloned().map(Ok)));
    memories.note(None, |fleet, changes| {
        let [before, after] = [&old, &new].map(|pool| Some(fleet.spec.pool(pool.as_ref()?)?.traits));
        let is_concerned = before != after || (old.is_none() && fleet.slot(key.name()).is_some());
        changes.pools.extend(is_concerned.then(|| key.name().into()));
        is_concerned
    })
}

fn for_workload<O: View, K: AsRef<Workload>>(event: &Event<K>, memories: &Memories<O>) -> Vec<Key<O>> {
    let workloads = event.objects().map(|workload| (**workload).as_ref());
    let keys =
        workloads.filter_map(|workload| Some((workload.pool.as_ref()?, workload))).flat_map(|(pool, workload)| {
            memories.note(workload.metadata.namespace.as_deref(), |fleet, changes| {
                let is_concerned = fleet.spec.claims(&workload.metadata);
                changes.workloads.extend(is_concerned.then(|| (pool.clone(), workload.kind, workload.name().into())));
                is_concerned
            })
        });
    keys.collect()
}

/// The fleets that own or may adopt the revision. No change is recorded, because each round reads all revisions.
fn for_revision<O: View>(event: &Event<Revision>, memories: &Memories<O>) -> Vec<Key<O>> {
    let claimants =
        |it: &Revision| memories.note(it.metadata.namespace.as_deref(), |fleet, _| fleet.spec.claims(&it.metadata));
    event.objects().flat_map(|revision| claimants(revision)).collect()
}

fn before_and_after<K>(event: &Event<K>) -> (Option<&Arc<K>>, Option<&Arc<K>>) {
    match event {
        Event::Added(new) => (None, Some(new)),
        Event::Updated { old, new } => (Some(old), Some(new)),
        Event::Deleted(old) => (Some(old), None),
    }
}
