//! One Shoot from creation to deletion, on the cluster that the manager runs in.

use std::process::Command;

use http::Method;
use troupe_tests::kinds::{CLUSTER_ROLE_BINDING, CONFIG_MAP, DEPLOYMENT, EVENT};
use troupe_tests::{Audit, Kubeconfig, Sandbox, Signal, binary};

use super::*;

const POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy");

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_shoot_keeps_its_data_through_crashes_hibernation_and_an_upgrade() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let user = with_the_printed_rights(&garden).await;
    let manager = manager(&garden).user(&user).flag("--log-level=debug").start();
    garden.create(seed(json!({}))).await;
    garden.create(shoot("dev", json!({ "kubernetes": { "version": "1.33" } }))).await;
    let created = reaches(&garden, "dev", "Running").await;
    let operation = &created["status"]["lastOperation"];
    assert_eq!(
        json!([operation["type"], operation["state"], operation["progress"]]),
        json!(["Create", "Succeeded", 100])
    );
    let home = home(&garden, &created);
    let admin = kubeconfig(&garden, "dev").await;
    let inside = garden.log_in(&admin).await;
    remember(&inside, "first").await;
    assert_eq!(version(&inside).await, "v1.33.4");
    is_an_admin_but_no_master(&inside).await;
    // Only a controller manager at work makes this.
    inside.wait_for(CONFIG_MAP, "kube-root-ca.crt", |_| true).await;

    let writes = garden.writes_within(manager.user(), TWO_CHECKS).await;
    assert!(writes.filter(|write| write.resource != "events").is_empty(), "{writes:?}");

    kill_every_process(&garden, &home).await;
    assert!(recalls(&inside, "first").await);
    drift_is_repaired(&home, &inside).await;
    reaches(&garden, "dev", "Running").await;

    let since = Audit::now();
    let asleep = hibernate(&garden, "dev", true).await;
    assert_eq!(asleep["status"]["hibernated"], true);
    assert_eq!(home.list(POD).await, [] as [Value; 0]);
    assert!(inside.try_get(SECRET, "first").await.is_err());
    let stopped = workloads_written(garden.audit().await.by(manager.user()).since(since));
    assert_eq!(stopped, ["kube-controller-manager", "kube-scheduler", "kube-apiserver", "etcd"]);
    assert_eq!(address(&hibernate(&garden, "dev", false).await), address(&created));
    assert!(recalls(&inside, "first").await);

    // The second edit comes in the middle of the first one's operation, which alone would never end.
    let gates = |value| json!({ "kubeAPIServer": { "featureGates": { "NoSuchGate": value } } });
    garden.patch(SHOOT, "dev", json!({ "spec": { "kubernetes": gates(json!(true)) } })).await;
    says(&garden, "dev", "Progressing", "unrecognized feature gate: NoSuchGate").await;
    assert!(recalls(&inside, "first").await, "the old API server goes on serving");
    let (since, mut kubernetes) = (Audit::now(), gates(Value::Null));
    kubernetes["version"] = json!("1.34");
    garden.patch(SHOOT, "dev", json!({ "spec": { "kubernetes": kubernetes } })).await;
    let upgraded = reaches(&garden, "dev", "Running").await;
    assert_eq!(upgraded["status"]["kubernetesVersion"], "1.34.3");
    eventually("the old API server to go", async || {
        let version = inside.try_request(Method::GET, "/version", None).await?;
        ensure!(version["gitVersion"] == "v1.34.3", "{version}");
        Ok(())
    })
    .await;
    let rolled = workloads_written(garden.audit().await.by(manager.user()).since(since));
    assert_eq!(rolled, ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    assert!(recalls(&inside, "first").await);

    let secrets = secrets_of(&home, &admin).await;
    delete(&garden, "dev", &home).await;
    assert_eq!(garden.get(SECRET, "dev.kubeconfig").await, None);
    let events = garden.list(EVENT).await;
    for reason in ["Creating", "Running", "Hibernating", "Hibernated", "Waking", "Deleting", "Deleted"] {
        assert!(events.iter().any(|event| event["reason"] == reason), "{reason}");
    }
    let statuses = garden.audit().await.resource("shoots").iter().map(|write| write.body.clone()).collect::<Vec<_>>();
    let said = json!([manager.log(), garden.list(EVENT).await, statuses]).to_string();
    assert!(said.contains("Hibernated") && !secrets.iter().any(|secret| said.contains(secret)));
}

