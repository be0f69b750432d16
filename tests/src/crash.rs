//! Kills a manager at each of its writes in turn, and checks that its successor ends in the same state.

use std::pin::pin;
use std::time::Duration;

use anyhow::ensure;
use serde_json::Value;

use crate::audit::Audit;
use crate::cluster::Cluster;
use crate::eventually;
use crate::kinds::Kind;
use crate::manager::Manager;
use crate::proxy::{Fault, Match, Request, Rule};
use crate::replica::Replica;

/// How long a manager must write nothing to count as finished.
const QUIET: Duration = Duration::from_millis(250);
/// The same, where there is no end state to compare with yet.
const SETTLED: Duration = Duration::from_secs(2);

/// A story that [`crash_at_every_write`] tells many times, each time in a new namespace.
#[allow(async_fn_in_trait, reason = "scenarios run on their test's thread")]
pub trait Scenario {
    /// The kinds that make up the end state. Include the owners of all of them.
    const KINDS: &[Kind<'static>];

    /// The manager under test, such as `cluster.manager().controllers("x").in_own_namespace()`.
    fn manager(&self, cluster: &Cluster) -> Replica;

    /// Creates what exists before the manager starts.
    async fn arrange(&self, _cluster: &Cluster) {}

    /// Makes edits while the manager runs. Wait for the full effect of each before the next, so that
    /// every run takes the same path, and for the last one's too.
    async fn play(&self, cluster: &Cluster);

    /// The end state.
    async fn observe(&self, cluster: &Cluster) -> Value {
        cluster.snapshot(Self::KINDS).await
    }

    /// Removes cluster-scoped objects, once the manager is gone.
    async fn clean_up(&self, _cluster: &Cluster) {}
}

/// Plays a scenario undisturbed, and then twice for each write: the manager is killed before the
/// server sees that write, or after the server applied it, and another is started. Each run must
/// reach the undisturbed end state and fall quiet there. Returns the number of crashes.
///
/// Events are no crash points: they are best effort, and no part of the state.
pub async fn crash_at_every_write(cluster: &Cluster, scenario: &impl Scenario) -> usize {
    let expected = undisturbed(&cluster.in_new_namespace().await, scenario).await;
    let mut crashes = 0;
    for fault in [Fault::Hold, Fault::HoldReply] {
        // Conflicts vary the number of writes, so go on until a run ends before its crash.
        for earlier_writes in 0.. {
            let wanted = Match::writes().and(|request| request.resource != "events").skip(earlier_writes).times(1);
            if !crashed(&cluster.in_new_namespace().await, scenario, wanted, fault, &expected).await {
                assert!(earlier_writes > 0, "the scenario made no write");
                break;
            }
            crashes += 1;
        }
    }
    crashes
}

async fn undisturbed(cluster: &Cluster, scenario: &impl Scenario) -> Value {
    scenario.arrange(cluster).await;
    let manager = scenario.manager(cluster).start();
    scenario.play(cluster).await;
    cluster.wait_until_quiet(manager.user(), SETTLED).await;
    let state = scenario.observe(cluster).await;
    manager.kill().await;

    let successor = scenario.manager(cluster).ready().await;
    cluster.wait_until_quiet(successor.user(), SETTLED).await;
    let writes = cluster.audit().await.by(successor.user()).writes().succeeded();
    let writes = writes.filter(|write| write.resource != "events");
    assert!(writes.is_empty(), "a new manager wrote to a settled cluster: {writes:?}");
    drop(successor);
    scenario.clean_up(cluster).await;
    state
}

/// One run. Returns whether it came to the write at which it was to crash.
async fn crashed(cluster: &Cluster, scenario: &impl Scenario, wanted: Match, fault: Fault, expected: &Value) -> bool {
    scenario.arrange(cluster).await;
    let proxy = cluster.proxy();
    let trap = proxy.inject(wanted, fault);
    let first = scenario.manager(cluster).through(&proxy).start();

    let mut play = pin!(scenario.play(cluster));
    let mut played = false;
    let write = tokio::select! {
        biased;
        write = sprung(&trap) => Some(write),
        () = async {
            play.as_mut().await;
            played = true;
            settle(cluster, scenario, &first, expected).await;
        } => trap.hits().pop(),
    };
    first.kill().await;
    if let Some(write) = &write {
        eprintln!("killed the manager at {write} ({fault:?})");
        let successor = scenario.manager(cluster).start();
        if !played {
            play.await;
        }
        successor.wait_until_ready().await;
        settle(cluster, scenario, &successor, expected).await;
    }
    scenario.clean_up(cluster).await;
    write.is_some()
}

async fn sprung(trap: &Rule) -> Request {
    loop {
        if let Some(write) = trap.hits().pop() {
            return write;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn settle(cluster: &Cluster, scenario: &impl Scenario, manager: &Manager, expected: &Value) {
    eventually("the end state of the undisturbed run, and no more writes", async || {
        let since = Audit::now();
        let state = scenario.observe(cluster).await;
        let difference = || {
            similar::TextDiff::from_lines(&format!("{expected:#}"), &format!("{state:#}")).unified_diff().to_string()
        };
        ensure!(state == *expected, "\n{}", difference());
        tokio::time::sleep(QUIET).await;
        let writes = cluster.audit().await.since(since).by(manager.user()).writes();
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await;
}
