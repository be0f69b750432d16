//! The cluster, as one test sees it.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use troupe_tests::kinds::{NAMESPACE, NODE, POD};
use troupe_tests::{Cluster, Kind, eventually};

use super::programs::{PortForward, output};
use super::sweep::MARK;
use super::{Hosts, NAMED_CLUSTER, condition, items, name};

pub const BUSYBOX: &str = "busybox:1.35";

pub struct Suite {
    /// As its administrator, in the namespace `default`.
    pub cluster: Cluster,
    /// The home of kubectl and helm, and a place for a test's files.
    pub scratch: TempDir,
    kubeconfig: OsString,
}

impl Suite {
    pub(super) async fn connect() -> Self {
        let kubeconfig = env::var_os(NAMED_CLUSTER).expect(NAMED_CLUSTER);
        let cluster = Cluster::at(kubeconfig.as_ref()).await;
        Self { cluster, scratch: TempDir::new().expect("a temporary folder"), kubeconfig }
    }

    pub fn hosts(&self) -> Hosts {
        Hosts::find().expect("the test is listed as one that needs hosts")
    }

    /// Two nodes that take any Pod.
    pub async fn two_nodes(&self) -> [String; 2] {
        let is_open = |node: &&Value| is_ready(node) && items(&node["spec"]["taints"]).next().is_none();
        eventually("two Ready nodes without taints", async || {
            let nodes = self.cluster.try_list(NODE).await?;
            let open: Vec<_> = nodes.iter().filter(is_open).map(name).collect();
            ensure!(open.len() >= 2, "{open:?}");
            Ok([open[0].to_owned(), open[1].to_owned()])
        })
        .await
    }

    /// A new namespace that enforces this Pod Security profile, and is deleted after the test.
    pub async fn namespace(&self, profile: &str) -> Cluster {
        let name = format!("troupe-e2e-{:06x}", fastrand::u32(..1 << 24));
        let labels = json!({ MARK: "true", "pod-security.kubernetes.io/enforce": profile });
        self.cluster.create(NAMESPACE.object(&name, json!({ "metadata": { "labels": labels } }))).await;
        let namespace = self.cluster.in_namespace(&name);
        namespace.wait_for(Kind::new("v1", "ServiceAccount"), "default", |_| true).await;
        namespace
    }

    fn command(&self, program: &str, namespace: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).args(["--namespace", namespace]);
        command.env("KUBECACHEDIR", self.scratch.path()).env("HELM_CACHE_HOME", self.scratch.path());
        command
    }

    /// What kubectl or helm prints, or its complaint.
    pub async fn try_run(&self, program: &str, namespace: &str, arguments: &[&str]) -> anyhow::Result<String> {
        output(self.command(program, namespace).args(arguments)).await
    }

    pub async fn run(&self, program: &str, namespace: &str, arguments: &[&str]) -> String {
        self.try_run(program, namespace, arguments).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// `troupe`, with the cluster's kubeconfig.
    pub fn troupe(&self) -> Command {
        let mut troupe =
            Command::new(if Hosts::find().is_some() { "troupe".into() } else { troupe_tests::binary("troupe") });
        troupe.env("KUBECONFIG", &self.kubeconfig);
        troupe
    }

    pub async fn port_forward(&self, namespace: &str, target: &str, port: u16) -> PortForward {
        self.port_forward_in(self.kubeconfig.as_ref(), namespace, target, port).await
    }

    /// The same in another cluster.
    pub async fn port_forward_in(&self, kubeconfig: &Path, namespace: &str, target: &str, port: u16) -> PortForward {
        let arguments = ["port-forward", "--address=127.0.0.1", target, &format!(":{port}")];
        PortForward::start(self.command("kubectl", namespace).env("KUBECONFIG", kubeconfig).args(arguments)).await
    }

    /// Prints what may explain a failure.
    pub(super) async fn describe(&self) {
        let show = async |namespace: &str, arguments: &[&str]| {
            let shown = self.try_run("kubectl", namespace, arguments).await.unwrap_or_else(|error| error.to_string());
            eprintln!("\n$ kubectl -n {namespace} {}\n{shown}", arguments.join(" "));
        };
        show("default", &["get", "nodes,pods", "--all-namespaces", "--output=wide"]).await;
        for namespace in super::sweep::namespaces(self).await {
            show(&namespace, &["events", "--types=Warning"]).await;
            show(&namespace, &["logs", "--selector=!none", "--prefix", "--tail=25", "--request-timeout=10s"]).await;
        }
    }
}

/// Of a node, a Pod or one of Troupe's kinds.
pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

/// Waits until a namespace has just this many Pods that are not being deleted, all Ready.
pub async fn running_pods(namespace: &Cluster, count: usize) -> Vec<Value> {
    let stays = |pod: &&Value| pod["metadata"]["deletionTimestamp"].is_null();
    let are_running =
        |pods: &[Value]| pods.iter().filter(stays).count() == count && pods.iter().filter(stays).all(is_ready);
    namespace.wait_for_list(POD, are_running).await.iter().filter(stays).cloned().collect()
}

/// An HTTP GET to a Pod's own address, which the API server makes.
pub async fn fetch(namespace: &Cluster, pod: &str, port: u16, path: &str) -> anyhow::Result<String> {
    let request = http::Request::get(format!("{}/{pod}:{port}/proxy{path}", namespace.path(POD).await));
    Ok(namespace.client().request_text(request.body(Vec::new())?).await?)
}
