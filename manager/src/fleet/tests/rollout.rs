use super::*;

fn staged(limit: &str) -> World {
    let mut world = World::new(&["a", "b", "c", "d"]);
    world.limit(limit);
    assert_eq!(world.settle().len(), 4, "there are no pods to spare yet");
    world.finish_all();
    world
}

fn roll(world: &mut World, tag: &str) -> String {
    world.set(IMAGE, format!("web:{tag}"));
    world.settle();
    world.tags()
}

fn finish(world: &mut World, pool: &str) -> String {
    world.finish(pool);
    world.settle();
    world.tags()
}

#[test]
fn the_limit_is_a_number_or_a_percentage_rounded_down_to_at_least_one() {
    for (limit, tags) in [("1", "2 1 1 1"), ("3", "2 2 2 1"), ("9", "2 2 2 2"), ("1%", "2 1 1 1"), ("74%", "2 2 1 1")] {
        assert_eq!(roll(&mut staged(limit), "2"), tags, "{limit}");
    }
}

#[test]
fn a_pool_is_done_only_when_all_its_replicas_are_observed_new_and_available() {
    let lacks = [("observedGeneration", 0), ("updatedReplicas", 1), ("availableReplicas", 1), ("replicas", 3)];
    let mut world = staged("1");
    roll(&mut world, "2");

    for (field, value) in lacks {
        world.finish("a");
        world.workload("a")["status"][field] = value.into();
        assert_eq!(world.settle(), NO_WRITES, "{field}");
    }
    assert_eq!(finish(&mut world, "a"), "2 2 1 1");
    assert_eq!(
        world.condition("RolledOut"),
        "InProgress: 1 of 4 pools are done, 1 at a time; in progress: b; waiting: c, d"
    );
}

#[test]
fn one_bad_image_after_another_stays_at_the_first_site() {
    let mut world = staged("1");
    roll(&mut world, "2");
    world.workload("a")["status"]["availableReplicas"] = 0.into();
    assert_eq!(roll(&mut world, "3"), "3 1 1 1");
    world.remove_workload("a");
    world.settle();
    assert_eq!(world.tags(), "3 1 1 1");
}

#[test]
fn finished_pools_that_lose_a_replica_do_not_widen_the_next_change() {
    let mut world = staged("1");
    roll(&mut world, "2");
    finish(&mut world, "a");
    assert_eq!(finish(&mut world, "b"), "2 2 2 1");
    for pool in ["a", "b"] {
        world.workload(pool)["status"]["availableReplicas"] = 1.into();
    }
    assert_eq!(roll(&mut world, "3"), "3 2 2 1");
}

