//! What the controller would do, for `troupe plan`.

use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::to_raw_value;
use troupe_actors::{Cached, Unreadable};

use super::desired::Desired;
use super::json::{self, ANNOTATIONS};
use super::memory::Memory;
use super::plan::{Effect, Observed, Plan, PoolPhase, PoolPlan, Step, Stop, plan};
use super::render::{last_applied, names};
use super::template::{Kind, defaults};
use super::view::{Revision, Workload};
use crate::api::YurtAppDaemon;

/// Whole objects, from any namespace and in any order.
#[derive(Default)]
pub struct Objects<'a> {
    pub pools: &'a [Value],
    pub overriders: &'a [Value],
    pub revisions: &'a [Value],
    pub deployments: &'a [Value],
    pub stateful_sets: &'a [Value],
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The revision of the daemon's template.
    pub revision: Option<String>,
    /// Whether that revision would be created.
    pub new_revision: bool,
    /// Why no existing workload would change.
    pub blocked: Option<String>,
    pub warnings: Vec<String>,
    /// In order of pool. Pools that stay as they are have none.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub pool: String,
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    /// Like `after`, without status and bookkeeping, and so ready to be compared.
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub restarts_pods: bool,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Change,
    /// The workload is taken over, and its spec stays as it is.
    Adopt,
    Delete,
    /// The change comes when the pool has its turn.
    Waiting,
    Error,
}

pub fn preview(daemon: &Value, objects: &Objects) -> Preview {
    try_preview(daemon, objects).unwrap_or_else(|why| Preview { blocked: Some(why), ..Preview::default() })
}

fn try_preview(daemon: &Value, objects: &Objects) -> Result<Preview, String> {
    let namespace = &daemon["metadata"]["namespace"];
    let near = |object: &&Value| object["metadata"]["namespace"] == *namespace;
    let daemon: YurtAppDaemon = serde_path_to_error::deserialize(daemon).map_err(|e| e.to_string())?;
    if daemon.metadata.deletion_timestamp.is_some() {
        return Ok(Preview::default());
    }
    let pools = decode(objects.pools.iter());
    let overriders = decode(objects.overriders.iter().filter(near));
    let kinds = [(Kind::Deployment, objects.deployments), (Kind::StatefulSet, objects.stateful_sets)];
    let workloads = kinds.into_iter().flat_map(|(kind, all)| {
        all.iter().filter(near).map(move |object| Workload::whole(kind, to_raw_value(object)?))
    });
    let workloads: Vec<_> = workloads.collect::<Result<_, _>>().map_err(|e| e.to_string())?;
    let revisions = objects.revisions.iter().filter(near).map(|object| Revision::whole(to_raw_value(object)?));
    let revisions: Vec<_> = revisions.collect::<Result<_, _>>().map_err(|e| e.to_string())?;
    let observed =
        Observed { workloads: workloads.iter().collect(), revisions: revisions.iter().collect(), is_live: true };

    let desired = || Desired::new(&daemon, &pools, &overriders);
    let (staged, mut at_once) = (desired()?, desired()?);
    at_once.max_unavailable = None;
    let (now, in_the_end) = (plan_of(&staged, &observed)?, plan_of(&at_once, &observed)?);

    let mut changes = Vec::new();
    for (pool, later) in now.pools.iter().zip(&in_the_end.pools) {
        changes.extend(pool.steps.iter().map(|step| Change::of(pool, step)));
        match &pool.phase {
            PoolPhase::Failed(why) => changes.push(Change::failure(&staged, pool, why)),
            PoolPhase::Waiting => changes.extend(later.steps.first().map(|step| Change {
                action: Action::Waiting,
                restarts_pods: true,
                ..Change::of(pool, step)
            })),
            PoolPhase::Current | PoolPhase::Held => {}
        }
    }
    let warnings = now.warnings.iter().map(|warning| warning.message.clone());
    Ok(Preview {
        new_revision: now.provision.is_some(),
        blocked: now.overriding.hold().map(|(_, message)| message),
        warnings: warnings.chain(staged.overrider_notes().into_iter().map(|(_, note)| note)).collect(),
        revision: Some(now.revision),
        changes,
    })
}

fn plan_of<'a>(desired: &'a Desired, observed: &'a Observed) -> Result<Plan<'a>, String> {
    plan(desired, observed, &Memory::default()).map_err(|stop| match stop {
        Stop::Invalid(why) => why,
        Stop::Unconfirmed => "a workload of the daemon has no spec".into(),
    })
}

fn decode<'a, K: DeserializeOwned>(objects: impl Iterator<Item = &'a Value>) -> Vec<Cached<K>> {
    let decode = |object: &Value| {
        K::deserialize(object).map(Arc::new).map_err(|why| {
            let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
            Arc::new(Unreadable::new(metadata, why.to_string()))
        })
    };
    objects.map(decode).collect()
}

impl Change {
    fn of(pool: &PoolPlan, step: &Step) -> Self {
        let live = |workload: &Workload| workload.json.as_ref().map(|json| shown(workload.kind, json.parse()));
        let (action, kind, before, after) = match step {
            Step::Create(kind, body) => (Action::Create, *kind, None, Some(shown(*kind, body.parse()))),
            Step::Delete(of) => (Action::Delete, of.kind, live(of), None),
            Step::Update { of, body, .. } => {
                let (before, after) = (live(of), shown(of.kind, body.parse()));
                let is_new_to_us = of.last_applied.is_none() || of.metadata.labels.is_some();
                let keeps_spec = before.as_ref().is_some_and(|before| before["spec"] == after["spec"]);
                let action = if is_new_to_us && keeps_spec { Action::Adopt } else { Action::Change };
                (action, of.kind, before, Some(after))
            }
        };
        let replaces = action == Action::Create && pool.workload.is_some();
        let named = after.as_ref().or(before.as_ref());
        Self {
            pool: pool.name.into(),
            action,
            kind: kind.name(),
            name: named.map_or("", |object| json::text(&object["metadata"]["name"])).into(),
            restarts_pods: replaces || matches!(step, Step::Update { effect: Effect::RestartPods, .. }),
            before,
            after,
            error: None,
        }
    }

    fn failure(desired: &Desired, pool: &PoolPlan, why: &str) -> Self {
        let workload = pool.workload.as_deref();
        Self {
            pool: pool.name.into(),
            action: Action::Error,
            kind: workload.map_or(desired.template.kind(), |w| w.kind).name(),
            name: workload.map_or_else(|| names::workload(desired.name(), pool.name), |w| w.name().into()),
            before: None,
            after: None,
            restarts_pods: false,
            error: Some(why.into()),
        }
    }
}

fn shown(kind: Kind, mut workload: Value) -> Value {
    json::set(&mut workload, &[], "apiVersion", "apps/v1");
    json::set(&mut workload, &[], "kind", kind.name());
    json::remove(&mut workload, &[], "status");
    json::remove(&mut workload, ANNOTATIONS, last_applied::ANNOTATION);
    for name in ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"] {
        json::remove(&mut workload, &["metadata"], name);
    }
    if let Some(spec) = workload.get_mut("spec") {
        defaults::of_spec(kind, spec);
    }
    workload
}
