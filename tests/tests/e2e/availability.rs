//! A highly available Shoot, under a client that writes all the time. The gaps are printed, and no test of speed.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{NODE, POD, SECRET, SEED, SHOOT};
use troupe_tests::{Bucket, Kind, Writer, eventually, eventually_within};

use crate::harness::{Hosts, Suite, condition, is_ready, name, output, text};
use crate::shoot::{NAME, Shoot};

const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");
const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const VOLUME: Kind = Kind::new("v1", "PersistentVolume");
const MEMBERS: [&str; 3] = ["etcd-0", "etcd-b-0", "etcd-c-0"];
const PROGRAMS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
/// Where the tests run, as the hosts reach it.
const ROUTER: &str = "198.18.0.254";
/// The tags say which etcd this really is, since it lacks a flag that a restore gives to a newer one.
const VERSIONS: &str = r#"--set-json=settings.shoot-versions=[
    "1.33.4 etcd=3.4.16-0 coredns=v1.12.0 konnectivity=v0.33.0", "1.34.3 etcd=3.4.16-1 coredns=v1.12.1 konnectivity=v0.34.0"]"#;
const RECOVERY: Duration = Duration::from_secs(400);

pub async fn no_write_is_lost_to_a_pod_a_node_a_volume_or_an_upgrade(suite: &Suite) {
    let (hosts, project) = (suite.hosts(), suite.namespace("restricted").await);
    let (bucket, door) = (Bucket::start_at("minio".as_ref(), ROUTER).await, hosts.address("node-1"));
    let seed =
        json!({ "exposure": { "type": "NodePort", "address": door }, "backup": bucket.for_seed(&project).await });
    let spec = json!({ "kubernetes": { "version": "1.33", "kubeProxy": null }, "systemComponents": null });
    let shoot = Shoot::create_with(suite, &[VERSIONS], project, seed, spec).await;
    let inside = shoot.log_in_at(&door).await;
    let writer = Writer::start(&std::fs::read_to_string(&inside.kubeconfig).expect("the kubeconfig")).await;
    let report = async |what: &str| eprint!("({what}: {:.1} s) ", writer.longest_gap().await.as_secs_f64());

    mistyped_images_stop_no_etcd(&shoot).await;
    shoot.edit(json!({ "controlPlane": { "highAvailability": { "failureTolerance": { "type": "node" } } } })).await;
    is_whole(&shoot).await;
    assert_eq!(shoot.on_seed.list(BUDGET).await.len(), 4);
    report("growth").await;

    // Each member, so that one of them is the leader.
    for program in MEMBERS.into_iter().chain(PROGRAMS) {
        let pods = shoot.on_seed.list(POD).await;
        let pod = pods.iter().find(|pod| name(pod).starts_with(program)).expect(program);
        let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
        kill(&hosts, pod).await;
        shoot.on_seed.wait_for(POD, name(pod), |now| restarts(now) > restarts(pod) && is_ready(now)).await;
        report(&format!("{program} killed")).await;
    }

    // The client comes in through the first node. Troupe's leader may be on this one too.
    let victim = "node-2";
    let cut = hosts.cut_off(victim);
    suite.cluster.wait_for(NODE, victim, |node| !is_ready(node)).await;
    shoot.reaches("ControlPlaneHealthy", "WorkloadsNotReady").await;
    report("node cut off").await;
    drop(cut);
    is_whole(&shoot).await;
    writer.longest_gap().await;

    let wiped = wipe(&shoot, &hosts, "etcd-0").await;
    eventually_within(RECOVERY, "the old claim to go", async || {
        ensure!(shoot.on_seed.try_get(CLAIM, &wiped).await?.is_none());
        Ok(())
    })
    .await;
    is_whole(&shoot).await;
    report("volume wiped").await;

    request(&shoot, "defragment").await;
    shoot.awaits("a defragmentation", |it| it["status"]["etcd"]["lastDefragmentationTime"].is_string()).await;
    report("defragmentation").await;

    // A new tag of etcd comes with it, so every member restarts too.
    shoot.edit(json!({ "kubernetes": { "version": "1.34" } })).await;
    assert_eq!(is_whole(&shoot).await["status"]["kubernetesVersion"], "1.34.3");
    report("upgrade").await;

    rotate(&shoot, "rotate-credentials-start", "Prepared").await;
    report("rotation started").await;
    assert_eq!(writer.distrusted(), [""; 0]);
    let inside = shoot.log_in_at(&door).await;
    eprint!("({} writes) ", writer.assert_nothing_lost(&inside).await);
    drop(writer);
    let writer = Writer::start(&std::fs::read_to_string(&inside.kubeconfig).expect("the kubeconfig")).await;
    rotate(&shoot, "rotate-credentials-complete", "Completed").await;
    eprint!("(rotation completed: {:.1} s) ", writer.longest_gap().await.as_secs_f64());
    assert_eq!(writer.distrusted(), [""; 0]);
    shoot.awaits("a backup with the new keys", |it| it["status"]["backup"]["requested"].is_null()).await;

    a_lost_quorum_is_left_to_a_person(&shoot, &hosts).await;
    let restored = shoot.log_in_at(&door).await;
    writer.assert_nothing_lost(&restored).await;
}

