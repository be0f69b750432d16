//! Balancers, proxies and slow links cost no relist, unless no event gets through.

use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};
use troupe_tests::kinds::CONFIG_MAP;
use troupe_tests::{Cluster, Fault, Match, eventually_within};

use crate::runtime::{copied, rehearsal, script};

/// Outlasts a watch, whatever happens to it.
const TWO_WATCHES: Duration = Duration::from_secs(120);

/// Every watch meets the fault. Meanwhile a ConfigMap of this size is written.
async fn needs_no_relist(fault: Fault, size: usize, watches: usize) {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let _rule = proxy.inject(Match::verb("watch"), fault);
    let manager = rehearsal(&cluster).controllers("bystander").through(&proxy).ready().await;
    cluster.create(CONFIG_MAP.object("cargo", json!({ "data": { "value": "1", "load": "x".repeat(size) } }))).await;
    eventually_within(TWO_WATCHES, "the next watches", async || {
        for resource in ["configmaps", "secrets"] {
            ensure!(proxy.requests(Match::verb("watch").resource(resource)).len() >= watches, "few on {resource}");
        }
        Ok(())
    })
    .await;
    script(&cluster, "later", "2", None).await;
    copied(&cluster, "bystander", "cargo", "1").await;
    copied(&cluster, "bystander", "later", "2").await;

    assert_eq!(manager.logged("listing again"), [] as [Value; 0], "{fault:?}");
    let whole_lists = proxy.requests(Match::verb("list").and(|list| list.uri.contains("limit=500")));
    assert_eq!(whole_lists.len(), 2, "{fault:?}: {whole_lists:?}");
}

#[tokio::test]
async fn watches_resume_through_idle_cuts_held_heads_and_a_slow_link() {
    tokio::join!(
        needs_no_relist(Fault::CutWhenIdle(Duration::from_secs(6)), 0, 6),
        needs_no_relist(Fault::HoldHead, 0, 2),
        // The one event takes longer to arrive than its watch was asked to last.
        needs_no_relist(Fault::Trickle(4000), 200_000, 2),
    );
}

#[tokio::test]
async fn a_proxy_that_swallows_every_event_is_got_round_by_lists() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let _rules = [Fault::Stall, Fault::CutWhenIdle(Duration::from_secs(2))]
        .map(|fault| proxy.inject(Match::verb("watch"), fault));
    script(&cluster, "lone", "1", None).await;
    let manager = rehearsal(&cluster).controllers("bystander").through(&proxy).ready().await;
    script(&cluster, "lone", "2", None).await;
    copied(&cluster, "bystander", "lone", "2").await;
    manager.wait_for_log("listing again").await;
}
