//! A pool's status. No I/O.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::node::NodeView;
use super::plan::Definition;
use crate::api::{Condition, NodePool, NodePoolStatus};

const MAX_DETAILS: usize = 5;
const MAX_DETAIL_CHARS: usize = 400;

/// Why a pool is not ready.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Trouble {
    pub reason: &'static str,
    pub message: String,
}

impl Trouble {
    /// `None` if there are no details. The message stays short however many or long they are.
    pub fn new(reason: &'static str, details: &[String]) -> Option<Self> {
        let cut = |detail: &String| detail.chars().take(MAX_DETAIL_CHARS).collect();
        let mut shown: Vec<String> = details.iter().take(MAX_DETAILS).map(cut).collect();
        if details.len() > MAX_DETAILS {
            shown.push(format!("and {} more", details.len() - MAX_DETAILS));
        }
        let message = shown.join("; ");
        (!details.is_empty()).then_some(Self { reason, message })
    }
}

/// The merge patch for the status of `pool`, or `None` if that is right as it is.
pub(super) fn patch(
    pool: &NodePool,
    members: &[&NodeView],
    trouble: Option<&Trouble>,
    definition: Definition,
    now: Time,
) -> Option<Value> {
    let old = pool.status.clone().unwrap_or_default();
    let count = |ready| members.iter().filter(|node| node.ready == ready).count() as i32;
    let mut new = NodePoolStatus {
        nodes: members.iter().map(|node| node.name_any()).collect(),
        ready_node_num: count(true),
        unready_node_num: count(false),
        ..old.clone()
    };
    new.nodes.sort();
    if definition == Definition::Ours {
        new.observed_generation = pool.metadata.generation;
        set_ready(&mut new.conditions, trouble, now);
    }
    (new != old).then(|| {
        let mut patch = json!(new);
        if new.nodes.is_empty() {
            patch["nodes"] = Value::Null;
        }
        patch
    })
}

fn set_ready(conditions: &mut Vec<Condition>, trouble: Option<&Trouble>, now: Time) {
    let (status, reason, message) = match trouble {
        Some(trouble) => ("False", trouble.reason, &*trouble.message),
        None => ("True", "Applied", "the pool's labels, annotations and taints are on its nodes"),
    };
    let mut ready = Condition {
        type_: Condition::READY.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: Some(now),
    };
    match conditions.iter_mut().find(|old| old.type_ == ready.type_) {
        Some(old) => {
            if old.status == ready.status {
                ready.last_transition_time = old.last_transition_time.take();
            }
            *old = ready;
        }
        None => conditions.push(ready),
    }
}
