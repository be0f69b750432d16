use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use http::Method;
use serde_json::{Value, json};
use troupe_tests::kinds::{CONFIG_MAP, POD, SECRET, SERVICE, STATEFUL_SET};
use troupe_tests::{Cluster, Credentials, Sandbox, Signal, eventually, pinned};

use super::{VOLUME, container, holds};

/// The addresses on which a process listens for TCP, as the kernel prints them.
fn listening(process: u32) -> BTreeSet<String> {
    let files = fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten();
    let open: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines());
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>())
        .filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| row[1].split_once(':').unwrap().0.to_owned())
        .collect()
}

fn as_the_kernel_prints(address: &Value) -> String {
    let address: Ipv4Addr = address.as_str().unwrap().parse().unwrap();
    format!("{:08X}", u32::from_ne_bytes(address.octets()))
}

/// Waits until the hosted API server answers with what was stored in it.
async fn still_has_its_data(hosted: &Cluster) {
    eventually("the hosted cluster's data", async || {
        let path = "/api/v1/namespaces/default/configmaps/kept";
        Ok(hosted.try_request(Method::GET, path, None).await?)
    })
    .await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_control_plane_in_pods_serves_and_outlives_its_processes_and_the_sandbox() {
    // A first download must not count against a wait.
    pinned("kube-apiserver", "1.33.4").await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let builder = Sandbox::builder().node().dir(folder.path());
    let cluster = Cluster::start_with(builder.clone()).await.in_namespace("default");
    let node = cluster.node();
    cluster.apply_all(include_str!("control-plane.yaml")).await;

    // The Pods wait for their Secret, which can be made only once the addresses are known.
    let balancer = |service: &Value| service["status"]["loadBalancer"]["ingress"][0]["ip"].clone();
    let service = cluster.wait_for(SERVICE, "api", |service| balancer(service).is_string()).await;
    let entrances = [
        (json!(node.address()), service["spec"]["ports"][0]["nodePort"].clone()),
        (service["spec"]["clusterIP"].clone(), json!(8443)),
        (balancer(&service), json!(8443)),
    ]
    .map(|(address, port)| (address.as_str().unwrap().to_owned(), port));
    cluster
        .wait_for(POD, "etcd-0", |pod| {
            container(pod)["state"]["waiting"]["message"] == "Secret \"pki\" does not exist, or cannot be read"
        })
        .await;
    for (address, port) in &entrances {
        let attempt = TcpStream::connect(format!("{address}:{port}")).map_err(|error| error.kind());
        assert_eq!(attempt.err(), Some(ErrorKind::ConnectionRefused), "no Pod serves {address}:{port} yet");
    }
    let names = entrances.iter().map(|(address, _)| address.clone()).chain(["etcd".into()]);
    let identity = rcgen::generate_simple_self_signed(names.collect::<Vec<_>>()).unwrap();
    let files = json!({
        "tls.crt": identity.cert.pem(),
        "tls.key": identity.signing_key.serialize_pem(),
        "tokens.csv": "open-sesame,admin,1,system:masters",
    });
    cluster.create(SECRET.object("pki", json!({ "stringData": files }))).await;
    let pods = cluster.wait_for_list(POD, |pods| pods.len() == 2 && pods.iter().all(|pod| holds(pod, "Ready"))).await;

    let mut access = cluster.new_user();
    access.authority = identity.cert.pem();
    access.credentials = Credentials::Token("open-sesame".into());
    for (address, port) in &entrances {
        access.server = format!("https://{address}:{port}");
        let client = cluster.client_for(&access).await;
        let version = eventually(&access.server, async || Ok(client.apiserver_version().await?)).await;
        assert!(version.git_version.starts_with("v1.33.4"), "{version:?}");
    }
    let hosted = cluster.log_in(&access.text()).await;
    eventually("a write", async || Ok(hosted.try_apply(CONFIG_MAP.object("kept", json!({}))).await?)).await;

    assert_ne!(pods[0]["status"]["podIP"], pods[1]["status"]["podIP"]);
    let processes_of =
        |pod: &Value| node.signal("default", pod["metadata"]["name"].as_str().unwrap(), Signal::Continue);
    for pod in &pods {
        let own = BTreeSet::from([as_the_kernel_prints(&pod["status"]["podIP"])]);
        assert_eq!(listening(processes_of(pod)[0]), own);
    }

    node.signal("default", "etcd-0", Signal::Kill);
    let etcd = cluster.wait_for(POD, "etcd-0", |pod| container(pod)["restartCount"] == 1 && holds(pod, "Ready")).await;
    assert_eq!(container(&etcd)["lastState"]["terminated"]["exitCode"], 137);
    still_has_its_data(&hosted).await;

    let processes: Vec<_> = pods.iter().flat_map(processes_of).collect();
    drop((cluster, hosted));
    for process in processes {
        assert!(!Path::new(&format!("/proc/{process}")).exists());
    }
    let cluster = Cluster::resume(builder).await;
    still_has_its_data(&cluster.log_in(&access.text()).await).await;

    let volume = cluster.list(VOLUME).await.remove(0);
    let data = PathBuf::from(volume["spec"]["local"]["path"].as_str().unwrap());
    assert!(data.starts_with(folder.path()) && data.join("data/member").is_dir());
    cluster.delete(STATEFUL_SET, "etcd").await;
    cluster.wait_for_list(VOLUME, <[Value]>::is_empty).await;
    assert!(!data.exists());
    assert!(cluster.node().log("default", "etcd-0").contains("received terminated signal"));
    eventually("the Pod's files to go", async || {
        let count = fs::read_dir(folder.path().join("node/pods"))?.count();
        ensure!(count == 1, "{count} Pods have files");
        Ok(())
    })
    .await;
}
