//! The published fault tests do not pass an operator that they have not tested, or that never comes to rest.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams, WatchParams};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tokio::task::JoinSet;
use troupe_sandbox::faults::{FaultTest, Run, Scenario};

use super::*;

/// Its operator is a task that watches without a list, and creates one Secret. If it does not hear how that went, it
/// tries again for ever.
struct Restless {
    cluster: Cluster,
}

async fn operate(kubeconfig: Kubeconfig, namespace: String) -> Result<()> {
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    let secrets = Api::<Secret>::namespaced(config.try_into()?, &namespace);
    let _watch = secrets.watch(&WatchParams::default(), "0").await?;
    let create = || {
        let (secrets, metadata) = (secrets.clone(), ObjectMeta { name: Some("room".into()), ..ObjectMeta::default() });
        async move { secrets.create(&PostParams::default(), &Secret { metadata, ..Secret::default() }).await }
    };
    if matches!(create().await, Ok(_) | Err(kube::Error::Api(_))) {
        return std::future::pending().await;
    }
    // It does not wait for answers, so that a slow server makes no pause.
    let mut retries = JoinSet::new();
    loop {
        retries.spawn(create());
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

impl Scenario for Restless {
    type Operator = JoinSet<Result<()>>;

    fn start(&self, run: &Run, kubeconfig: &Path) -> Result<Self::Operator> {
        let mut operator = JoinSet::new();
        operator.spawn(operate(Kubeconfig::read_from(kubeconfig)?, run.namespace.clone()));
        Ok(operator)
    }

    async fn play(&self, run: &Run) -> Result<()> {
        self.cluster.in_namespace(&run.namespace).wait_for(SECRET, "room", |_| true).await;
        Ok(())
    }

    async fn observe(&self, run: &Run) -> Result<Value> {
        Ok(self.cluster.in_namespace(&run.namespace).list(SECRET).await.len().into())
    }
}

impl Restless {
    async fn new() -> Self {
        Self { cluster: Cluster::shared().await }
    }

    fn test(&self) -> FaultTest<'_> {
        FaultTest::new(self.cluster.sandbox()).patience(Duration::from_secs(5))
    }
}

#[tokio::test]
async fn an_operator_that_reaches_the_end_state_and_goes_on_writing_is_found() {
    let scenario = Restless::new().await;
    let failure = scenario.test().only("lost-reply:create:secrets:1").run(&scenario).await.unwrap_err();
    assert!(failure.to_string().contains("does not stop writing: create secrets room"), "{failure}");
}

#[tokio::test]
async fn caches_that_could_not_be_made_stale_are_no_pass() {
    let scenario = Restless::new().await;
    let failure = scenario.test().only("stale-caches:create:secrets:1").run(&scenario).await.unwrap_err();
    assert!(failure.to_string().contains("could not be made stale"), "{failure}");
}