async fn request(shoot: &Shoot<'_>, operation: &str) {
    let annotations = json!({ "troupe.dev/operation": operation });
    shoot.project.patch(SHOOT, NAME, json!({ "metadata": { "annotations": annotations } })).await;
}

async fn rotate(shoot: &Shoot<'_>, operation: &str, phase: &str) {
    request(shoot, operation).await;
    shoot.awaits(phase, |it| it["status"]["credentials"]["rotation"]["phase"] == phase).await;
    is_whole(shoot).await;
}

async fn mistyped_images_stop_no_etcd(shoot: &Shoot<'_>) {
    let etcd = async || shoot.on_seed.get(POD, "etcd-0").await.expect("etcd")["metadata"]["uid"].take();
    let repository =
        async |name| shoot.project.patch(SEED, "local", json!({ "spec": { "imageRepository": name } })).await;
    let before = etcd().await;
    // Nothing listens there.
    repository("127.0.0.1:9/mistyped").await;
    shoot
        .project
        .wait_for(SEED, "local", |seed| condition(seed, "UpdatesHalted")["message"].to_string().contains("ImagePull"))
        .await;
    repository("registry.k8s.io").await;
    shoot.awaits("the cure", |it| condition(it, "UpToDate").is_null()).await;
    assert_eq!(etcd().await, before);
}

/// The survivor has every write, so following the message loses none.
async fn a_lost_quorum_is_left_to_a_person(shoot: &Shoot<'_>, hosts: &Hosts) {
    futures::join!(wipe(shoot, hosts, "etcd-0"), wipe(shoot, hosts, "etcd-b-0"));
    let is_reported = |it: &Value| {
        let ready = condition(it, "Ready");
        ready["reason"] == "QuorumLost" && text(&ready["message"]).contains("troupe.dev/operation=backup")
    };
    let lost = shoot.awaits("the quorum to be missed", is_reported).await;
    request(shoot, "backup").await;
    shoot.awaits("a backup", |it| it["status"]["backup"]["last"] != lost["status"]["backup"]["last"]).await;
    let old = shoot.project.get(SECRET, "dev.kubeconfig").await;
    output(shoot.command("restore").arg("--backup=latest")).await.expect("the command");
    shoot.awaits("the restore", |it| it["status"]["restore"]["state"] == "Succeeded").await;
    is_whole(shoot).await;
    assert_ne!(shoot.project.get(SECRET, "dev.kubeconfig").await, old);
}

/// Waits for three members and two of each other program, with no two of a kind on one node.
async fn is_whole(shoot: &Shoot<'_>) -> Value {
    let whole = shoot.awaits("three members", |it| it["status"]["etcd"]["members"] == 3 && is_ready(it)).await;
    let pods = shoot.on_seed.wait_for_list(POD, |pods| pods.len() == 9 && pods.iter().all(is_ready)).await;
    for (program, count) in [("etcd", 3)].into_iter().chain(PROGRAMS.map(|program| (program, 2))) {
        let nodes = pods.iter().filter(|pod| name(pod).starts_with(program)).map(|pod| text(&pod["spec"]["nodeName"]));
        assert_eq!(std::collections::BTreeSet::from_iter(nodes).len(), count, "{program}");
    }
    whole
}

async fn kill(hosts: &Hosts, pod: &Value) {
    let id = text(&pod["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
    let kill = ["ctr", "--namespace=k8s.io", "task", "kill", "--signal=SIGKILL", id];
    hosts.run(text(&pod["spec"]["nodeName"]), &kill).await.expect("a container to kill");
}

/// Empties a member's volume and kills it. Returns the name of its claim.
async fn wipe(shoot: &Shoot<'_>, hosts: &Hosts, member: &str) -> String {
    let pod = shoot.on_seed.get(POD, member).await.expect(member);
    let claim = text(&pod["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"]);
    let volume = shoot.on_seed.get(CLAIM, claim).await.expect(claim)["spec"]["volumeName"].take();
    let path = shoot.on_seed.get(VOLUME, text(&volume)).await.expect("its volume")["spec"]["local"]["path"].take();
    let remove = ["rm", "-r", &format!("{}/data", text(&path))];
    eventually("the data to go", async || hosts.run(text(&pod["spec"]["nodeName"]), &remove).await).await;
    kill(hosts, &pod).await;
    claim.into()
}
