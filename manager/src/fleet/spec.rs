//! What the owner of a fleet asks for, checked and ready to be used for any pool.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use troupe_actors::{Cached, View};

use super::digest::Digest;
use super::owner::{Declared, Owner};
use super::policy::{Orders, Pace};
use super::render::Taint;
use super::render::overrides::Overrides;
use super::template::{Readings, Template};
use super::{Flavor, json, mistakes};
use crate::api::{Entry, NodePool, RolloutPolicy, YurtAppDaemonSpec, YurtAppOverrider, keys, syntax};

/// The other objects that an owner's spec is made from.
#[derive(Default)]
pub struct Companions {
    /// The overriders that name the owner, and any that cannot be decoded.
    overriders: Vec<Cached<YurtAppOverrider>>,
    /// `None` if the owner names no policy. The error completes the sentence "the RolloutPolicy …".
    pub policy: Option<Result<Arc<RolloutPolicy>, String>>,
}

impl Companions {
    /// Takes the overriders of the owner's namespace.
    pub fn new<O: Owner>(
        owner: &O,
        mut overriders: Vec<Cached<YurtAppOverrider>>,
        policy: Option<Result<Arc<RolloutPolicy>, String>>,
    ) -> Self {
        overriders.retain(|it| {
            O::FLAVOR == Flavor::Daemon
                && it.as_ref().map_or(true, |it| subject::<O>(it) == owner.meta().name.as_deref())
        });
        Self { overriders, policy }
    }

    /// A digest of every input to the spec. Status writes do not change it.
    pub fn digest(&self, owner: &ObjectMeta) -> Digest {
        let version = |it: &ObjectMeta| (it.uid.clone(), it.generation, it.deletion_timestamp.is_some());
        let ours: Vec<_> = owner
            .annotations
            .iter()
            .flatten()
            .filter(|(key, _)| key.starts_with(keys::PREFIX) || *key == keys::CHANGE_CAUSE)
            .collect();
        let overriders: BTreeSet<_> = self.overriders.iter().map(metadata).map(version).collect();
        let policy = self.policy.as_ref().map(|policy| policy.as_ref().map(|policy| version(&policy.metadata)));
        Digest::of(&(version(owner), ours, overriders, policy))
    }
}

pub struct Spec {
    pub flavor: Flavor,
    pub owner: OwnerReference,
    pub namespace: String,
    /// Selects the fleet's workloads and revisions.
    pub selector: Selector,
    pool_selector: Option<Selector>,
    pub pool_names: BTreeSet<String>,
    pub template: Rc<Template>,
    /// The template as OpenYurt stored it and Troupe 0.1.0 read it, if that differs.
    pub former_template: Option<Rc<Template>>,
    /// JSON pointers into the template.
    pub unknown_fields: Vec<String>,
    pub history_limit: usize,
    pub pace: Pace,
    pub orders: Orders,
    pub change_cause: Option<String>,
    /// The owner's overriders, oldest first. Only the first takes effect.
    pub overriders: Vec<Arc<YurtAppOverrider>>,
    /// The name of an overrider in the namespace that did not decode, and so may be this fleet's.
    pub unreadable_overrider: Option<String>,
    pub overrides: Rc<Overrides>,
    /// The likely mistakes that show without looking at the pools.
    pub mistakes: Vec<String>,
    /// The bytes of the owner, less its status.
    pub size: usize,
}

/// What a fleet needs to know of a NodePool that it selects.
pub struct Pool {
    /// `None` if the NodePool cannot be decoded. Its status may be stale.
    pub object: Option<Arc<NodePool>>,
    pub traits: Traits,
}

/// The properties of a NodePool that affect the fleet. Other changes to the pool trigger no reconcile.
#[derive(PartialEq)]
pub struct Traits {
    pub taints: Vec<Taint>,
    /// Why no workload can be rendered for the pool. An existing workload is left unchanged.
    pub problem: Option<String>,
    pub wave: usize,
    pub is_offline: bool,
    /// A digest of the pool's labels and values, if the overrides use any.
    metadata: Option<Digest>,
}

impl Spec {
    /// Validates the owner and builds its spec. The error is a message for the user.
    pub fn new<O: Owner>(owner: &O, Companions { overriders, policy }: &Companions) -> Result<Self, String> {
        let Declared { selector, pool_selector, pool_names, readings, history_limit, size } = owner.declared()?;
        let Readings { template, former, unknown_fields } = readings;
        let history_limit = history_limit.unwrap_or(YurtAppDaemonSpec::DEFAULT_REVISION_HISTORY_LIMIT);
        let unreadable = overriders.iter().filter_map(|read| read.as_ref().err()?.metadata.name.clone());
        let mut own: Vec<_> = overriders.iter().flatten().cloned().collect();
        own.sort_by_key(|it| (it.creation_timestamp().is_none(), it.creation_timestamp(), it.name_any()));
        let overrides = match O::FLAVOR {
            Flavor::Daemon => Overrides::of_entries(own.first().map_or(&[], |overrider| &overrider.entries)),
            Flavor::Set => Overrides::of_tweaks(&template.tweaks)?,
        };
        let mut spec = Self {
            flavor: O::FLAVOR,
            owner: OwnerReference {
                api_version: O::api_version(&()).into(),
                kind: O::kind(&()).into(),
                name: owner.name_any(),
                uid: owner.uid().unwrap_or_default(),
                controller: Some(true),
                block_owner_deletion: Some(true),
            },
            namespace: owner.namespace().unwrap_or_default(),
            selector,
            pool_selector,
            pool_names,
            template: Rc::new(template),
            former_template: former.map(Rc::new),
            unknown_fields,
            history_limit: history_limit.try_into().map_err(|_| "revisionHistoryLimit cannot be negative")?,
            pace: Pace::new(owner.annotations(), policy.as_ref().map(|it| it.as_ref().map(|policy| &policy.spec)))?,
            orders: Orders::new(owner.annotations()),
            change_cause: owner.annotations().get(keys::CHANGE_CAUSE).cloned(),
            overriders: own,
            unreadable_overrider: unreadable.min(),
            overrides: Rc::new(overrides),
            mistakes: Vec::new(),
            size: size + json::size(owner.meta()),
        };
        spec.mistakes = mistakes::in_spec(&spec, owner.annotations());
        Ok(spec)
    }

