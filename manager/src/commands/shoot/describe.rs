//! `troupe shoot describe`.

use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::{ApiResource, ListParams};
use serde_json::Value;

use crate::api::ExtendedShoot;
use crate::commands::cluster::Cluster;
use crate::commands::terminal::{self, printable};

const MOST_EVENTS: usize = 10;

pub(super) async fn lines(garden: &Cluster, shoot: &ExtendedShoot) -> Vec<String> {
    let mut lines = Vec::from_iter(facts(shoot).into_iter().map(|(name, fact)| {
        printable(&format!("{:<13}{}", format!("{name}:"), if fact.is_empty() { "<none>" } else { &fact }))
    }));
    let conditions = shoot.status.iter().flat_map(|status| &status.conditions);
    let conditions: Vec<_> =
        conditions.map(|it| [&it.type_, &it.status, &it.reason, &it.message].map(String::clone)).collect();
    section(&mut lines, ["CONDITION", "STATUS", "REASON", "MESSAGE"], &conditions);
    match events(garden, shoot).await {
        Ok(events) => section(&mut lines, ["LAST SEEN", "TYPE", "REASON", "MESSAGE"], &events),
        Err(error) => terminal::warn(&format!("{error:#}")),
    }
    lines
}

fn section(lines: &mut Vec<String>, header: [&str; 4], rows: &[[String; 4]]) {
    if !rows.is_empty() {
        lines.push(String::new());
        lines.extend(terminal::table(header, rows));
    }
}

fn facts(shoot: &ExtendedShoot) -> [(&'static str, String); 9] {
    let (status, more, wanted) =
        (shoot.status.clone().unwrap_or_default(), &shoot.extensions, &shoot.spec.kubernetes.version);
    let home = status.technical_id.map(|namespace| format!(", in the namespace {namespace}"));
    let add_ons = [
        ("kube-proxy", more.kubernetes.kube_proxy.enabled),
        ("CoreDNS", more.system_components.core_dns.enabled),
        ("Konnectivity", more.system_components.konnectivity.enabled),
    ];
    let entries = [None].into_iter().chain(more.access.iter().map(|entry| Some(entry.name.as_str())));
    let operation = status.last_operation.map(|it| format!("{:?} {:?}, {}%", it.type_, it.state, it.progress));
    [
        ("Name", shoot.name_any()),
        ("Namespace", shoot.namespace().unwrap_or_default()),
        ("Seed", status.seed_name.map(|seed| seed + &home.unwrap_or_default()).unwrap_or_default()),
        (
            "Kubernetes",
            format!("{} (the spec asks for {wanted})", status.kubernetes_version.as_deref().unwrap_or("none yet")),
        ),
        ("Address", Vec::from_iter(status.advertised_addresses.into_iter().map(|it| it.url)).join(", ")),
        ("Add-ons", Vec::from_iter(add_ons.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name)).join(", ")),
        ("Kubeconfigs", Vec::from_iter(entries.map(|entry| shoot.kubeconfig_secret(entry))).join(", ")),
        ("Last backup", shoot.status_extensions.backup.last.as_ref().map(|it| it.name.clone()).unwrap_or_default()),
        ("Operation", operation.unwrap_or_default()),
    ]
}

async fn events(garden: &Cluster, shoot: &ExtendedShoot) -> anyhow::Result<Vec<[String; 4]>> {
    let about = ListParams::default().fields(&format!("involvedObject.uid={}", shoot.uid().unwrap_or_default()));
    let mut events = garden.list_with(&ApiResource::erase::<Event>(&()), shoot.namespace().as_deref(), about).await?;
    let text = |event: &Value, field| event[field].as_str().unwrap_or_default().to_owned();
    // Timestamps are in whole seconds, so ties are broken by resourceVersion, which rises with each write.
    events.sort_by_key(|event| {
        (text(event, "lastTimestamp"), text(&event["metadata"], "resourceVersion").parse::<u64>().ok())
    });
    let newest = &events[events.len().saturating_sub(MOST_EVENTS)..];
    Ok(newest
        .iter()
        .map(|event| ["lastTimestamp", "type", "reason", "message"].map(|field| text(event, field)))
        .collect())
}
