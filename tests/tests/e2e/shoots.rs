//! Shoots whose programs run in containers, with the cluster itself as their Seed.

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use troupe_tests::kinds::{NAMESPACE, NODE, POD, SECRET, SEED, SHOOT};
use troupe_tests::{Cluster, Kind, Manifest, eventually, eventually_within};

use crate::fleet::{PORT, pod_spec, serving};
use crate::harness::{BARE_HOSTS, Release, Suite, condition, is_ready, name, running_pods, text};

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const NAME: &str = "dev";
/// An operation starts up to four programs, and on a named cluster pulls their images.
const OPERATION: Duration = Duration::from_secs(400);

pub async fn a_shoot_keeps_its_data_on_a_volume_through_hibernation(suite: &Suite) {
    let shoot = Shoot::create(suite, json!({ "type": "ClusterIP" })).await;
    let volume = async || shoot.on_seed.get(CLAIM, "etcd").await.expect("the claim")["spec"]["volumeName"].take();
    let before = volume().await;
    assert!(before.is_string());
    let written = shoot
        .through_port_forward(async |inside| {
            inside.create(SECRET.object("proof", json!({ "stringData": { "a": "b" } }))).await
        })
        .await;

    shoot.hibernate(true, "Hibernated").await;
    shoot.on_seed.wait_for_list(POD, <[_]>::is_empty).await;
    shoot.hibernate(false, "Running").await;
    assert_eq!(volume().await, before);
    assert_eq!(shoot.through_port_forward(async |inside| inside.get(SECRET, "proof").await).await, Some(written));

    let confirmation = json!({ "metadata": { "annotations": { "confirmation.troupe.dev/deletion": "true" } } });
    shoot.project.patch(SHOOT, NAME, confirmation).await;
    shoot.project.delete(SHOOT, NAME).await;
    shoot.project.wait_until_gone(SHOOT, NAME).await;
    assert_eq!(suite.cluster.get(NAMESPACE, shoot.on_seed.namespace()).await, None);
    shoot.release.assert_no_restart().await;
}

pub async fn a_kubelet_joins_a_shoot_and_runs_a_pod(suite: &Suite) {
    let (hosts, [node, _], [worker, neighbour]) = (suite.hosts(), suite.two_nodes().await, BARE_HOSTS);
    let shoot = Shoot::create(suite, json!({ "type": "NodePort", "address": hosts.address(&node) })).await;
    let kubeconfig = suite.scratch.path().join("shoot.kubeconfig");
    std::fs::write(&kubeconfig, shoot.kubeconfig().await).expect("a file");
    let flag = format!("--kubeconfig={}", kubeconfig.display());

    let join = hosts.run(neighbour, &["kubeadm", "token", "create", &flag, "--print-join-command"]).await;
    // The checks are for systemd, cgroups and kernel settings, which a host here does not have.
    let join = format!("{} --ignore-preflight-errors=all", join.expect("a token").trim());
    hosts.run(worker, &["sh", "-c", &join]).await.unwrap_or_else(|error| panic!("{error:#}"));

    let inside = Cluster::at(&kubeconfig).await;
    inside.wait_for(NODE, worker, is_ready).await;
    let pod = POD.object("web", json!({ "spec": pod_spec(&format!("echo started; {}", serving("one"))) }));
    eventually("the Shoot's default ServiceAccount", async || Ok(inside.try_create(&pod).await?)).await;
    let pod = running_pods(&inside, 1).await.remove(0);
    assert_eq!(pod["spec"]["nodeName"], worker);
    let url = format!("http://{}:{PORT}", text(&pod["status"]["podIP"]));
    assert_eq!(hosts.run(neighbour, &["busybox", "wget", "-qO-", &url]).await.expect("an answer"), "one in\n");
    // For this the Shoot's API server calls the kubelet.
    assert_eq!(suite.run("kubectl", "default", &[&flag, "logs", name(&pod)]).await, "started\n");
}

struct Shoot<'a> {
    suite: &'a Suite,
    release: Release<'a>,
    /// The namespace of the Shoot itself.
    project: Cluster,
    /// The namespace of its control plane.
    on_seed: Cluster,
}

impl<'a> Shoot<'a> {
    async fn create(suite: &'a Suite, exposure: Value) -> Self {
        let release = Release::install(suite, &["--values=../deploy/helm/troupe/values-hosting-shoots.yaml"]).await;
        let project = suite.namespace("restricted").await;
        let mut seed = include_str!("../../../deploy/samples/seed.yaml").into_json();
        seed["spec"]["exposure"] = exposure;
        release.create(&project, &seed).await;
        project.wait_for(SEED, name(&seed), is_ready).await;
        release.create(&project, include_str!("../../../deploy/samples/shoot.yaml")).await;
        let on_seed = project.in_namespace(text(&reaches(&project, "Running").await["status"]["technicalID"]));
        Self { suite, release, project, on_seed }
    }

    async fn hibernate(&self, enabled: bool, reason: &str) {
        self.project.patch(SHOOT, NAME, json!({ "spec": { "hibernation": { "enabled": enabled } } })).await;
        reaches(&self.project, reason).await;
    }

    async fn kubeconfig(&self) -> Vec<u8> {
        let mut secret = self.project.get(SECRET, &format!("{NAME}.kubeconfig")).await.expect("the kubeconfig");
        serde_json::from_value::<ByteString>(secret["data"]["kubeconfig"].take()).expect("base64").0
    }

    /// Uses the Shoot through a forwarded port, since its own address may be out of the test's reach.
    async fn through_port_forward<T>(&self, act: impl AsyncFnOnce(Cluster) -> T) -> T {
        let forward = self.suite.port_forward(self.on_seed.namespace(), "service/kube-apiserver", 6443).await;
        let mut kubeconfig = String::from_utf8(self.kubeconfig().await).expect("text").into_json();
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        cluster["server"] = json!(format!("https://{}", forward.address));
        cluster["tls-server-name"] = json!("kubernetes");
        let file = self.suite.scratch.path().join("forwarded.kubeconfig");
        std::fs::write(&file, kubeconfig.to_string()).expect("a file");
        act(Cluster::at(&file).await).await
    }
}

/// Waits until `Ready` has this reason for the newest spec.
async fn reaches(project: &Cluster, reason: &str) -> Value {
    eventually_within(OPERATION, &format!("the Shoot to be {reason}"), async || {
        let shoot = project.try_get(SHOOT, NAME).await?.context("there is no Shoot")?;
        let is_current = shoot["status"]["observedGeneration"] == shoot["metadata"]["generation"];
        ensure!(is_current && condition(&shoot, "Ready")["reason"] == reason, "{:#}", shoot["status"]);
        Ok(shoot)
    })
    .await
}
