//! Declaring caches, and the routes from their changes to keys.

use std::{cell::Cell, rc::Rc};

use futures::{Stream, StreamExt};

use super::Setup;
use crate::{
    controller::{Controller, Index, Reader, Waker, handles::Postings, instance::Source},
    core::{Id, Key, Kind, Rule, Selector, View, is_dns_label},
    informer::{CacheSpec, Change, Entry, Event},
};

/// What the controller reads, and what triggers its reconciles.
impl<C: Controller> Setup<C> {
    /// Limits the watch on the view `K` to objects that match `selector`. Other views of the same kind are not
    /// affected. Call it before anything else that uses `K`.
    pub fn select<K: View>(&mut self, selector: Selector) {
        let kind = self.kind::<K>();
        if self.cached(&kind).is_some() || self.selectors.iter().any(|(selected, _)| selected.view == kind.view) {
            self.mistake(format!(
                "`select` must come once, and before any other use of {}. A second selector needs another view type",
                kind.name
            ));
        }
        self.selectors.push((kind, selector));
    }

    /// Limits the watch and the RBAC rules for the kind of `K` to one namespace, instead of all namespaces or those of
    /// `--namespaces`. The `rbac` command then prints a Role in that namespace.
    ///
    /// This applies to every view of the kind in this controller, so call it before anything else that uses one. Each
    /// further call adds a namespace.
    pub fn in_namespace<K: View>(&mut self, namespace: &str) {
        let kind = self.kind::<K>();
        if !kind.namespaced {
            self.mistake(format!("`in_namespace` names {}, which is cluster-scoped", kind.name));
        } else if !is_dns_label(namespace) {
            self.mistake(format!("`in_namespace` is given {namespace:?}, which is not a namespace name"));
        } else if self.declared.rules.iter().any(|rule| rule.is_on(&kind)) {
            self.mistake(format!("`in_namespace` must come before any other use of {}", kind.name));
        }
        let entry = (kind.resource, namespace.to_owned());
        if !self.namespaces.contains(&entry) {
            self.namespaces.push(entry);
        }
    }

    /// Lets an update of `K` wake the controller only if `matters(old, new)`, as with
    /// [`changed::generation`](crate::changed::generation). The cache still gets every update.
    ///
    /// The predicate is skipped for additions, deletions and unreadable objects, and for changes to the deletion
    /// timestamp, finalizers, pause annotation or controlling owner. If a view has several predicates, all must return
    /// true. Keys are also queued for other reasons, so a predicate saves work but guarantees nothing.
    pub fn wakes_if<K: View>(&mut self, matters: impl Fn(&K, &K) -> bool + 'static) {
        let matters = move |old: &Entry, new: &Entry| match (old.clone().typed(), new.clone().typed()) {
            (Ok(old), Ok(new)) => matters(&old, &new),
            _ => true,
        };
        let kind = self.kind::<K>();
        self.predicates.push((kind, Rc::new(matters)));
    }

    /// Lets the controller run while `K`'s CRD is absent, as if there were no such objects.
    pub fn optional<K: View>(&mut self) {
        self.source::<K>().optional.set(true);
    }

    /// Returns a reader for the objects that the controller reconciles.
    pub fn objects(&mut self) -> Reader<C::Object> {
        let kind = self.own_kind();
        Reader::new(self.source_of::<C::Object>(kind))
    }

    /// Caches `K`. Its changes trigger no reconcile.
    pub fn reads<K: View>(&mut self) -> Reader<K> {
        Reader::new(self.source::<K>())
    }

    /// Caches `K`. When one of its objects changes, that object's controlling owner is reconciled.
    pub fn owns<K: View>(&mut self) -> Reader<K> {
        let kind = self.own_kind();
        // Where the cluster enforces it, this is the right to set `blockOwnerDeletion`.
        self.allow_on(&kind, Rule::on_subresource(&kind, "finalizers", &["update"]));
        self.route::<K>(move |change| Some(owners(&kind, change)))
    }

    /// Caches `K`. When one of its objects changes, the keys that `map` returns are reconciled.
    ///
    /// `map` is not called for every change. If changes were missed, or an unreadable object is added or deleted, every
    /// key is reconciled instead, and each cached object is mapped as if it had just been added. An object that becomes
    /// unreadable is mapped as deleted, and as added once it decodes again. Its updates in between trigger nothing.
    pub fn watches<K: View>(
        &mut self,
        map: impl Fn(&Event<K>, &Reader<C::Object>) -> Vec<Key<C::Object>> + 'static,
    ) -> Reader<K> {
        let objects = self.objects();
        self.route::<K>(move |change| match change.typed() {
            Some(event) => Some(map(&event, &objects).into_iter().map(|key| key.id).collect()),
            None => (change.old.is_some() && change.new.is_some()).then(Vec::new),
        })
    }

