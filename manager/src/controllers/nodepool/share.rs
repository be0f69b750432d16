//! What a pool gives to each of its nodes: the valid part of its spec.

use k8s_openapi::api::core::v1::Taint;

use super::attributes::{Attributes, Pairs, value_of};
use crate::api::keys::{RESERVED_ANNOTATIONS, RESERVED_LABELS};
use crate::api::{NodePoolSpec, syntax};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
/// What Kubernetes allows for all the annotations of an object.
const MAX_ANNOTATIONS: usize = 256 << 10;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Share {
    pub attributes: Attributes,
    pub host_network: bool,
    /// The invalid entries that were left out. Our CRD rejects them all, but OpenYurt's accepts them.
    pub errors: Vec<String>,
}

impl Share {
    pub fn of(spec: &NodePoolSpec) -> Self {
        let mut share = Self::default();
        match spec.type_or_default() {
            NodePoolSpec::EDGE => share.host_network = spec.host_network,
            NodePoolSpec::CLOUD if !spec.host_network => {}
            NodePoolSpec::CLOUD => share.errors.push("a Cloud pool cannot have hostNetwork".into()),
            other => share.errors.push(format!("spec.type: {other:?} must be Edge or Cloud")),
        }
        share.attributes.labels = share.valid("spec.labels", &spec.labels, |key, value| {
            unreserved(key, &RESERVED_LABELS)?;
            check(key, value)
        });
        share.attributes.annotations = share.valid("spec.annotations", &spec.annotations, |key, _| {
            unreserved(key, &RESERVED_ANNOTATIONS)?;
            syntax::check_annotation_key(key).map_err(|why| format!("key {key:?} {why}"))
        });
        for taint in &spec.taints {
            match share.check_taint(taint) {
                Ok(()) => share
                    .attributes
                    .taints
                    .push(Taint { value: taint.value.clone().filter(|value| !value.is_empty()), ..taint.clone() }),
                Err(why) => share.errors.push(format!("spec.taints: {why}")),
            }
        }
        share.leave_out_what_no_node_can_hold();
        share
    }

    /// A node has each annotation twice, since its record is an annotation too.
    fn leave_out_what_no_node_can_hold(&mut self) {
        let annotations: usize = self.attributes.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        let size = annotations + serde_json::to_vec(&self.attributes).map_or(0, |record| record.len());
        if size > MAX_ANNOTATIONS {
            self.attributes.annotations.clear();
            self.errors.push(format!(
                "spec.annotations: with the copy that each node records they take {} KiB, and a node can hold {} KiB",
                size >> 10,
                MAX_ANNOTATIONS >> 10
            ));
        }
    }

    fn valid(&mut self, field: &str, pairs: &Pairs, check: fn(&str, &str) -> Result<(), String>) -> Pairs {
        let mut valid = pairs.clone();
        valid.retain(|key, value| check(key, value).map_err(|why| self.errors.push(format!("{field}: {why}"))).is_ok());
        valid
    }

    fn check_taint(&self, taint: &Taint) -> Result<(), String> {
        let Taint { key, effect, .. } = taint;
        check(key, value_of(taint))?;
        if !EFFECTS.contains(&effect.as_str()) {
            return Err(format!("effect {effect:?} must be one of {}", EFFECTS.join(", ")));
        }
        match self.attributes.taint(taint) {
            Some(_) => Err(format!("{key:?} with effect {effect} is listed twice")),
            None => Ok(()),
        }
    }
}

fn check(key: &str, value: &str) -> Result<(), String> {
    syntax::check_key(key).map_err(|why| format!("key {key:?} {why}"))?;
    syntax::check_value(value).map_err(|why| format!("the value of {key:?} {why}"))
}

fn unreserved(key: &str, reserved: &[&str]) -> Result<(), String> {
    if reserved.contains(&key) {
        return Err(format!("a pool cannot set {key}"));
    }
    Ok(())
}
