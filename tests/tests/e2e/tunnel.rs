//! Konnectivity, with upstream's real programs.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, POD, SERVICE, SHOOT};
use troupe_tests::{JsonServer, Kind, eventually};

use crate::fleet::PORT;
use crate::harness::{BUSYBOX, Suite, TUNNEL_HOSTS, is_ready, name, output, running_pods, text};
use crate::shoot::{Inside, NAME, Shoot};
use crate::shoots::{add_ons_run, serve_on};

/// Where the tests run.
const ROUTER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 254);
const GROUP: &str = "tunnel.example.test";

pub async fn the_api_server_reaches_workers_that_the_seed_has_no_route_to(suite: &Suite) {
    let (hosts, [node, _], [one, other]) = (suite.hosts(), suite.two_nodes().await, TUNNEL_HOSTS);
    let _no_route = ["node-1", "node-2", "node-3"].map(|seed| TUNNEL_HOSTS.map(|worker| hosts.forbid(seed, worker)));
    let seed = json!({ "exposure": { "type": "NodePort", "address": hosts.address(&node) } });
    let spec = json!({ "kubernetes": { "version": "1.33" }, "networking": { "pods": "198.19.0.0/16" } });
    let shoot = Shoot::create(suite, suite.namespace("restricted").await, seed, spec).await;
    let inside = shoot.log_in_at(&hosts.address(&node)).await;
    inside.join(TUNNEL_HOSTS).await;
    shoot.reaches("SystemComponentsHealthy", "AddOnsReady").await;
    serve_on(&inside, one).await;
    let _backend = extend_the_api(&inside, other).await;
    let direct = hosts.run(&node, &["busybox", "nc", "-w", "1", &hosts.address(one), "10250", "-e", "true"]).await;
    assert!(direct.is_err(), "the Seed reaches a kubelet by itself");
    everything_works(suite, &inside).await;

    // A call that is under way when a Pod of the tunnel stops is cut, so one may fail, but never two in a row.
    let (mut calls, mut failures) = (0, Vec::new());
    let call = async {
        loop {
            calls += 1;
            failures.extend(admission(&inside).await.err().map(|error| (calls, error.to_string())));
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let upgrade = async {
        shoot.edit(json!({ "kubernetes": { "version": "1.34" } })).await;
        shoot.reaches("Ready", "Running").await;
        shoot.on_seed.wait_for_list(POD, |pods| pods.len() == 5).await;
        add_ons_run(&inside, ["kube-proxy:v1.34.3", "coredns:v1.12.1", "proxy-agent:v0.34.0"]).await;
    };
    tokio::select! { () = call => {}, () = upgrade => {} }
    assert!(calls > 10 && failures.windows(2).all(|pair| pair[0].0 + 1 < pair[1].0), "of {calls}: {failures:#?}");
    print!("({calls} calls, {} failed) ", failures.len());

    shoot.project.patch(SHOOT, NAME, json!({ "metadata": { "annotations": { "troupe.dev/paused": "true" } } })).await;
    shoot.reaches("Ready", "Paused").await;
    shoot.on_seed.patch(DEPLOYMENT, "kube-apiserver", json!({ "spec": { "replicas": 2 } })).await;
    let port = inside.get(SERVICE, "kubernetes").await.expect("the Service")["spec"]["ports"][0]["targetPort"].take();
    for pod in running_pods(&shoot.on_seed, 6).await.iter().filter(|pod| name(pod).starts_with("kube-apiserver")) {
        everything_works(suite, &shoot.log_in(&format!("{}:{port}", text(&pod["status"]["podIP"]))).await).await;
    }
}

/// A webhook and an aggregated API behind a Service. Its Pod passes the connections on to this program.
async fn extend_the_api(inside: &Inside<'_>, node: &str) -> JsonServer {
    let backend = JsonServer::start(ROUTER, "backend.default.svc", |_, path, mut review| match path {
        "/admit" => {
            review["response"] =
                json!({ "uid": review["request"]["uid"], "allowed": false, "status": { "message": "seen" } });
            review
        }
        _ => {
            json!({ "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": format!("{GROUP}/v1"), "resources": [] })
        }
    });
    let relay = format!("nc -ll -p 8443 -e nc {ROUTER} {}", backend.address.port());
    let (labels, container) =
        (json!({ "app": "backend" }), json!({ "name": "main", "image": BUSYBOX, "command": ["sh", "-c", relay] }));
    inside
        .create(POD.object(
            "backend",
            json!({ "metadata": { "labels": labels }, "spec": { "nodeName": node, "containers": [container] } }),
        ))
        .await;
    inside
        .create(SERVICE.object(
            "backend",
            json!({ "spec": { "selector": labels, "ports": [{ "port": 443, "targetPort": 8443 }] } }),
        ))
        .await;
    inside.wait_for(POD, "backend", is_ready).await;

    let (authority, service) =
        (ByteString(backend.certificate.clone().into()), json!({ "namespace": "default", "name": "backend" }));
    let api = json!({ "group": GROUP, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1, "service": service, "caBundle": authority });
    inside
        .create(
            Kind::new("apiregistration.k8s.io/v1", "APIService").object(&format!("v1.{GROUP}"), json!({ "spec": api })),
        )
        .await;
    let webhook = json!({
        "name": GROUP, "sideEffects": "None", "admissionReviewVersions": ["v1"], "objectSelector": { "matchLabels": { "checked": "yes" } },
        "clientConfig": { "service": { "namespace": "default", "name": "backend", "path": "/admit" }, "caBundle": authority },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"] }],
    });
    let webhooks = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    inside.create(webhooks.object("checked", json!({ "webhooks": [webhook] }))).await;
    backend
}

/// Succeeds if the webhook itself has refused a request.
async fn admission(inside: &Inside<'_>) -> anyhow::Result<()> {
    let object = CONFIG_MAP.object(&inside.unique("try"), json!({ "metadata": { "labels": { "checked": "yes" } } }));
    let answer = inside.try_create(object).await;
    ensure!(answer.as_ref().is_err_and(|error| error.to_string().contains("denied the request: seen")), "{answer:?}");
    Ok(())
}

async fn everything_works(suite: &Suite, inside: &Inside<'_>) {
    eventually("the webhook", async || admission(inside).await).await;
    eventually("the aggregated API", async || {
        let list: Value = inside.try_request(http::Method::GET, &format!("/apis/{GROUP}/v1"), None).await?;
        ensure!(list["groupVersion"] == format!("{GROUP}/v1"));
        Ok(())
    })
    .await;
    assert_eq!(inside.kubectl(&["logs", "deployment/web"]).await.expect("a log"), "started\n");
    assert_eq!(inside.kubectl(&["exec", "deployment/web", "--", "echo", "here"]).await.expect("a command"), "here\n");
    let forward = suite.port_forward_in(&inside.kubeconfig, "default", "deployment/web", PORT).await;
    let page =
        output(tokio::process::Command::new("busybox").args(["wget", "-qO-", &format!("http://{}", forward.address)]))
            .await;
    assert_eq!(page.expect("a page"), "one in\n");
}
