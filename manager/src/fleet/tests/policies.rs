//! Rollouts under a RolloutPolicy.

use super::*;
use crate::fleet::Verdict;

/// `e` is the canary, `c` and `d` are north, and `a` and `b` are the rest. All run `web:1`.
fn under(mut spec: Value) -> World {
    let mut world = World::new(&["a", "b", "c", "d", "e"]);
    for (pool, ring) in world.pools.iter_mut().zip(["", "", "north", "north", "canary"]) {
        pool["metadata"]["labels"]["ring"] = ring.into();
        pool["status"] = json!({"readyNodeNum": 1});
    }
    let wave = |name, mut fields: Value| {
        json_patch::merge(&mut fields, &json!({"name": name, "nodepoolSelector": {"matchLabels": {"ring": name}}}));
        fields
    };
    spec["waves"] = json!([wave("canary", spec["canary"].take()), wave("north", json!({"maxUnavailable": 2}))]);
    world.policies = vec![json!({"metadata": {"name": "safe", "namespace": "default"}, "spec": spec})];
    annotate(&mut world, keys::ROLLOUT_POLICY, "safe");
    world.settle();
    world.finish_all();
    world
}

fn annotate(world: &mut World, key: &str, value: &str) -> Vec<String> {
    world.daemon["metadata"]["annotations"][key] = value.into();
    world.settle()
}

fn release(world: &mut World, image: &str) -> Vec<String> {
    world.set(IMAGE, image);
    world.settle()
}

/// The controller is restarted meanwhile.
fn wait(world: &mut World, minutes: u32) -> Vec<String> {
    (world.memory, world.elapsed) = (None, world.elapsed + SECOND * 60 * minutes);
    world.settle()
}

fn set_online(world: &mut World, index: usize, is_online: bool) -> Vec<String> {
    world.pools[index]["status"]["readyNodeNum"] = i32::from(is_online).into();
    world.settle()
}

fn verdict(world: &World, wave: Option<&str>) -> Verdict {
    world.offline(|mut fleet| fleet.overview(&[]).verdict(wave).unwrap())
}

fn reason(world: &World, type_: &str) -> String {
    world.condition(type_).split(':').next().unwrap().into()
}

#[test]
fn waves_go_in_order_each_at_its_own_pace_and_the_policy_wins_over_the_annotation() {
    let mut world = under(json!({}));
    annotate(&mut world, keys::MAX_UNAVAILABLE_POOLS, "5");
    assert_eq!(release(&mut world, "web:2"), ["restart e"]);
    assert!(world.condition("Ready").contains("5 of 5 pools are ready, 0 with the new pods"));
    assert_eq!(verdict(&world, Some("canary")), Verdict::Waiting);
    assert_eq!(world.finish_all(), ["restart c", "restart d"]);
    assert_eq!((verdict(&world, Some("canary")), verdict(&world, None)), (Verdict::Done, Verdict::Waiting));
    assert_eq!(world.finish_all(), ["restart a"]);
    assert_eq!(world.finish_all(), ["restart b"]);
    world.finish_all();
    assert_eq!((reason(&world, "RolledOut"), verdict(&world, None)), ("Complete".into(), Verdict::Done));
}

#[test]
fn a_soak_and_a_promotion_hold_for_one_release_and_outlast_a_restart() {
    let mut world = under(json!({"canary": {"soak": "30m", "promotion": "Manual"}}));
    release(&mut world, "web:2");
    assert_eq!(world.offline(|fleet| fleet.promotion()).unwrap_err(), "the wave canary is not done yet");
    assert_eq!(world.finish_all(), NO_WRITES);
    assert_eq!((wait(&mut world, 29).len(), reason(&world, "RolledOut")), (0, "Soaking".into()));
    assert_eq!((wait(&mut world, 2).len(), reason(&world, "RolledOut")), (0, "AwaitingPromotion".into()));
    let (_, promotion) = world.offline(|fleet| fleet.promotion()).unwrap();
    assert_eq!(annotate(&mut world, keys::PROMOTED, &promotion), ["restart c", "restart d"]);
    (0..3).for_each(|_| _ = world.finish_all());

    assert_eq!(release(&mut world, "web:3"), ["restart e"]);
    world.finish_all();
    assert_eq!((wait(&mut world, 31).len(), reason(&world, "RolledOut")), (0, "AwaitingPromotion".into()));
}

