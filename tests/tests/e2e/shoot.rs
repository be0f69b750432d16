//! The sample Shoot, with the cluster itself as its Seed.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use troupe_tests::kinds::{NODE, SEED, SHOOT};
use troupe_tests::{Cluster, Manifest, eventually_within};

use crate::harness::{Release, Suite, condition, is_ready, name, output, text};

pub const NAME: &str = "dev";
/// An operation starts up to five programs, and on a named cluster pulls their images.
const OPERATION: Duration = Duration::from_secs(400);

pub struct Shoot<'a> {
    suite: &'a Suite,
    pub release: Release<'a>,
    /// The namespace of the Shoot itself.
    pub project: Cluster,
    /// The namespace of its control plane.
    pub on_seed: Cluster,
}

impl<'a> Shoot<'a> {
    /// `seed` and `shoot` are changes to the samples' specs.
    pub async fn create(suite: &'a Suite, project: Cluster, seed: Value, shoot: Value) -> Self {
        Self::create_with(suite, &[], project, seed, shoot).await
    }

    /// The same, with more values for the chart.
    pub async fn create_with(suite: &'a Suite, more: &[&str], project: Cluster, seed: Value, shoot: Value) -> Self {
        let values =
            ["--values=../deploy/helm/troupe/values-hosting-shoots.yaml", "--set=settings.shoot-check-interval=3s"];
        let release = Release::install(suite, &[&values, more].concat()).await;
        let changed = |sample: &str, spec| {
            let mut object = sample.into_json();
            json_patch::merge(&mut object, &json!({ "spec": spec }));
            object
        };
        let seed = changed(include_str!("../../../deploy/samples/seed.yaml"), seed);
        release.create(&project, &seed).await;
        project.wait_for(SEED, name(&seed), is_ready).await;
        release.create(&project, changed(include_str!("../../../deploy/samples/shoot.yaml"), shoot)).await;
        let mut shoot = Self { suite, release, on_seed: project.clone(), project };
        let running = shoot.reaches("Ready", "Running").await;
        shoot.on_seed = shoot.project.in_namespace(text(&running["status"]["technicalID"]));
        shoot
    }

    pub async fn edit(&self, spec: Value) {
        self.project.patch(SHOOT, NAME, json!({ "spec": spec })).await;
    }

    /// Waits until a condition has this reason for the newest spec.
    pub async fn reaches(&self, type_: &str, reason: &str) -> Value {
        self.awaits(&format!("{type_} to be {reason}"), |shoot| condition(shoot, type_)["reason"] == reason).await
    }

    pub async fn awaits(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually_within(OPERATION, what, async || {
            let shoot = self.project.try_get(SHOOT, NAME).await?.context("there is no Shoot")?;
            let is_current = shoot["status"]["observedGeneration"] == shoot["metadata"]["generation"];
            ensure!(is_current && test(&shoot), "{:#}", shoot["status"]);
            Ok(shoot)
        })
        .await
    }

    /// `troupe shoot VERB`.
    pub fn command(&self, verb: &str) -> tokio::process::Command {
        let mut troupe = self.suite.troupe();
        troupe.args(["shoot", verb, NAME, "--namespace", self.project.namespace()]);
        troupe
    }

    /// Logs in as the administrator, at an address that the test reaches.
    pub async fn log_in(&self, server: &str) -> Inside<'_> {
        let (server, kubeconfig) =
            (format!("--server=https://{server}"), self.suite.scratch.path().join("shoot.kubeconfig"));
        std::fs::write(&kubeconfig, output(self.command("kubeconfig").arg(&server)).await.expect("a kubeconfig"))
            .expect("a file");
        Inside { cluster: Cluster::at(&kubeconfig).await, shoot: self, server, kubeconfig }
    }

    /// The same, at the node port of a node of the Seed.
    pub async fn log_in_at(&self, node: &str) -> Inside<'_> {
        let service = self.on_seed.get(troupe_tests::kinds::SERVICE, "kube-apiserver").await.expect("the Service");
        self.log_in(&format!("{node}:{}", service["spec"]["ports"][0]["nodePort"])).await
    }
}

/// The Shoot's own API, in the namespace `default`.
pub struct Inside<'a> {
    cluster: Cluster,
    shoot: &'a Shoot<'a>,
    server: String,
    pub kubeconfig: PathBuf,
}

impl std::ops::Deref for Inside<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Inside<'_> {
    pub async fn join(&self, workers: [&str; 2]) {
        let join = output(self.shoot.command("join-command").arg(&self.server)).await.expect("a token");
        // The checks are for systemd, cgroups and kernel settings, which a host here does not have.
        let (join, hosts) = (format!("{} --ignore-preflight-errors=all", join.trim()), self.shoot.suite.hosts());
        let join = async |worker| {
            hosts.run(worker, &["sh", "-c", &join]).await.unwrap_or_else(|error| panic!("{error:#}"));
            self.wait_for(NODE, worker, |_| true).await;
        };
        futures::future::join_all(workers.map(join)).await;
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let flag = format!("--kubeconfig={}", self.kubeconfig.display());
        self.shoot.suite.try_run("kubectl", "default", &[&[flag.as_str()], arguments].concat()).await
    }
}
