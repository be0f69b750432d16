//! A workload for tests that are about the manager and not about one controller.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::eventually;
use crate::kinds::{DAEMON, DEPLOYMENT, NODE_POOL};
use crate::objects::name_of;
use crate::replica::Replica;

const IMAGE: &str = "/template/spec/containers/0/image";

/// The daemons of one namespace, and pools that only they select. It derefs to its [`Cluster`].
pub struct Fleet(Cluster);

impl Fleet {
    /// Pools `0..pools` and the daemon `web`. Troupe installs the CRDs first, if they are absent.
    pub async fn new(cluster: Cluster, pools: usize) -> Self {
        Self::with_installer(cluster.manager(), cluster, pools).await
    }

    /// [`new`](Self::new), with the CRDs of another build of Troupe.
    pub async fn with_installer(installer: Replica, cluster: Cluster, pools: usize) -> Self {
        let fleet = Self(cluster);
        let installer = installer.controllers("yurtappdaemon").in_own_namespace().start();
        for kind in [DAEMON, NODE_POOL] {
            eventually("Troupe to install its CRDs", async || Ok(fleet.try_list(kind).await?)).await;
        }
        installer.kill().await;
        for pool in 0..pools {
            fleet.apply(fleet.pool(pool)).await;
        }
        fleet.apply(fleet.daemon("web", "web:0")).await;
        fleet
    }

    /// The recipe for a manager that serves this fleet alone.
    pub fn replica(&self) -> Replica {
        self.manager().controllers("yurtappdaemon").in_own_namespace()
    }

    /// The name of one of its pools.
    pub fn pool_name(&self, number: usize) -> String {
        format!("{}-{number}", self.namespace())
    }

    /// The manifest of one of its pools.
    pub fn pool(&self, number: usize) -> Value {
        let fields = json!({ "metadata": { "labels": { "fleet": self.namespace() } }, "spec": { "type": "Edge" } });
        NODE_POOL.object(&self.pool_name(number), fields)
    }

    /// The manifest of a daemon that runs in all of its pools.
    pub fn daemon(&self, name: &str, image: &str) -> Value {
        let (labels, selector) = (json!({ "labels": { "app": name } }), json!({ "matchLabels": { "app": name } }));
        let pod = json!({ "metadata": labels, "spec": { "containers": [{ "name": "main", "image": image }] } });
        let deployment =
            json!({ "metadata": labels, "spec": { "replicas": 1, "selector": selector, "template": pod } });
        let spec = json!({
            "selector": selector,
            "nodepoolSelector": { "matchLabels": { "fleet": self.namespace() } },
            "workloadTemplate": { "deploymentTemplate": deployment },
        });
        DAEMON.object(name, json!({ "spec": spec }))
    }

    /// Gives `web` a new image, and so the leader a write for every pool.
    pub async fn edit(&self) {
        self.apply(self.daemon("web", &self.unique("web:v"))).await;
    }

    /// Edits `web`, and waits until some manager has rolled that out.
    pub async fn roll_out(&self) {
        self.edit().await;
        self.wait_until_converged().await;
    }

    /// Keeps editing while `story` runs, so that whoever believes it leads has something to write.
    pub async fn busy_during<T>(&self, story: impl Future<Output = T>) -> T {
        let edits = async {
            loop {
                self.edit().await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::select! {
            outcome = story => outcome,
            never = edits => never,
        }
    }

    /// Waits until each daemon has one Deployment with its image in each pool, and there is no other.
    pub async fn wait_until_converged(&self) {
        eventually("one up-to-date Deployment for each daemon and pool", async || {
            let (wanted, found) = (self.wanted().await?, self.found().await?);
            ensure!(wanted == found, "wanted {wanted:?}, found {found:?}");
            Ok(())
        })
        .await;
    }

    async fn wanted(&self) -> anyhow::Result<Placement> {
        let mut pools = self.try_list(NODE_POOL).await?;
        pools.retain(|pool| pool["metadata"]["labels"]["fleet"] == self.namespace());
        let mut placement = Placement::new();
        for daemon in self.try_list(DAEMON).await? {
            let image = text(daemon["spec"]["workloadTemplate"]["deploymentTemplate"]["spec"].pointer(IMAGE));
            for pool in &pools {
                placement
                    .insert((text(daemon.pointer("/metadata/uid")), name_of(pool).to_owned()), vec![image.clone()]);
            }
        }
        Ok(placement)
    }

    async fn found(&self) -> anyhow::Result<Placement> {
        let mut placement = Placement::new();
        for workload in self.try_list(DEPLOYMENT).await? {
            let owner = text(workload.pointer("/metadata/ownerReferences/0/uid"));
            let pool = text(workload["metadata"]["annotations"].get("apps.openyurt.io/ref-nodepool"));
            placement.entry((owner, pool)).or_default().push(text(workload["spec"].pointer(IMAGE)));
        }
        Ok(placement)
    }
}

/// The images of the Deployments, by their daemon's uid and their pool.
type Placement = BTreeMap<(String, String), Vec<String>>;

fn text(value: Option<&Value>) -> String {
    value.and_then(Value::as_str).unwrap_or_default().to_owned()
}

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}
