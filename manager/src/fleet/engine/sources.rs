//! The caches that a fleet is built from, and the writers for its workloads and revisions.

use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, Resource, ResourceExt};
use troupe_actors::{Api, Cached, Controller, Error, Index, Key, Metadata, Reader, Rule, Setup, View, Writer};

use super::latest::Latest;
use crate::api::{NodePool, RolloutPolicy, YurtAppOverrider};
use crate::fleet::Flavor;
use crate::fleet::openyurt::{self, Webhooks};
use crate::fleet::owner::Owner;
use crate::fleet::render::names;
use crate::fleet::spec::{self, Spec};
use crate::fleet::template::Kind;
use crate::fleet::view::{Deployments, Revision, SharedWorkload, StatefulSets};

/// Evaluates `$body` with `$children` bound to the sources of one kind of workload.
macro_rules! of_kind {
    ($sources:expr, $kind:expr, |$children:ident| $body:expr) => {
        match ($kind, &$sources.deployments, &$sources.stateful_sets) {
            ($crate::fleet::template::Kind::Deployment, $children, _) => $body,
            ($crate::fleet::template::Kind::StatefulSet, _, $children) => $body,
        }
    };
}
pub(super) use of_kind;

pub struct Sources<O: Owner>(Rc<Handles<O>>);

pub struct Handles<O: Owner> {
    pub owners: Latest<O>,
    pub pools: Latest<NodePool>,
    /// `None` for sets: they have no overriders, and OpenYurt's render webhook ignores them.
    pub overriders: Option<Latest<YurtAppOverrider>>,
    pub deployments: Children<Deployments>,
    pub stateful_sets: Children<StatefulSets>,
    pub revisions: Children<Revision>,
    pub crds: Api<Metadata<CustomResourceDefinition>>,
    /// Watched only once an owner names a policy, so that other installations need no RBAC for policies.
    pub policies: Api<RolloutPolicy>,
    pub pods: Api<core::Pod>,
    pub events: Api<core::Event>,
    /// Revisions by namespace and name without the hash, to find names that a new revision could collide with.
    namesakes: Index<Revision>,
    webhooks: Option<Reader<Webhooks>>,
    openyurts: Index<Deployments>,
}

impl<O: Owner> Clone for Sources<O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<O: Owner> std::ops::Deref for Sources<O> {
    type Target = Handles<O>;

    fn deref(&self) -> &Handles<O> {
        &self.0
    }
}

impl<O: Owner> Sources<O> {
    pub fn new<C: Controller<Object = O>>(s: &mut Setup<C>, openyurt_namespace: String) -> Self {
        let is_daemon = O::FLAVOR == Flavor::Daemon;
        let overriders = is_daemon.then(|| {
            s.optional::<YurtAppOverrider>();
            Latest::new(s.reads(), s)
        });
        let client = s.client(&[
            Rule::namespaced("core.troupe.dev", "rolloutpolicies", &["get", "list", "watch"]),
            Rule::namespaced("", "pods", &["list"]),
            Rule::namespaced("", "events", &["list"]),
        ]);
        s.optional::<NodePool>();
        let crd = Rule::cluster_wide("apiextensions.k8s.io", "customresourcedefinitions", &["get"]);
        Self(Rc::new(Handles {
            owners: Latest::new(s.objects(), s),
            pools: Latest::new(s.reads(), s),
            overriders,
            policies: client.api(),
            pods: client.api(),
            events: client.api(),
            deployments: Children::new(s),
            stateful_sets: Children::new(s),
            revisions: Children::new(s),
            crds: s.client(&[crd.named(NodePool::crd_name())]).api(),
            namesakes: s.index(|revision: &Revision| {
                let stem = revision.name().rsplit_once('-').map(|(stem, _)| stem);
                Vec::from_iter(stem.map(|stem| format!("{}/{stem}", revision.namespace().unwrap_or_default())))
            }),
            webhooks: is_daemon.then(|| s.reads()),
            openyurts: s.index(move |deployment: &Deployments| {
                Vec::from_iter(deployment.as_ref().runs_openyurt_in(&openyurt_namespace, O::FLAVOR).then(String::new))
            }),
        }))
    }

