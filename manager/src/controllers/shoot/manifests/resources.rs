//! The requests and limits of each program: the Shoot's own, within the Seed's bounds.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::Program;
use crate::{
    api::extended::{Amounts, ResourceBounds},
    controllers::shoot::blueprint::Blueprint,
};

const SUFFIXES: [(&str, f64); 10] = [
    ("", 1.0),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
];

pub(super) fn of(program: Program, blueprint: &Blueprint) -> Value {
    grant(program, blueprint, &mut Vec::new())
}

/// Describes the requests and limits that the Shoot asks for but cannot have. It runs with the nearest allowed values.
pub(crate) fn objection(blueprint: &Blueprint) -> Option<String> {
    let mut objections = Vec::new();
    for program in Program::CORE.into_iter().chain([Program::Konnectivity]) {
        grant(program, blueprint, &mut objections);
    }
    (!objections.is_empty()).then(|| objections.join("; "))
}

fn grant(program: Program, blueprint: &Blueprint, objections: &mut Vec<String>) -> Value {
    let (field, cpu, memory) = match program {
        Program::Etcd(_) => ("etcd", "100m", "128Mi"),
        // The preflight uses the Shoot's values for etcd, if there are any, since a Seed's quota may require them.
        Program::Preflight => ("etcd", "10m", "32Mi"),
        Program::ApiServer => ("kubeAPIServer", "250m", "512Mi"),
        Program::ControllerManager => ("kubeControllerManager", "100m", "128Mi"),
        Program::Scheduler => ("kubeScheduler", "50m", "64Mi"),
        Program::Konnectivity => ("konnectivity", "20m", "32Mi"),
    };
    let (own, mut granted) = (blueprint.resources.get(field).cloned().unwrap_or_default(), json!({}));
    for (resource, usual) in [("cpu", cpu), ("memory", memory)] {
        let mut object =
            |side, why: &str| objections.push(format!("controlPlane.resources.{field}.{side}.{resource} {why}"));
        let [request, limit] = [("requests", &own.requests), ("limits", &own.limits)].map(|(side, amounts)| {
            let (amount, why) = bounded(text(amounts, resource)?, resource, &blueprint.pod_settings.resources);
            why.inspect(|why| object(side, why));
            amount
        });
        let mut wanted = request.as_deref().unwrap_or(usual);
        if let Some(limit) = limit.as_deref().filter(|limit| size(limit) < size(wanted)) {
            request.as_ref().inspect(|_| object("requests", "is above its limit"));
            wanted = limit;
        }
        granted["requests"][resource] = json!(wanted);
        if let Some(limit) = &limit {
            granted["limits"][resource] = json!(limit);
        }
    }
    granted
}

/// Clamps an amount to the Seed's bounds. Returns the allowed amount, if any, and the reason if it differs.
fn bounded(amount: String, resource: &str, bounds: &ResourceBounds) -> (Option<String>, Option<String>) {
    match (size(&amount), text(&bounds.min, resource), text(&bounds.max, resource)) {
        (None, ..) => (None, Some("is not a valid quantity".into())),
        (_, _, None) => (None, Some(format!("cannot be set, since the Seed gives no maximum for {resource}"))),
        (wanted, _, Some(max)) if wanted > size(&max) => {
            (Some(max.clone()), Some(format!("is above the Seed's maximum of {max}")))
        }
        (wanted, Some(min), _) if wanted < size(&min) => {
            (Some(min.clone()), Some(format!("is below the Seed's minimum of {min}")))
        }
        _ => (Some(amount), None),
    }
}

fn text(amounts: &Amounts, resource: &str) -> Option<String> {
    amounts.get(resource).map(|amount| match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    })
}

pub(crate) fn bytes(amount: &str) -> Option<u64> {
    size(amount).map(|size| size / 1000)
}

/// Parses a quantity into thousandths of its unit, so that amounts compare equal in any notation.
fn size(amount: &str) -> Option<u64> {
    let number = amount.trim_end_matches(char::is_alphabetic);
    let (_, factor) = SUFFIXES.into_iter().find(|(suffix, _)| *suffix == &amount[number.len()..])?;
    Some((number.parse::<f64>().ok()? * factor * 1e3).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::shoot::blueprint::tests::blueprint;

    #[test]
    fn a_program_gets_the_nearest_that_the_seed_allows() {
        let bounds = json!({ "min": { "memory": "64Mi" }, "max": { "cpu": 2, "memory": "1Gi" } });
        let outcome = |own: Value, bounds: &Value| {
            let shoot = json!({ "controlPlane": { "resources": { "kubeAPIServer": own } } });
            let blueprint = blueprint(shoot, json!({ "controlPlanes": { "resources": bounds } }));
            (of(Program::ApiServer, &blueprint), objection(&blueprint).unwrap_or_default())
        };
        let both = |cpu: &str, memory: &str| json!({ "cpu": cpu, "memory": memory });
        let within = json!({ "requests": both("2000m", "1024Mi"), "limits": both("2", "1Gi") });
        assert_eq!(outcome(within.clone(), &bounds), (within.clone(), String::new()));
        let lowered = json!({ "requests": both("250m", "256Mi"), "limits": { "memory": "256Mi" } });
        assert_eq!(outcome(json!({ "limits": { "memory": "256Mi" } }), &bounds), (lowered, String::new()));

        let (granted, why) = outcome(json!({ "requests": both("2.5", "10M") }), &bounds);
        assert_eq!(granted, json!({ "requests": both("2", "64Mi") }));
        assert!(
            why.contains("requests.cpu is above the Seed's maximum of 2") && why.contains("minimum of 64Mi"),
            "{why}"
        );
        let (granted, why) = outcome(json!({ "requests": { "cpu": 2 }, "limits": { "cpu": 1 } }), &bounds);
        assert!(granted["requests"]["cpu"] == "1" && why.ends_with("is above its limit"), "{why}");
        let (granted, why) = outcome(within, &json!({}));
        assert!(granted == json!({ "requests": both("250m", "512Mi") }) && why.contains("gives no maximum"), "{why}");
    }
}
