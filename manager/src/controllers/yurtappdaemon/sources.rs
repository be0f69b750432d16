//! Gathers what a plan is made from, out of the caches or from the server.

use std::collections::HashSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::value::RawValue;
use troupe_actors::{Cached, Context, Error, Index, Key, Reader, Selector, Setup, View};

use super::desired::{self, Desired};
use super::openyurt::{self, Webhooks};
use super::plan::Observed;
use super::render::names;
use super::template::Kind;
use super::view::{self, Deployments, Revision, StatefulSets, Workload};
use super::{Daemons, wake};
use crate::api::{NodePool, YurtAppDaemon, YurtAppOverrider};

pub struct Sources {
    daemons: Reader<YurtAppDaemon>,
    pools: Reader<NodePool>,
    overriders: Reader<YurtAppOverrider>,
    deployments: Children<Deployments>,
    stateful_sets: Children<StatefulSets>,
    revisions: Children<Revision>,
    /// By namespace and the name without its hash: those whose name a new revision could collide with.
    namesakes: Index<Revision>,
    webhooks: Reader<Webhooks>,
    openyurts: Index<Deployments>,
    field_manager: String,
}

/// Everything that one daemon's plan depends on.
pub struct Snapshot {
    pub daemon: Arc<YurtAppDaemon>,
    pools: Vec<Cached<NodePool>>,
    overriders: Vec<Cached<YurtAppOverrider>>,
    workloads: Vec<Arc<dyn AsRef<Workload>>>,
    revisions: Vec<Arc<Revision>>,
    pub is_live: bool,
    /// The last time that OpenYurt wrote to one of these after Troupe did. Only a live read can tell.
    pub openyurt_wrote: Option<Timestamp>,
}

impl Sources {
    pub fn new(s: &mut Setup<Daemons>) -> Self {
        s.optional::<YurtAppOverrider>();
        s.watches(wake::for_workload::<Deployments>);
        s.watches(wake::for_workload::<StatefulSets>);
        s.watches(wake::for_revision);
        Self {
            daemons: s.objects(),
            pools: s.watches(wake::for_pool),
            overriders: s.watches(wake::for_overrider),
            deployments: Children::new(s),
            stateful_sets: Children::new(s),
            revisions: Children::new(s),
            namesakes: s.index(|revision: &Revision| {
                let stem = revision.name().rsplit_once('-').map(|(stem, _)| stem);
                Vec::from_iter(stem.map(|stem| in_namespace(&revision.metadata, stem)))
            }),
            webhooks: s.watches(wake::for_webhooks),
            openyurts: s
                .index(|deployment: &Deployments| Vec::from_iter(deployment.as_ref().runs_openyurt.then(String::new))),
            field_manager: s.program().into(),
        }
    }

    /// What of OpenYurt's has yet to be switched off.
    pub fn openyurt(&self) -> Option<String> {
        let deployments = self.openyurts.get("");
        let mut deployments = deployments.iter().map(|d| &(**d).as_ref().metadata);
        (deployments.find_map(openyurt::complaint_about_deployment))
            .or_else(|| self.webhooks.list().iter().flatten().find_map(|w| w.complaint()))
    }

    pub fn cached(&self, daemon: Arc<YurtAppDaemon>) -> Result<Snapshot, Error> {
        let mut workloads: Vec<Arc<dyn AsRef<Workload>>> = Vec::new();
        workloads.extend(self.deployments.cached(&daemon)?.into_iter().map(|w| w as _));
        workloads.extend(self.stateful_sets.cached(&daemon)?.into_iter().map(|w| w as _));
        Ok(Snapshot {
            pools: self.pools.list(),
            overriders: self.overriders.list_in(&daemon.namespace().unwrap_or_default()),
            workloads,
            revisions: self.with_namesakes(&daemon, self.revisions.cached(&daemon)?),
            daemon,
            is_live: false,
            openyurt_wrote: None,
        })
    }

