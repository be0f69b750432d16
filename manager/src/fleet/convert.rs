//! Converts a daemon and its overrider to a YurtAppSet that gives each pool the same pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::json::{self, POD_SPEC};
use super::offline::{Objects, decode};
use super::owner::Daemon;
use super::render::{self, Placement, Recipe, names, values};
use super::spec::{Companions, Pool, Spec};
use super::template::Kind;
use crate::api::{
    ContainerImage, Entry, NodePool, Patch, SetTemplate, SetWorkload, Tweaks, WorkloadTweak, YurtAppSet,
    YurtAppSetSpec, keys,
};

/// Returns the set, and warnings for the user. Only the pools and overriders in `objects` are read.
pub fn convert(daemon: &Value, objects: &Objects) -> Result<(Value, Vec<String>), String> {
    let daemon: Daemon = serde_path_to_error::deserialize(daemon).map_err(|e| e.to_string())?;
    let spec = Spec::new(&daemon, &objects.companions_of(&daemon))?;
    if let Some(name) = &spec.unreadable_overrider {
        return Err(format!("the YurtAppOverrider {name} cannot be read"));
    }
    let all = decode::<NodePool>(objects.pools.iter());
    let pools: BTreeMap<_, _> =
        all.iter().filter_map(|it| Some((it.as_ref().ok()?.name_any(), spec.pool(it)?))).collect();

    let mut tweaks = tolerations(&pools);
    for entry in spec.entries() {
        tweaks.push(tweak(entry, &pools)?);
    }
    let (kind, template) = template(&daemon, &spec);
    let of_kind = |wanted| (kind == wanted).then(|| template.clone());
    let mut annotations = daemon.annotations().clone();
    // Promotions, skips and approvals refer to the daemon's release, so they are not copied to the set.
    let spent =
        [keys::PROMOTED, keys::SKIPPED, keys::APPROVED_DELETIONS, "kubectl.kubernetes.io/last-applied-configuration"];
    annotations.retain(|key, _| !spent.contains(&&**key));
    let ObjectMeta { name, namespace, labels, .. } = daemon.metadata.clone();
    let set = YurtAppSet {
        metadata: ObjectMeta {
            name,
            namespace,
            labels,
            annotations: Some(annotations).filter(|it| !it.is_empty()),
            ..ObjectMeta::default()
        },
        spec: YurtAppSetSpec {
            workload: SetWorkload {
                workload_template: SetTemplate {
                    deployment_template: of_kind(Kind::Deployment),
                    stateful_set_template: of_kind(Kind::StatefulSet),
                },
                workload_tweaks: tweaks,
            },
            nodepool_selector: daemon.spec.nodepool_selector.clone(),
            pools: Vec::new(),
            revision_history_limit: daemon.spec.revision_history_limit,
        },
        status: None,
    };

    let converted = Spec::new(&set, &Companions::default())?;
    let differing = pools.iter().filter(|(name, pool)| pods(&spec, name, pool) != pods(&converted, name, pool));
    let differing = names::some_of(differing.map(|(name, _)| &**name));
    let mut notes = Vec::from_iter(differing.map(|pools| {
        format!("the pods in {pools} will differ: a set applies all images and replicas first, and then all patches")
    }));
    notes.push(match pools.is_empty() {
        true => "no pool is known, so the set gets no tolerations for pool taints; give the NodePools too".into(),
        false => "unlike a daemon, a set does not tolerate taints that are added to pools later".into(),
    });
    let stepwise = spec.entries().iter().any(is_for_all_but_some);
    notes.extend(stepwise.then(|| "a tweak cannot exclude pools, so it names the others that exist now".into()));
    Ok((json!(set), notes))
}