#[test]
fn a_pool_that_was_down_at_its_turn_blocks_neither_the_rest_nor_the_mark() {
    let mut world = staged("1");
    world.workload("b")["status"]["availableReplicas"] = 0.into();
    assert_eq!(roll(&mut world, "2"), "2 1 1 1");
    assert_eq!(finish(&mut world, "a"), "2 2 2 1");
    finish(&mut world, "c");
    finish(&mut world, "d");
    let is_marked = |revision: &Value| revision["metadata"]["annotations"]["troupe.dev/rolled-out"].is_string();
    assert_eq!(world.revisions.iter().map(is_marked).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_pool_that_goes_down_after_one_rollout_does_not_block_the_next() {
    let mut world = staged("1");
    roll(&mut world, "2");
    while !world.finish_all().is_empty() {}
    world.workload("d")["status"]["availableReplicas"] = 0.into();
    assert_eq!(roll(&mut world, "3"), "3 2 2 2");
}

#[test]
fn only_a_return_to_the_last_fully_rolled_out_revision_skips_the_limit() {
    let mut world = staged("1");
    world.daemon["spec"]["revisionHistoryLimit"] = 0.into();
    roll(&mut world, "2");
    while !world.finish_all().is_empty() {}
    roll(&mut world, "3");
    finish(&mut world, "a");
    assert_eq!(finish(&mut world, "b"), "3 3 3 2");
    assert_eq!(roll(&mut world, "1"), "3 3 1 2");
    assert_eq!(roll(&mut world, "2"), "2 2 2 2");
}

#[test]
fn overrides_taints_and_a_switch_of_kind_are_staged_too() {
    let changes: [fn(&mut World); 3] = [
        |world| world.override_with(json!([{"pools": ["*"], "items": [image_item("web:2")]}])),
        |world| world.pools.iter_mut().for_each(|pool| pool["spec"]["taints"] = json!([taint("edge")])),
        World::use_stateful_sets,
    ];
    for change in changes {
        let mut world = staged("1");
        change(&mut world);
        let writes = world.settle();
        assert!(!writes.is_empty() && writes.iter().all(|write| write.ends_with(" a")), "{writes:?}");
    }
}

#[test]
fn a_change_that_restarts_no_pod_reaches_all_pools_at_once() {
    let mut world = staged("1");
    world.set("/spec/replicas", 3);
    assert_eq!(world.settle(), ["update a", "update b", "update c", "update d"]);
}

#[test]
fn waiting_pools_are_repaired_with_their_own_revision_and_overrides() {
    let mut world = staged("4");
    let args = |args: &str| json!([{"pools": ["*"], "patches": [{"operation": "add", "path": "/spec/template/spec/containers/0/args", "value": [args]}]}]);
    world.override_with(args("old"));
    world.settle();
    world.finish_all();
    let before = [world.workload("c")["spec"].clone(), world.workload("d")["spec"].clone()];

    world.limit("1");
    world.daemon["spec"]["revisionHistoryLimit"] = 0.into();
    world.override_with(args("new"));
    roll(&mut world, "2");
    put(world.workload("c"), IMAGE, "by-hand:9");
    world.remove_workload("d");
    assert_eq!(world.settle(), ["create d", "restart c"]);
    assert_eq!([world.workload("c")["spec"].clone(), world.workload("d")["spec"].clone()], before);
}

#[test]
fn a_pool_that_had_its_turn_comes_back_at_the_new_revision() {
    let mut world = staged("1");
    roll(&mut world, "2");
    finish(&mut world, "a");
    world.remove_workload("a");
    world.settle();
    assert_eq!(world.tags(), "2 2 1 1");
}

#[test]
fn refused_pools_give_up_their_place_and_take_turns_at_trying_again() {
    let mut world = staged("1");
    world.refused = vec!["a", "b"];
    world.set(IMAGE, "web:2");
    let passes = |world: &mut World, count| (0..count).flat_map(|_| world.pass()).collect::<Vec<_>>();
    assert_eq!(passes(&mut world, 4), ["create revision", "refuse a", "refuse b", "restart c"]);
    assert_eq!(world.condition("WorkLoadFailure"), "WorkloadFailed: pool a (also failing: b): refused in a");
    world.finish("c");
    assert_eq!(passes(&mut world, 1), ["restart d"]);
    world.finish("d");
    world.refused = vec!["a"];
    world.elapsed += SECOND;
    assert_eq!(passes(&mut world, 2), ["refuse a again"]);
    world.elapsed += SECOND;
    assert_eq!(passes(&mut world, 2), ["restart b"]);
}

#[test]
fn repairs_that_restart_pods_respect_the_limit() {
    let mut world = staged("2");
    world.workloads.iter_mut().for_each(|workload| put(workload, IMAGE, "by-hand:9"));
    world.workload("d")["spec"]["replicas"] = 1.into();
    assert_eq!(world.settle(), ["restart a", "restart b"]);
    world.memory = None;
    assert_eq!(world.settle(), NO_WRITES);
    assert_eq!(
        world.condition("RolledOut"),
        "InProgress: 0 of 4 pools are done, 2 at a time; in progress: a, b; waiting: c, d"
    );
    assert_eq!(finish(&mut world, "b"), "1 1 1 9");
}

#[test]
fn taking_the_annotation_away_lets_the_rest_go() {
    let mut world = staged("1");
    roll(&mut world, "2");
    put(&mut world.daemon, "/metadata/annotations", Value::Null);
    assert_eq!(world.settle(), ["restart b", "restart c", "restart d"]);
    assert_eq!(world.condition("RolledOut"), "");
}
