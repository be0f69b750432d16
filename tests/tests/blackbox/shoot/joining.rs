//! A node joins a Shoot, which then serves as the Seed of another.

use std::net::TcpListener;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use sha2::{Digest, Sha256};
use tokio::{process::Command, time::timeout};
use troupe_tests::kinds::{CONFIG_MAP, NODE};
use troupe_tests::{Audit, Node, Sandbox, Signal, pinned};

use super::*;

const ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");
const POLICY: Kind = Kind::new("networking.k8s.io/v1", "NetworkPolicy");
const TOKEN: (&str, &str) = ("troupe", "0123456789abcdef");

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_node_joins_a_shoot_which_then_hosts_another_and_takes_turns_with_it() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let manager = manager(&garden).start();
    garden.create(seed(json!({}))).await;
    garden.create(shoot("host", json!({ "networking": { "pods": "10.77.0.0/16" } }))).await;
    let host = reaches(&garden, "host", "Running").await;
    let admin = kubeconfig(&garden, "host").await;
    let inside = garden.log_in(&admin).await;

    let token = issue_token(&inside).await;
    kubeadm_would_join(&garden, &admin, address(&host), &token).await;
    let node = Node::builder(&admin).bootstrap_token(token).start().await.unwrap();
    let joined = inside.wait_for(NODE, node.name(), |node| node["spec"]["podCIDR"].is_string()).await;
    assert_eq!(joined["spec"]["podCIDR"], "10.77.0.0/24");

    a_kubelet_would_trust_the_api_server(&garden, &host, &admin).await;

    let upper = json!({
        "provider": { "type": "local", "region": "local" },
        "shootRef": { "namespace": garden.namespace(), "name": "host" },
        // The Shoot's cluster IPs are not on loopback, so only its Pods reach them.
        "exposure": { "type": "LoadBalancer" },
    });
    garden.create(SEED.object("upper", json!({ "spec": upper }))).await;
    garden.create(shoot("guest", json!({ "seedName": "upper" }))).await;
    let guest = reaches(&garden, "guest", "Running").await;
    let within_guest = garden.log_in(&kubeconfig(&garden, "guest").await).await;
    remember(&within_guest, "first").await;
    let home = home(&inside, &guest);
    assert_eq!(garden.get(NAMESPACE, home.namespace()).await, None);
    assert_eq!(home.get(POD, "etcd-0").await.unwrap()["spec"]["nodeName"], node.name());

    // With its etcd frozen, the guest's new API server cannot become ready, so its turn lasts.
    assert_eq!(node.signal(home.namespace(), "etcd-0", Signal::Stop).len(), 1);
    rename(&garden, "guest").await;
    garden.wait_for(SHOOT, "guest", holds_turn).await;
    let certificates = super::home(&garden, &host);
    let before = certificates.get(SECRET, "kube-apiserver").await;
    rename(&garden, "host").await;
    let waiting = |host: &Value| host["status"].to_string().contains("WaitingForTurn");
    let waiter = garden.wait_for(SHOOT, "host", waiting).await;
    assert!(!holds_turn(&waiter) && holds_turn(&garden.get(SHOOT, "guest").await.unwrap()));
    assert_eq!(certificates.get(SECRET, "kube-apiserver").await, before);

    node.signal(home.namespace(), "etcd-0", Signal::Continue);
    eventually_within(OPERATION, "the host's new certificate", async || {
        ensure!(certificates.try_get(SECRET, "kube-apiserver").await? != before);
        Ok(())
    })
    .await;
    reaches(&garden, "host", "Running").await;
    reaches(&garden, "guest", "Running").await;
    assert!(recalls(&within_guest, "first").await);
    the_guest_waits_for_its_host_and_a_revocation_does_not(&garden, &home).await;
    turns_never_overlapped(&garden).await;
    the_host_never_strands_its_guest(&garden, manager.user(), &host, &within_guest).await;
}

