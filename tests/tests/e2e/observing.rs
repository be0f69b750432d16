//! The status page and the metrics, reached as an operator reaches them.

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, POD};
use troupe_tests::{Cluster, eventually};

use crate::harness::{CHART, Release, Suite, fetch, is_ready, items, name, text};

const STATUS_PORT: u16 = 8082;

/// An HTTP GET to a Pod's status listener, through `kubectl port-forward`.
pub async fn status(suite: &Suite, release: &Release<'_>, pod: &Value, path: &str) -> anyhow::Result<String> {
    let forward = suite.port_forward(release.home.namespace(), name(pod), STATUS_PORT).await;
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(troupe_tests::PATIENCE)).build();
    Ok(agent.new_agent().get(format!("http://{}{path}", forward.address)).call()?.body_mut().read_to_string()?)
}

pub async fn the_status_page_is_reached_by_port_forward_alone(suite: &Suite) {
    let release = Release::install(suite, &[]).await;
    let [leader, standby] = release.leader_and_standby().await;
    let page = status(suite, &release, &leader, "/").await.expect("the page");
    assert!(page.contains("page.js"), "{page}");
    for (pod, leads) in [(&leader, true), (&standby, false)] {
        eventually("the snapshot to name the leader", async || {
            let snapshot: Value = serde_json::from_str(&status(suite, &release, pod, "/status.json").await?)?;
            let election = &snapshot["election"];
            ensure!(election["leading"] == leads && text(&election["holder"]).starts_with(name(&leader)), "{election}");
            ensure!(items(&snapshot["controllers"]).count() == 2, "{snapshot}");
            Ok(())
        })
        .await;
    }

    // The page shows the names of objects, so the Pod's own address does not serve it.
    fetch(&release.home, name(&leader), 8081, "/readyz").await.expect("the Pod's address answers");
    let refusal = fetch(&release.home, name(&leader), STATUS_PORT, "/").await.expect_err("the page is on loopback");
    assert!(refusal.to_string().contains("connection refused"), "{refusal}");
}

pub async fn prometheus_scrapes_the_pods_and_evaluates_the_alerts(suite: &Suite) {
    let release = Release::install(suite, &[]).await;
    let pods = release.leader_and_standby().await;
    let options = "--set=serviceMonitor.enabled=true,alerts.enabled=true";
    let manifests = release.helm("template", &[CHART, options, "--show-only=templates/monitoring.yaml"]).await;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifests).expect("YAML");
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).expect(kind);
    let (service, rules) = (name(of_kind("Service")), &of_kind("PrometheusRule")["spec"]);
    let prometheus = Prometheus::start(suite, release.home.namespace(), service, rules).await;

    let instance = |pod: &Value| format!("{}:8080", text(&pod["status"]["podIP"]));
    for (pod, leads) in pods.iter().zip([1, 0]) {
        prometheus.finds(&format!("leader_election_master_status{{instance={:?}}} == {leads}", instance(pod))).await;
    }
    let expected: Vec<_> = items(&rules["groups"][0]["rules"]).map(|rule| json!([rule["alert"], "ok"])).collect();
    eventually("every alert to be evaluated, and those on the replicas to be quiet", async || {
        let loaded = &prometheus.get("rules").await?["groups"][0]["rules"];
        let found: Vec<_> = items(loaded).map(|rule| json!([rule["name"], rule["health"]])).collect();
        ensure!(found == expected && items(loaded).all(|rule| rule["state"] == "inactive"), "{loaded}");
        Ok(())
    })
    .await;

    release.home.patch(DEPLOYMENT, service, json!({ "spec": { "replicas": 0 } })).await;
    prometheus.finds(r#"ALERTS{alertname="TroupeNoLeader"}"#).await;
}

struct Prometheus(Cluster);

impl Prometheus {
    /// It finds the Pods by the Service's name in DNS, and labels them as the Prometheus Operator would.
    async fn start(suite: &Suite, namespace: &str, service: &str, rules: &Value) -> Self {
        let discovery = json!({
            "names": [format!("_metrics._tcp.{service}.{namespace}.svc.cluster.local")],
            "refresh_interval": "1s",
        });
        // A record names a Pod as 10-0-0-1.service.namespace.svc.cluster.local.
        let instance = json!({
            "source_labels": ["__address__"], "regex": r"(\d+)-(\d+)-(\d+)-(\d+)\..*:(\d+)",
            "target_label": "instance", "replacement": "$1.$2.$3.$4:$5",
        });
        let configuration = json!({
            "global": { "scrape_interval": "2s", "evaluation_interval": "2s" },
            "rule_files": ["rules.yml"],
            "scrape_configs": [{
                "job_name": service,
                "dns_sd_configs": [discovery],
                "relabel_configs": [instance, { "target_label": "namespace", "replacement": namespace }],
            }],
        });
        let home = suite.namespace("baseline").await;
        let files = json!({ "prometheus.yml": configuration.to_string(), "rules.yml": rules.to_string() });
        home.create(CONFIG_MAP.object("prometheus", json!({ "data": files }))).await;
        home.create(include_str!("prometheus.yaml")).await;
        home.wait_for(POD, "prometheus", is_ready).await;
        Self(home)
    }

    async fn get(&self, path: &str) -> anyhow::Result<Value> {
        let answer = fetch(&self.0, "prometheus", 9090, &format!("/api/v1/{path}")).await?;
        Ok(serde_json::from_str::<Value>(&answer)?["data"].take())
    }

    async fn finds(&self, query: &str) {
        let encoded: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        eventually(query, async || {
            let series = &self.get(&format!("query?query={encoded}")).await?["result"];
            ensure!(items(series).count() == 1, "{series}, from {}", self.get("targets").await?);
            Ok(())
        })
        .await;
    }
}
