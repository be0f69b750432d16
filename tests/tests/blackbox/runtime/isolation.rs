//! A controller that panics, hangs or blocks harms no other, and loses no key.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::jiff::Timestamp;
use troupe_tests::{Cluster, Lease, eventually};

use super::{both_work, copied, performances, rehearsal, script};

#[tokio::test]
async fn a_panic_in_reconcile_fails_that_key_alone() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    script(&cluster, "poison", "1", Some("panic")).await;
    eventually("more panics than would degrade an actor", async || {
        ensure!(manager.logged("reconcile panicked").len() > 6);
        Ok(())
    })
    .await;
    both_work(&cluster).await;
    copied(&cluster, "bystander", "poison", "1").await;

    script(&cluster, "poison", "2", None).await;
    copied(&cluster, "victim", "poison", "2").await;
    assert_eq!(manager.logged("reconcile panicked")[0]["error"], "on cue, in reconcile");
    assert!(manager.logged("actor crashed").is_empty());
    assert!(manager.log().iter().all(|entry| entry.get("text").is_none()), "every line is JSON");
}

#[tokio::test]
async fn a_panic_in_a_mapping_restarts_that_controller_until_it_is_degraded() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    script(&cluster, "poison", "0", None).await;
    copied(&cluster, "victim", "poison", "0").await;

    for round in 1..=6 {
        assert!(manager.logged("actor is degraded").is_empty());
        script(&cluster, "poison", &round.to_string(), Some("panic-in-mapping")).await;
        copied(&cluster, "bystander", "poison", &round.to_string()).await;
        copied(&cluster, "victim", "poison", &round.to_string()).await;
    }
    let crashes = manager.logged("actor crashed");
    assert_eq!(crashes.len(), 6);
    assert!(crashes.iter().all(|crash| crash["actor"] == "victim" && crash["cause"] == "on cue, in a mapping"));
    assert_eq!(manager.wait_for_log("actor is degraded").await["actor"], "victim");
    let (status, body) = manager.probe("/healthz?verbose").await;
    assert!(status == 200 && body.contains("warn: victim is degraded"), "{status} {body}");
}

#[tokio::test]
async fn a_panic_in_an_informer_restarts_it_and_loses_no_change() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    script(&cluster, "poison", "1", None).await;
    copied(&cluster, "victim", "poison", "1").await;

    script(&cluster, "poison", "2", Some("panic-in-informer")).await;
    both_work(&cluster).await;
    copied(&cluster, "victim", "poison", "2").await;
    copied(&cluster, "bystander", "poison", "2").await;
    let crashed: Vec<_> = manager.logged("actor crashed").iter().map(|crash| crash["actor"].clone()).collect();
    assert_eq!(crashed, [format!("informer of configmaps in {}", cluster.namespace())]);
}

#[tokio::test]
async fn a_reconcile_that_hangs_is_cancelled_and_retried() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    script(&cluster, "stuck", "1", Some("hang-once")).await;
    manager.wait_for_log("performing").await;
    both_work(&cluster).await;

    copied(&cluster, "victim", "stuck", "1").await;
    let failure = manager
        .wait_for_log_where("reconcile failed", |entry| entry["key"] == format!("{}/stuck", cluster.namespace()))
        .await;
    assert_eq!(failure["error"], "timed out after 8s");
}

#[tokio::test]
async fn a_blocked_thread_holds_up_no_sibling_probe_or_renewal() {
    let cluster = Cluster::shared().await;
    let lease = Lease { duration: Duration::from_secs(9), renew_deadline: Duration::from_secs(8), ..Lease::SHORT };
    let manager = rehearsal(&cluster).elected(lease).ready().await;
    script(&cluster, "blocker", "1", Some("block-once")).await;
    manager.wait_for_log("performing").await;

    script(&cluster, "meanwhile", "1", None).await;
    copied(&cluster, "bystander", "meanwhile", "1").await;
    assert_eq!(manager.probe("/healthz").await.0, 200);
    assert!(manager.logged("unblocked").is_empty(), "the sibling waited for the blocked thread");

    copied(&cluster, "victim", "blocker", "1").await;
    copied(&cluster, "victim", "meanwhile", "1").await;
    assert!(manager.logged("stopped leading").is_empty(), "the block outlasted the renew deadline");
}

#[tokio::test]
async fn the_echo_of_a_failing_reconcile_does_not_cut_its_backoff() {
    let cluster = Cluster::shared().await;
    let manager = rehearsal(&cluster).ready().await;
    script(&cluster, "thrasher", "1", Some("thrash")).await;

    let runs = eventually("eleven attempts", async || {
        let runs = performances(&manager, "thrasher");
        ensure!(runs.len() >= 11, "{} so far", runs.len());
        Ok(runs)
    })
    .await;
    let began = |run: usize| runs[run]["timestamp"].as_str().unwrap().parse::<Timestamp>().unwrap();
    // The tenth wait is 2.56 s less jitter. An echo taken for news would cut it to 1 s.
    let waited = began(10).duration_since(began(9));
    assert!(waited.as_secs() >= 2, "{waited:?}");
}
