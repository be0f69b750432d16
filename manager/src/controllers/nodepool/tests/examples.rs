use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::super::node::NO_POOL;
use super::super::status::{self, Trouble};
use super::*;

fn east() -> NodePool {
    pool(
        "a",
        json!({
            "labels": {"site": "east"},
            "annotations": {"owner": "ann"},
            "taints": [{"key": "edge", "value": "east", "effect": "NoSchedule"}],
        }),
    )
}

/// A member of `east()` as OpenYurt leaves it, down to the order of the fields in its record.
fn left_by_openyurt(taint_value: &str) -> Value {
    let record = r#"{"labels":{"site":"east"},"annotations":{"owner":"ann"},"taints":[{"key":"edge","value":"east","effect":"NoSchedule"}]}"#;
    member(json!({
        "metadata": {"labels": {"site": "east"}, "annotations": {"owner": "ann", keys::PREVIOUS_ATTRIBUTES: record}},
        "spec": {"taints": [{"key": "edge", "value": taint_value, "effect": "NoSchedule"}]},
    }))
}

fn at(second: u8) -> Time {
    from_value(json!(format!("2030-01-01T00:00:{second:02}Z"))).unwrap()
}

#[test]
fn a_heartbeat_leaves_the_view_equal() {
    let beat = |time: &str, ready: &str| {
        view(&member(json!({"status": {
            "images": [{"names": [time]}],
            "conditions": [{"type": "Ready", "status": ready, "lastHeartbeatTime": time}],
        }})))
    };
    assert_eq!(beat("1", "True"), beat("2", "True"));
    assert_ne!(beat("1", "True"), beat("1", "Unknown"));
}

#[test]
fn the_record_says_what_openyurt_would_say() {
    let record = |node: &Value| -> Value {
        let text = node["metadata"]["annotations"][keys::PREVIOUS_ATTRIBUTES].as_str();
        serde_json::from_str(text.unwrap()).unwrap()
    };
    let mut pool = east();
    pool.spec.host_network = true;
    let mut node = member(json!({"metadata": {"labels": {"site": "mine"}}}));
    reconcile(&mut node, Some(&pool));
    assert_eq!(record(&node), record(&left_by_openyurt("east")));
    assert_eq!(node["metadata"]["labels"][keys::HOST_NETWORK], "true");
}

#[test]
fn a_node_that_openyurt_left_is_not_written_and_later_loses_what_the_pool_drops() {
    let mut node = left_by_openyurt("east");
    assert!(!reconcile(&mut node, Some(&east())));
    reconcile(&mut node, Some(&pool("a", json!({}))));
    assert_eq!(view(&node).attributes(), view(&member(json!({}))).attributes());
}

#[test]
fn a_taint_that_openyurt_did_not_overwrite_stays_the_nodes_own() {
    let mut node = left_by_openyurt("mine");
    assert!(!reconcile(&mut node, Some(&east())));
    let mut changed = east();
    changed.spec.taints[0].value = Some("mine".into());
    reconcile(&mut node, Some(&changed));
    reconcile(&mut node, None);
    assert_eq!(taints(&node), ["edge=mine:NoSchedule"]);
}

#[test]
fn a_value_changed_by_hand_is_repaired_and_not_taken_for_the_nodes_own() {
    let mut node = member(json!({}));
    reconcile(&mut node, Some(&east()));
    let settled = node.clone();
    node["metadata"]["labels"]["site"] = "typo".into();
    node["spec"]["taints"][0]["value"] = "typo".into();
    reconcile(&mut node, Some(&east()));
    assert_eq!(node, settled);
}

#[test]
fn a_record_that_does_not_parse_removes_nothing() {
    let mut node = left_by_openyurt("east");
    node["metadata"]["annotations"][keys::PREVIOUS_ATTRIBUTES] = "{\"labels\":".into();
    reconcile(&mut node, None);
    assert_eq!(node["metadata"]["annotations"], json!({"owner": "ann"}));
    assert_eq!(node["metadata"]["labels"]["site"], "east");
    assert_eq!(taints(&node), ["edge=east:NoSchedule"]);
}

#[test]
fn a_record_cannot_take_away_membership() {
    let record = json!({"labels": {keys::NODE_POOL: "a"}}).to_string();
    let mut node = member(json!({"metadata": {"annotations": {keys::PREVIOUS_ATTRIBUTES: record}}}));
    reconcile(&mut node, None);
    assert_eq!(view(&node).pool(), Some("a"));
}

#[test]
fn a_node_joins_the_pool_it_asks_for_only_if_that_exists_and_it_has_none() {
    let asking =
        |pool: Value| member(json!({"metadata": {"labels": {keys::NODE_POOL: pool, keys::DESIRED_NODE_POOL: "a"}}}));
    assert_eq!(view(&asking(json!("b"))).home(), Some("b"));
    for mut node in [asking(Value::Null), asking(json!(""))] {
        assert_eq!(view(&node).home(), Some("a"));
        assert!(!reconcile(&mut node, None));
        reconcile(&mut node, Some(&east()));
        assert_eq!(view(&node).pool(), Some("a"));
    }
}

