mod examples;
mod properties;

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, from_value, json};

use super::node::NodeView;
use super::plan::{Definition, plan};
use crate::api::{NodePool, keys};

fn pool(name: &str, spec: Value) -> NodePool {
    from_value(json!({"metadata": {"name": name, "generation": 1}, "spec": spec})).unwrap()
}

/// A node of the pool `a`, as JSON, with `own` merged in.
fn member(own: Value) -> Value {
    let mut node = json!({"metadata": {"name": "n", "labels": {keys::NODE_POOL: "a"}}});
    json_patch::merge(&mut node, &own);
    node
}

fn view(node: &Value) -> NodeView {
    from_value(node.clone()).unwrap()
}

/// Plans, and patches the node as the API server would. Returns whether it was written.
fn reconcile(node: &mut Value, pool: Option<&NodePool>) -> bool {
    let before = view(node);
    let plan = plan(pool, &[&before], Definition::Ours);
    for change in &plan.changes {
        json_patch::merge(node, &before.attributes().patch_to(&change.after()));
    }
    !plan.changes.is_empty()
}

fn taints(node: &Value) -> Vec<String> {
    let show = |taint: &Taint| {
        let value = super::attributes::value_of(taint);
        format!("{}={value}:{}", taint.key, taint.effect)
    };
    view(node).taints.iter().map(show).collect()
}
