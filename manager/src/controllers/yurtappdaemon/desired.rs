//! What the user asked for: a valid daemon, the pools that it selects and the overrider in force.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use troupe_actors::Cached;

use super::render::Taint;
use super::render::overrides::{self, Override};
use super::template::{Template, selector};
use crate::api::{Entry, NodePool, YurtAppDaemon, YurtAppDaemonSpec, YurtAppOverrider, keys, syntax};

pub struct Desired<'a> {
    pub daemon: &'a YurtAppDaemon,
    pub selector: Selector,
    pub template: Template,
    /// JSON pointers into the template.
    pub unknown_fields: Vec<String>,
    pub history_limit: usize,
    /// How many pools may restart at a time, if that is limited.
    pub max_unavailable: Option<usize>,
    /// In order of name.
    pub pools: Vec<Pool<'a>>,
    /// Those of this daemon. The first, which is the oldest, is in force.
    pub overriders: Vec<&'a YurtAppOverrider>,
    /// The name of an overrider in the namespace that did not decode, and so may be this daemon's.
    pub unreadable_overrider: Option<&'a str>,
}

pub struct Pool<'a> {
    pub name: &'a str,
    pub taints: Vec<Taint>,
    pub overrides: Vec<Override>,
    /// Why no workload can be made for it. One that it has is left alone.
    pub problem: Option<String>,
}

impl<'a> Desired<'a> {
    /// Takes all pools and the overriders of the daemon's namespace, in any order. The error is for the user.
    pub fn new(
        daemon: &'a YurtAppDaemon,
        pools: &'a [Cached<NodePool>],
        overriders: &'a [Cached<YurtAppOverrider>],
    ) -> Result<Self, String> {
        let spec = &daemon.spec;
        let selector = workload_selector(daemon)?;
        let pool_selector = selector::parse("nodepoolSelector", spec.nodepool_selector.as_ref())?;
        let (template, unknown_fields) = Template::of(spec, &selector)?;
        let history_limit = (spec.revision_history_limit)
            .unwrap_or(YurtAppDaemonSpec::DEFAULT_REVISION_HISTORY_LIMIT)
            .try_into()
            .map_err(|_| "revisionHistoryLimit cannot be negative")?;

        let unreadable = overriders.iter().filter_map(|read| read.as_ref().err()?.metadata.name.as_deref());
        let mut own: Vec<_> = overriders.iter().flatten().map(Arc::as_ref).collect();
        own.retain(|overrider| subject(overrider) == daemon.metadata.name.as_deref());
        own.sort_by_key(|overrider| {
            let created = &overrider.metadata.creation_timestamp;
            (created.is_none(), created, &overrider.metadata.name)
        });
        let entries = own.first().map_or(&[][..], |overrider| &overrider.entries);

        let mut pools: Vec<_> =
            (pools.iter()).filter_map(|pool| Pool::selected(pool, &pool_selector, entries)).collect();
        pools.sort_by_key(|pool| pool.name);
        let limit = daemon.annotations().get(keys::MAX_UNAVAILABLE_POOLS);
        Ok(Self {
            daemon,
            selector,
            template,
            unknown_fields,
            history_limit,
            max_unavailable: limit.map(|text| max_unavailable(text, pools.len())).transpose()?,
            pools,
            overriders: own,
            unreadable_overrider: unreadable.min(),
        })
    }

    pub fn name(&self) -> &'a str {
        self.daemon.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn entries(&self) -> &'a [Entry] {
        self.overriders.first().map_or(&[], |overrider| &overrider.entries)
    }

    pub fn owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: YurtAppDaemon::api_version(&()).into(),
            kind: YurtAppDaemon::kind(&()).into(),
            name: self.name().into(),
            uid: self.daemon.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        owns(self.daemon, object)
    }

    pub fn claims(&self, object: &ObjectMeta) -> bool {
        claims(self.daemon, &self.selector, object)
    }

    /// A message that names the overrider in force as the cause.
    pub fn blame(&self, why: &str) -> String {
        let name = self.overriders.first().map(|overrider| overrider.name_any());
        format!("YurtAppOverrider {}: {why}", name.unwrap_or_default())
    }

    /// What has no effect among the daemon's overriders.
    pub fn overrider_notes(&self) -> Vec<(&'a YurtAppOverrider, String)> {
        let Some((&oldest, younger)) = self.overriders.split_first() else {
            return Vec::new();
        };
        let stray = overrides::stray_container(&oldest.entries, &self.template.json);
        let stray = stray.map(|name| (oldest, format!("the template has no container {name:?} to take an image")));
        let ignored = younger.iter().map(|&overrider| {
            let (name, oldest) = (overrider.name_any(), oldest.name_any());
            (
                overrider,
                format!("the YurtAppOverrider {name} is ignored, because {oldest} has the same subject and is older"),
            )
        });
        stray.into_iter().chain(ignored).collect()
    }

    /// The owners that an orphan has once it is adopted.
    pub fn owners_of(&self, orphan: &ObjectMeta) -> Vec<OwnerReference> {
        let owner = self.owner();
        let mut owners = orphan.owner_references.clone().unwrap_or_default();
        owners.retain(|other| other.uid != owner.uid);
        owners.insert(0, owner);
        owners
    }
}

