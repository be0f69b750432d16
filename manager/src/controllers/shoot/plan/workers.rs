//! Checks whether a Shoot's nodes and add-ons can run workloads. The owner provides the nodes, so `Ready` ignores both.

use serde_json::Value;

use super::{Problem, causes::trouble};
use crate::controllers::shoot::{
    addons::{AddOn, Setting},
    manifests::Program,
    object::{Inventory, Kind, items},
    rbac::SYSTEM,
};

#[derive(Default)]
pub(crate) struct Nodes {
    pub(crate) count: usize,
    pub(crate) unready: Vec<String>,
    /// The full objects of a few unready nodes.
    pub(crate) samples: Inventory,
}

impl Nodes {
    pub(crate) fn problem(&self) -> Option<Problem> {
        let summary = format!("{} of {} nodes are not ready", self.unready.len(), self.count);
        let causes = self.samples.iter().filter_map(|(id, node)| {
            let ready = items(&node["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready")?;
            Some((&id.name, ready["message"].as_str()?))
        });
        let causes = Vec::from_iter(causes);
        if let Some((name, _)) = causes.iter().find(|(_, cause)| cause.contains("NetworkPluginNotReady")) {
            let message = format!("{summary}. {name} has no network plugin: install one, such as Flannel");
            return Some(Problem::new("NetworkPluginMissing", message));
        }
        let first = self.unready.first()?;
        let message = causes
            .first()
            .map_or(format!("{summary}, among them {first}"), |(name, cause)| format!("{summary}. {name}: {cause}"));
        Some(Problem::new("NodeNotReady", message))
    }
}

pub(crate) fn add_on_problem(setting: Setting, nodes: &Nodes, inside: &Inventory, seed: &Inventory) -> Option<Problem> {
    let mut troubles = Vec::new();
    if setting.blueprint.konnectivity {
        // With no nodes and no other cause, the server is only waiting for an agent, which is not a fault.
        let server = trouble(Program::Konnectivity, &setting.blueprint.home, seed);
        troubles
            .extend(server.filter(|server| server.cause.is_some() || nodes.count > 0).map(|server| server.to_string()));
    }
    if nodes.count == 0 && troubles.is_empty() {
        return Some(Problem::new("NoNodes", "No node has joined, so the add-ons have nowhere to run"));
    }
    for add_on in AddOn::enabled_in(setting.shoot).filter(|_| nodes.count > 0) {
        let workload = |kind: Kind| inside.get(&kind.named(SYSTEM, add_on.name()));
        let (wanted, ready) = match (workload(Kind::DaemonSet), workload(Kind::Deployment)) {
            (Some(set), _) => (&set["status"]["desiredNumberScheduled"], &set["status"]["numberAvailable"]),
            (_, Some(deployment)) => (&deployment["spec"]["replicas"], &deployment["status"]["availableReplicas"]),
            (None, None) => (&Value::Null, &Value::Null),
        };
        let [wanted, ready] = [wanted, ready].map(|count| count.as_u64().unwrap_or_default());
        if ready < wanted.max(1) {
            troubles.push(format!("{} has {ready} of {wanted} Pods available", add_on.name()));
        }
    }
    (!troubles.is_empty()).then(|| Problem::new("AddOnsNotReady", troubles.join("; ")))
}
