//! The `yurtappdaemon` controller. No pod runs here, so the tests play the part of the workloads' controllers.

mod admission;
mod basics;
mod costs;
mod crashes;
mod drift;
mod overriders;
mod policies;
mod rollout;
mod sets;
mod stale;
mod takeover;
mod templates;
mod webhooks;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, EVENT, NODE_POOL, OVERRIDER};
use troupe_tests::{Cluster, Kind, Manager, Replica, eventually};

const POOL_LABEL: &str = "apps.openyurt.io/pool-name";
const REVISION_LABEL: &str = "apps.openyurt.io/controller-revision-hash";
const TEMPLATE: &str = "/spec/workloadTemplate/deploymentTemplate";
/// Longer than the controller holds back a status write.
const QUIET: Duration = Duration::from_millis(1300);

/// Workloads by the short names of their pools.
type ByPool = BTreeMap<String, Value>;

/// A namespace with the daemon `web`. Pools are shared, so the names of its own begin with the namespace's.
struct Fleet(Cluster);

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Fleet {
    /// A running manager and these pools, and no daemon yet.
    async fn start(cluster: Cluster, pools: &[&str]) -> (Self, Manager) {
        let fleet = Self(cluster);
        let manager = fleet.replica().start();
        fleet.add_pools(pools).await;
        (fleet, manager)
    }

    fn replica(&self) -> Replica {
        self.manager().controllers("yurtappdaemon").in_own_namespace()
    }

    fn pool(&self, short_name: &str) -> String {
        format!("{}-{short_name}", self.namespace())
    }

    async fn add_pools(&self, short_names: &[&str]) {
        for name in short_names {
            let pool = json!({"metadata": {"labels": {"fleet": self.namespace()}}, "spec": {"type": "Edge"}});
            self.create(NODE_POOL.object(&self.pool(name), pool)).await;
        }
    }

    fn daemon(&self, name: &str) -> Value {
        let labels = json!({"labels": {"app": "web"}});
        let pod = json!({"containers": [{"name": "main", "image": "web:1", "ports": [{"containerPort": 80}]}]});
        let spec = json!({
            "selector": {"matchLabels": {"app": "web"}},
            "nodepoolSelector": {"matchLabels": {"fleet": self.namespace()}},
            "workloadTemplate": {"deploymentTemplate": {
                "metadata": labels,
                "spec": {"replicas": 2, "template": {"metadata": labels, "spec": pod}},
            }},
        });
        DAEMON.object(name, json!({"spec": spec}))
    }

    /// The template of a daemon as a Deployment of its own, called `plain`.
    fn plain_deployment(&self) -> Value {
        let mut plain = DEPLOYMENT.object("plain", template(&mut self.daemon("web")).take());
        plain["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
        plain
    }

    /// Sets a field below the Deployment template of `web`.
    async fn set(&self, pointer: &str, value: impl Into<Value>) {
        let patch = json!([{"op": "add", "path": format!("{TEMPLATE}{pointer}"), "value": value.into()}]);
        self.patch(DAEMON, "web", patch).await;
    }

    async fn set_image(&self, image: &str) {
        self.set("/spec/template/spec/containers/0/image", image).await;
    }

    async fn overrider(&self, name: &str, entries: Value) {
        let subject = json!({"apiVersion": DAEMON.api_version, "kind": DAEMON.name, "name": "web"});
        self.apply(OVERRIDER.object(name, json!({"subject": subject, "entries": entries}))).await;
    }

    async fn wait_for_kind(&self, kind: Kind<'_>, test: impl Fn(&ByPool) -> bool) -> ByPool {
        let prefix = self.pool("");
        let by_pool = |all: &[Value]| -> ByPool {
            let pool = |workload: &Value| {
                let pool = workload["spec"]["selector"]["matchLabels"][POOL_LABEL].as_str()?;
                Some((pool.trim_start_matches(&prefix).to_owned(), workload.clone()))
            };
            all.iter().filter_map(pool).collect()
        };
        by_pool(&self.wait_for_list(kind, |all| by_pool(all).len() == all.len() && test(&by_pool(all))).await)
    }

    /// Waits until there is one Deployment for each of these pools, with this image, and no other.
    async fn wait_for_images(&self, expected: &[(&str, &str)]) -> ByPool {
        self.wait_for_kind(DEPLOYMENT, |all| {
            all.iter().map(|(pool, w)| (pool.as_str(), image(w))).eq(expected.iter().copied())
        })
        .await
    }

    /// Waits until a condition of `web` has this reason for the present spec, and returns its message.
    async fn wait_for_reason(&self, type_: &str, reason: &str) -> String {
        self.wait_for_condition(type_, |condition| condition["reason"] == reason).await
    }

    async fn wait_for_condition(&self, type_: &str, test: impl Fn(&Value) -> bool) -> String {
        let is_observed = |daemon: &Value| daemon["status"]["observedGeneration"] == daemon["metadata"]["generation"];
        let daemon = self.wait_for(DAEMON, "web", |daemon| is_observed(daemon) && test(condition(daemon, type_))).await;
        text(&condition(&daemon, type_)["message"]).into()
    }

    async fn wait_for_event(&self, about: &str, reason: &str) -> Value {
        eventually(reason, async || {
            let mut events = self.list(EVENT).await;
            events.retain(|event| event["involvedObject"]["name"] == about && event["reason"] == reason);
            ensure!(!events.is_empty(), "no such Event");
            Ok(events.remove(0))
        })
        .await
    }

    /// Reports that a workload's pods are new and available.
    async fn finish(&self, kind: Kind<'_>, workload: &Value) {
        let now = self.get(kind, name(workload)).await.unwrap();
        let replicas = &now["spec"]["replicas"];
        let status = json!({
            "observedGeneration": now["metadata"]["generation"],
            "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
        });
        self.patch_status(kind, name(workload), status).await;
    }

    /// Proves that a manager comes to rest, and stays there.
    async fn assert_settles(&self, manager: &Manager) {
        self.wait_until_quiet(manager.user(), QUIET).await;
    }

    /// Replaces a manager, and proves that the new one finds nothing to write.
    async fn assert_restart_writes_nothing(&self, manager: Manager) {
        self.assert_settles(&manager).await;
        manager.kill().await;
        let successor = self.replica().flag("--log-level=debug").start();
        successor.wait_for_log("reconciled").await;
        self.assert_settles(&successor).await;
        let writes = self.audit().await.by(successor.user()).writes();
        let writes = writes.filter(|write| write.resource != "customresourcedefinitions");
        assert!(writes.is_empty(), "{writes:?}");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn pods(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}

fn image(workload: &Value) -> &str {
    text(&pods(workload)["spec"]["containers"][0]["image"])
}

fn condition<'a>(daemon: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = daemon["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

fn template(daemon: &mut Value) -> &mut Value {
    daemon.pointer_mut(TEMPLATE).unwrap()
}

/// The JSON patch that `kubectl set image` amounts to.
fn image_patch(image: &str) -> Value {
    json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}])
}
