//! Troupe, installed by its chart into a namespace that enforces the `restricted` profile.

use anyhow::{Context, ensure};
use serde_json::Value;
use troupe_tests::kinds::{LEASE, POD};
use troupe_tests::{Cluster, Manifest, eventually};

use super::{Suite, name, running_pods, text};

pub const CHART: &str = "../deploy/helm/troupe";
/// Of the release, and so of its Deployment and Lease.
pub(super) const NAME: &str = "troupe-e2e";

pub struct Release<'a> {
    suite: &'a Suite,
    /// The cluster, in the release's namespace.
    pub home: Cluster,
}

impl<'a> Release<'a> {
    pub async fn install(suite: &'a Suite, values: &[&str]) -> Self {
        Self::install_chart(suite, CHART, values).await
    }

    pub async fn install_chart(suite: &'a Suite, chart: &str, values: &[&str]) -> Self {
        let image = std::env::var("TROUPE_E2E_IMAGE").expect("TROUPE_E2E_IMAGE names Troupe's image");
        let (repository, tag) = image.rsplit_once(':').expect("TROUPE_E2E_IMAGE has a tag");
        let image = format!("--set-string=image.repository={repository},image.tag={tag}");
        let release = Self { suite, home: suite.namespace("restricted").await };
        release.helm("install", &[&[chart, &image], values].concat()).await;
        release.wait_until_rolled_out().await;
        release
    }

    /// Runs `helm VERB RELEASE ARGUMENTS`.
    pub async fn helm(&self, verb: &str, arguments: &[&str]) -> String {
        self.suite.run("helm", self.home.namespace(), &[&[verb, NAME], arguments].concat()).await
    }

    pub async fn wait_until_rolled_out(&self) {
        let arguments = ["rollout", "status", "deployment", NAME, "--timeout=3m"];
        self.suite.run("kubectl", self.home.namespace(), &arguments).await;
    }

    /// The Pods of the leader and of the standby.
    pub async fn leader_and_standby(&self) -> [Value; 2] {
        eventually("one of the Pods to lead", async || {
            let (mut pods, holder) = (running_pods(&self.home, 2).await, self.holder().await?);
            pods.sort_by_key(|pod| name(pod) != holder);
            ensure!(name(&pods[0]) == holder, "the Lease names {holder:?}");
            Ok([pods.remove(0), pods.remove(0)])
        })
        .await
    }

    /// The name of the Pod that the Lease names.
    pub async fn holder(&self) -> anyhow::Result<String> {
        let lease = self.home.try_get(LEASE, NAME).await?.context("there is no Lease")?;
        Ok(text(&lease["spec"]["holderIdentity"]).split('_').next().unwrap_or_default().to_owned())
    }

    /// Creates an object of one of Troupe's kinds, once the leader has installed its CRD.
    pub async fn create(&self, namespace: &Cluster, object: impl Manifest) {
        let object = object.into_json();
        eventually("Troupe's CRDs", async || Ok(namespace.try_create(&object).await?)).await;
    }

    /// Checks that no container of the release has ever ended.
    pub async fn assert_no_restart(&self) {
        for pod in self.home.list(POD).await {
            let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or_default();
            assert_eq!(restarts, 0, "{pod}");
        }
    }
}
