use serde_json::{Value, from_value, json};
use troupe_actors::Key;

use super::Strategy::{MinimalDistance, SameRegion};
use super::*;

/// A ready Seed of the provider `aws` in the region `eu`, with these changes.
fn seed(name: &str, changes: Value) -> ExtendedSeed {
    let mut seed = json!({
        "metadata": {"name": name, "generation": 1},
        "spec": {"provider": {"type": "aws", "region": "eu"}},
        "status": {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    json_patch::merge(&mut seed, &changes);
    from_value(seed).unwrap()
}

fn in_region(region: &str) -> ExtendedSeed {
    seed(region, json!({"spec": {"provider": {"region": region}}}))
}

fn with_capacity(name: &str, shoots: u32) -> ExtendedSeed {
    seed(name, json!({"spec": {"capacity": {"shoots": shoots}}}))
}

fn shoot(name: &str, changes: Value) -> ExtendedShoot {
    let mut spec = json!({"region": "eu", "provider": {"type": "aws"}});
    json_patch::merge(&mut spec, &changes);
    from_value(json!({"metadata": {"namespace": "n", "name": name}, "spec": spec})).unwrap()
}

/// The Seed's name, or the reasons.
fn outcome(spec: Value, seeds: &[ExtendedSeed], used: &[&str], strategy: Strategy) -> String {
    let mut usage = CapacityTracker::default();
    for (at, seed) in used.iter().enumerate() {
        usage.book(&shoot(&at.to_string(), json!({})), seed);
    }
    match choose(&shoot("new", spec), seeds, &usage, strategy) {
        Ok(name) => name.to_owned(),
        Err(reasons) => reasons.to_string().replace("no Seed can take the Shoot: ", ""),
    }
}

#[test]
fn the_least_used_seed_wins_and_a_tie_goes_to_the_first_by_name() {
    let seeds = [seed("b", json!({})), seed("a", json!({}))];
    for strategy in [SameRegion, MinimalDistance] {
        assert_eq!(outcome(json!({}), &seeds, &["a"], strategy), "b");
        assert_eq!(outcome(json!({}), &seeds, &[], strategy), "a");
    }
}

#[test]
fn another_region_will_do_only_for_testing_or_under_minimal_distance() {
    let seeds = [in_region("us")];
    assert_eq!(outcome(json!({}), &seeds, &[], SameRegion), "us is in the region us");
    assert_eq!(outcome(json!({}), &seeds, &[], MinimalDistance), "us");
    assert_eq!(outcome(json!({"purpose": "testing"}), &seeds, &[], SameRegion), "us");
}

#[test]
fn distances_are_gardeners() {
    for (a, b, expected) in [
        ("europe-west3", "europe-north1", 4),
        ("europe-west3", "europe-west1", 2),
        ("europe-west3", "asia-south1", 16),
        ("europe", "asia", 12),
        ("europe-west", "asia-west", 12),
        ("europe-west", "asia-east", 14),
        ("europe-west", "europe-east", 2),
        ("europe-west", "europe-west", 0),
        ("europe-west", "europe-", 3),
    ] {
        assert_eq!(distance::between(a, b), expected, "{a} to {b}");
    }
}

#[test]
fn the_nearest_seed_wins_however_used_and_usage_breaks_a_tie() {
    let seeds = ["eu-de-200", "eu-de-2111", "eu-nl-1"].map(in_region);
    let nearest = |region| outcome(json!({"region": region}), &seeds, &["eu-de-200"], MinimalDistance);
    assert_eq!(nearest("eu-de-20"), "eu-de-200");
    assert_eq!(nearest("eu-de-2xzxzzx"), "eu-de-2111");
}

#[test]
fn a_selector_beats_distance() {
    let far = seed("far", json!({"metadata": {"labels": {"tier": "gold"}}, "spec": {"provider": {"region": "us"}}}));
    let seeds = [seed("near", json!({})), far];
    let selecting = |selector| outcome(json!({"seedSelector": selector}), &seeds, &[], MinimalDistance);
    assert_eq!(selecting(json!({"matchLabels": {"tier": "gold"}})), "far");
    assert_eq!(selecting(json!({"matchExpressions": [{"key": "tier", "operator": "Exists"}]})), "far");
    assert_eq!(selecting(json!({})), "near");
    for nothing in
        [json!({"matchLabels": {"tier": "tin"}}), json!({"matchExpressions": [{"key": "a", "operator": "Near"}]})]
    {
        assert_eq!(selecting(nothing), "far does not match seedSelector; near does not match seedSelector");
    }
}

#[test]
fn another_provider_will_do_only_if_it_is_listed_and_comes_second() {
    let seeds = [seed("a", json!({"spec": {"provider": {"type": "gcp"}}})), seed("b", json!({}))];
    let listing =
        |types, seeds| outcome(json!({"seedSelector": {"providerTypes": types}}), seeds, &["b"], MinimalDistance);
    assert_eq!(listing(json!([]), &seeds[..1]), "a has the provider gcp");
    assert_eq!(listing(json!(["gcp"]), &seeds), "a");
    assert_eq!(listing(json!(["*"]), &seeds[..1]), "a");
    assert_eq!(listing(json!(["*"]), &seeds), "b");
}

#[test]
fn each_taint_needs_its_key_and_any_value_that_it_has() {
    let seeds = [seed("a", json!({"spec": {"taints": [{"key": "k"}, {"key": "v", "value": "1"}]}}))];
    let tolerating = |tolerations| outcome(json!({"tolerations": tolerations}), &seeds, &[], SameRegion);
    assert_eq!(tolerating(json!([{"key": "k", "value": "any"}, {"key": "v", "value": "1"}])), "a");
    assert_eq!(tolerating(json!([{"key": "v", "value": "1"}])), "a has the taint k, which is not tolerated");
    assert_eq!(tolerating(json!([{"key": "k"}, {"key": "v"}])), "a has the taint v, which is not tolerated");
}

#[test]
fn every_seed_gives_its_reason_in_the_order_of_their_names() {
    let seeds = [
        with_capacity("f", 0),
        seed("e", json!({"metadata": {"generation": 2}})),
        seed("d", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})),
        seed("c", json!({"status": null})),
        seed("b", json!({"spec": {"settings": {"scheduling": {"visible": false}}}})),
        seed("a", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
    ];
    assert_eq!(
        outcome(json!({}), &seeds, &[], SameRegion),
        "a is being deleted; b is not visible to placement; c is not ready; d is not ready; e is not ready; \
         f is full, with a capacity of 0"
    );
    assert_eq!(outcome(json!({}), &[], &[], SameRegion), "there is no Seed");
    let many: Vec<_> = (100..300).map(|at| with_capacity(&at.to_string(), 0)).collect();
    let text =
        choose(&ExtendedShoot::default(), &many, &CapacityTracker::default(), SameRegion).unwrap_err().to_string();
    assert!((LONGEST_MESSAGE - 100..=LONGEST_MESSAGE).contains(&text.len()));
    assert!(text.ends_with(&format!("; and {} more", many.len() - text.matches(';').count())), "{text}");
}

#[test]
fn a_named_seed_may_be_invisible_and_passes_every_other_check() {
    let hidden = json!({"spec": {"settings": {"scheduling": {"visible": false}}, "capacity": {"shoots": 1}}});
    let seeds = [seed("a", json!({})), seed("hidden", hidden)];
    let named = json!({"seedName": "hidden"});
    assert_eq!(outcome(named.clone(), &seeds, &[], SameRegion), "hidden");
    assert_eq!(outcome(named, &seeds, &["hidden"], SameRegion), "hidden is full, with a capacity of 1");
    assert_eq!(outcome(json!({"seedName": "a", "region": "us"}), &seeds, &[], SameRegion), "a is in the region eu");
}

#[test]
fn bookings_fill_each_seed_exactly_and_a_cancelled_one_makes_room() {
    let seeds = [with_capacity("a", 1), with_capacity("b", 2)];
    let mut usage = CapacityTracker::default();
    let mut place = |name: &str| {
        let shoot = shoot(name, json!({}));
        let seed = choose(&shoot, &seeds, &usage, SameRegion).ok()?;
        // Once when it is decided, and again when the status shows it.
        usage.book(&shoot, seed);
        usage.book(&shoot, seed);
        Some(seed)
    };
    assert_eq!(["1", "2", "3", "4"].map(&mut place), [Some("a"), Some("b"), Some("b"), None]);
    usage.cancel(&Key::new(Some("n"), "2"));
    assert_eq!(choose(&shoot("4", json!({})), &seeds, &usage, SameRegion).ok(), Some("b"));
}