async fn the_guest_waits_for_its_host_and_a_revocation_does_not(garden: &Cluster, guests_home: &Cluster) {
    // The host's new API server cannot start, so its turn lasts while the old one serves.
    let gate = |on| json!({ "spec": { "kubernetes": { "kubeAPIServer": { "featureGates": { "NoSuchGate": on } } } } });
    garden.patch(SHOOT, "host", gate(json!(true))).await;
    let turn = garden.wait_for(SHOOT, "host", holds_turn).await["status"]["turn"].clone();
    guests_home.delete(POLICY, "deny-all").await;
    reaches(garden, "guest", "WaitingForTurn").await;
    assert_eq!(guests_home.get(POLICY, "deny-all").await, None);

    let old = kubeconfig(garden, "host").await;
    annotate(garden, SHOOT, "host", "troupe.dev/revoke-kubeconfig", &json!("now")).await;
    garden.wait_for(SECRET, "host.kubeconfig", |secret| file(secret, "kubeconfig") != old).await;
    let account = garden.log_in(&kubeconfig(garden, "host").await).await.in_namespace("kube-system");
    let hold = |finalizers| json!({ "metadata": { "finalizers": finalizers } });
    account.patch(ACCOUNT, "troupe-admin", hold(json!(["example.com/hold"]))).await;
    annotate(garden, SHOOT, "host", "troupe.dev/revoke-kubeconfig", &json!("again")).await;
    let tells = |host: &Value| condition(host, "Ready")["message"].to_string().contains("Meanwhile");
    assert_eq!(garden.wait_for(SHOOT, "host", tells).await["status"]["turn"], turn);
    let host = garden.get(SHOOT, "host").await.unwrap();
    let troupe = file(&home(garden, &host).get(SECRET, "access").await.unwrap(), "kubeconfig");
    let troupe = garden.log_in(&troupe).await;
    troupe.in_namespace("kube-system").patch(ACCOUNT, "troupe-admin", hold(json!([]))).await;

    garden.patch(SHOOT, "host", gate(Value::Null)).await;
    reaches(garden, "guest", "Running").await;
    assert!(troupe.in_namespace(guests_home.namespace()).get(POLICY, "deny-all").await.is_some());
}

/// A kubelet checks a caller's certificate against the cluster's authority, and then asks what this asks.
async fn a_kubelet_would_trust_the_api_server(garden: &Cluster, host: &Value, admin: &str) {
    let files = home(garden, host).get(SECRET, "kube-apiserver").await.unwrap()["data"].take();
    let mut caller: Value = serde_json::from_str(admin).unwrap();
    caller["users"][0]["user"] = json!({ "client-certificate-data": files["kubelet-client.crt"], "client-key-data": files["kubelet-client.key"] });
    let caller = garden.log_in(&caller.to_string()).await;
    for (resource, subresource, allowed) in [("nodes", "proxy", true), ("secrets", "", false)] {
        let wish = json!({ "verb": "get", "resource": resource, "subresource": subresource });
        let review = json!({ "spec": { "resourceAttributes": wish } });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let verdict = caller.try_request(http::Method::POST, path, Some(&review)).await.unwrap();
        assert_eq!(verdict["status"]["allowed"], allowed, "{resource}");
    }
}

async fn the_host_never_strands_its_guest(garden: &Cluster, manager: &str, host: &Value, within_guest: &Cluster) {
    let since = Audit::now();
    garden.patch(SHOOT, "host", json!({ "spec": { "hibernation": { "enabled": true } } })).await;
    let awake = reaches(garden, "host", "Running").await;
    assert_eq!(condition(&awake, "HibernationPossible")["reason"], "ServesAsSeed");
    assert_eq!(awake["status"]["hibernated"], false);

    annotate(garden, SHOOT, "host", "troupe.dev/start-afresh", &host["status"]["clusterIdentity"]).await;
    reaches(garden, "host", "ServesAsSeed").await;
    annotate(garden, SHOOT, "host", "troupe.dev/start-afresh", &Value::Null).await;
    reaches(garden, "host", "Running").await;

    annotate(garden, SHOOT, "host", "troupe.dev/force-deletion", &json!("true")).await;
    garden.delete(SHOOT, "host").await;
    reaches(garden, "host", "ServesAsSeed").await;
    let home = home(garden, host);
    let writes =
        garden.audit().await.by(manager).since(since).writes().filter(|write| write.namespace == home.namespace());
    assert!(writes.is_empty(), "{writes:?}");
    assert!(recalls(within_guest, "first").await);

    // They go from the top down, in whatever order they were deleted.
    garden.delete(SEED, "upper").await;
    garden.delete(SHOOT, "guest").await;
    eventually_within(OPERATION, "the guest to go", async || {
        ensure!(garden.try_get(SHOOT, "guest").await?.is_none());
        Ok(())
    })
    .await;
    garden.wait_until_gone(SHOOT, "host").await;
    let namespace = garden.get(NAMESPACE, home.namespace()).await;
    assert!(namespace.is_none_or(|namespace| namespace["status"]["phase"] == "Terminating"));
}