#[test]
fn going_back_waits_for_no_soak_or_promotion() {
    let mut world = under(json!({"canary": {"soak": "30m", "promotion": "Manual"}}));
    release(&mut world, "web:2");
    world.finish_all();
    let (number, patch) = world.offline(|fleet| fleet.undo(None)).unwrap();
    world.daemon["metadata"]["generation"] = Value::Null;
    json_patch::patch(&mut world.daemon, &serde_json::from_value::<json_patch::Patch>(patch.unwrap()).unwrap())
        .unwrap();
    assert_eq!((number, world.settle()), (1, vec!["restart e".into()]));
    world.finish_all();
    assert_eq!((world.tags(), reason(&world, "RolledOut")), ("1 1 1 1 1".into(), "Complete".into()));
}

#[test]
fn a_missed_deadline_halts_until_the_pool_is_skipped() {
    let mut world = under(json!({}));
    release(&mut world, "web:2");
    world.finish_all();
    world.finish("c");
    assert_eq!((wait(&mut world, 9).len(), reason(&world, "Ready")), (0, "RollingOut".into()));
    wait(&mut world, 2);
    assert!(world.condition("Stalled").contains("the pool d was not ready within"), "{}", world.daemon["status"]);
    let skipped = world.offline(|fleet| fleet.skipping("d")).unwrap();
    assert_eq!(annotate(&mut world, keys::SKIPPED, &skipped), ["restart a"]);
}

#[test]
fn a_rollback_takes_the_pools_back_and_stands_until_the_template_changes() {
    let mut world = under(json!({"onFailure": "Rollback"}));
    release(&mut world, "web:2");
    world.finish_all();
    assert_eq!(wait(&mut world, 11), ["restart c", "restart d", "restart e"]);
    world.finish_all();
    wait(&mut world, 60);
    assert_eq!((world.tags(), reason(&world, "Ready")), ("1 1 1 1 1".into(), "RolledBack".into()));
    assert_eq!(verdict(&world, None), Verdict::Failed);
    assert_eq!(release(&mut world, "web:3"), ["restart e"]);
    assert_eq!(reason(&world, "Ready"), "RollingOut");
}

#[test]
fn dark_sites_are_passed_over_within_the_limit_and_catch_up() {
    let mut world = under(json!({"maxOffline": 1}));
    set_online(&mut world, 2, false);
    set_online(&mut world, 0, false);
    release(&mut world, "web:2");
    assert_eq!(world.finish_all(), ["restart d"]);
    world.finish("d");
    world.settle();
    assert!(world.condition("RolledOut").contains("a: offline"), "{}", world.condition("RolledOut"));
    set_online(&mut world, 0, true);
    (0..2).for_each(|_| _ = world.finish_all());
    assert_eq!((world.tags(), reason(&world, "RolledOut")), ("2 2 1 2 2".into(), "Complete".into()));
    assert_eq!((reason(&world, "Ready"), verdict(&world, None)), ("PoolsPassedOver".into(), Verdict::Done));
    assert_eq!(set_online(&mut world, 2, true), ["restart c"]);
}

#[test]
fn a_pause_stops_turns_and_not_repairs() {
    let mut world = under(json!({}));
    release(&mut world, "web:2");
    annotate(&mut world, keys::ROLLOUT_PAUSED, "true");
    assert_eq!(world.finish_all(), NO_WRITES);
    world.remove_workload("a");
    assert_eq!((world.settle(), world.tags()), (vec!["create a".into()], "1 1 1 1 2".into()));
    assert_eq!((reason(&world, "Ready"), reason(&world, "Paused")), ("RolloutPaused".into(), "RolloutPaused".into()));
    assert_eq!(annotate(&mut world, keys::ROLLOUT_PAUSED, "false"), ["restart c", "restart d"]);
}

