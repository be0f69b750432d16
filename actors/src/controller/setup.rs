//! Where a controller declares what it reads and writes.

use std::{any::TypeId, cell::Cell, marker::PhantomData, rc::Rc, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use kube::Resource;
use troupe_config::{Setting, Value};

use super::{
    Controller, Editor, Index, RawClient, Reader, Recorder, StatusWriter, Waker, Writer,
    handles::Postings,
    instance::{Declarations, Inputs, Instance, Kept, OutsideKeys, Route, Source},
};
use crate::{
    crd::Crd,
    informer::{Change, Event, Selector},
    key::{Id, Key},
    kind::Kind,
    rbac::Rule,
    view::View,
};

const DEFAULT_WORKERS: usize = 4;
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(120);

/// The one source of a controller's watches, CRDs and RBAC rules. See [`Controller::setup`].
pub struct Setup<C> {
    inputs: Arc<Inputs>,
    kept: Rc<Kept>,
    declared: Declarations,
    selectors: Vec<(TypeId, Selector)>,
    routes: Vec<Route>,
    outside_keys: Vec<OutsideKeys>,
    indexes: usize,
    mistake: Option<String>,
    controller: PhantomData<C>,
}

/// How the controller runs.
impl<C: Controller> Setup<C> {
    /// How many keys are reconciled at once, unless `--concurrency` says otherwise. The default is 4.
    pub fn workers(&mut self, workers: usize) {
        if workers == 0 {
            self.mistake("it needs at least one worker");
        }
        self.declared.workers = workers;
    }

    /// How long a reconcile may take before it is cancelled and retried. The default is two minutes.
    pub fn time_limit(&mut self, limit: Duration) {
        if limit.is_zero() {
            self.mistake("its time limit is zero");
        }
        self.declared.time_limit = limit;
    }

    /// Has the program refuse `--namespaces` while this controller is on, for the reason given.
    pub fn needs_all_namespaces(&mut self, why: &'static str) {
        self.declared.needs_all_namespaces = Some(why);
    }

    /// The value of one of [`Controller::SETTINGS`].
    ///
    /// # Panics
    /// If the setting is not listed there, which stops the program at start-up.
    pub fn setting<T: Value>(&self, setting: &Setting<T>) -> T {
        self.inputs.config.get(setting)
    }

    /// Whether `--controllers` has this controller's name, and not just `*`.
    pub fn is_named(&self) -> bool {
        self.inputs.options.controllers.is_named(C::NAME)
    }

    /// The name of the program that the controller runs in.
    pub fn program(&self) -> &str {
        &self.inputs.owner.program
    }

    /// State that all keys share, one value for each type. It outlives panics and restarts, so it
    /// must not be left half changed across anything that may panic.
    pub fn shared<T: Default + 'static>(&mut self) -> Rc<T> {
        self.kept.get_or(0, T::default)
    }

    /// Has the leader install a CRD, and install it again if it is deleted: `s.installs(Crd::of::<Widget>)`.
    pub fn installs(&mut self, crd: impl Fn() -> Crd + 'static) {
        self.declared.crds.push(Rc::new(crd));
    }

    /// Puts this finalizer on each object before its first reconcile, and has [`Controller::cleanup`]
    /// called when the object is deleted.
    pub fn finalizer(&mut self, name: &str) {
        if !name.contains('/') {
            self.mistake(format!("the finalizer {name:?} needs a domain, as in \"example.com/cleanup\""));
        }
        self.allow(Rule::on(&Kind::of::<C::Object>(), &["patch"]));
        self.declared.finalizer = Some(name.into());
    }
}

/// What it reads, and what wakes it.
impl<C: Controller> Setup<C> {
    /// Narrows the watch on `K`. This must come before anything else that mentions `K`.
    pub fn select<K: View>(&mut self, selector: Selector) {
        let view = TypeId::of::<K>();
        let in_use = self.declared.sources.iter().any(|source| source.cache.view == view);
        if in_use || self.selectors.iter().any(|(selected, _)| *selected == view) {
            self.mistake(format!("`select` must come once, and before any other use of {}", K::kind(&())));
        }
        self.selectors.push((view, selector));
    }

    /// Lets the controller run while `K`'s CRD is absent, as if there were no such objects.
    pub fn optional<K: View>(&mut self) {
        self.source::<K>().optional.set(true);
    }

    /// The controller's own objects.
    pub fn objects(&mut self) -> Reader<C::Object> {
        self.reads()
    }

    /// Caches `K` without being woken by it.
    pub fn reads<K: View>(&mut self) -> Reader<K> {
        Reader::new(self.source::<K>())
    }

    /// Caches `K`, and reconciles an object when one that it is the controlling owner of changes.
    pub fn owns<K: View>(&mut self) -> Reader<K> {
        let kind = Kind::of::<C::Object>();
        // Where the cluster enforces it, this is the right to set `blockOwnerDeletion`.
        self.allow(Rule::on_subresource(&kind, "finalizers", &["update"]));
        self.route::<K>(move |change| Some(owners(&kind, change)))
    }

    /// Caches `K`, and reconciles the objects that `map` names when one changes.
    ///
    /// `map` is not called for every change. When some were missed, or an object is unreadable, every
    /// key is reconciled instead, and each cached object is mapped as if it had just been added.
    pub fn watches<K: View>(
        &mut self,
        map: impl Fn(&Event<K>, &Reader<C::Object>) -> Vec<Key<C::Object>> + 'static,
    ) -> Reader<K> {
        let objects = self.objects();
        self.route::<K>(move |change| Some(map(&change.typed()?, &objects).into_iter().map(|key| key.id).collect()))
    }

