//! Repeats the validation in Troupe's CRD, for clusters that have OpenYurt's CRD. The API server validates the rest
//! when a workload is written.

use std::collections::{BTreeMap, BTreeSet};

use json_patch::PatchOperation;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::selector::{self, check_label};
use super::{Identity, Kind, Template, defaults};
use crate::api::{SetWorkload, YurtAppDaemonSpec, syntax};
use crate::fleet::Flavor;
use crate::fleet::json::{self, ANNOTATIONS, LABELS, POD_ANNOTATIONS, POD_LABELS, POD_SPEC};

/// A validated template, and how older versions interpreted it.
pub struct Readings {
    pub template: Template,
    /// As OpenYurt stored it and Troupe 0.1.0 read it, if that differs: an empty pull policy was `Always`, and a label
    /// or annotation of `null` was left out.
    pub former: Option<Template>,
    /// The JSON pointers of the fields that this build does not know.
    pub unknown_fields: Vec<String>,
}

impl Readings {
    pub fn of_a_daemon(spec: &YurtAppDaemonSpec, selector: &Selector) -> Result<Self, String> {
        let templates = &spec.workload_template;
        let (kind, given) = the_one(&templates.deployment_template, &templates.stateful_set_template)?;
        let field = format!("workloadTemplate.{}", kind.field());
        let read = |mut json| {
            json::set(&mut json, &["spec"], "selector", json!(spec.selector));
            Template::new(Flavor::Daemon, kind, json, Vec::new())
        };
        let mut json = json!({"metadata": given["metadata"], "spec": given["spec"]});
        json::remove(&mut json, &["spec"], "selector");
        let mut former = json.clone();
        defaults::zero_nulls("", &mut json);
        defaults::of_empty_pull_policies(&mut json);
        let former = (former != json).then(|| {
            for path in [LABELS, ANNOTATIONS, POD_LABELS, POD_ANNOTATIONS] {
                json::object(&mut former, path).retain(|_, value| !value.is_null());
            }
            read(former)
        });
        Ok(Self { former, ..Self::checked(&field, kind, json, read, (selector, &[LABELS, POD_LABELS]))? })
    }

    pub fn of_a_set(workload: &SetWorkload) -> Result<Self, String> {
        let templates = &workload.workload_template;
        let (kind, given) = the_one(&templates.deployment_template, &templates.stateful_set_template)?;
        let field = format!("workload.workloadTemplate.{}", kind.field());
        let mut json = json!({"metadata": given["metadata"], "spec": given["spec"]});
        defaults::zero_nulls("", &mut json);
        let own =
            Option::deserialize(&json["spec"]["selector"]).map_err(|why| format!("{field}.spec.selector: {why}"))?;
        let selector = selector::parse(&format!("{field}.spec.selector"), Some(&own.unwrap_or_default()))?;
        let read = |json| Template::new(Flavor::Set, kind, json, workload.workload_tweaks.clone());
        Self::checked(&field, kind, json, read, (&selector, &[POD_LABELS]))
    }

    /// Validates the template. The selector must match the labels at each path in `selected`.
    fn checked(
        field: &str,
        kind: Kind,
        json: Value,
        read: impl Fn(Value) -> Template,
        (selector, selected): (&Selector, &[&[&str]]),
    ) -> Result<Self, String> {
        let within = |why: String| format!("{field}.{}", json::clip(&why, 1000));
        // Check types before defaulting, which could hide a wrong type.
        let known = read(kind.round_trip(&json).map_err(within)?);
        let template = read(json);
        for path in [LABELS, POD_LABELS] {
            let labels: BTreeMap<String, _> = BTreeMap::deserialize(json::at(&template.json, path)).unwrap_or_default();
            let name = path.join(".");
            for (key, value) in &labels {
                check_label(key, [value]).map_err(|why| within(format!("{name}: {why}")))?;
            }
            if selected.contains(&path) && !selector.matches(&labels) {
                return Err(format!("selector does not match {field}.{name}"));
            }
        }
        check_workload(&template.json, template.id.flavor).map_err(within)?;

        let unknown = json_patch::diff(&template.json, &known.json).0.into_iter().filter_map(|change| match change {
            PatchOperation::Remove(dropped) => Some(dropped.path.to_string()),
            _ => None,
        });
        Ok(Self { unknown_fields: unknown.collect(), template, former: None })
    }
}

