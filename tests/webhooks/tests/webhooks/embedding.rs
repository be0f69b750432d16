//! Webhooks under a `Manager` that runs inside the test.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, ObjectMeta, PostParams};
use kube::core::{Expression, Selector};
use troupe_actors::{Context, Controller, Error, Manager, ManagerBuilder, Next, Setup};
use troupe_sandbox::{Sandbox, eventually};

use crate::site::assert_refused;

struct Stamper;

impl Controller for Stamper {
    type Object = ConfigMap;
    const NAME: &str = "stamper";
    const WEBHOOKS: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        let stamp = s.defaults::<ConfigMap>(|map| map.data = Some([("stamped".into(), "yes".into())].into()));
        stamp.only_on_create().namespace_selector(Selector::from(Expression::DoesNotExist("exempt".into())));
        Self
    }

    async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        Ok(Next::Done)
    }
}

fn builder() -> ManagerBuilder {
    Manager::builder("stamper", "1.0.0").controller::<Stamper>()
}

/// A log that panics once, within the actor that keeps the certificate.
struct Tripwire;

impl io::Write for Tripwire {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        static ARMED: AtomicBool = AtomicBool::new(true);
        let is_cue = String::from_utf8_lossy(line).contains("serving webhooks with a new certificate");
        assert!(!(is_cue && ARMED.swap(false, Relaxed)), "on cue");
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn an_embedded_manager_serves_under_its_own_manifests_and_outlives_a_crash_of_a_webhook_actor() -> Result<()> {
    tracing_subscriber::fmt().with_writer(|| Tripwire).init();
    let sandbox = Sandbox::start().await?;
    sandbox.apply("{apiVersion: v1, kind: Namespace, metadata: {name: ops}}").await?;
    sandbox.apply("{apiVersion: v1, kind: Namespace, metadata: {name: spared, labels: {exempt: 'yes'}}}").await?;
    let (address, kubeconfig) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, sandbox.dir().join("stamper"));
    sandbox.service_account("ops", "stamper").await?.write(&kubeconfig)?;
    let builder = builder()
        .flags(["health-probe", "metrics", "status"].map(|listener| format!("--{listener}-bind-address=0")))
        .flags([format!("--webhook-bind-address={address}"), format!("--webhook-url=https://{address}")])
        .flags(["--webhook-namespace=ops", "--leader-elect-resource-namespace=ops", "--kubeconfig"])
        .flags([kubeconfig]);
    sandbox.apply(&builder.manifests("ops", "stamper")?).await?;
    let manager = builder.start().await?;

    let (client, trial) = (sandbox.client().await?, PostParams { dry_run: true, ..PostParams::default() });
    let [maps, spared] = ["default", "spared"].map(|namespace| Api::<ConfigMap>::namespaced(client.clone(), namespace));
    let map =
        ConfigMap { metadata: ObjectMeta { name: Some("map".into()), ..Default::default() }, ..Default::default() };
    let until_stamped = async || {
        eventually("a stamp", async || {
            ensure!(maps.create(&trial, &map).await?.data.is_some());
            Ok(())
        })
        .await;
    };
    until_stamped().await;
    let restarted = r#"troupe_actor_restarts_total{actor="webhook certificates"} 1"#;
    eventually("the restart", async || {
        ensure!(manager.metrics().contains(restarted) && manager.is_leader());
        Ok(())
    })
    .await;

    // The restarted actor is at work.
    let secrets = Api::<Secret>::namespaced(client.clone(), "ops");
    secrets.delete("stamper-webhooks-ca", &Default::default()).await?;
    eventually("a new authority", async || Ok(secrets.get("stamper-webhooks-ca").await?)).await;
    until_stamped().await;

    assert_eq!(spared.create(&trial, &map).await?.data, None);
    eventually("a create", async || Ok(maps.create(&PostParams::default(), &map).await?)).await;
    assert_eq!(maps.replace("map", &PostParams::default(), &map).await?.data, None);
    Ok(manager.stop().await?)
}

#[test]
fn manifests_have_the_service_beside_the_pods_or_say_why_not() -> Result<()> {
    assert!(builder().flags(["--webhook-namespace=ops"]).manifests("ops", "stamper")?.contains("kind: Service\n"));
    assert_refused(builder().manifests("ops", "stamper").map_err(Into::into), "--webhook-namespace=ops");
    assert_refused(builder().manifests("ops", "").map_err(Into::into), "do not name a ServiceAccount");
    Ok(())
}
