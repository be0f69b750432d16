//! What the tests of backups, moves, rotation and upkeep share.

use std::sync::Arc;

use tokio::task::JoinSet;
use troupe_tests::{Fault, Manager, Match, Sandbox, Signal, binary};

use super::*;

/// With this set, the manager is killed after each of its writes. `.ci/prerelease` runs these tests so.
const CRASHES: &str = "TROUPE_TEST_CRASH_AFTER_EVERY_WRITE";

/// A cluster whose node can run the agent.
pub async fn host() -> Cluster {
    let host = Cluster::start_with(Sandbox::builder().node()).await;
    host.node().load_image(&binary("troupe")).expect("the image");
    host
}

pub enum Operator {
    Steady(Box<Manager>),
    Crashing { _task: JoinSet<()> },
}

/// A manager with no more rights than `troupe rbac` prints, once it has installed the CRDs.
pub async fn operator(garden: &Cluster) -> Operator {
    let operator = start(garden).await;
    for kind in [SEED, SHOOT] {
        eventually("the CRDs", async || Ok(garden.try_list(kind).await?)).await;
    }
    operator
}

async fn start(garden: &Cluster) -> Operator {
    let user = garden.new_user();
    let roles = crate::cli::stdout(&["rbac", "--controllers=seed,shoot", "--service-account=default:troupe"]);
    garden.sandbox().grant(&user.user, &roles).await.expect("the roles");
    let replica = manager(garden).user(&user).flag("--shoot-agent-image=troupe:test");
    if std::env::var_os(CRASHES).is_none() {
        return Operator::Steady(replica.start().into());
    }
    let (proxy, mut task) = (Arc::new(garden.proxy()), JoinSet::new());
    let replica = replica.through(&proxy);
    task.spawn(async move {
        let mut fatal = Vec::<(String, String)>::new();
        loop {
            // A task's keys and a request's time are new at each attempt, so their write is repeated until the next follows.
            let is_stuck = matches!(&fatal[..], [.., one, other] if one == other);
            if is_stuck {
                fatal.clear();
            }
            let writes = Match::writes()
                .and(|write| write.resource != "events" && !write.resource.starts_with("customresource"));
            let (rule, manager) = (proxy.inject(writes.skip(is_stuck.into()), Fault::HoldReply), replica.start());
            while rule.hits().is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            manager.signal(Signal::Kill);
            fatal.extend(rule.hits().into_iter().take(1).map(|write| (write.verb.into(), write.uri)));
        }
    });
    Operator::Crashing { _task: task }
}

/// Annotates the Shoot, and waits until its status has taken the request over.
pub async fn request(garden: &Cluster, name: &str, operation: &str) {
    annotate(garden, SHOOT, name, "troupe.dev/operation", &json!(operation)).await;
    awaits(garden, SHOOT, name, |shoot| shoot["metadata"]["annotations"]["troupe.dev/operation"].is_null()).await;
}

/// Takes a backup, and returns its name.
pub async fn back_up(garden: &Cluster, name: &str) -> String {
    request(garden, name, "backup").await;
    last_backup(garden, name).await
}

/// The newest, once none is asked for.
pub async fn last_backup(garden: &Cluster, name: &str) -> String {
    let is_done = |backup: &Value| backup["requested"].is_null() && backup["last"].is_object();
    let shoot = awaits(garden, SHOOT, name, |shoot| is_done(&shoot["status"]["backup"])).await;
    text(&shoot["status"]["backup"]["last"]["name"]).into()
}

/// Waits for the end of a restore that was asked for, and returns its status.
pub async fn restored(garden: &Cluster, name: &str) -> Value {
    let has_ended = |shoot: &Value| {
        shoot["metadata"]["annotations"]["troupe.dev/operation"].is_null()
            && ["Succeeded", "Failed"].iter().any(|state| shoot["status"]["restore"]["state"] == *state)
    };
    awaits(garden, SHOOT, name, has_ended).await["status"]["restore"].take()
}

/// Logs in with the published kubeconfig, once that works.
pub async fn log_in(garden: &Cluster, name: &str) -> Cluster {
    eventually("a kubeconfig that works", async || {
        let (server, user) = parts(&kubeconfig(garden, name).await);
        Ok(call(&server, &user, "/api/v1/namespaces/default").await?)
    })
    .await;
    garden.log_in(&kubeconfig(garden, name).await).await
}
