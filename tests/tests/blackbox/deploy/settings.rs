//! The chart's check of `settings`, with the binary as the judge of what is valid.

use serde_json::json;
use troupe_tests::Manifest;

use super::helm::{Helm, NEW, OLD};
use super::*;
use crate::cli::troupe;

/// For each flag, values on both sides of its limits.
const CASES: &[(&str, &[&str])] = &[
    ("concurrency", &["", "shoot=1024,", " seed = 2.0 ,nodepool=1", "shoot=0", "shoot=1025", "shoots=2", "8"]),
    ("establishing-api-servers", &["", "https://a:6443/, https://[::1]", "http://a", "https://u@a", "https://a:b"]),
    ("establishing-delay", &["0", "-0s", "+.5h1.s3µs", "8760h", "8760h1ns", "99999999999h", "-1s", "15", "1d", ""]),
    ("graceful-shutdown-timeout", &["1m30s", "1m30"]),
    ("kube-api-burst", &["1", "30.0", "1000000", "0", "1000001", "1.5", "many"]),
    ("kube-api-qps", &["0", "0.001", "1e6", "0.0001", "-1", "1000001", "NaN", "fast"]),
    ("leader-elect-lease-duration", &["10.001s", "10s", "soon"]),
    ("leader-elect-renew-deadline", &["14.999s", "15s", "2.401s", "2.4s"]),
    ("leader-elect-retry-period", &["1ns", "0", "8.3s", "8.4s"]),
    ("log-format", &["", "JSON", "yaml"]),
    ("log-level", &["", "Info, troupe_actors::client=trace", "verbose", "info,", "=debug"]),
    ("fleet-metrics", &["true", "false", "False", "no", "0", "maybe", ""]),
    ("openyurt-namespace", &["yurt", "", "Yurt", "a.b"]),
    ("seed-probe-interval", &["1ms", "often"]),
    ("shoot-agent-image", &["", " mirror.example:5000/troupe:0.2.0@sha256:00 ", "troupe 0.2.0", "$(IMAGE)"]),
    ("shoot-check-interval", &["1h", "1 h"]),
    ("shoot-placement-strategy", &["MinimalDistance", "sameregion"]),
    (
        "shoot-versions",
        &[
            "1.36.0  etcd=3.6.8-0 coredns=a konnectivity=b, 1.33.10 etcd=c coredns=d konnectivity=e,",
            "1.35.0 etcd=a coredns=b konnectivity=c,1.35.1 etcd=a coredns=b konnectivity=c",
            "1.32.0 etcd=a coredns=b konnectivity=c",
            "1.35.01 etcd=a coredns=b konnectivity=c",
            "1.35.0 etcd=a@sha256:0 coredns=b konnectivity=c",
            "1.35.0",
            "",
        ],
    ),
    ("status-bind-address", &["0", ":9", "localhost:1", "[::1]:65535", "8082", ":65536", "example.com:80"]),
    ("status-trace-url", &["", "https://a/{id}", "https://a/", "ftp://a/{id}"]),
];

/// Whether the binary takes these settings, after checking that the chart agrees.
async fn verdict(helm: &Helm, settings: &[(&str, &str)]) -> bool {
    let flags: Vec<_> = settings.iter().map(|(flag, value)| format!("--{flag}={value}")).collect();
    let arguments: Vec<_> = std::iter::once("config").chain(flags.iter().map(String::as_str)).collect();
    let is_valid = troupe(&arguments, &[]).status.success();
    let settings: serde_json::Map<_, _> =
        settings.iter().map(|(flag, value)| (flag.to_string(), json!(value))).collect();
    match helm.try_template(&[&format!("--set-json=settings={}", json!(settings))]).await {
        Ok(_) => assert!(is_valid, "the chart takes {flags:?}, and the binary does not"),
        Err(refusal) => {
            assert!(!is_valid, "the binary takes {flags:?}, and the chart does not: {refusal}");
            assert!(settings.keys().any(|flag| refusal.contains(&format!("settings.{flag}"))), "{refusal}");
        }
    }
    is_valid
}

#[tokio::test]
async fn the_chart_refuses_the_settings_that_the_binary_would() {
    let helm = Helm::new(NEW).await;
    for flag in items(&read("deploy/helm/troupe/generated.yaml").into_json()["settings"]).map(text) {
        let cases = CASES.iter().find(|(name, _)| *name == flag);
        let (_, values) = cases.unwrap_or_else(|| panic!("add {flag} to CASES, and to the chart's _settings.tpl"));
        let mut verdicts = Vec::new();
        for value in *values {
            verdicts.push(verdict(&helm, &[(flag, value)]).await);
        }
        assert!(verdicts.contains(&true) && verdicts.contains(&false), "{flag}: {verdicts:?}");
    }
}

#[tokio::test]
async fn helm_3_and_4_check_the_durations_of_election_together() {
    for version in [OLD, NEW] {
        let helm = Helm::new(version).await;
        for (lease, is_valid) in [("1s", true), ("999ms", false)] {
            let settings = [
                ("leader-elect-lease-duration", lease),
                ("leader-elect-renew-deadline", "500ms"),
                ("leader-elect-retry-period", "100ms"),
            ];
            assert_eq!(verdict(&helm, &settings).await, is_valid);
        }
    }
}

#[tokio::test]
async fn a_duration_that_fits_one_in_extra_env_is_taken() {
    let variable = json!([{ "name": "TROUPE_LEADER_ELECT_LEASE_DURATION", "value": "60s" }]);
    let values = ["--set=settings.leader-elect-renew-deadline=40s", &format!("--set-json=extraEnv={variable}")];
    let rendered = Helm::new(NEW).await.try_template(&values).await;
    assert!(rendered.is_ok(), "{:?}", rendered.err());
}
