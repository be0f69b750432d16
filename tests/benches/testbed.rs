//! A control plane to measure a manager on, and the means to tell when that manager has finished.

use std::ops::{Deref, Sub};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use troupe_tests::bench::{Labels, Metrics, Setup, Usage};
use troupe_tests::kinds::{CONTROLLER_REVISION, DAEMON, DEPLOYMENT, LEASE, NODE, NODE_POOL, OVERRIDER, SEED, SHOOT};
use troupe_tests::{Cluster, Kind, Lease, Manager, Replica, Sandbox, eventually, eventually_within};

const AT_ONCE: usize = 16;
pub(crate) const LONGEST_JOB: Duration = Duration::from_mins(10);
/// A manager that uses less than `RESTING_CPU` seconds for this long may have finished.
const REST: Duration = Duration::from_millis(200);
const RESTING_CPU: f64 = 0.001;

/// The default timings.
pub(crate) const ELECTION: Lease = Lease {
    name: "troupe",
    duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry_period: Duration::from_secs(2),
};

/// It has Troupe's CRDs, and derefs to its [`Cluster`].
pub(crate) struct Testbed {
    cluster: Cluster,
    troupe: PathBuf,
    api_server: Usage,
}

/// What a manager, and the API server, had used when the manager came to rest.
#[derive(Clone, Copy)]
pub(crate) struct Used {
    pub(crate) cpu: f64,
    pub(crate) peak_mib: f64,
    pub(crate) heap_mib: f64,
    pub(crate) server_cpu: f64,
}

impl Testbed {
    /// A new control plane. Those cost more than a tiny benchmark, so such benchmarks take turns on one.
    pub(crate) async fn start(setup: &Setup) -> anyhow::Result<Self> {
        // An audit log would add to the API server's CPU, and so flatter what is compared with that.
        let builder = Sandbox::builder().api_server_flags(["--audit-log-path="]);
        let cluster = match setup.tiny {
            true => Cluster::shared_as("tiny", builder).await,
            false => Cluster::start_with(builder).await,
        };
        let api_server = cluster.sandbox().api_server().id().await.context("the API server has stopped")?;
        let testbed = Self {
            cluster: cluster.in_namespace("default"),
            troupe: setup.binary("troupe"),
            api_server: Usage::of(api_server),
        };
        if testbed.try_request(http::Method::GET, "/apis/core.troupe.dev", None).await.is_err() {
            let _installer = testbed.troupe("*").start();
            for kind in [DAEMON, OVERRIDER, NODE_POOL, SEED, SHOOT] {
                eventually("Troupe to install its CRDs", async || Ok(testbed.try_list(kind).await?)).await;
            }
        }
        for kind in [DAEMON, DEPLOYMENT, CONTROLLER_REVISION, NODE_POOL, NODE, LEASE] {
            testbed.delete_all(kind).await;
        }
        Ok(testbed)
    }

    /// The recipe for `troupe run` with these controllers, and with election and metrics on.
    pub(crate) fn troupe(&self, controllers: &str) -> Replica {
        self.manager().program(&self.troupe).controllers(controllers).elected(ELECTION)
    }

    /// What these controllers use from start to rest. They must have nothing to change.
    pub(crate) async fn baseline(&self, controllers: &str) -> anyhow::Result<Used> {
        let manager = self.troupe(controllers).start();
        manager.wait_for_log("became leader").await;
        let (used, _) = self.rest(&manager, async |_| Ok(())).await;
        stop(manager).await?;
        Ok(used)
    }

    pub(crate) async fn create_all(&self, objects: impl Iterator<Item = Value>) -> anyhow::Result<()> {
        at_once(objects, async |object| self.try_create(object).await).await
    }

    pub(crate) fn server_cpu(&self) -> anyhow::Result<f64> {
        self.api_server.cpu_seconds()
    }