#[test]
fn too_many_deletions_are_held_until_those_very_ones_are_approved() {
    let mut world = under(json!({"maxDeletions": "20%"}));
    world.pools.remove(0);
    world.settle();
    assert_eq!(wait(&mut world, 1), ["delete a"]);
    world.pools.drain(..2);
    assert_eq!((wait(&mut world, 1).len(), reason(&world, "Ready")), (0, "DeletionsHeld".into()));
    let token = |world: &World| world.offline(|fleet| fleet.approval().unwrap().1);
    let of_two = token(&world);
    world.pools.remove(0);
    annotate(&mut world, keys::APPROVED_DELETIONS, &of_two);
    assert_eq!(wait(&mut world, 1), NO_WRITES);
    let of_three = token(&world);
    assert_eq!(annotate(&mut world, keys::APPROVED_DELETIONS, &of_three), ["delete b", "delete c", "delete d"]);
}

#[test]
fn while_the_policy_is_missing_nothing_restarts_or_is_deleted() {
    let mut world = under(json!({}));
    let policies = std::mem::take(&mut world.policies);
    world.pools.remove(0);
    assert_eq!((release(&mut world, "web:2").len(), reason(&world, "Ready")), (0, "RolloutPolicyMissing".into()));
    world.policies = policies;
    assert_eq!(world.settle(), ["delete a", "restart e"]);
}

#[test]
fn a_pool_that_goes_down_again_or_comes_back_has_the_whole_deadline_through_restarts() {
    let mut world = under(json!({"canary": {"promotion": "Manual"}, "maxOffline": 1}));
    release(&mut world, "web:2");
    world.finish_all();
    wait(&mut world, 60);
    world.workload("e")["status"]["availableReplicas"] = 0.into();
    set_online(&mut world, 4, false);
    wait(&mut world, 60);
    assert_eq!(verdict(&world, Some("canary")), Verdict::Waiting);
    world.memory = None;
    set_online(&mut world, 4, true);
    assert_eq!((wait(&mut world, 9).len(), reason(&world, "Stalled")), (0, String::new()));
    assert_eq!((wait(&mut world, 2).len(), reason(&world, "Stalled")), (0, "ProgressDeadlineExceeded".into()));
}

#[test]
fn a_release_is_not_good_just_because_a_typo_hid_the_other_pools() {
    let mut world = under(json!({"canary": {"promotion": "Manual"}, "maxDeletions": 1}));
    world.daemon["spec"]["nodepoolSelector"] = json!({"matchLabels": {"ring": "canary"}});
    release(&mut world, "web:2");
    world.finish_all();
    wait(&mut world, 1);
    world.daemon["spec"]["nodepoolSelector"] = json!({});
    assert_eq!((world.settle().len(), reason(&world, "RolledOut")), (0, "AwaitingPromotion".into()));
}

#[test]
fn an_undo_that_misses_the_deadline_halts_and_is_not_reversed() {
    let mut world = under(json!({"onFailure": "Rollback"}));
    release(&mut world, "web:2");
    (0..4).for_each(|_| _ = world.finish_all());
    assert_eq!(release(&mut world, "web:1"), ["restart e"]);
    assert_eq!((wait(&mut world, 11).len(), reason(&world, "Ready")), (0, "ProgressDeadlineExceeded".into()));
}

#[test]
fn a_change_of_overrides_is_a_release_of_its_own() {
    let mut world = under(json!({"canary": {"promotion": "Manual"}}));
    for (uid, image) in [("first", "web:2"), ("second", "web:3")] {
        world.override_with(json!([{"pools": ["*"], "items": [image_item(image)]}]));
        world.overriders[0]["metadata"]["uid"] = uid.into();
        assert_eq!((world.settle(), world.finish_all().len()), (vec!["restart e".into()], 0));
        assert!(world.offline(|fleet| fleet.undo(None)).unwrap_err().starts_with("YurtAppOverrider sites: "));
        let (_, promotion) = world.offline(|fleet| fleet.promotion()).unwrap();
        annotate(&mut world, keys::PROMOTED, &promotion);
        (0..3).for_each(|_| _ = world.finish_all());
    }
    assert_eq!(world.tags(), "3 3 3 3 3");
}