/// A user with what `troupe rbac` asks for and no more.
async fn with_the_printed_rights(garden: &Cluster) -> Kubeconfig {
    let printed = Command::new(binary("troupe"))
        .args(["rbac", "--controllers=seed,shoot", "--leader-elect=false"])
        .output()
        .expect("it runs");
    let roles: Vec<Value> = serde_saphyr::from_multiple(&String::from_utf8_lossy(&printed.stdout)).expect("YAML");
    let role = roles.iter().find(|role| role["kind"] == "ClusterRole").expect("a ClusterRole");
    let user = garden.new_user();
    garden.grant(&user.user, role["rules"].clone()).await;
    user
}

async fn version(inside: &Cluster) -> Value {
    inside.try_request(Method::GET, "/version", None).await.expect("a version")["gitVersion"].take()
}

async fn is_an_admin_but_no_master(inside: &Cluster) {
    let review = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview" });
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let review = inside.try_request(Method::POST, path, Some(&review)).await.expect("a review");
    let user = &review["status"]["userInfo"];
    assert_eq!(user["username"], "system:serviceaccount:kube-system:troupe-admin");
    assert!(!user.to_string().contains("system:masters"));
    inside.create(NAMESPACE.object("mine", json!({}))).await;
}

async fn kill_every_process(garden: &Cluster, home: &Cluster) {
    let pods = home.list(POD).await;
    assert_eq!(pods.len(), 4);
    let signal = |signal| {
        for pod in &pods {
            assert_eq!(garden.node().signal(home.namespace(), text(&pod["metadata"]["name"]), signal).len(), 1);
        }
    };
    // Frozen first, so that they cannot be back before the manager looks.
    signal(Signal::Stop);
    let failing =
        awaits(garden, SHOOT, "dev", |shoot| condition(shoot, "APIServerAvailable")["status"] == "False").await;
    assert_eq!(failing["status"]["lastOperation"]["state"], "Error");
    assert_eq!(condition(&failing, "Ready")["status"], "False");
    signal(Signal::Kill);
    reaches(garden, "dev", "Running").await;
}

async fn drift_is_repaired(home: &Cluster, inside: &Cluster) {
    home.patch(POLICY, "deny-all", json!({ "spec": { "egress": [{}] } })).await;
    home.delete(DEPLOYMENT, "kube-scheduler").await;
    inside.delete(CLUSTER_ROLE_BINDING, "troupe:admin").await;
    home.wait_for(POLICY, "deny-all", |policy| policy["spec"]["egress"].is_null()).await;
    awaits(home, DEPLOYMENT, "kube-scheduler", |scheduler| scheduler["status"]["readyReplicas"] == 1).await;
    inside.wait_for(CLUSTER_ROLE_BINDING, "troupe:admin", |_| true).await;
}

fn workloads_written(audit: Audit) -> Vec<String> {
    let writes = audit.writes().succeeded().filter(|write| ["deployments", "statefulsets"].contains(&&*write.resource));
    writes.iter().map(|write| write.name.clone()).collect()
}

/// A telling piece of every key and of the admin's token, both as it is and as a Secret encodes it.
async fn secrets_of(home: &Cluster, admin: &str) -> Vec<String> {
    let admin: Value = serde_json::from_str(admin).expect("JSON");
    let mut pieces = vec![text(&admin["users"][0]["user"]["token"]).to_owned()];
    for secret in home.list(SECRET).await {
        for (name, encoded) in secret["data"].as_object().expect("data") {
            if name.ends_with(".key") || name == "kubeconfig" {
                pieces.push(text(encoded).into());
            }
            if name.ends_with(".key") {
                pieces.extend(file(&secret, name).lines().filter(|line| line.len() > 40).map(String::from));
            }
        }
    }
    pieces
}