    /// `None` if the daemon is gone, going, paused or another. An event will follow in each case.
    ///
    /// What the user asks for is read after what exists, so that it is never the older of the two.
    pub async fn live(&self, cx: &Context, cached: &YurtAppDaemon) -> Result<Option<Snapshot>, Error> {
        let labels = desired::workload_selector(cached)?.to_string();
        let (deployments, stateful_sets, revisions) = futures::try_join!(
            self.deployments.live(cx, cached, &labels),
            self.stateful_sets.live(cx, cached, &labels),
            self.revisions.live(cx, cached, &labels),
        )?;
        let key = Key::of(cached);
        let (pools, overriders, json) = futures::try_join!(
            self.pools.live_list(cx, None, None),
            self.overriders.live_list(cx, key.namespace(), None),
            self.daemons.live::<Box<RawValue>>(cx, &key),
        )?;
        let Some(json) = json else { return Ok(None) };
        let daemon: YurtAppDaemon = serde_json::from_str(json.get())?;
        if daemon.uid() != cached.uid()
            || daemon.spec.selector != cached.spec.selector
            || daemon.metadata.deletion_timestamp.is_some()
            || troupe_actors::is_paused(&daemon.metadata)
        {
            return Ok(None);
        }

        let wrote = |json: &str| openyurt::wrote_after(&self.field_manager, json);
        let mut openyurt_wrote = wrote(json.get());
        let mut workloads: Vec<Arc<dyn AsRef<Workload>>> = Vec::new();
        for (kind, all) in [(Kind::Deployment, deployments), (Kind::StatefulSet, stateful_sets)] {
            for json in all {
                openyurt_wrote = openyurt_wrote.max(wrote(json.get()));
                workloads.push(Arc::new(Box::new(Workload::whole(kind, json)?)));
            }
        }
        let revisions = revisions.into_iter().map(|json| Revision::whole(json).map(Arc::new));
        Ok(Some(Snapshot {
            pools: shared(pools),
            overriders: shared(overriders),
            workloads,
            revisions: self.with_namesakes(&daemon, revisions.collect::<Result<_, _>>()?),
            daemon: Arc::new(daemon),
            is_live: true,
            openyurt_wrote,
        }))
    }

    fn with_namesakes(&self, daemon: &YurtAppDaemon, mut revisions: Vec<Arc<Revision>>) -> Vec<Arc<Revision>> {
        let stem = in_namespace(&daemon.metadata, names::revision_stem(&daemon.name_any()));
        let mut others = self.namesakes.get(&stem);
        others.retain(|other| {
            !Children::includes(daemon, &**other) && revisions.iter().all(|r| r.name() != other.name())
        });
        revisions.append(&mut others);
        revisions
    }
}

impl Snapshot {
    pub fn desired(&self) -> Result<Desired<'_>, String> {
        Desired::new(&self.daemon, &self.pools, &self.overriders)
    }

    pub fn observed(&self) -> Observed<'_> {
        Observed {
            workloads: self.workloads.iter().map(|workload| (**workload).as_ref()).collect(),
            revisions: self.revisions.iter().map(|revision| &**revision).collect(),
            is_live: self.is_live,
        }
    }
}

/// The objects of one kind that daemons own or may adopt.
struct Children<K> {
    reader: Reader<K>,
    /// By namespace.
    orphans: Index<K>,
}

impl<K: View> Children<K> {
    fn new(s: &mut Setup<Daemons>) -> Self {
        Self {
            reader: s.owns(),
            orphans: s.index(|child: &K| Vec::from_iter(child.meta().labels.as_ref().and(child.namespace()))),
        }
    }

    fn includes(daemon: &YurtAppDaemon, child: &K) -> bool {
        desired::workload_selector(daemon).is_ok_and(|selector| desired::claims(daemon, &selector, child.meta()))
    }

    /// Fails if one cannot be read, which must not pass for its absence.
    fn cached(&self, daemon: &YurtAppDaemon) -> Result<Vec<Arc<K>>, Error> {
        let owned = self.reader.owned_by(&daemon.uid().unwrap_or_default());
        let mut orphans = self.orphans.get(&daemon.namespace().unwrap_or_default());
        orphans.retain(|orphan| Self::includes(daemon, orphan));
        Ok(owned.into_iter().chain(orphans.into_iter().map(Ok)).collect::<Result<_, _>>()?)
    }

    async fn live(&self, cx: &Context, daemon: &YurtAppDaemon, labels: &str) -> Result<Vec<Box<RawValue>>, Error> {
        let namespace = daemon.metadata.namespace.as_deref();
        let listed = self.reader.live_list::<Box<RawValue>>(cx, namespace, Some(Selector::labels(labels))).await?;
        let mut all = listed.into_iter().collect::<Result<Vec<_>, _>>()?;
        let names = all.iter().map(|json| view::name_in(json)).collect::<Result<HashSet<_>, _>>()?;
        // The list misses one whose labels were edited.
        for child in self.cached(daemon)?.iter().filter(|child| !names.contains(&child.name_any())) {
            all.extend(self.reader.live(cx, &Key::of(&**child)).await?);
        }
        Ok(all)
    }
}

fn in_namespace(of: &ObjectMeta, name: &str) -> String {
    format!("{}/{name}", of.namespace.as_deref().unwrap_or_default())
}

fn shared<K>(objects: Vec<Result<K, troupe_actors::Unreadable>>) -> Vec<Cached<K>> {
    objects.into_iter().map(|object| object.map(Arc::new).map_err(Arc::new)).collect()
}