    /// Calls `hook` when mappings have missed changes, before every key is reconciled. This also happens when a term
    /// begins. If the controller's mappings maintain state, rebuild it from the caches in `hook`.
    pub fn on_missed_changes(&mut self, hook: impl Fn() + 'static) {
        self.declared.resync_hooks.push(Box::new(hook));
    }

    /// Caches `K`, and finds its objects by the values that `values` gives for each.
    pub fn index<K: View>(&mut self, values: impl Fn(&K) -> Vec<String> + 'static) -> Index<K> {
        let cache = self.source::<K>().cache.clone();
        self.indexes += 1;
        let postings = self.kept.get_or(self.indexes, || Postings::new(cache, self.inputs.telemetry.clone()));
        Index::new(postings, values)
    }

    /// Returns a waker, with which one key's reconcile can queue another key. It survives panics and restarts.
    pub fn waker(&mut self) -> Waker<C::Object> {
        let waker = Waker::clone(&self.kept.get_or(0, Waker::new));
        let keys = waker.clone();
        self.keys_from(|| keys.into_keys());
        waker
    }

    /// Reconciles each key that a stream yields: a timer, say, or another system's notifications.
    ///
    /// `open` is called on the controller's thread, each time that the actor starts. The stream keeps running when a
    /// reconcile panics and the controller is rebuilt, so keep its sender in [`shared`](Self::shared). Keys are dropped
    /// while this replica is a standby or its caches are not synced, because every key is reconciled when work starts.
    pub fn keys_from<S>(&mut self, open: impl FnOnce() -> S + 'static)
    where
        S: Stream<Item = Key<C::Object>> + 'static,
    {
        self.outside_keys.push(Box::new(|| open().map(|key| key.id).boxed_local()));
    }

    pub(super) fn source<K: View>(&mut self) -> Rc<Source> {
        let kind = self.kind::<K>();
        self.source_of::<K>(kind)
    }

    fn source_of<K: View>(&mut self, kind: Kind) -> Rc<Source> {
        if let Some(source) = self.cached(&kind) {
            return source.clone();
        }
        let selector = self.selectors.iter().find(|(selected, _)| selected.view == kind.view);
        let selector = selector.map(|(_, selector)| selector.clone()).unwrap_or_default();
        let named = self.namespaces_of(&kind);
        let namespaces = if named.is_empty() { &self.inputs.options.namespaces } else { &named };
        let cache = self.inputs.caches.of(CacheSpec::new::<K>(kind, selector, namespaces));
        self.allow_on(cache.kind(), Rule::on(cache.kind(), &["get", "list", "watch"]));
        let source = Rc::new(Source { cache, optional: Cell::new(false), wakes: Cell::new(false) });
        self.declared.sources.push_mut(source).clone()
    }

    fn cached(&self, kind: &Kind) -> Option<&Rc<Source>> {
        self.declared.sources.iter().find(|source| source.cache.kind().view == kind.view)
    }

    /// Reports a selector or predicate that has no effect. View types are often inferred, so it is easy to name the
    /// wrong one.
    pub(super) fn check_narrowing(&mut self) {
        let unread = self.selectors.iter().find(|(kind, _)| self.cached(kind).is_none());
        let unread = unread.map(|(kind, _)| format!("`select` names a view of {} that is not read", kind.name));
        let idle = self.predicates.iter().find(|(kind, _)| self.cached(kind).is_none_or(|source| !source.wakes.get()));
        let idle = idle.map(|(kind, _)| {
            format!("`wakes_if` names a view of {} that wakes nothing; use it with `owns` or `watches`", kind.name)
        });
        unread.or(idle).into_iter().for_each(|mistake| self.mistake(mistake));
    }

    pub(super) fn route<K: View>(&mut self, keys: impl Fn(&Change) -> Option<Vec<Id>> + 'static) -> Reader<K> {
        let source = self.source::<K>();
        source.wakes.set(true);
        self.routes.push((source.cache.kind().view, Box::new(keys)));
        Reader::new(source)
    }
}

/// The owners of this kind that the object had before or has after the change.
fn owners(kind: &Kind, change: &Change) -> Vec<Id> {
    let namespace = change.id.namespace().filter(|_| kind.namespaced);
    let group = |api_version: &str| api_version.split_once('/').map_or("", |(group, _)| group) == kind.group;
    let mut owners: Vec<_> = change
        .entries()
        .filter_map(|entry| entry.controller())
        .filter(|owner| owner.kind == kind.name && group(&owner.api_version))
        .map(|owner| Id::new(namespace, &owner.name))
        .collect();
    owners.dedup();
    owners
}
