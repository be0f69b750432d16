//! Spreads the replicas of a highly available control plane, and limits how many a node drain may evict.

use serde_json::{Value, json};

use super::Program;
use crate::{
    api::extended::FailureDomain,
    controllers::shoot::{
        blueprint::Blueprint,
        object::{Kind, Manifest},
    },
};

pub(super) fn spread(pod: &mut Value, program: Program, domain: FailureDomain) {
    let key = match domain {
        FailureDomain::Node => "kubernetes.io/hostname",
        FailureDomain::Zone => "topology.kubernetes.io/zone",
    };
    if matches!(program, Program::Etcd(_) | Program::Preflight) {
        // Require the label: anti-affinity alone treats nodes without it as separate from all others.
        let labelled = json!({ "nodeSelectorTerms": [{ "matchExpressions": [{ "key": key, "operator": "Exists" }] }] });
        let apart = json!([{ "topologyKey": key, "labelSelector": program.replicas() }]);
        pod["affinity"] = json!({
            "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": labelled },
            "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": apart },
        });
    } else {
        // Spread each ReplicaSet on its own, so that a rollout has room for its surge and ends up spread.
        pod["topologySpreadConstraints"] = json!([{
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeTaintsPolicy": "Honor",
            "labelSelector": program.replicas(),
            "matchLabelKeys": ["pod-template-hash"],
        }]);
    }
}

pub(crate) fn disruption_budgets(blueprint: &Blueprint) -> impl Iterator<Item = Manifest> {
    let programs = Program::CORE.into_iter().chain(blueprint.konnectivity.then_some(Program::Konnectivity));
    programs.map(|program| {
        let spec = json!({
            "selector": program.replicas(),
            "minAvailable": if program == Program::ETCD { 2 } else { 1 },
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        });
        blueprint.home.id(Kind::PodDisruptionBudget, program.name()).with(json!({ "spec": spec })).stamped()
    })
}