/// The template as the user wrote it, plus the selector and pull policies that a daemon adds implicitly.
fn template(daemon: &Daemon, spec: &Spec) -> (Kind, Value) {
    let (kind, given) = (spec.template.kind(), &daemon.spec.workload_template);
    let mut template =
        given.deployment_template.as_ref().or(given.stateful_set_template.as_ref()).cloned().unwrap_or_default();
    json::set(&mut template, &["spec"], "selector", json!(daemon.spec.selector));
    let pod = json::object(&mut template, POD_SPEC);
    for list in ["containers", "initContainers"] {
        let normal = json::items(&json::at(&spec.template.json, POD_SPEC)[list]);
        for (container, normal) in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().zip(normal) {
            json::set(container, &[], "imagePullPolicy", normal["imagePullPolicy"].clone());
        }
    }
    (kind, template)
}

/// One tweak for each list of taints that some pools have.
fn tolerations(pools: &BTreeMap<String, Pool>) -> Vec<WorkloadTweak> {
    let mut tweaks: Vec<WorkloadTweak> = Vec::new();
    for (name, pool) in pools.iter().filter(|(_, pool)| !pool.traits.taints.is_empty()) {
        let patches = pool.traits.taints.iter().map(|taint| Patch {
            operation: "add".into(),
            path: "/spec/template/spec/tolerations/-".into(),
            value: Some(taint.toleration()),
        });
        let changes = Tweaks { patches: patches.collect(), ..Tweaks::default() };
        match tweaks.iter_mut().find(|tweak| tweak.tweaks == changes) {
            Some(tweak) => tweak.pools.push(name.clone()),
            None => tweaks.push(WorkloadTweak { nodepool_selector: None, pools: vec![name.clone()], tweaks: changes }),
        }
    }
    tweaks
}

fn is_for_all_but_some(entry: &Entry) -> bool {
    entry.pools.iter().any(|name| name == "*") && entry.pools.iter().any(|name| name.starts_with('-'))
}

fn tweak(entry: &Entry, pools: &BTreeMap<String, Pool>) -> Result<WorkloadTweak, String> {
    let is_wanted = |name: &&String| !name.starts_with('-') && !entry.pools.contains(&format!("-{name}"));
    let (nodepool_selector, pools) = match entry.pools.iter().any(|name| name == "*") {
        true if !is_for_all_but_some(entry) => (Some(LabelSelector::default()), Vec::new()),
        true if pools.is_empty() => return Err("an entry excludes pools from `*`, so give the NodePools too".into()),
        true => (None, pools.keys().filter(is_wanted).cloned().collect()),
        false => (None, entry.pools.iter().filter(is_wanted).cloned().collect()),
    };
    let mut rename = |text: &str| text.replace("{{nodepool}}", "{{nodepool-name}}");
    let images = entry.items.iter().filter_map(|item| item.image.as_ref());
    let images =
        images.map(|it| ContainerImage { name: it.container_name.clone(), target_image: rename(&it.image_claim) });
    let container_images = images.collect();
    let patches = entry
        .patches
        .iter()
        .map(|it| Patch { value: it.value.as_ref().map(|value| values::map_text(value, &mut rename)), ..it.clone() });
    let replicas = entry.items.iter().rev().find_map(|item| item.replicas);
    Ok(WorkloadTweak {
        nodepool_selector,
        pools,
        tweaks: Tweaks { replicas, container_images, patches: patches.collect() },
    })
}

/// The digest of a pool's pods, and their number.
fn pods(spec: &Spec, name: &str, pool: &Pool) -> Option<(super::digest::Digest, Value)> {
    let overrides = &spec.overrides.for_pool(name, pool.object.as_ref().map(Arc::as_ref)?).ok()?;
    let recipe = Recipe {
        owner: spec.name(),
        revision: "",
        template: &spec.template,
        pool: name,
        taints: &pool.traits.taints,
        overrides,
    };
    let mut rendered = recipe.render(Placement::Kept).ok()?;
    Some((render::pods_digest(&rendered), rendered["spec"]["replicas"].take()))
}