    pub(crate) fn used(&self, manager: &Manager) -> anyhow::Result<Used> {
        let usage = Usage::of(manager.id());
        Ok(Used {
            cpu: usage.cpu_seconds()?,
            peak_mib: usage.peak_mib()?,
            heap_mib: usage.heap_mib()?,
            server_cpu: self.server_cpu()?,
        })
    }

    /// Waits until the manager is ready, has nothing to do, and `is_done` agrees.
    ///
    /// Asking would cost what is being measured, so nobody is asked before the kernel shows the manager at rest,
    /// and the result is what had been used when that rest began.
    pub(crate) async fn rest(
        &self,
        manager: &Manager,
        is_done: impl AsyncFn(&Metrics) -> anyhow::Result<()>,
    ) -> (Used, Metrics) {
        eventually_within(LONGEST_JOB, "the manager to finish", async || {
            assert!(manager.exit_status().is_none(), "the manager has ended");
            let mut used = self.used(manager)?;
            loop {
                tokio::time::sleep(REST).await;
                let later = self.used(manager)?;
                if later.cpu - used.cpu < RESTING_CPU {
                    break;
                }
                used = later;
            }
            let metrics = Metrics::of(manager).await;
            let busy = metrics.sum("workqueue_depth") + metrics.sum("controller_runtime_active_workers");
            ensure!(busy == 0.0, "{busy} keys to go");
            ensure!(manager.probe("/readyz").await.0 == 200, "it is not ready");
            is_done(&metrics).await?;
            Ok((used, metrics))
        })
        .await
    }

    /// The cells that `kubectl get -o wide` would show, which are far less to read than the objects.
    pub(crate) async fn rows(&self, kind: Kind<'_>, labels: &str) -> anyhow::Result<Vec<Vec<Value>>> {
        #[derive(Deserialize)]
        struct Table {
            rows: Option<Vec<Row>>,
        }
        #[derive(Deserialize)]
        struct Row {
            cells: Vec<Value>,
        }
        let path = format!("{}?includeObject=None&labelSelector={labels}", self.path(kind).await);
        let request = http::Request::get(path).header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
        let table: Table = self.client().request(request.body(Vec::new())?).await?;
        Ok(table.rows.into_iter().flatten().map(|row| row.cells).collect())
    }
}

impl Deref for Testbed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Sub for Used {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            cpu: self.cpu - earlier.cpu,
            peak_mib: self.peak_mib - earlier.peak_mib,
            heap_mib: self.heap_mib - earlier.heap_mib,
            server_cpu: self.server_cpu - earlier.server_cpu,
        }
    }
}

/// Makes a request for each item, several at a time.
pub(crate) async fn at_once<T>(
    items: impl Iterator<Item = T>,
    request: impl AsyncFn(T) -> kube::Result<Value>,
) -> anyhow::Result<()> {
    let send = async |item| request(item).await.map(drop);
    Ok(stream::iter(items).map(Ok).try_for_each_concurrent(AT_ONCE, send).await?)
}

/// Stops a manager cleanly, so that it frees the Lease for the next.
pub(crate) async fn stop(manager: Manager) -> anyhow::Result<()> {
    let status = manager.terminate().await;
    ensure!(status.success(), "the manager ended with {status}");
    Ok(())
}

/// The writes among an API server's requests that pass a test, refused ones included.
pub(crate) fn writes(server: &Metrics, test: impl Fn(&Labels) -> bool) -> f64 {
    let is_write = |request: &Labels| !["GET", "LIST", "WATCH"].contains(&request.get("verb"));
    server.sum_where("apiserver_request_total", |request| is_write(request) && test(request))
}

/// A manager's count of something about one resource, such as `troupe_cached_objects`.
pub(crate) fn of_resource(metrics: &Metrics, name: &str, plural: &str) -> f64 {
    metrics.sum_where(name, |labels| labels.get("resource").split('.').next() == Some(plural))
}

pub(crate) fn reconciles(metrics: &Metrics) -> f64 {
    metrics.sum("controller_runtime_reconcile_total")
}