impl<'a> Pool<'a> {
    fn selected(pool: &'a Cached<NodePool>, selector: &Selector, entries: &[Entry]) -> Option<Self> {
        let read = pool.as_deref();
        let metadata = read.map_or_else(|bad| &bad.metadata, |pool| &pool.metadata);
        if !read.map_or_else(|_| selects(selector, metadata), |pool| selects_pool(selector, pool)) {
            return None;
        }
        let name = metadata.name.as_deref()?;
        let problem = match (read, syntax::check_value(name)) {
            (Err(bad), _) => Some(format!("the NodePool cannot be read: {}", bad.reason)),
            (_, Err(why)) => Some(format!("the pool's name is used as a label, and {why}")),
            _ => None,
        };
        Some(Self {
            name,
            taints: read.map(taints).unwrap_or_default(),
            overrides: overrides::for_pool(entries, name),
            problem,
        })
    }
}

fn owns(daemon: &YurtAppDaemon, object: &ObjectMeta) -> bool {
    let mut owners = object.owner_references.iter().flatten();
    owners.any(|owner| owner.controller == Some(true) && Some(&owner.uid) == daemon.metadata.uid.as_ref())
}

/// Whether the daemon owns the object or may adopt it. Views keep the labels only of a daemon's orphans.
pub fn claims(daemon: &YurtAppDaemon, selector: &Selector, object: &ObjectMeta) -> bool {
    let is_selected = object.labels.as_ref().is_some_and(|labels| selector.matches(labels));
    owns(daemon, object) || (is_selected && object.deletion_timestamp.is_none())
}

pub fn workload_selector(daemon: &YurtAppDaemon) -> Result<Selector, String> {
    match selector::parse("selector", daemon.spec.selector.as_ref())? {
        selector if selector.selects_all() => Err("selector cannot be empty".into()),
        selector => Ok(selector),
    }
}

pub fn selects(selector: &Selector, object: &ObjectMeta) -> bool {
    selector.matches(object.labels.as_ref().unwrap_or(&Default::default()))
}

/// `nodepool` adds the type label only after a pool is created or replaced, which must not show as a change.
pub fn selects_pool(selector: &Selector, pool: &NodePool) -> bool {
    if pool.labels().contains_key(keys::POOL_TYPE) {
        return selector.matches(pool.labels());
    }
    let mut labels = pool.labels().clone();
    labels.insert(keys::POOL_TYPE.into(), pool.spec.type_or_default().to_lowercase());
    selector.matches(&labels)
}

pub fn taints(pool: &NodePool) -> Vec<Taint> {
    let taints = pool.spec.taints.iter().map(|taint| Taint { key: taint.key.clone(), effect: taint.effect.clone() });
    taints.collect()
}

/// The name of the daemon that an overrider is for.
pub fn subject(overrider: &YurtAppOverrider) -> Option<&str> {
    let subject = &overrider.subject;
    let is_daemon = subject.kind == YurtAppDaemon::kind(&()) && subject.api_version == YurtAppDaemon::api_version(&());
    is_daemon.then_some(&subject.name)
}

/// A percentage is rounded down, but never to nothing.
fn max_unavailable(text: &str, pools: usize) -> Result<usize, String> {
    let percent = text.strip_suffix('%');
    match (percent.unwrap_or(text).parse(), percent) {
        (Ok(count @ 1..), None) => Ok(count),
        (Ok(percent @ 1..=100), Some(_)) => Ok((pools * percent / 100).max(1)),
        _ => Err(format!(
            "the annotation {} must be a number from 1 or a percentage from 1% to 100%, and is {text:?}",
            keys::MAX_UNAVAILABLE_POOLS
        )),
    }
}