    /// Caches `K`, and finds its objects by the values that `values` gives for each.
    pub fn index<K: View>(&mut self, values: impl Fn(&K) -> Vec<String> + 'static) -> Index<K> {
        let cache = self.source::<K>().cache.clone();
        self.indexes += 1;
        let postings = self.kept.get_or(self.indexes, || Postings::new(cache, self.inputs.monitor.clone()));
        Index::new(postings, values)
    }

    /// The means for one key's reconcile to wake another key. It outlives panics and restarts.
    pub fn waker(&mut self) -> Waker<C::Object> {
        let waker = Waker::clone(&self.kept.get_or(0, Waker::new));
        let keys = waker.clone();
        self.keys_from(|| keys.into_keys());
        waker
    }

    /// Reconciles each key that a stream yields: a timer, say, or another system's notifications.
    ///
    /// `open` is called on the controller's thread, once for each start of the actor. The stream goes on
    /// when a reconcile panics, so whatever feeds it belongs in [`shared`](Self::shared). Keys that come
    /// while the controller is not working are dropped, since it begins with all.
    pub fn keys_from<S>(&mut self, open: impl FnOnce() -> S + 'static)
    where
        S: Stream<Item = Key<C::Object>> + 'static,
    {
        self.outside_keys.push(Box::new(|| open().map(|key| key.id).boxed_local()));
    }
}

/// What it writes.
impl<C: Controller> Setup<C> {
    /// The means to change objects of kind `K`.
    pub fn edits<K: View>(&mut self) -> Editor<K> {
        self.allow(Rule::on(&Kind::of::<K>(), &["patch", "update"]));
        Editor::new()
    }

    /// The means to create, change and delete objects of kind `K`.
    pub fn writes<K: View>(&mut self) -> Writer<K> {
        self.allow(Rule::on(&Kind::of::<K>(), &["create", "delete"]));
        Writer::new(self.edits())
    }

    /// The means to write the status of objects of kind `K`.
    pub fn status<K: View>(&mut self) -> StatusWriter<K> {
        self.allow(Rule::on_subresource(&Kind::of::<K>(), "status", &["patch", "update"]));
        StatusWriter::new()
    }

    /// The means to record Kubernetes Events, which name `component` as their source.
    pub fn events(&mut self, component: &str) -> Recorder {
        self.allow(Recorder::rule());
        if !Kind::of::<C::Object>().namespaced {
            self.allow(Recorder::rule().within(Recorder::CLUSTER_EVENTS));
        }
        Recorder::new(component, self.inputs.monitor.clone())
    }

    /// kube's own client, for whatever the other handles cannot do, with the rights that this takes.
    pub fn client(&mut self, rules: &[Rule]) -> RawClient {
        self.declared.rules.extend_from_slice(rules);
        RawClient::new()
    }
}

impl<C: Controller> Setup<C> {
    pub(super) fn run(inputs: Arc<Inputs>, kept: Rc<Kept>) -> Result<Instance, String> {
        let mut setup = Self {
            inputs,
            kept,
            declared: Declarations {
                kind: C::Object::kind(&()).into(),
                needs_all_namespaces: None,
                sources: Vec::new(),
                rules: Vec::new(),
                crds: Vec::new(),
                workers: DEFAULT_WORKERS,
                time_limit: DEFAULT_TIME_LIMIT,
                finalizer: None,
            },
            selectors: Vec::new(),
            routes: Vec::new(),
            outside_keys: Vec::new(),
            indexes: 0,
            mistake: None,
            controller: PhantomData,
        };
        let controller = C::setup(&mut setup);
        setup.route::<C::Object>(|change| Some(vec![change.id.clone()]));
        let objects = setup.source::<C::Object>().cache.clone();
        let Self { inputs, mut declared, routes, outside_keys, mistake, .. } = setup;
        if let Some(&workers) = inputs.options.concurrency.get(C::NAME) {
            declared.workers = workers;
        }
        mistake.map_or(
            Ok(Instance { logic: Rc::new(controller), objects, declared, routes, outside_keys: outside_keys.into() }),
            Err,
        )
    }

    fn source<K: View>(&mut self) -> Rc<Source> {
        let view = TypeId::of::<K>();
        if let Some(source) = self.declared.sources.iter().find(|source| source.cache.view == view) {
            return source.clone();
        }
        let selector = self.selectors.iter().find(|(selected, _)| *selected == view);
        let cache = self.inputs.caches.of::<K>(selector.map(|(_, selector)| selector.clone()).unwrap_or_default());
        self.allow(Rule::on(&cache.kind, &["get", "list", "watch"]));
        let source = Rc::new(Source { cache, optional: Cell::new(false), wakes: Cell::new(false) });
        self.declared.sources.push_mut(source).clone()
    }

    fn route<K: View>(&mut self, keys: impl Fn(&Change) -> Option<Vec<Id>> + 'static) -> Reader<K> {
        self.source::<K>().wakes.set(true);
        self.routes.push((TypeId::of::<K>(), Box::new(keys)));
        self.reads()
    }

    fn allow(&mut self, rule: Rule) {
        self.declared.rules.push(rule);
    }

    fn mistake(&mut self, mistake: impl Into<String>) {
        self.mistake.get_or_insert(mistake.into());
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
