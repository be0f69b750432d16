//! What users do meanwhile, and what the garbage collector would.

use std::time::Duration;

use http::Method;
use serde_json::json;
use tokio::time::sleep;
use troupe_tests::kinds::{CONTROLLER_REVISION, DAEMON, DEPLOYMENT, NODE_POOL};

use super::Chaos;

const PAUSE: Duration = Duration::from_millis(200);

impl Chaos {
    /// Draws the same numbers whatever the cluster holds, so that a seed repeats its choices.
    pub(super) async fn edit(&mut self) {
        let Self { fleet, random, .. } = self;
        let daemon = ["web", "cache"][random.usize(..2)];
        let (pool, image) = (random.usize(..5), format!("image:{}", random.u8(..4)));
        let workloads = fleet.list(DEPLOYMENT).await;
        let workload = workloads.get(pool).and_then(|workload| workload["metadata"]["name"].as_str()).unwrap_or("none");
        let outcome = match random.u8(..12) {
            0..5 => fleet.try_apply(fleet.daemon(daemon, &image)).await,
            5..8 => fleet.try_apply(fleet.pool(pool)).await,
            8 => fleet.try_delete(NODE_POOL, &fleet.pool_name(pool)).await,
            9 => fleet.try_delete(DAEMON, daemon).await,
            10 => fleet.try_delete(DEPLOYMENT, workload).await,
            _ => {
                let drift =
                    json!([{ "op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "drift" }]);
                fleet.try_patch(DEPLOYMENT, workload, drift).await
            }
        };
        match outcome {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            outcome => drop(outcome.unwrap()),
        }
    }

    /// For anything from a moment to well past the Lease's duration.
    pub(super) async fn edit_for_a_while(&mut self) {
        for _ in 0..self.random.u8(2..25) {
            self.edit().await;
            sleep(PAUSE).await;
        }
    }

    pub(super) async fn converge(&self) {
        let collector = async {
            loop {
                self.collect_garbage().await;
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            () = self.fleet.wait_until_converged() => {}
            () = collector => {}
        }
    }

    /// The real collector would itself need restarting after half of the faults.
    async fn collect_garbage(&self) {
        for kind in [DEPLOYMENT, CONTROLLER_REVISION] {
            let (children, daemons) = (self.fleet.list(kind).await, self.fleet.list(DAEMON).await);
            for child in children.iter().map(|child| &child["metadata"]) {
                if daemons.iter().all(|daemon| daemon["metadata"]["uid"] != child["ownerReferences"][0]["uid"]) {
                    let path = format!("{}/{}", self.fleet.path(kind).await, child["name"].as_str().unwrap());
                    let options = json!({ "preconditions": { "uid": child["uid"] } });
                    let _ = self.fleet.try_request(Method::DELETE, &path, Some(&options)).await;
                }
            }
        }
    }
}
