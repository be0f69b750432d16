//! A seeded random mix of every fault, with random edits, on three replicas.
//!
//! `TROUPE_CHAOS_STEPS` sets the length, and `TROUPE_CHAOS_SEED` repeats a run's choices.

mod edits;
mod footprint;
mod steps;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use troupe_sandbox::Snapshot;
use troupe_tests::{Cluster, Fleet, Kubeconfig, Lease, Manager, Proxy, Replica, eventually};

use self::footprint::Footprint;

const LEASE: Lease = Lease::SHORT;

struct Seat {
    user: Kubeconfig,
    token_file: PathBuf,
    proxy: Proxy,
    manager: Manager,
}

struct Chaos {
    fleet: Fleet,
    /// The first is never restarted, so that whatever it leaks adds up.
    seats: Vec<Seat>,
    random: fastrand::Rng,
    snapshot: Snapshot,
    /// When each user's process was thawed.
    thaws: Vec<(String, Timestamp)>,
}

fn replica(cluster: &Cluster, user: &Kubeconfig, proxy: &Proxy) -> Replica {
    let replica = cluster.manager().controllers("yurtappdaemon").flag("--install-crds=false");
    replica.elected(LEASE).user(user).through(proxy)
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

#[tokio::test]
async fn three_replicas_converge_with_one_writer_and_do_not_grow() {
    let seed = setting("TROUPE_CHAOS_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    let steps = setting("TROUPE_CHAOS_STEPS").unwrap_or(10);
    println!("TROUPE_CHAOS_SEED={seed} TROUPE_CHAOS_STEPS={steps}");
    let mut chaos = Chaos::start(seed).await;
    chaos.warm_up().await;
    let baseline = Footprint::of(chaos.seats[0].manager.id());

    for step in 1..=steps {
        print!("step {step}: ");
        chaos.step().await;
        if step % 5 == 0 || step == steps {
            chaos.converge().await;
        }
    }

    for seat in &chaos.seats {
        chaos.fleet.wait_until_quiet(seat.manager.user(), Duration::from_secs(1)).await;
        seat.manager.wait_until_ready().await;
        assert_eq!(seat.manager.logged("actor crashed"), [json!(null); 0]);
    }
    chaos.assert_single_writer().await;
    eventually("the first replica to return to its size", async || {
        let now = Footprint::of(chaos.seats[0].manager.id());
        ensure!(now.is_near(&baseline), "{now:?}, from {baseline:?}");
        println!("from {baseline:?} to {now:?}");
        Ok(())
    })
    .await;
}

impl Chaos {
    async fn start(seed: u64) -> Self {
        let fleet = Fleet::new(Cluster::start().await, 3).await;
        let mut seats = Vec::new();
        for number in 0..3 {
            let token_file = fleet.scratch("token");
            let user = fleet.token_file_user(&format!("replica-{number}"), &token_file).await;
            fleet.grant_everything(&user.user).await;
            let proxy = fleet.proxy();
            let manager = replica(&fleet, &user, &proxy).ready().await;
            fleet.wait_until_converged().await;
            seats.push(Seat { user, token_file, proxy, manager });
        }
        let snapshot = fleet.sandbox().snapshot().await.unwrap();
        Self { fleet, seats, random: fastrand::Rng::with_seed(seed), snapshot, thaws: Vec::new() }
    }

    /// The first replica leads now. Let it touch the code and open the connections that leading takes.
    async fn warm_up(&mut self) {
        for _ in 0..20 {
            self.edit().await;
        }
        self.converge().await;
    }

    async fn assert_single_writer(&self) {
        let users: Vec<_> = self.seats.iter().map(|seat| seat.manager.user()).collect();
        let strays = self.fleet.audit().await.out_of_turn(&users);
        // A freeze can fall between a write's last check and the system call that sends it. Then that
        // write, and no second one from the same thread, is as good as on the wire.
        let mut excuses: BTreeMap<_, _> = self.thaws.iter().map(|(user, time)| (*time, user)).collect();
        for stray in strays.iter() {
            let thaw = excuses
                .range(stray.received - Duration::from_secs(1)..stray.received)
                .find(|(_, user)| ***user == stray.user);
            let (&thaw, _) =
                thaw.unwrap_or_else(|| panic!("{stray:?} was written without the Lease, among {strays:?}"));
            excuses.remove(&thaw);
        }
    }
}
