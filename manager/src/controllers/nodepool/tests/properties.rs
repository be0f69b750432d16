use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// Few keys and values, so that pools and nodes collide often.
fn pairs(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    btree_map(select(keys), select(&["", "x", "true"][..]), 0..4).prop_map(|pairs| json!(pairs))
}

fn any_taints() -> impl Strategy<Value = Value> {
    let place = (select(&["a", "b"][..]), select(&["NoSchedule", "NoExecute"][..]));
    btree_map(place, select(&["", "x", "y"][..]), 0..4).prop_map(|taints: BTreeMap<_, _>| {
        let taint = |((key, effect), value)| json!({"key": key, "effect": effect, "value": value});
        taints.into_iter().map(taint).collect()
    })
}

const LABELS: &[&str] = &["a", "b", "c", keys::HOST_NETWORK];
const ANNOTATIONS: &[&str] = &["a", "b"];

fn any_pool() -> impl Strategy<Value = NodePool> {
    (pairs(&LABELS[..3]), pairs(ANNOTATIONS), any_taints(), any::<bool>()).prop_map(
        |(labels, annotations, taints, host)| {
            pool("a", json!({"labels": labels, "annotations": annotations, "taints": taints, "hostNetwork": host}))
        },
    )
}

fn any_node() -> impl Strategy<Value = Value> {
    (pairs(LABELS), pairs(ANNOTATIONS), any_taints()).prop_map(|(labels, annotations, taints)| {
        member(json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"taints": taints}}))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn after_any_pools_a_node_is_as_it_was(mut node in any_node(), pools in vec(any_pool(), 1..5)) {
        let original = view(&node).attributes();
        for pool in &pools {
            reconcile(&mut node, Some(pool));
        }
        reconcile(&mut node, None);
        prop_assert_eq!(view(&node).attributes(), original);
    }

    #[test]
    fn one_write_gives_a_node_all_of_the_pool_whatever_was_edited(
        mut node in any_node(),
        steps in vec((any_pool(), prop::option::of(any_node())), 1..5),
    ) {
        for (pool, edit) in &steps {
            if let Some(edit) = edit {
                json_patch::merge(&mut node, edit);
            }
            reconcile(&mut node, Some(pool));
            prop_assert!(!reconcile(&mut node, Some(pool)));
            let has = view(&node).attributes();
            prop_assert!(pool.spec.labels.iter().all(|(key, value)| has.labels.get(key) == Some(value)));
            prop_assert!(pool.spec.annotations.iter().all(|(key, value)| has.annotations.get(key) == Some(value)));
            prop_assert!(pool.spec.taints.iter().all(|taint| has.taint(taint).is_some()));
            prop_assert!(!pool.spec.host_network || has.labels[keys::HOST_NETWORK] == "true");
        }
    }

    #[test]
    fn the_order_of_the_nodes_does_not_matter(
        pool in any_pool(),
        nodes in vec(any_node(), 4),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        let mut nodes: Vec<_> = nodes.iter().map(view).collect();
        for (index, node) in nodes.iter_mut().enumerate() {
            node.metadata.name = Some(format!("n{index}"));
        }
        let sorted: Vec<_> = nodes.iter().collect();
        let shuffled: Vec<_> = order.into_iter().map(|index: usize| &nodes[index]).collect();
        prop_assert_eq!(plan(Some(&pool), &shuffled, Definition::Ours), plan(Some(&pool), &sorted, Definition::Ours));
    }
}
