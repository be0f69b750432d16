//! The manager dies at each of its writes.

use std::pin::pin;

use http::Method;
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, STATEFUL_SET};
use troupe_tests::{Fault, Match, Sandbox, Scenario, survives_faults};

use super::*;

/// A Shoot that is born asleep has every object and needs no process, so a run is short.
struct BornAsleep;

impl Scenario for BornAsleep {
    const KINDS: &[Kind<'static>] = &[SHOOT, SECRET];
    const SAMPLE: usize = 1;

    fn manager(&self, garden: &Cluster) -> Replica {
        manager(garden).controllers("shoot").flag("--install-crds=false")
    }

    async fn arrange(&self, garden: &Cluster) {
        garden.create(shoot("dev", json!({ "hibernation": { "enabled": true } }))).await;
    }

    async fn play(&self, garden: &Cluster) {
        let home = home(garden, &reaches(garden, "dev", "Hibernated").await);
        for (kind, count) in
            [(SECRET, 6), (CONFIG_MAP, 2), (SERVICE, 2), (CLAIM, 1), (STATEFUL_SET, 1), (DEPLOYMENT, 3)]
        {
            assert_eq!(home.list(kind).await.len(), count, "{kind:?}");
        }
        let authority = async |secret| home.get(SECRET, secret).await.expect("it exists")["data"]["ca.crt"].take();
        assert_eq!(authority("roots").await, authority("kube-apiserver").await);

        garden.delete(SHOOT, "dev").await;
        // This stands in for the namespace controller, which would pause for five seconds.
        let is_going = |namespace: &Value| namespace["status"]["phase"] == "Terminating";
        let mut namespace = garden.wait_for(NAMESPACE, home.namespace(), is_going).await;
        namespace["spec"]["finalizers"] = json!([]);
        let path = format!("/api/v1/namespaces/{}/finalize", home.namespace());
        garden.try_request(Method::PUT, &path, Some(&namespace)).await.expect("it is finalized");
        garden.wait_until_gone(SHOOT, "dev").await;
    }
}

#[tokio::test]
async fn building_and_deleting_a_shoot_survive_a_fault_at_any_write() {
    let garden = Cluster::start().await;
    let prober = manager(&garden).start();
    garden.create(seed(json!({}))).await;
    garden.wait_for(SEED, "local", |seed| condition(seed, "Ready")["status"] == "True").await;
    prober.kill().await;
    assert!(survives_faults(&garden, &BornAsleep).await >= 25);
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_real_control_plane_is_built_and_upgraded_by_managers_that_each_make_one_write() {
    let garden = Cluster::start_with(Sandbox::builder().node()).await;
    let _prober = garden.manager().controllers("seed").start();
    garden.create(seed(json!({}))).await;
    let mut story = pin!(async {
        garden.create(shoot("dev", json!({ "kubernetes": { "version": "1.33" } }))).await;
        let home = home(&garden, &reaches(&garden, "dev", "Running").await);
        let inside = garden.log_in(&kubeconfig(&garden, "dev").await).await;
        remember(&inside, "first").await;
        garden.patch(SHOOT, "dev", json!({ "spec": { "kubernetes": { "version": "1.34" } } })).await;
        assert_eq!(reaches(&garden, "dev", "Running").await["status"]["kubernetesVersion"], "1.34.3");
        assert!(recalls(&inside, "first").await);
        delete(&garden, "dev", &home).await;
    });
    for crashes in 0.. {
        let proxy = garden.proxy();
        let trap = proxy.inject(Match::writes().and(|request| request.resource != "events"), Fault::HoldReply);
        let manager = manager(&garden).controllers("shoot").flag("--install-crds=false").through(&proxy).start();
        let sprung = eventually_within(OPERATION, "a write", async || trap.hits().pop().context("none yet"));
        tokio::select! {
            _ = sprung => manager.kill().await,
            () = &mut story => return assert!(crashes > 30, "{crashes}"),
        }
    }
}