fn the_one<'a>(deployment: &'a Option<Value>, stateful_set: &'a Option<Value>) -> Result<(Kind, &'a Value), String> {
    match (deployment, stateful_set) {
        (Some(given), None) => Ok((Kind::Deployment, given)),
        (None, Some(given)) => Ok((Kind::StatefulSet, given)),
        _ => Err("exactly one of deploymentTemplate and statefulSetTemplate must be set".into()),
    }
}

impl Identity {
    /// Whether a revision with the identity `stored` holds this template.
    pub fn is_held_by(&self, stored: &Self) -> bool {
        self.whole == stored.whole && self.has_selector_of(stored)
    }

    fn has_selector_of(&self, stored: &Self) -> bool {
        stored.selector.is_none() || stored.selector == self.selector
    }

    /// Checks an update from `earlier` to this template.
    pub fn may_follow(&self, earlier: &Self) -> Result<(), String> {
        if !self.has_selector_of(earlier) {
            Err("selector cannot be changed".into())
        } else if self.kind == earlier.kind && self.fixed != earlier.fixed {
            let (field, strategy) = (self.kind.field(), self.kind.strategy());
            Err(format!("workloadTemplate.{field}.spec: only template, {strategy} and replicas can be changed"))
        } else {
            Ok(())
        }
    }
}

fn check_workload(workload: &Value, flavor: Flavor) -> Result<(), String> {
    for path in [ANNOTATIONS, POD_ANNOTATIONS] {
        for (key, _) in json::fields(json::at(workload, path)) {
            syntax::check_annotation_key(key).map_err(|why| format!("{}: the key {key:?} {why}", path.join(".")))?;
        }
    }
    let spec = &workload["spec"];
    if spec["replicas"].as_i64().is_some_and(i64::is_negative) {
        return Err("spec.replicas cannot be negative".into());
    }
    if flavor == Flavor::Daemon && !spec["updateStrategy"]["rollingUpdate"]["partition"].is_null() {
        return Err("spec.updateStrategy.rollingUpdate.partition cannot be set".into());
    }
    defaults::bad_quantity("spec", spec).map_or(Ok(()), Err)?;
    check_pod(json::at(workload, POD_SPEC), flavor).map_err(|why| format!("spec.template.spec{why}"))
}

fn check_pod(pod: &Value, flavor: Flavor) -> Result<(), String> {
    if json::items(&pod["containers"]).is_empty() {
        return Err(".containers must have at least one container".into());
    }
    if pod["restartPolicy"] != "Always" {
        return Err(".restartPolicy must be Always".into());
    }
    if !pod["activeDeadlineSeconds"].is_null() {
        return Err(": the pods of a workload cannot have activeDeadlineSeconds".into());
    }
    let mut names = BTreeSet::new();
    for list in ["initContainers", "containers"] {
        for (i, container) in json::items(&pod[list]).iter().enumerate() {
            check_container(container, flavor).map_err(|why| format!(".{list}[{i}].{why}"))?;
            if !names.insert(json::text(&container["name"])) {
                return Err(format!(".{list}: two containers cannot have the same name"));
            }
        }
    }
    Ok(())
}

fn check_container(container: &Value, flavor: Flavor) -> Result<(), &'static str> {
    let is_one_of = |value: &Value, choices: [&str; 3]| choices.contains(&json::text(value));
    let name = json::text(&container["name"]);
    if name.len() > 63 || name.contains('.') || !syntax::is_subdomain(name) {
        return Err("name must be 1 to 63 lower-case letters, digits or '-'");
    }
    // A set may leave the image to its tweaks.
    if flavor == Flavor::Daemon && container["image"].is_null() {
        return Err("image is required");
    }
    if container.get("imagePullPolicy").is_some_and(|it| !is_one_of(it, ["Always", "IfNotPresent", "Never"])) {
        return Err("imagePullPolicy must be Always, IfNotPresent or Never");
    }
    for port in json::items(&container["ports"]) {
        if !matches!(port["containerPort"].as_u64(), Some(1..=65535)) {
            return Err("ports: containerPort must be between 1 and 65535");
        }
        if !is_one_of(&port["protocol"], ["TCP", "UDP", "SCTP"]) {
            return Err("ports: protocol must be TCP, UDP or SCTP");
        }
    }
    Ok(())
}