    pub fn name(&self) -> &str {
        &self.owner.name
    }

    /// The owner, as the subject of an Event.
    pub fn reference(&self) -> ObjectReference {
        let OwnerReference { api_version, kind, name, uid, .. } = self.owner.clone();
        let (api_version, kind, name, uid) = (Some(api_version), Some(kind), Some(name), Some(uid));
        ObjectReference { api_version, kind, name, uid, namespace: Some(self.namespace.clone()), ..Default::default() }
    }

    /// The owner as arguments for `troupe rollout`, such as `-n shop yad/till`.
    pub fn argument(&self) -> String {
        format!("-n {} {}/{}", self.namespace, self.flavor.pick("yad", "yas"), self.name())
    }

    pub fn is_staged(&self) -> bool {
        !matches!(self.pace, Pace::AtOnce)
    }

    pub fn lacks_policy(&self) -> bool {
        matches!(self.pace, Pace::Unknown(_))
    }

    /// `None` unless the pool is selected.
    pub fn pool(&self, pool: &Cached<NodePool>) -> Option<Pool> {
        let (name, object) = (metadata(pool).name.as_deref()?, pool.as_ref().ok());
        let labels =
            object.map_or_else(|| Cow::Owned(metadata(pool).labels.clone().unwrap_or_default()), |it| labels_of(it));
        if !self.pool_names.contains(name) && !self.pool_selector.as_ref().is_some_and(|it| it.matches(&labels)) {
            return None;
        }
        let problem = match (pool, syntax::check_value(name)) {
            (Err(bad), _) => Some(format!("the NodePool cannot be read: {}", bad.reason)),
            (_, Err(why)) => Some(format!("the pool's name is used as a label, and {why}")),
            _ => None,
        };
        let taints = object.iter().filter(|_| self.flavor == Flavor::Daemon).flat_map(|pool| &pool.spec.taints);
        let values = object.iter().flat_map(|pool| pool.annotations()).filter(|(key, _)| key.starts_with(keys::VALUES));
        let (policy, status) = (self.pace.policy(), object.and_then(|pool| pool.status.as_ref()));
        let traits = Traits {
            taints: taints.map(|taint| Taint { key: taint.key.clone(), effect: taint.effect.clone() }).collect(),
            problem,
            wave: policy.map_or(0, |policy| policy.wave_of(&labels)),
            // A pool has no status until it has had a node (under OpenYurt), or if no controller counts nodes.
            is_offline: status.map_or(policy.is_some(), |status| status.ready_node_num == 0),
            metadata: self.overrides.read_pools.then(|| Digest::of(&(&labels, Vec::from_iter(values)))),
        };
        Some(Pool { object: object.cloned(), traits })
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

    /// A message that names the overrides as the cause.
    pub fn blame(&self, why: &str) -> String {
        let name = self.overriders.first().map(|overrider| overrider.name_any()).unwrap_or_default();
        self.flavor.pick(format!("YurtAppOverrider {name}: {why}"), format!("workloadTweaks: {why}"))
    }

    /// Warnings about overriders, or parts of them, that have no effect.
    pub fn overrider_notes(&self) -> Vec<(&YurtAppOverrider, String)> {
        let Some((oldest, younger)) = self.overriders.split_first() else {
            return Vec::new();
        };
        let stray = mistakes::stray_container(self).map(|note| (&**oldest, note));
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

/// The pool's labels, including the type label. The `nodepool` controller adds that label only after a pool is created
/// or replaced, and its absence until then must not look like a change.
pub fn labels_of(pool: &NodePool) -> Cow<'_, BTreeMap<String, String>> {
    let mut labels = Cow::Borrowed(pool.labels());
    if !labels.contains_key(keys::POOL_TYPE) {
        labels.to_mut().insert(keys::POOL_TYPE.into(), pool.spec.type_or_default().to_lowercase());
    }
    labels
}

/// The name of the object of kind `O` that an overrider is for.
pub fn subject<O: Owner>(overrider: &YurtAppOverrider) -> Option<&str> {
    let subject = &overrider.subject;
    (subject.kind == O::kind(&()) && subject.api_version == O::api_version(&())).then_some(&subject.name)
}

/// The name of the RolloutPolicy that an owner asks for.
pub fn policy_name(owner: &ObjectMeta) -> Option<&str> {
    owner.annotations.as_ref()?.get(keys::ROLLOUT_POLICY).map(|name| name.trim())
}

pub fn metadata<K: View>(object: &Cached<K>) -> &ObjectMeta {
    object.as_ref().map_or_else(|unreadable| &unreadable.metadata, |object| object.meta())
}
