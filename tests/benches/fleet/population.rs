//! The daemons and pools of an edge fleet, and what must become of them.

use std::fmt;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::Manager;
use troupe_tests::bench::Metrics;
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, NODE_POOL};

use crate::testbed::{Testbed, Used, of_resource};

pub(crate) const CONTROLLER: &str = "yurtappdaemon";

#[derive(Clone, Copy)]
pub(crate) struct Population {
    pub(crate) daemons: usize,
    pub(crate) pools: usize,
}

impl Population {
    pub(crate) const USUAL: Self = Self { daemons: 20, pools: 100 };
    pub(crate) const TINY: Self = Self { daemons: 2, pools: 3 };

    pub(crate) fn deployments(self) -> usize {
        self.daemons * self.pools
    }

    pub(crate) async fn create(self, testbed: &Testbed) -> anyhow::Result<()> {
        testbed.create_all((0..self.pools).map(pool).chain((0..self.daemons).map(daemon))).await
    }

    /// Starts a manager, and waits until it has made every Deployment and reported that in each daemon's status.
    pub(crate) async fn roll_out(self, testbed: &Testbed) -> anyhow::Result<(Manager, Used)> {
        let (replica, before) = (testbed.troupe(CONTROLLER).user(&testbed.new_admin()), testbed.server_cpu()?);
        let manager = replica.start();
        let is_done = async |metrics: &Metrics| {
            self.is_cached(metrics)?;
            let daemons = testbed.try_list(DAEMON).await?;
            ensure!(daemons.iter().all(|daemon| daemon["status"]["updatedPools"] == self.pools), "a status lags");
            Ok(())
        };
        let (used, _) = testbed.rest(&manager, is_done).await;
        self.check(testbed).await?;
        Ok((manager, Used { server_cpu: used.server_cpu - before, ..used }))
    }

    pub(crate) fn is_cached(self, metrics: &Metrics) -> anyhow::Result<()> {
        let cached = of_resource(metrics, "troupe_cached_objects", "deployments");
        ensure!(cached == self.deployments() as f64, "{cached} Deployments are cached");
        Ok(())
    }

    /// Each daemon has one Deployment in each pool, with its own image.
    async fn check(self, testbed: &Testbed) -> anyhow::Result<()> {
        let rows = testbed.rows(DEPLOYMENT, "").await?;
        let mut found: Vec<_> = rows.iter().map(|row| json!(row.last_chunk::<2>()).to_string()).collect();
        let row = |daemon, pool| {
            let selector = format!("app={},apps.openyurt.io/pool-name={}", daemon_name(daemon), pool_name(pool));
            json!([image(daemon), selector]).to_string()
        };
        let of_daemon = |daemon| (0..self.pools).map(move |pool| row(daemon, pool));
        let mut wanted: Vec<_> = (0..self.daemons).flat_map(of_daemon).collect();
        found.sort();
        wanted.sort();
        ensure!(found == wanted, "the {} Deployments are not those wanted; one is {:?}", found.len(), found.first());
        Ok(())
    }
}

impl fmt::Display for Population {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} daemons on {} pools", self.daemons, self.pools)
    }
}

pub(crate) fn pool_name(number: usize) -> String {
    format!("site-{number:04}")
}

pub(crate) fn daemon_name(number: usize) -> String {
    format!("app-{number:03}")
}

fn image(daemon: usize) -> String {
    format!("registry.example.com/edge/{}:1.4.2", daemon_name(daemon))
}

pub(crate) fn pool(number: usize) -> Value {
    let spec = json!({
        "type": "Edge",
        "labels": { "example.com/site": pool_name(number) },
        "taints": [{ "key": "example.com/edge", "effect": "NoSchedule" }],
    });
    let labels = json!({ "tier": "edge", "nodepool.openyurt.io/type": "edge" });
    NODE_POOL.object(&pool_name(number), json!({ "metadata": { "labels": labels }, "spec": spec }))
}

pub(crate) fn daemon(number: usize) -> Value {
    let name = daemon_name(number);
    let container = json!({
        "name": "main",
        "image": image(number),
        "ports": [{ "name": "http", "containerPort": 8080 }],
        "env": [{ "name": "LOG_LEVEL", "value": "info" }],
        "resources": { "requests": { "cpu": "100m", "memory": "64Mi" }, "limits": { "memory": "128Mi" } },
        "readinessProbe": { "httpGet": { "path": "/ready", "port": "http" } },
    });
    let metadata = json!({ "labels": { "app": name } });
    let pod = json!({ "metadata": metadata, "spec": { "containers": [container] } });
    let spec = json!({
        "selector": { "matchLabels": { "app": name } },
        "nodepoolSelector": { "matchLabels": { "tier": "edge" } },
        "workloadTemplate": {
            "deploymentTemplate": { "metadata": metadata, "spec": { "replicas": 1, "template": pod } },
        },
    });
    DAEMON.object(&name, json!({ "spec": spec }))
}