/// A change that takes a new certificate and a new API server.
async fn rename(garden: &Cluster, name: &str) {
    let server = json!({ "certSANs": [format!("{name}.example")] });
    garden.patch(SHOOT, name, json!({ "spec": { "kubernetes": { "kubeAPIServer": server } } })).await;
}

fn holds_turn(shoot: &Value) -> bool {
    shoot["status"]["turn"]["state"] == "Held"
}

/// Replays every status that was written.
async fn turns_never_overlapped(garden: &Cluster) {
    let mut writes = garden.audit().await.resource("shoots").writes().succeeded().to_vec();
    writes.sort_by_key(|write| write.received);
    let (mut holder, mut turns) = (None, Vec::new());
    for write in &writes {
        let name = write.name.as_str();
        // A whole status is written as the last operation of a JSON patch.
        let last_operation = write.body.as_array().and_then(|operations| operations.last());
        let status = last_operation.map_or(&write.body["status"], |operation| &operation["value"]);
        match (status["turn"]["state"].as_str(), holder) {
            (Some("Held"), None) => {
                holder = Some(name);
                turns.push(name);
            }
            (Some("Held"), Some(holder)) => assert_eq!(name, holder, "after {turns:?}"),
            (Some(_), Some(ended)) if ended == name => holder = None,
            _ => {}
        }
    }
    turns.dedup();
    assert!(turns.starts_with(&["host", "guest", "host"]), "{turns:?}");
}

/// Does what `kubeadm token create` does, and waits until the token is good for discovery.
pub(super) async fn issue_token(inside: &Cluster) -> String {
    let (id, secret) = TOKEN;
    let fields = json!({
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "token-id": id,
            "token-secret": secret,
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    });
    let token = SECRET.object(&format!("bootstrap-token-{id}"), fields);
    inside.in_namespace("kube-system").create(token).await;
    let is_signed = |info: &Value| info["data"][format!("jws-kubeconfig-{id}")].is_string();
    inside.in_namespace("kube-public").wait_for(CONFIG_MAP, "cluster-info", is_signed).await;
    format!("{id}.{secret}")
}

async fn kubeadm_would_join(garden: &Cluster, admin: &str, url: &str, token: &str) {
    let admin: Value = serde_json::from_str(admin).unwrap();
    let authority = admin["clusters"][0]["cluster"]["certificate-authority-data"].clone();
    let authority: ByteString = serde_json::from_value(authority).unwrap();
    let authority = CertificateDer::from_pem_slice(&authority.0).unwrap();
    let key = ParsedCertificate::try_from(&authority).unwrap().subject_public_key_info();
    let pin: String = Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect();

    let folder = garden.scratch("kubeadm");
    std::fs::create_dir(&folder).unwrap();
    // A dry run makes up what it cannot read, a server's address included. This keeps it on loopback.
    let dead_end = TcpListener::bind("127.0.0.1:0").unwrap();
    // The phase before this one examines the machine, and not the cluster.
    let output = Command::new(pinned("kubeadm", "1.34.3").await.unwrap())
        .args(["join", "phase", "kubelet-start", "--dry-run", "--node-name=worker"])
        .args([url.trim_start_matches("https://"), "--token", token])
        .arg(format!("--discovery-token-ca-cert-hash=sha256:{pin}"))
        .arg(format!("--cri-socket=unix://{}/none.sock", folder.display()))
        .env_clear()
        .env("KUBEADM_JOIN_DRYRUN_DIR", &folder)
        .env("HTTPS_PROXY", format!("http://{}", dead_end.local_addr().unwrap()))
        .kill_on_drop(true)
        .output();
    let output = timeout(OPERATION, output).await.expect("kubeadm ends").unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    for (namespace, name) in
        [("kube-public", "cluster-info"), ("kube-system", "kubeadm-config"), ("kube-system", "kubelet-config")]
    {
        let was_real = format!("{name:?}, namespace {namespace:?}\n[dryrun] Attached object");
        assert!(said.contains(&was_real), "{name} was made up:\n{said}");
    }
    let settings = std::fs::read_to_string(folder.join("config.yaml")).expect(&said);
    assert!(settings.contains("clusterDNS:\n- 100.64.0.10\n"), "{settings}");
}
