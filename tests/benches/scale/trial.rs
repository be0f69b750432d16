//! One run at one size. Every figure but the status's own has the cost of the daemon's status writes taken out.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use troupe_tests::Manager;
use troupe_tests::bench::{Labels, Metrics, Setup};
use troupe_tests::kinds::{DAEMON, DEPLOYMENT};

use super::kubelets::Kubelets;
use crate::fleet::population::{CONTROLLER, Population, daemon_name, pool};
use crate::testbed::{Testbed, stop, writes};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

pub(super) struct Measured {
    pub(super) status: Cost,
    pub(super) repair: Cost,
    pub(super) new_pool: Cost,
    pub(super) turn: Cost,
    pub(super) rollout: Cost,
    pub(super) bare_server_cpu: f64,
    pub(super) peak_mib: f64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) cpu: f64,
    pub(super) server_cpu: f64,
    /// The bytes of the answers to gets and lists.
    pub(super) read: f64,
    pub(super) statuses: f64,
}

pub(super) async fn run(setup: &Setup, pools: usize) -> anyhow::Result<Measured> {
    let testbed = Testbed::start(setup).await?;
    let mut kubelets = Kubelets::start(&testbed).await?;
    Population { daemons: 1, pools }.create(&testbed).await?;
    let manager = testbed.troupe(CONTROLLER).start();
    kubelets.serve(pools, true, |_| true).await?;
    let mut meter = Meter { testbed: &testbed, manager: &manager, status: Cost::default() };
    meter.change("1", None).await;
    meter.until_ready(pools).await;
    let names: Vec<_> = kubelets.deployments.keys().take(setup.size(40, 2)).cloned().collect();
    let steps = names.len();

    // Each of these changes the daemon's `Ready`, and so is reported on its own.
    let mut total = Cost::default();
    for available in setup.size(&[0, 1, 0, 1, 0, 1][..], &[0, 1]) {
        let cost = meter.measure(1, pools - usize::from(1 - available), kubelets.report(&names[0], *available)).await?;
        total = Cost {
            cpu: total.cpu + cost.cpu,
            server_cpu: total.server_cpu + cost.server_cpu,
            read: 0.0,
            statuses: total.statuses + cost.statuses,
        };
    }
    meter.status = Cost { cpu: total.cpu / total.statuses, server_cpu: total.server_cpu / total.statuses, ..total };

    // With one pool behind, no step changes the reason of `Ready`. The error in the cost of that many writes of the
    // status would hide the steps' own.
    let behind = kubelets.deployments.keys().next_back().context("no workload")?.clone();
    kubelets.report_as_behind(&behind).await;
    meter.until_rolling_out(true).await;
    let repairs = async {
        for name in &names {
            testbed.patch(DEPLOYMENT, name, json!({"spec": {"replicas": 7}})).await;
            kubelets.serve(1, true, |it| it["spec"]["replicas"] == 1).await.expect("a repair");
        }
    };
    let repair = meter.measure(steps, pools, repairs).await?;
    let new_pools = async {
        for number in pools..pools + steps {
            testbed.create(pool(number)).await;
            kubelets.serve(1, true, |_| true).await.expect("a workload");
        }
    };
    let pools = pools + steps;
    let new_pool = meter.measure(steps, pools, new_pools).await?;
    kubelets.report(&behind, 1).await;
    meter.until_rolling_out(false).await;

    meter.change("1", Some("app:2")).await;
    let first = kubelets.serve(1, false, |_| true).await?;
    meter.until_ready(pools).await;
    let mut last = first.clone();
    let turns = async {
        kubelets.report(&first, 1).await;
        kubelets.serve(steps - 1, true, |_| true).await.expect("a turn");
        last = kubelets.serve(1, false, |_| true).await.expect("a turn");
    };
    let turn = meter.measure(steps, pools, turns).await?;

    let whole = async {
        meter.change("10%", Some("app:3")).await;
        kubelets.serve(pools, true, |it| it.pointer(IMAGE) == Some(&json!("app:3"))).await.expect("a rollout");
    };
    let rollout = meter.measure(1, pools, whole).await?;
    let (status, peak_mib) = (meter.status, testbed.used(&manager)?.peak_mib);
    ensure!(kubelets.deployments[&last].pointer(IMAGE) == Some(&json!("app:3")), "the rollout left a pool out");
    stop(manager).await?;
    let bare_server_cpu = bare_rollout(&testbed, &mut kubelets).await?;
    Ok(Measured { status, repair, new_pool, turn, rollout, bare_server_cpu, peak_mib })
}

