//! A fleet built from a snapshot of whole objects, with no caches or API server. CLI commands use it to reach the same
//! decisions as the controller.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use troupe_actors::{Cached, Unreadable};

use super::Flavor;
use super::owner::{Daemon, Owner};
use super::plan::{Fleet, Plan, Task};
use super::spec::{self, Companions, Spec};
use super::status::Status;
use super::template::{Kind, Template};
use super::view::{Revision, SharedWorkload, Workload};
use crate::api::{RolloutPolicy, YurtAppSet};

/// Whole objects, from any namespace and in any order.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub pools: &'a [Value],
    pub overriders: &'a [Value],
    /// The RolloutPolicies, or why they are unknown. The error completes the sentence "the RolloutPolicy …".
    pub policies: Result<&'a [Value], &'a str>,
    pub revisions: &'a [Value],
    pub deployments: &'a [Value],
    pub stateful_sets: &'a [Value],
}

impl Default for Objects<'_> {
    fn default() -> Self {
        Self { pools: &[], overriders: &[], policies: Ok(&[]), revisions: &[], deployments: &[], stateful_sets: &[] }
    }
}

impl Objects<'_> {
    pub(super) fn companions_of(&self, owner: &impl Owner) -> Companions {
        let namespace = owner.meta().namespace.as_deref();
        let policy = spec::policy_name(owner.meta()).map(|name| {
            let found = within(namespace, self.policies?).find(|policy| policy["metadata"]["name"] == name);
            let policy = RolloutPolicy::deserialize(found.ok_or("does not exist")?);
            policy.map(Arc::new).map_err(|why| format!("cannot be read ({why})"))
        });
        Companions::new(owner, decode(within(namespace, self.overriders)), policy)
    }
}

pub struct Offline<'a> {
    pub(super) owner: &'a Value,
    pub(super) status: Option<Status>,
    pub(super) near: Near<'a>,
    pub(super) fleet: Fleet,
    pub(super) plan: Plan,
}

impl<'a> Offline<'a> {
    /// Builds and plans the fleet of `owner`. The error is a message for the user.
    pub fn new(flavor: Flavor, owner: &'a Value, objects: &Objects<'a>) -> Result<Self, String> {
        flavor.pick(Self::of::<Daemon> as fn(_, &_) -> _, Self::of::<YurtAppSet>)(owner, objects)
    }

    fn of<O: Owner>(whole: &'a Value, objects: &Objects<'a>) -> Result<Self, String> {
        let owner: O = serde_path_to_error::deserialize(whole).map_err(|e| e.to_string())?;
        let spec = Spec::new(&owner, &objects.companions_of(&owner))?;
        let (near, status) = (Near::new(Some(&spec.namespace), objects), owner.status());
        if let Some((unreadable, why)) = near.unreadable.iter().find(|(metadata, _)| spec.owns(metadata)) {
            return Err(format!("its {} cannot be read: {why}", unreadable.name.as_deref().unwrap_or_default()));
        }
        let mut fleet = Fleet::new(Rc::new(spec), near.revisions(), status)?;
        fleet.set_pools(&decode(objects.pools.iter()));
        fleet.set_workloads(near.workloads.values().map(|(workload, _)| workload.clone()).collect());
        status.into_iter().for_each(|status| fleet.recall(status));
        let plan = near.plan(&mut fleet, status, (Instant::now(), Timestamp::now()));
        Ok(Self { owner: whole, status: status.cloned(), near, fleet, plan })
    }
}

/// The workloads and revisions of one namespace, with their views.
#[derive(Default)]
pub(super) struct Near<'a> {
    revisions: Vec<(Arc<Revision>, &'a Value)>,
    workloads: HashMap<(&'static str, &'a str), (SharedWorkload, &'a Value)>,
    unreadable: Vec<(ObjectMeta, serde_json::Error)>,
}

impl<'a> Near<'a> {
    pub fn new(namespace: Option<&str>, objects: &Objects<'a>) -> Self {
        let mut near = Self::default();
        let metadata = |object: &Value| ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
        for (kind, all) in [(Kind::Deployment, objects.deployments), (Kind::StatefulSet, objects.stateful_sets)] {
            for whole in within(namespace, all) {
                let key = (kind.name(), super::json::text(&whole["metadata"]["name"]));
                match Workload::of(kind, whole) {
                    Ok(workload) => _ = near.workloads.insert(key, (workload, whole)),
                    Err(why) => near.unreadable.push((metadata(whole), why)),
                }
            }
        }
        for whole in within(namespace, objects.revisions) {
            match serde_json::from_str(&whole.to_string()) {
                Ok(revision) => near.revisions.push((revision, whole)),
                Err(why) => near.unreadable.push((metadata(whole), why)),
            }
        }
        near
    }

    pub fn revisions(&self) -> Vec<Arc<Revision>> {
        self.revisions.iter().map(|(revision, _)| revision.clone()).collect()
    }

    pub fn revision(&self, name: &str) -> Option<&'a Value> {
        self.revisions.iter().find(|(revision, _)| revision.name() == name).map(|(_, whole)| *whole)
    }

    pub fn template(&self, revision: &str) -> Option<Template> {
        Template::from_revision(self.revision(revision)?["data"].clone())
    }

    pub fn workload(&self, wanted: &Workload) -> Option<&'a Value> {
        self.workloads.get(&(wanted.kind.name(), wanted.name())).map(|(_, whole)| *whole)
    }

    /// The whole workloads of the task's pool, which the controller would read from the API server.
    pub fn whole(&self, fleet: &Fleet, task: &Task) -> Vec<Value> {
        let workloads = fleet.slot(&task.pool).into_iter().flat_map(|slot| &slot.site.workloads);
        workloads.filter_map(|workload| self.workload(workload).cloned()).collect()
    }

    /// Plans repeatedly, supplying the templates and workloads that each plan asks to read, and returns the final plan.
    pub fn plan(&self, fleet: &mut Fleet, status: Option<&Status>, (now, time): (Instant, Timestamp)) -> Plan {
        loop {
            while fleet.assess_next() {}
            fleet.review(status, time);
            let plan = fleet.plan(now);
            plan.missing_templates.iter().for_each(|name| fleet.set_template(name, self.template(name)));
            if !plan.missing_templates.is_empty() {
                continue;
            }
            if !fleet.has_unread_workloads() {
                return plan;
            }
            for task in &plan.tasks {
                match fleet.steps(task, self.whole(fleet, task)) {
                    Ok(_) => fleet.succeed(task, now),
                    Err(why) => fleet.refuse(task, task.verb(), &why, now),
                }
            }
        }
    }
}

fn within<'a>(namespace: Option<&str>, all: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    all.iter().filter(move |object| namespace.is_none_or(|own| object["metadata"]["namespace"] == own))
}

pub(super) fn decode<'a, K: DeserializeOwned>(objects: impl Iterator<Item = &'a Value>) -> Vec<Cached<K>> {
    let decode = |object: &Value| {
        K::deserialize(object).map(Arc::new).map_err(|why| {
            let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
            Arc::new(Unreadable::new(metadata, why.to_string()))
        })
    };
    objects.map(decode).collect()
}