    /// A message that names the OpenYurt controller or webhook that is still active, if any.
    pub fn openyurt(&self) -> Option<String> {
        let deployments = self.openyurts.get("");
        let mut deployments = deployments.iter().map(|d| &(**d).as_ref().metadata);
        (deployments.find_map(|it| openyurt::complaint_about_deployment(O::FLAVOR, it)))
            .or_else(|| self.webhooks.as_ref()?.list().iter().flatten().find_map(|w| w.complaint()))
    }

    pub fn all_pools(&self) -> Vec<Cached<NodePool>> {
        self.pools.correct(self.pools.cache.list(), None, |_| true)
    }

    pub fn overriders_in(&self, namespace: &str) -> Vec<Cached<YurtAppOverrider>> {
        let all = |latest: &Latest<_>| latest.correct(latest.cache.list_in(namespace), Some(namespace), |_| true);
        self.overriders.as_ref().map(all).unwrap_or_default()
    }

    /// The fleet's workloads. Fails if one cannot be decoded, so that it is not mistaken for a missing one.
    pub fn workloads_of(&self, spec: &Spec) -> Result<Vec<SharedWorkload>, Error> {
        let deployments = self.deployments.of(spec).into_iter().map(|it| it.map(SharedWorkload::from));
        let stateful_sets = self.stateful_sets.of(spec).into_iter().map(|it| it.map(SharedWorkload::from));
        Ok(deployments.chain(stateful_sets).collect::<Result<_, _>>()?)
    }

    pub fn workload(&self, namespace: &str, kind: Kind, name: &str) -> Result<Option<SharedWorkload>, Error> {
        of_kind!(self, kind, |children| {
            Ok(children.latest.get(&Key::new(Some(namespace), name)).transpose()?.map(SharedWorkload::from))
        })
    }

    /// The fleet's revisions, and any others with the same name before the hash, sorted by name.
    pub fn revisions_near(&self, spec: &Spec) -> Result<Vec<Arc<Revision>>, Error> {
        let (namespace, stem) = (&*spec.namespace, names::revision_stem(spec.name()));
        let mut all = self.revisions.cached(spec);
        all.extend(self.namesakes.get(&format!("{namespace}/{stem}")).into_iter().map(Ok));
        let all = self.revisions.latest.correct(all, Some(namespace), |revision| {
            let its_stem = revision.name.as_deref().and_then(|name| Some(name.rsplit_once('-')?.0));
            spec.claims(revision) || its_stem == Some(stem)
        });
        let mut all: Vec<_> = all.into_iter().collect::<Result<_, _>>()?;
        all.sort_by(|a, b| a.name().cmp(b.name()));
        all.dedup_by(|a, b| a.name() == b.name());
        Ok(all)
    }

    pub fn drop_what_is_cached(&self) {
        self.owners.drop_what_is_cached();
        self.pools.drop_what_is_cached();
        self.deployments.latest.drop_what_is_cached();
        self.stateful_sets.latest.drop_what_is_cached();
    }

    pub fn forget_live_reads(&self) {
        self.owners.forget();
        self.pools.forget();
        self.overriders.iter().for_each(Latest::forget);
        self.deployments.latest.forget();
        self.stateful_sets.latest.forget();
        self.revisions.latest.forget();
    }
}

/// The objects of one kind that fleets own or may adopt.
pub struct Children<K: View> {
    pub latest: Latest<K>,
    pub writer: Writer<K>,
    /// By namespace.
    orphans: Index<K>,
}

impl<K: View + Resource<DynamicType = ()>> Children<K> {
    fn new<C: Controller>(s: &mut Setup<C>) -> Self {
        Self {
            latest: Latest::new(s.owns(), s),
            writer: s.writes(),
            orphans: s.index(|child: &K| Vec::from_iter(child.meta().labels.as_ref().and(child.namespace()))),
        }
    }

    pub fn of(&self, spec: &Spec) -> Vec<Cached<K>> {
        self.latest.correct(self.cached(spec), Some(&spec.namespace), |child| spec.claims(child))
    }

    fn cached(&self, spec: &Spec) -> Vec<Cached<K>> {
        let mut children = self.latest.cache.owned_by(&spec.owner.uid);
        // An owner reference can name any UID, but counts only in the owner's namespace.
        children.retain(|child| spec::metadata(child).namespace.as_ref() == Some(&spec.namespace));
        children.extend(self.orphans.get(&spec.namespace).into_iter().map(Ok));
        children
    }
}
