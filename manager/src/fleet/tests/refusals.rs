use super::*;

#[test]
fn a_refused_create_or_delete_is_reported_and_backs_off() {
    let mut world = World::running(&["a"]);
    world.pools.clear();
    world.add_pool("b");
    world.refused = vec!["a", "b"];
    assert_eq!(world.settle(), ["refuse a", "refuse b"]);
    assert_eq!(world.condition("Ready"), "WorkloadFailed: pool a (also failing: b): refused in a");
    world.elapsed += SECOND;
    assert_eq!(world.settle(), ["refuse a again", "refuse b again"]);
}

#[test]
fn pools_with_one_cause_take_turns_at_trying_and_follow_the_first_that_gets_through() {
    const POOLS: [&str; 5] = ["a", "b", "c", "d", "e"];
    let mut world = World::running(&POOLS);
    world.refused = POOLS.into();
    world.set(IMAGE, "web:2");
    assert_eq!(world.settle().len(), 5);
    world.workload("c")["status"]["availableReplicas"] = 0.into();
    assert_eq!(world.settle(), NO_WRITES, "a site's health is no reason to try again");
    for pool in ["a", "b"] {
        world.elapsed += SECOND;
        assert_eq!(world.settle(), [format!("refuse {pool} again")]);
    }
    world.refused.clear();
    world.elapsed += SECOND;
    assert_eq!([world.pass().len(), world.pass().len(), world.pass().len()], [1, 2, 2]);
    assert_eq!(world.condition("WorkLoadFailure"), "");
}

#[test]
fn a_pool_whose_own_cause_has_passed_does_not_wait_for_the_others() {
    let mut world = World::running(&["a", "b", "c"]);
    world.refused = vec!["a", "b", "c"];
    world.set(IMAGE, "web:2");
    world.settle();
    world.refused.pop();
    world.elapsed += 120 * SECOND;
    assert!(world.settle().contains(&"restart c".into()));
}

#[test]
fn a_new_template_is_tried_at_once() {
    let mut world = World::running(&["a"]);
    world.refused = vec!["a"];
    world.set(IMAGE, "web:2");
    world.settle();
    world.refused.clear();
    world.set(IMAGE, "web:3");
    assert_eq!(world.settle(), ["restart a"]);
}
