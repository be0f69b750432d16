//! One run, on a control plane of its own. Requests are counted by the API server.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::json;
use troupe_tests::Manager;
use troupe_tests::bench::{Labels, Metrics, Setup};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT, EVENT, NODE_POOL};

use super::population::{CONTROLLER, Population, daemon_name, pool_name};
use crate::testbed::{Testbed, Used, of_resource, reconciles, stop, writes};

pub(super) struct Measured {
    pub(super) creation: Used,
    pub(super) deployment_writes: f64,
    pub(super) other_writes: f64,
    pub(super) pool_updates: Reaction,
    pub(super) one_change: Reaction,
    pub(super) burst: Reaction,
    pub(super) idle_writes: f64,
    pub(super) peak_mib: f64,
    pub(super) failures: f64,
    pub(super) restart: Used,
    pub(super) restart_writes: f64,
}

/// What the manager did about some changes.
pub(super) struct Reaction {
    pub(super) cpu: f64,
    pub(super) reconciles: f64,
    pub(super) writes: f64,
    pub(super) lists: f64,
}

pub(super) async fn run(setup: &Setup, population: Population, pool_updates: usize) -> anyhow::Result<Measured> {
    let testbed = Testbed::start(setup).await?;
    population.create(&testbed).await?;
    let empty = Requests::so_far(&testbed).await?;
    let (manager, creation) = population.roll_out(&testbed).await?;
    let created = Requests::so_far(&testbed).await?;

    let running = Running { testbed: &testbed, manager: &manager };
    let pool_updates = running.update_pools(population.pools, pool_updates).await?;
    let one_change = running.make_available(&daemon_name(0), 1).await?;
    let burst = running.make_available(&daemon_name(1), population.pools).await?;

    let settled = Requests::so_far(&testbed).await?;
    tokio::time::sleep(setup.size(Duration::from_secs(3), Duration::ZERO)).await;
    let (idled, peak_mib) = (Requests::so_far(&testbed).await?, testbed.used(&manager)?.peak_mib);
    let failures = Metrics::of(&manager).await.sum("controller_runtime_reconcile_errors_total");
    stop(manager).await?;

    let successor = testbed.troupe(CONTROLLER).start();
    let has_seen_all = async |metrics: &Metrics| {
        ensure!(reconciles(metrics) >= population.daemons as f64, "a daemon has yet to be reconciled");
        population.is_cached(metrics)
    };
    let (restart, _) = testbed.rest(&successor, has_seen_all).await;
    let restarted = Requests::so_far(&testbed).await?;

    let deployment_writes = created.deployment_writes - empty.deployment_writes;
    let measured = Measured {
        creation,
        deployment_writes,
        other_writes: created.writes - empty.writes - deployment_writes,
        pool_updates,
        one_change,
        burst,
        idle_writes: idled.writes - settled.writes,
        peak_mib,
        failures,
        restart,
        restart_writes: restarted.writes - idled.writes,
    };
    ensure!(deployment_writes == population.deployments() as f64, "{deployment_writes} writes to Deployments");
    ensure!(restarted.writes == settled.writes, "a settled fleet was written to");
    Ok(measured)
}

struct Running<'a> {
    testbed: &'a Testbed,
    manager: &'a Manager,
}

impl Running<'_> {
    async fn update_pools(&self, pools: usize, updates: usize) -> anyhow::Result<Reaction> {
        let heard = |metrics: &Metrics| of_resource(metrics, "troupe_events_total", "nodepools");
        let before = heard(&Metrics::of(self.manager).await);
        let change = async {
            for update in 0..updates {
                let status = json!({ "readyNodeNum": update + 1, "nodes": [format!("node-{update}")] });
                self.testbed.patch_status(NODE_POOL, &pool_name(update % pools), status).await;
            }
        };
        self.reaction(change, async |metrics| {
            ensure!(heard(metrics) - before == updates as f64, "an update has yet to arrive");
            Ok(())
        })
        .await
    }

    /// Reports the pods of some of a daemon's workloads as available, as the Deployment controller would.
    async fn make_available(&self, daemon: &str, count: usize) -> anyhow::Result<Reaction> {
        let rows = self.testbed.rows(DEPLOYMENT, &format!("app%3D{daemon}")).await?;
        let names = rows.iter().take(count).map(|row| row.first()?.as_str());
        let names: Vec<_> = names.collect::<Option<_>>().context("a row without a name")?;
        let status = json!({
            "observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
            "conditions": [{ "type": "Available", "status": "True" }],
        });
        let change = async {
            for name in names {
                self.testbed.patch_status(DEPLOYMENT, name, status.clone()).await;
            }
        };
        self.reaction(change, async |_| {
            let daemon = self.testbed.try_get(DAEMON, daemon).await?.context("the daemon is gone")?;
            ensure!(daemon["status"]["readyPools"] == count, "the daemon's status lags");
            Ok(())
        })
        .await
    }

    async fn reaction(
        &self,
        change: impl Future<Output = ()>,
        is_done: impl AsyncFn(&Metrics) -> anyhow::Result<()>,
    ) -> anyhow::Result<Reaction> {
        let (requests, metrics) = (Requests::so_far(self.testbed).await?, Metrics::of(self.manager).await);
        let before = self.testbed.used(self.manager)?;
        change.await;
        let (used, later) = self.testbed.rest(self.manager, is_done).await;
        let after = Requests::so_far(self.testbed).await?;
        Ok(Reaction {
            cpu: (used - before).cpu,
            reconciles: reconciles(&later) - reconciles(&metrics),
            writes: after.writes - requests.writes,
            lists: after.lists - requests.lists,
        })
    }
}

struct Requests {
    /// To anything that the controller may write, but for the election's.
    writes: f64,
    deployment_writes: f64,
    /// Of Deployments.
    lists: f64,
}

impl Requests {
    async fn so_far(testbed: &Testbed) -> anyhow::Result<Self> {
        let server = Metrics::of_api_server(testbed).await?;
        let is_deployment = |request: &Labels| request.get("resource") == "deployments";
        // The benchmark's own are to the status of pools and Deployments.
        let is_the_managers = |request: &Labels| match request.get("resource") {
            "nodepools" | "deployments" => request.get("subresource").is_empty(),
            _ => ["apps", "apps.openyurt.io", "apiextensions.k8s.io"].contains(&request.get("group")),
        };
        let events = testbed.try_list(EVENT).await?;
        let events = events.iter().filter(|event| event["involvedObject"]["kind"] == DAEMON.name);
        let is_list = |request: &Labels| is_deployment(request) && request.get("verb") == "LIST";
        Ok(Self {
            writes: writes(&server, is_the_managers) + events.filter_map(|event| event["count"].as_f64()).sum::<f64>(),
            deployment_writes: writes(&server, |request| is_deployment(request) && is_the_managers(request)),
            lists: server.sum_where("apiserver_request_total", is_list),
        })
    }
}