/// The same two writes to each Deployment, of its spec and of its status, with no manager and no read.
async fn bare_rollout(testbed: &Testbed, kubelets: &mut Kubelets<'_>) -> anyhow::Result<f64> {
    let (path, before) = (testbed.path(DEPLOYMENT).await, testbed.server_cpu()?);
    for (name, mut deployment) in kubelets.deployments.clone() {
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "app:4".into();
        deployment["status"].take();
        testbed.try_request(http::Method::PUT, &format!("{path}/{name}"), Some(&deployment)).await?;
        kubelets.serve(1, true, |_| true).await?;
    }
    Ok(testbed.server_cpu()? - before)
}

struct Meter<'a> {
    testbed: &'a Testbed,
    manager: &'a Manager,
    /// Of one write.
    status: Cost,
}

impl Meter<'_> {
    async fn change(&self, limit: &str, image: Option<&str>) {
        let annotations = json!({"troupe.dev/max-unavailable-pools": limit});
        let mut patch = vec![json!({"op": "add", "path": "/metadata/annotations", "value": annotations})];
        let path = format!("/spec/workloadTemplate/deploymentTemplate{IMAGE}");
        patch.extend(image.map(|image| json!({"op": "replace", "path": path, "value": image})));
        self.testbed.patch(DAEMON, &daemon_name(0), Value::from(patch)).await;
    }

    async fn until_ready(&self, ready: usize) {
        self.testbed.wait_for(DAEMON, &daemon_name(0), |it| it["status"]["readyPools"] == ready).await;
        self.testbed.rest(self.manager, async |_| Ok(())).await;
    }

    async fn until_rolling_out(&self, is_rolling_out: bool) {
        let says_so = |daemon: &Value| daemon["status"]["conditions"].to_string().contains("RollingOut");
        self.testbed.wait_for(DAEMON, &daemon_name(0), |daemon| says_so(daemon) == is_rolling_out).await;
        self.testbed.rest(self.manager, async |_| Ok(())).await;
    }

    /// What each of `steps` cost, up to the manager's first rest. Then it waits until so many pools are reported ready.
    async fn measure(&self, steps: usize, ready: usize, work: impl Future<Output = ()>) -> anyhow::Result<Cost> {
        let (counted, used) = (self.counted().await?, self.testbed.used(self.manager)?);
        work.await;
        // A status that is held back must fall on one side of both readings.
        tokio::time::sleep(std::time::Duration::from_micros(if steps == 1 { 500 * ready as u64 } else { 0 })).await;
        let (later, _) = self.testbed.rest(self.manager, async |_| Ok(())).await;
        let (now, used) = (self.counted().await?, later - used);
        self.until_ready(ready).await;
        let (steps, statuses) = (steps as f64, now.statuses - counted.statuses);
        Ok(Cost {
            cpu: (used.cpu - statuses * self.status.cpu) / steps,
            server_cpu: (used.server_cpu - statuses * self.status.server_cpu) / steps,
            read: (now.read - counted.read) / steps,
            statuses,
        })
    }

    async fn counted(&self) -> anyhow::Result<Cost> {
        let server = Metrics::of_api_server(self.testbed).await?;
        let is_read = |it: &Labels| ["GET", "LIST"].contains(&it.get("verb")) && it.get("group").starts_with("apps");
        let is_status = |it: &Labels| (it.get("resource"), it.get("subresource")) == ("yurtappdaemons", "status");
        let (read, statuses) = (server.sum_where("apiserver_response_sizes_sum", is_read), writes(&server, is_status));
        Ok(Cost { read, statuses, ..Cost::default() })
    }
}
