//! Applies a pool's labels, annotations and taints to one node, and removes those that the pool no longer sets.

use k8s_openapi::api::core::v1::Taint;

use super::attributes::{Attributes, Pairs, value_of};
use super::record::{Own, Record};
use super::share::Share;
use crate::api::keys::{HOST_NETWORK, OWN_ATTRIBUTES};

/// The attributes that `node` should have.
pub(super) fn propagate(node: &Attributes, share: &Share) -> Attributes {
    let old = Record::read(&node.annotations);
    let own = old.own.clone().unwrap_or_default();
    let mut given = share.attributes.clone();
    let mut host_network = share.host_network;
    if !share.errors.is_empty() {
        // Remove nothing while the spec has errors: an entry that seems removed may only be misspelled.
        given.fill_from(&old.given);
        host_network |= own.host_network;
    }

    let mut after = node.clone();
    let attributes = Attributes {
        labels: overwrite(
            &mut after.labels,
            &with_host_network(&old.given.labels, own.host_network),
            &with_host_network(&given.labels, host_network),
            &own.attributes.labels,
        ),
        annotations: overwrite(
            &mut after.annotations,
            &old.given.annotations,
            &given.annotations,
            &own.attributes.annotations,
        ),
        taints: taint(&mut after, &old, &given),
    };
    let own = (host_network || !given.is_empty()).then_some(Own { attributes, host_network });
    Record { given, own }.write(&mut after.annotations);

    // Do not write to a node that OpenYurt left correct just to add our annotation.
    let mut unmarked = after.clone();
    unmarked.annotations.remove(OWN_ATTRIBUTES);
    if unmarked == *node { unmarked } else { after }
}

fn with_host_network(labels: &Pairs, host_network: bool) -> Pairs {
    let mut labels = labels.clone();
    labels.extend(host_network.then(|| (HOST_NETWORK.into(), "true".into())));
    labels
}

/// Replaces the pool's `old` pairs on `node` with the `new`. Returns the node's own values that the pool now overrides.
fn overwrite(node: &mut Pairs, old: &Pairs, new: &Pairs, covered: &Pairs) -> Pairs {
    for (key, value) in old {
        // A value that is not the pool's was set by somebody else, and stays.
        if !new.contains_key(key) && node.get(key) == Some(value) {
            match covered.get(key) {
                Some(own) => node.insert(key.clone(), own.clone()),
                None => node.remove(key),
            };
        }
    }
    let mut now_covered = Pairs::new();
    for (key, value) in new {
        let replaced = node.insert(key.clone(), value.clone());
        let own = if old.contains_key(key) { covered.get(key).cloned() } else { replaced };
        now_covered.extend(own.map(|own| (key.clone(), own)));
    }
    now_covered
}

/// Like `overwrite`, for taints, except that a node's own taint wins. Returns the node's taints that won.
fn taint(node: &mut Attributes, old: &Record, new: &Attributes) -> Vec<Taint> {
    let mut kept = Vec::new();
    node.taints.retain_mut(|taint| {
        let given = old.given.taint(taint);
        let is_as_given = given.is_some_and(|given| value_of(given) == value_of(taint));
        let is_own = match &old.own {
            Some(own) => given.is_none() || own.attributes.taint(taint).is_some(),
            None => !is_as_given,
        };
        match new.taint(taint) {
            Some(_) if is_own => {
                kept.push(Taint { key: taint.key.clone(), effect: taint.effect.clone(), ..Taint::default() })
            }
            Some(wanted) if value_of(wanted) != value_of(taint) => taint.value = wanted.value.clone(),
            Some(_) => {}
            None => return is_own || !is_as_given,
        }
        true
    });
    node.fill_from(&Attributes { taints: new.taints.clone(), ..Attributes::default() });
    kept
}
