//! The priority that the API server gives to the manager's requests, as its response headers report it.

use anyhow::{Context, ensure};
use http::{Method, Request};
use kube::client::Body;
use serde_json::json;
use troupe_tests::kinds::LEASE;
use troupe_tests::{Cluster, Kind, eventually};

use super::helm::{Helm, NEW};
use super::release::Release;

const PRIORITY_LEVEL: Kind = Kind::new("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration");

#[tokio::test]
async fn the_leases_requests_alone_get_the_priority_of_leader_election_unless_that_is_switched_off() {
    let cluster = Cluster::start().await;
    let helm = Helm::new(NEW).await.on(&cluster);
    let mut release = Release::install(&helm, &cluster, "troupe", &[]).await;
    let account = cluster.sandbox().service_account(release.home.namespace(), release.account()).await.unwrap();
    let client = cluster.client_for(&account).await;

    let levels = cluster.list(PRIORITY_LEVEL).await;
    let has_level = async |method: Method, path: &str, expected: &str| {
        eventually(&format!("{method} {path} to be {expected}"), async || {
            let request = Request::builder().method(&method).uri(path).header("content-type", "application/json");
            let body = LEASE.object("troupe", json!({})).to_string().into_bytes();
            let response = client.send(request.body(Body::from(body))?).await?;
            let uid = response.headers().get("X-Kubernetes-PF-PriorityLevel-UID").context("no header")?.to_str()?;
            let level = levels.iter().find(|level| level["metadata"]["uid"] == uid).context("an unknown level")?;
            ensure!(level["metadata"]["name"] == expected, "{}", level["metadata"]["name"]);
            ensure!(response.status().is_success(), "{}", response.status());
            Ok(())
        })
        .await;
    };

    let leases = release.home.path(LEASE).await;
    let (lease, list) = (format!("{leases}/troupe"), format!("{leases}?fieldSelector=metadata.name=troupe"));
    has_level(Method::POST, &format!("{leases}?dryRun=All"), "leader-election").await;
    has_level(Method::PUT, &format!("{lease}?dryRun=All"), "leader-election").await;
    release.home.create(LEASE.object("troupe", json!({}))).await;
    for path in [&lease, &list, &format!("{list}&watch=true")] {
        has_level(Method::GET, path, "leader-election").await;
    }
    has_level(Method::GET, "/apis/apps/v1/deployments", "workload-low").await;

    release.upgrade(&["--set=flowSchema.enabled=false"]).await;
    has_level(Method::GET, &lease, "workload-low").await;
    // Helm removes a value that is null, and so the chart sees what --reuse-values from 0.1.0 would give it.
    release.upgrade(&["--set=flowSchema=null"]).await;
    has_level(Method::GET, &lease, "leader-election").await;
}
