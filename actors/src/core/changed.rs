//! Common predicates, for [`Setup::wakes_if`](crate::Setup::wakes_if).

use kube::{Resource, ResourceExt};

/// Whether `metadata.generation` changed, as it does with the spec and not with the status.
///
/// Some kinds, such as ConfigMap, have no generation. For those every change counts.
pub fn generation<K: Resource>(old: &K, new: &K) -> bool {
    new.meta().generation.is_none() || old.meta().generation != new.meta().generation
}

/// Whether the labels changed.
pub fn labels<K: Resource>(old: &K, new: &K) -> bool {
    old.labels() != new.labels()
}

/// Whether the annotations changed.
pub fn annotations<K: Resource>(old: &K, new: &K) -> bool {
    old.annotations() != new.annotations()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn each_predicate_sees_its_own_change_and_a_missing_generation_hides_none() {
        let pod = |metadata: Value| from_value::<Pod>(json!({ "metadata": metadata })).unwrap();
        let seen = |old: &Pod, new: Pod| [generation, labels, annotations].map(|changed| changed(old, &new));
        let old = pod(json!({ "generation": 1 }));
        assert_eq!(seen(&old, pod(json!({ "generation": 2, "labels": {} }))), [true, false, false]);
        assert_eq!(seen(&old, pod(json!({ "generation": 1, "labels": { "a": "" } }))), [false, true, false]);
        assert_eq!(seen(&old, pod(json!({ "generation": 1, "annotations": { "a": "" } }))), [false, false, true]);
        assert!(generation(&Pod::default(), &Pod::default()));
    }
}
