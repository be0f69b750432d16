//! `troupe plan`, against the controllers whose work it predicts.

mod gate;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, NODE, NODE_POOL};
use troupe_tests::{Cluster, Kind, Manifest, binary, eventually};

use crate::crds::{DAEMON_SAMPLE, OVERRIDER_SAMPLE, POOL_SAMPLE, with};
use crate::nodepool::{Site, node};

/// `troupe plan` for the test's namespace, as a user who may only read.
struct Planner {
    user: String,
    kubeconfig: PathBuf,
    namespace: String,
}

impl Planner {
    async fn new(cluster: &Cluster) -> Self {
        let (user, kubeconfig) = (cluster.new_user(), cluster.scratch("kubeconfig"));
        user.write(&kubeconfig).unwrap();
        let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
        cluster.grant(&user.user, rules).await;
        let planner = Self { user: user.user, kubeconfig, namespace: cluster.namespace().into() };
        planner.wait_for_no_changes().await;
        planner
    }

    fn command(&self) -> Command {
        let mut command = Command::new(binary("troupe"));
        command.env_clear().args(["plan", "--namespaces", &self.namespace, "--kubeconfig"]).arg(&self.kubeconfig);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, flags: &[&str], file: &str) -> Output {
        let mut command = self.command();
        if !file.is_empty() {
            command.args(["-f", "-", "-n", &self.namespace]);
        }
        let mut child = command.args(flags).spawn().unwrap();
        child.stdin.take().unwrap().write_all(file.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    fn json(&self, flags: &[&str], file: &str) -> Value {
        let output = self.run(&[flags, &["-o", "json"]].concat(), file);
        let plan: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert_eq!(output.status.code(), Some((plan["changes"] != json!([])).into()), "{output:?}");
        plan
    }

    async fn wait_for_no_changes(&self) {
        eventually("a plan with no changes", async || {
            let output = self.run(&[], "");
            ensure!(output.status.success() && output.stdout.ends_with(b"No changes.\n"), "{output:?}");
            Ok(())
        })
        .await;
    }
}

fn outline(plan: &Value) -> Vec<String> {
    let line = |change: &Value| {
        let marks = ["restartsPods", "evictsPods"].into_iter().filter(|mark| change[mark] == true);
        let words = ["pool", "action", "kind"].map(|field| change[field].as_str().unwrap());
        words.into_iter().chain(marks).collect::<Vec<_>>().join(" ")
    };
    plan["changes"].as_array().unwrap().iter().map(line).collect()
}

/// Whether `live` has all that was predicted. The API server adds its defaults.
fn includes(live: &Value, predicted: &Value) -> bool {
    match predicted {
        Value::Object(fields) => fields.iter().all(|(key, value)| includes(&live[key], value)),
        Value::Array(items) => {
            live.as_array().map_or(0, Vec::len) == items.len()
                && items.iter().enumerate().all(|(i, item)| includes(&live[i], item))
        }
        _ => live == predicted || predicted == "(known after apply)",
    }
}

/// Plans for `objects`, applies them, and checks that the controllers then do what the plan said.
async fn predict_and_apply(cluster: &Cluster, planner: &Planner, objects: &[Value], expected: &[&str]) {
    let plan = planner.json(&[], &json!({"kind": "List", "items": objects}).to_string());
    assert_eq!(outline(&plan), expected, "{plan:#}");
    let before = cluster.list(DEPLOYMENT).await;
    for object in objects {
        cluster.apply(object).await;
    }
    let manager = cluster.manager().controllers("nodepool,yurtappdaemon").in_own_namespace().start();
    planner.wait_for_no_changes().await;
    manager.kill().await;

    for change in plan["changes"].as_array().unwrap() {
        let is_it = |kind: &Kind| change["kind"] == kind.name;
        let kind = [DEPLOYMENT, NODE, NODE_POOL].into_iter().find(is_it).unwrap();
        let live = cluster.get(kind, change["name"].as_str().unwrap()).await.unwrap_or_default();
        assert!(includes(&live, &change["after"]), "predicted {:#}\nand got {live:#}", change["after"]);
    }
    for old in before {
        let name = &old["metadata"]["name"];
        if let Some(new) = cluster.get(DEPLOYMENT, name.as_str().unwrap()).await {
            let mut changes = plan["changes"].as_array().unwrap().iter();
            let was_marked = changes.any(|change| change["name"] == *name && change["restartsPods"] == true);
            assert_eq!(new["spec"]["template"] != old["spec"]["template"], was_marked, "{name}");
        }
    }
}

#[tokio::test]
async fn what_plan_predicts_is_what_the_controllers_then_do() {
    let site = Site::enter().await;
    let planner = Planner::new(&site).await;
    site.create(node("n", "harbour")).await;
    let step = async |objects: &[Value], expected: &[&str]| predict_and_apply(&site, &planner, objects, expected).await;

    // It selects on the label that `nodepool` has yet to add.
    let daemon = with(DAEMON_SAMPLE, "spec.nodepoolSelector.matchLabels", json!({"nodepool.openyurt.io/type": "edge"}));
    let daemon = with(daemon, "metadata.annotations", json!({}));
    let created = ["harbour change NodePool", "harbour change Node", "harbour create Deployment"];
    step(&[POOL_SAMPLE.into_json(), daemon.clone()], &created).await;

    let daemon = with(daemon, "T.spec.replicas", json!(5));
    step(std::slice::from_ref(&daemon), &["harbour change Deployment"]).await;
    let daemon = with(daemon, "C.image", json!("nginx:1.28"));
    step(std::slice::from_ref(&daemon), &["harbour change Deployment restartsPods"]).await;
    step(&[OVERRIDER_SAMPLE.into_json()], &["harbour change Deployment restartsPods"]).await;

    let evicting = with(POOL_SAMPLE, "spec.taints.0.effect", json!("NoExecute"));
    step(&[evicting], &["harbour change Node evictsPods", "harbour change Deployment restartsPods"]).await;

    let elsewhere = with(daemon, "spec.nodepoolSelector.matchLabels", json!({"nodepool.openyurt.io/type": "cloud"}));
    let plan = planner.json(&[], &elsewhere.to_string());
    assert_eq!(plan["changes"][0]["action"], "delete");
    step(&[elsewhere], &outline(&plan).iter().map(String::as_str).collect::<Vec<_>>()).await;

    let writes = site.audit().await.by(&planner.user).writes();
    assert!(writes.is_empty(), "{writes:?}");
}

#[tokio::test]
async fn plan_leaves_out_what_a_manager_would_leave_alone() {
    let site = Site::enter().await;
    let planner = Planner::new(&site).await;
    for object in [POOL_SAMPLE.into_json(), DAEMON_SAMPLE.into_json(), node("n", "harbour")] {
        site.create(object).await;
    }
    site.in_new_namespace().await.create(DAEMON_SAMPLE).await;
    let (pool, daemon) = (["harbour change NodePool", "harbour change Node"], ["harbour create Deployment"]);
    assert_eq!(outline(&planner.json(&[], "")), [&pool[..], &daemon].concat());
    assert_eq!(outline(&planner.json(&["--controllers=nodepool"], "")), pool);
    assert_eq!(outline(&planner.json(&["--controllers=*,-nodepool"], "")), daemon);

    let paused = json!({"metadata": {"annotations": {"troupe.dev/paused": "true"}}});
    site.patch(DAEMON, "till", paused.clone()).await;
    site.patch(NODE_POOL, "harbour", paused).await;
    let plan = planner.json(&[], "");
    assert_eq!(outline(&plan), [&pool[..], &daemon].concat());
    assert!(plan["changes"].as_array().unwrap().iter().all(|change| change["paused"] == true), "{plan:#}");
    assert_eq!(plan["notes"][0], "NodePool harbour is paused");
}

#[tokio::test]
async fn an_error_is_status_2_and_a_closed_pipe_is_none() {
    let site = Site::enter().await;
    let planner = Planner::new(&site).await;
    let fails = |flags: &[&str], file: &str, message: &str| {
        let output = planner.run(flags, file);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(message), "no {message:?} in {output:?}");
    };
    let file = |from, to| format!("{POOL_SAMPLE}---\n{}", DAEMON_SAMPLE.replacen(from, to, 1));
    fails(&[], &file("replicas: 2", "replicas: two"), "standard input: document 2, line 41: ");
    fails(&[], &file("app: till", "app: other"), "selector does not match");
    fails(
        &[],
        &file("tier: shop", "tier: shop\n    matchExpressions: [{key: a, operator: In}]"),
        "document 2, line 29: ",
    );
    fails(&["-f", "/no/such/file"], "", "cannot read /no/such/file");
    fails(&["--context=nowhere"], "", "nowhere");
    fails(&["--controllers=nodepol"], "", "nodepool");

    site.create(POOL_SAMPLE).await;
    site.create(DAEMON_SAMPLE).await;
    fails(&[], &OVERRIDER_SAMPLE.replace("containers/0", "containers/7"), "pool harbour: ");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = planner.command().stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(1), &[][..]));

    // A list that fails must not read as "no pools", which would plan to delete every workload.
    site.grant(&planner.user, json!([{"apiGroups": ["*"], "resources": ["nodes"], "verbs": ["list"]}])).await;
    eventually("the right to be withdrawn", async || {
        ensure!(planner.run(&[], "").status.code() == Some(2), "it still reads");
        Ok(())
    })
    .await;
    fails(&[], "", "cannot list nodepools");
}
