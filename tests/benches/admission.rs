//! Shows that placement and a round of the gate cost time in proportion to the number of Shoots.
//!
//! Both are pure, so no cluster runs. It fails if a Shoot costs over twice as much in the largest fleet as in the smallest.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{from_value, json};
use troupe_actors::Key;
use troupe_manager::benchmarked::{Base, CapacityTracker, Gate, Request, Strategy, Ticket, choose};
use troupe_manager::benchmarked::{ExtendedSeed as Seed, ExtendedShoot as Shoot};
use troupe_tests::bench::Setup;

const SEEDS: usize = 50;
const FLEETS: [usize; 4] = [250, 1_000, 4_000, 16_000];
const TINY_FLEETS: [usize; 4] = [50, 100, 150, 200];
const MAX_GROWTH: f64 = 2.0;

pub(crate) fn run(setup: &Setup) -> anyhow::Result<()> {
    println!("{SEEDS} Seeds; the best of {} runs", setup.runs());
    let results = [measure(setup, "placement", place), measure(setup, "gate", round)];
    anyhow::ensure!(setup.tiny || results.iter().all(|&growth| growth <= MAX_GROWTH), "a Shoot's cost grows");
    Ok(())
}

/// Prints the time for each fleet, and returns how much the time for one Shoot grew.
fn measure(setup: &Setup, name: &str, run: fn(usize) -> Duration) -> f64 {
    let [smallest, .., largest] = setup.size(FLEETS, TINY_FLEETS).map(|shoots| {
        let best = (0..setup.runs()).map(|_| run(shoots)).min().unwrap_or_default();
        let each = best.div_f64(shoots as f64);
        println!("{name:<10} {shoots:>6} Shoots {best:>10.1?} {each:>10.1?} each");
        each
    });
    let growth = largest.div_duration_f64(smallest);
    println!("{name:<10} growth for each Shoot: {growth:.2} (at most {MAX_GROWTH})");
    growth
}

/// Fills the Seeds exactly.
fn place(count: usize) -> Duration {
    let seed = |at| {
        json!({
            "metadata": {"name": format!("seed-{at}"), "labels": {"tier": "gold"}},
            "spec": {"provider": {"type": "aws", "region": "eu"}, "capacity": {"shoots": count / SEEDS}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        })
    };
    let shoot = |at| {
        json!({
            "metadata": {"namespace": "garden", "name": format!("shoot-{at}")},
            "spec": {"provider": {"type": "aws"}, "region": "eu", "seedSelector": {"matchLabels": {"tier": "gold"}}},
        })
    };
    let seeds: Vec<Seed> = from_value((0..SEEDS).map(seed).collect()).expect("Seeds");
    let shoots: Vec<Shoot> = from_value((0..count).map(shoot).collect()).expect("Shoots");

    let began = Instant::now();
    let mut usage = CapacityTracker::default();
    for shoot in &shoots {
        let seed = choose(shoot, &seeds, &usage, Strategy::SameRegion).expect("room");
        usage.book(shoot, seed);
    }
    began.elapsed()
}

/// Builds the gate and gives everyone a turn. Every Seed is a Shoot, and each child first asks before its host has run.
fn round(count: usize) -> Duration {
    let key = |at| Key::<Shoot>::new(Some("garden"), &format!("shoot-{at}"));
    let seed_of = |at| {
        if at < SEEDS { "root".to_owned() } else { format!("seed-{}", at % SEEDS) }
    };
    let shoots: HashMap<_, _> = (0..count).map(|at| (key(at), seed_of(at))).collect();
    let mut askers: VecDeque<_> = (0..count).rev().map(key).collect();

    let began = Instant::now();
    let mut gate = Gate::default();
    gate.set_seed("root", Some(Base::Static));
    for at in 0..SEEDS {
        gate.set_seed(&format!("seed-{at}"), Some(Base::Shoot(key(at))));
    }
    for (shoot, seed) in &shoots {
        gate.set_shoot(shoot, Some(seed), false);
    }
    let request = Request { ticket: Ticket::UNIX_EPOCH, is_deletion: false };
    let mut finished = 0;
    while !askers.is_empty() {
        askers.retain(|shoot| gate.request(shoot, request, began).is_ok());
        for holder in askers.drain(..) {
            gate.release(&holder, request.ticket);
            gate.set_shoot(&holder, Some(&shoots[&holder]), true);
            finished += 1;
        }
        askers.extend(gate.take_woken());
    }
    assert_eq!(finished, count, "everyone has had one turn");
    began.elapsed()
}
