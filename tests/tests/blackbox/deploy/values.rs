//! What the chart makes of its values, with no cluster.

use serde_json::json;
use troupe_tests::Manifest;

use super::helm::{CHART, HOSTING_SHOOTS, Helm, LEAVING_OPENYURT, NEW, OLD, only};
use super::*;
use crate::cli::stdout;

const EVERY_OPTION: &str = "--set=serviceMonitor.enabled=true,alerts.enabled=true,networkPolicy.enabled=true";

#[tokio::test]
async fn helm_3_and_4_find_no_fault_with_the_chart() {
    for version in [OLD, NEW] {
        let helm = Helm::new(version).await;
        for values in [&[][..], &[HOSTING_SHOOTS, LEAVING_OPENYURT, EVERY_OPTION]] {
            helm.run(&[&["lint", "--strict", "--kube-version=1.34.3", CHART], values].concat()).await;
        }
    }
}

#[tokio::test]
async fn only_the_values_for_leaving_openyurt_name_nodepool_and_none_bring_a_crd() {
    let helm = Helm::new(NEW).await;
    for (values, controllers) in [
        (&[][..], "*,-establishing,-seed,-shoot"),
        (&[LEAVING_OPENYURT], "*,nodepool,-establishing,-seed,-shoot"),
        (&[HOSTING_SHOOTS], "*,-establishing,-nodepool,-yurtappdaemon"),
    ] {
        let objects = helm.render(&[values, &["--include-crds"]].concat()).await;
        assert_eq!(flags(&objects)[0], format!("--controllers={controllers}"));
        assert!(objects.iter().all(|object| object["kind"] != "CustomResourceDefinition"));
    }
}

#[tokio::test]
async fn values_reach_the_binary_as_they_were_written() {
    let settings = json!({
        "kube-api-burst": 1_000_000,
        "kube-api-qps": 0.5,
        "concurrency": { "nodepool": 2, "yurtappdaemon": 8 },
        "establishing-api-servers": ["https://a.example:6443/", "https://b.example:6443/"],
        "status-trace-url": "https://traces.example/#/{id}?a=\"1\"&b",
        "log-level": null,
    });
    let settings = format!("--set-json=settings={settings}");
    let digest = format!("sha256:{}", "0".repeat(64));
    let others = format!("--set=otlp.endpoint=http://jaeger:4318,image.repository=hub:5000/t,image.digest={digest}");
    let objects = Helm::new(NEW).await.render(&[&settings, &others, "--set-string=namespaces={123,no}"]).await;

    let config = stdout(&[&["config"], &flags(&objects)[..]].concat()).into_json();
    assert_eq!((&config["kube-api-burst"], &config["kube-api-qps"]), (&json!(1_000_000), &json!(0.5)));
    assert_eq!(config["concurrency"], json!(["nodepool=2", "yurtappdaemon=8"]));
    assert_eq!(items(&config["establishing-api-servers"]).count(), 2);
    assert_eq!(config["status-trace-url"], "https://traces.example/#/{id}?a=\"1\"&b");
    assert_eq!(config["namespaces"], json!(["123", "no"]));
    assert!(objects.iter().any(|object| object["kind"] == "Role" && object["metadata"]["namespace"] == "123"));

    let container = container(&objects);
    assert_eq!(container["image"], format!("hub:5000/t@{digest}"));
    assert_eq!(container["env"], json!([{ "name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://jaeger:4318" }]));
    for (port, flag) in items(&container["ports"]).zip(["metrics-bind-address", "health-probe-bind-address"]) {
        assert_eq!(config[flag], format!(":{}", port["containerPort"]));
    }
}

