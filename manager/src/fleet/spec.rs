//! What the owner of a fleet asks for, checked and ready to be used for any pool.

use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use troupe_actors::{Cached, View};

use super::render::Taint;
use super::render::overrides::{self, Overrides};
use super::status::Status;
use super::template::Template;
use crate::api::{Entry, NodePool, YurtAppOverrider, keys, syntax};

/// A kind whose objects each have a fleet.
pub trait Owner: View + Resource<DynamicType = ()> {
    /// The source of its Events.
    const COMPONENT: &str;

    /// Takes the overriders that name it and those that cannot be read. The error is for the user.
    fn spec(&self, overriders: &[Cached<YurtAppOverrider>]) -> Result<Spec, String>;

    fn status(&self) -> Option<&Status>;
}

pub struct Spec {
    pub owner: OwnerReference,
    pub namespace: String,
    /// Finds the workloads and revisions.
    pub selector: Selector,
    pub pool_selector: Selector,
    pub template: Rc<Template>,
    /// The template as OpenYurt stored it and Troupe 0.1.0 read it, if that differs.
    pub former_template: Option<Rc<Template>>,
    /// JSON pointers into the template.
    pub unknown_fields: Vec<String>,
    pub history_limit: usize,
    /// How many pools may restart at a time, if that is limited.
    pub max_unavailable: Option<Limit>,
    /// The first, which is the oldest, is in force.
    pub overriders: Vec<Arc<YurtAppOverrider>>,
    /// The name of an overrider in the namespace that did not decode, and so may be this fleet's.
    pub unreadable_overrider: Option<String>,
    pub overrides: Rc<Overrides>,
    /// The bytes of the owner, less its status.
    pub size: usize,
}

/// What a fleet needs to know of a NodePool that it selects.
#[derive(Debug, PartialEq)]
pub struct Pool {
    pub taints: Vec<Taint>,
    /// Why no workload can be made for it. One that it has is left alone.
    pub problem: Option<String>,
}

/// A number of pools, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Count(usize),
    Percent(usize),
}

impl Limit {
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
    }

    /// A percentage is rounded down, but only `0%` to nothing.
    pub fn of(self, pools: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (pools * percent / 100).max(percent.min(1)),
        }
    }
}

impl Spec {
    pub fn name(&self) -> &str {
        &self.owner.name
    }

    /// The owner, as the subject of an Event.
    pub fn reference(&self) -> ObjectReference {
        let OwnerReference { api_version, kind, name, uid, .. } = self.owner.clone();
        let (api_version, kind, name, uid) = (Some(api_version), Some(kind), Some(name), Some(uid));
        ObjectReference { api_version, kind, name, uid, namespace: Some(self.namespace.clone()), ..Default::default() }
    }

    /// `None` unless the pool is selected.
    pub fn pool(&self, pool: &Cached<NodePool>) -> Option<Pool> {
        let metadata = metadata(pool);
        let mut labels = metadata.labels.clone().unwrap_or_default();
        // `nodepool` adds the type label only after a pool is created or replaced, which must not show as a change.
        if let Ok(pool) = pool {
            labels.entry(keys::POOL_TYPE.into()).or_insert_with(|| pool.spec.type_or_default().to_lowercase());
        }
        if !self.pool_selector.matches(&labels) {
            return None;
        }
        let problem = match (pool, syntax::check_value(metadata.name.as_deref()?)) {
            (Err(bad), _) => Some(format!("the NodePool cannot be read: {}", bad.reason)),
            (_, Err(why)) => Some(format!("the pool's name is used as a label, and {why}")),
            _ => None,
        };
        let taints = pool.iter().flat_map(|pool| &pool.spec.taints);
        let taints = taints.map(|taint| Taint { key: taint.key.clone(), effect: taint.effect.clone() });
        Some(Pool { taints: taints.collect(), problem })
    }

    pub fn entries(&self) -> &[Entry] {
        self.overriders.first().map_or(&[], |overrider| &overrider.entries)
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        let mut owners = object.owner_references.iter().flatten();
        owners.any(|owner| owner.controller == Some(true) && owner.uid == self.owner.uid)
    }

    /// Whether the fleet owns the object or may adopt it. Views keep the labels only of a fleet's orphans.
    pub fn claims(&self, object: &ObjectMeta) -> bool {
        let is_selected = object.labels.as_ref().is_some_and(|labels| self.selector.matches(labels));
        self.owns(object) || (is_selected && object.deletion_timestamp.is_none())
    }

    /// The owners that an orphan has once it is adopted.
    pub fn owners_of(&self, orphan: &ObjectMeta) -> Vec<OwnerReference> {
        let mut owners = orphan.owner_references.clone().unwrap_or_default();
        owners.retain(|other| other.uid != self.owner.uid);
        owners.insert(0, self.owner.clone());
        owners
    }

    /// A message that names the overrider in force as the cause.
    pub fn blame(&self, why: &str) -> String {
        let name = self.overriders.first().map(|overrider| overrider.name_any());
        format!("YurtAppOverrider {}: {why}", name.unwrap_or_default())
    }

    /// What has no effect among the overriders.
    pub fn overrider_notes(&self) -> Vec<(&YurtAppOverrider, String)> {
        let Some((oldest, younger)) = self.overriders.split_first() else {
            return Vec::new();
        };
        let stray = overrides::stray_container(&oldest.entries, &self.template.json);
        let stray = stray.map(|name| (&**oldest, format!("the template has no container {name:?} to take an image")));
        let ignored = younger.iter().map(|overrider| {
            let (name, oldest) = (overrider.name_any(), oldest.name_any());
            (
                &**overrider,
                format!("the YurtAppOverrider {name} is ignored, because {oldest} has the same subject and is older"),
            )
        });
        stray.into_iter().chain(ignored).collect()
    }
}

/// The name of the object of kind `O` that an overrider is for.
pub fn subject<O: Owner>(overrider: &YurtAppOverrider) -> Option<&str> {
    let subject = &overrider.subject;
    (subject.kind == O::kind(&()) && subject.api_version == O::api_version(&())).then_some(&subject.name)
}

/// Of a namespace's overriders, those that [`Owner::spec`] takes.
pub fn overriders_of<O: Owner>(owner: &O, mut all: Vec<Cached<YurtAppOverrider>>) -> Vec<Cached<YurtAppOverrider>> {
    all.retain(|overrider| overrider.as_ref().map_or(true, |it| subject::<O>(it) == owner.meta().name.as_deref()));
    all
}

pub fn metadata<K: View>(object: &Cached<K>) -> &ObjectMeta {
    object.as_ref().map_or_else(|unreadable| &unreadable.metadata, |object| object.meta())
}