#[test]
fn a_node_that_left_has_a_home_until_it_is_clean() {
    let mut node = left_by_openyurt("east");
    node["metadata"]["labels"] = json!({"site": "east"});
    assert_eq!(view(&node).home(), Some(NO_POOL));
    reconcile(&mut node, None);
    assert_eq!(view(&node).home(), None);
}

#[test]
fn a_paused_node_is_not_written() {
    let mut node = member(json!({"metadata": {"annotations": {"troupe.dev/paused": "true"}}}));
    assert!(!reconcile(&mut node, Some(&east())));
}

#[test]
fn an_invalid_spec_gives_its_valid_part_and_takes_nothing_away() {
    let invalid = pool(
        "a",
        json!({
            "labels": {"site": "not valid", "bad key": "x", "rack": "7", keys::NODE_POOL: "b"},
            "annotations": {"a/b/c": ""},
            "taints": [{"key": "edge", "value": "east", "effect": "NoSchedul"}],
        }),
    );
    let mut node = left_by_openyurt("east");
    reconcile(&mut node, Some(&invalid));
    assert_eq!(node["metadata"]["labels"], json!({keys::NODE_POOL: "a", "site": "east", "rack": "7"}));
    assert_eq!(taints(&node), ["edge=east:NoSchedule"]);
    assert!(!reconcile(&mut node, Some(&invalid)));

    let errors = plan(Some(&invalid), &[], Definition::Foreign).errors;
    let named = [keys::NODE_POOL, "\"bad key\"", "value of \"site\"", "\"a/b/c\"", "\"NoSchedul\""];
    assert_eq!(errors.len(), named.len(), "{errors:?}");
    for (error, name) in errors.iter().zip(named) {
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn the_type_label_is_added_but_follows_no_changed_type() {
    let mut cloud = pool("a", json!({"type": "Cloud"}));
    let label = |pool: &NodePool, definition| plan(Some(pool), &[], definition).type_label;
    assert_eq!(label(&east(), Definition::Foreign).as_deref(), Some("edge"));
    assert_eq!(label(&pool("a", json!({"type": "a b"})), Definition::Foreign), None);
    cloud.metadata.labels = Some([(keys::POOL_TYPE.into(), "edge".into())].into());
    assert_eq!(label(&cloud, Definition::Ours).as_deref(), Some("cloud"));
    assert_eq!(label(&cloud, Definition::Foreign), None);
    assert_eq!(plan(Some(&cloud), &[], Definition::Foreign).errors.len(), 1);
}

#[test]
fn only_a_new_no_execute_taint_evicts() {
    let evicts = |effect: &str, node: &Value| {
        let pool = pool("a", json!({"taints": [{"key": "k", "effect": effect}]}));
        plan(Some(&pool), &[&view(node)], Definition::Ours).changes[0].evicts_pods()
    };
    let tainted = member(json!({"spec": {"taints": [{"key": "k", "effect": "NoExecute"}]}}));
    assert!(evicts("NoExecute", &member(json!({}))));
    assert!(!evicts("NoSchedule", &member(json!({}))));
    assert!(!evicts("NoExecute", &tainted));
}

#[test]
fn under_a_foreign_crd_status_holds_nothing_that_would_be_pruned() {
    let trouble = Trouble::new("InvalidSpec", &["bad".into()]);
    let patch = |nodes: &[&NodeView]| status::patch(&east(), nodes, trouble.as_ref(), Definition::Foreign, at(0));
    assert_eq!(patch(&[]), None);
    assert_eq!(
        patch(&[&view(&member(json!({})))]),
        Some(json!({"nodes": ["n"], "readyNodeNum": 0, "unreadyNodeNum": 1}))
    );
}

#[test]
fn the_transition_time_moves_only_with_the_status() {
    let mut pool = east();
    let mut write = |reason: Option<&'static str>, second| {
        let trouble = reason.and_then(|reason| Trouble::new(reason, &["why".into()]));
        let patch = status::patch(&pool, &[], trouble.as_ref(), Definition::Ours, at(second))?;
        let mut status = json!({});
        json_patch::merge(&mut status, &patch);
        pool.status = from_value(status).unwrap();
        pool.status.as_ref()?.conditions[0].last_transition_time.clone()
    };
    assert_eq!(write(None, 1), Some(at(1)));
    assert_eq!(write(None, 2), None);
    assert_eq!(write(Some("InvalidSpec"), 3), Some(at(3)));
    assert_eq!(write(Some("NodeRefused"), 4), Some(at(3)));
}

#[test]
fn a_message_stays_short() {
    let trouble = Trouble::new("InvalidSpec", &vec!["é".repeat(100_000); 9]).unwrap();
    assert!(trouble.message.len() < 5000 && trouble.message.ends_with("and 4 more"));
}

#[test]
fn annotations_that_no_node_can_hold_are_refused_and_the_rest_is_applied() {
    for (kib, fits) in [(127, true), (129, false)] {
        let spec = json!({"labels": {"site": "a"}, "annotations": {"big": "x".repeat(kib << 10)}});
        let (pool, mut node) = (pool("a", spec), member(json!({})));
        assert_eq!(plan(Some(&pool), &[], Definition::Ours).errors.is_empty(), fits);
        reconcile(&mut node, Some(&pool));
        assert_eq!(node["metadata"]["annotations"]["big"].is_string(), fits);
        assert_eq!(node["metadata"]["labels"]["site"], "a");
    }
}