#[tokio::test]
async fn values_that_cannot_work_are_refused_by_name() {
    let helm = Helm::new(NEW).await;
    for (values, complaint) in [
        (&*only(&[]), "no controller is on"),
        ("--set=namespaces={shop},controllers.shoot.enabled=true", "namespaces cannot be set with the seed or shoot"),
        ("--set=controllers.nodepool.enabled=false,controllers.nodepool.takeOver=true", "takeOver needs"),
        ("--set=alerts.enabled=true", "alerts.enabled needs serviceMonitor.enabled"),
        ("--set=metrics.certSecret=tls", "metrics.certSecret needs metrics.secure"),
        ("--set=settings.metrics-secure=true", "use the value metrics.secure"),
        ("--set=settings.namespaces=shop", "would not change the roles"),
        ("--set=settings.leader-elect=false", "settings.leader-elect is unknown, or is set by the chart"),
        ("--set=settings.loglevel=debug", "log-level"),
        (r"--set=podLabels.app\.kubernetes\.io/name=mine", "is set by the chart"),
        ("--set=controllers.shoots.enabled=true", "'shoots' not allowed"),
        ("--set=replicaCount=3", "'replicaCount' not allowed"),
        ("--set=namespaces={Shop}", "/namespaces/0"),
        ("--set=image.repository=troupe:1.0", "/image/repository"),
        ("--set=otlp.endpoint=jaeger:4318", "/otlp/endpoint"),
    ] {
        let refusal = helm.try_template(&[values]).await.expect_err(values);
        assert!(refusal.contains(complaint), "{values}: {refusal}");
    }
}

#[tokio::test]
async fn secure_metrics_reach_the_pod_and_prometheus_and_may_be_missing_from_old_values() {
    for version in [OLD, NEW] {
        let helm = Helm::new(version).await;
        let endpoint = |objects: &[Value]| first(objects, "ServiceMonitor")["spec"]["endpoints"][0].clone();
        let objects = helm.render(&[EVERY_OPTION, "--set=metrics=null"]).await;
        assert_eq!(endpoint(&objects), json!({ "port": "metrics", "interval": "30s" }));

        let objects = helm.render(&[EVERY_OPTION, "--set=metrics.secure=true"]).await;
        assert_eq!(endpoint(&objects)["tlsConfig"], json!({ "insecureSkipVerify": true }));
        assert!(objects.iter().any(|role| role["rules"][0]["nonResourceURLs"] == json!(["/metrics"])));

        let objects = helm.render(&[EVERY_OPTION, "--set=metrics.secure=true,metrics.certSecret=tls"]).await;
        let config = stdout(&[&["config"], &flags(&objects)[..]].concat()).into_json();
        let (mount, pod) =
            (&container(&objects)["volumeMounts"][0], &first(&objects, "Deployment")["spec"]["template"]);
        assert_eq!((&config["metrics-secure"], &config["metrics-cert-dir"]), (&json!(true), &mount["mountPath"]));
        assert_eq!(pod["spec"]["volumes"], json!([{ "name": mount["name"], "secret": { "secretName": "tls" } }]));
        let trust =
            json!({ "serverName": "troupe.troupe-system.svc", "ca": { "secret": { "name": "tls", "key": "ca.crt" } } });
        assert_eq!((&endpoint(&objects)["scheme"], &endpoint(&objects)["tlsConfig"]), (&json!("https"), &trust));
    }
}

#[tokio::test]
async fn a_network_policy_without_peers_lets_nobody_in() {
    let values = [EVERY_OPTION, "--set-json=networkPolicy.metricsFrom=[]"];
    let objects = Helm::new(NEW).await.render(&values).await;
    let policy = &first(&objects, "NetworkPolicy")["spec"];
    assert_eq!((&policy["policyTypes"], &policy["ingress"]), (&json!(["Ingress"]), &Value::Null));
}

#[tokio::test]
#[cfg_attr(not(promtool), ignore = "promtool is not on PATH")]
async fn the_alerts_fire_when_they_should() {
    let objects = Helm::new(NEW).await.render(&[EVERY_OPTION]).await;
    let (rules, cases) = (&first(&objects, "PrometheusRule")["spec"], read("deploy/helm/alerts.test.yaml"));
    for rule in items(&rules["groups"][0]["rules"]) {
        assert!(cases.contains(text(&rule["alert"])), "no case for {rule}");
    }
    // The Prometheus Operator names the job after the Service.
    assert!(cases.contains(&format!("job={}", first(&objects, "Service")["metadata"]["name"])));

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    std::fs::write(folder.path().join("cases.yaml"), cases).unwrap();
    for arguments in [["check", "rules", "rules.yaml"], ["test", "rules", "cases.yaml"]] {
        let mut promtool = tokio::process::Command::new(env!("FOUND_PROMTOOL"));
        let output = promtool.current_dir(&folder).args(arguments).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
}
