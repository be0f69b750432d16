//! etcd's three members.

use super::*;
use crate::api::extended::FailureDomain;

const JOIN_B: [&str; 3] = ["admit", "put etcd-b", "promote"];

impl World {
    pub(super) fn replicated() -> Self {
        let mut world = Self::running();
        world.blueprint.tolerance = Some(FailureDomain::Node);
        assert_eq!(world.settle(), Step::Done);
        Self { rolled: Vec::new(), ..world }
    }

    fn claim_of(&self, member: &str) -> String {
        let members: Value = serde_json::from_str(self.recorded("members")).unwrap();
        members["members"][member]["claim"].as_str().unwrap().into()
    }

    fn set_ready(&mut self, member: &str, ready: u8) {
        self.edit(Kind::StatefulSet, member, json!({ "status": { "readyReplicas": ready } }));
    }
}

#[test]
fn etcd_grows_one_learner_at_a_time_once_there_is_room_for_three_and_the_others_follow() {
    let mut world = World::running();
    world.blueprint.tolerance = Some(FailureDomain::Node);
    world.until(|world| !world.rolled.is_empty());
    world.edit(Kind::Deployment, "etcd-preflight", json!({ "status": { "readyReplicas": 2 } }));
    assert!(matches!(world.settle(), Step::Wait(_)) && world.rolled == ["put etcd-preflight"]);
    world.edit(Kind::Deployment, "etcd-preflight", json!({ "status": { "readyReplicas": 3 } }));

    world.until(|world| world.rolled.ends_with(&["put etcd-b".into()]));
    assert_eq!(world.recorded("etcd-b-initial-cluster"), "etcd=https://10.0.0.2:2380,etcd-b=https://10.0.0.3:2380");
    assert_eq!(world.objects[&world.id(Kind::Service, "etcd-b")]["spec"]["ports"][0]["name"], "peer");
    assert_eq!(world.settle(), Step::Done);
    let join_c = JOIN_B.map(|step| step.replace("-b", "-c"));
    assert_eq!(
        world.rolled[1..],
        [&["put etcd"][..], &JOIN_B, &join_c.each_ref().map(String::as_str), &RESTART_ALL[1..]].concat()
    );
    assert_eq!(world.recorded("etcd-b-initial-cluster"), "etcd-b=https://10.0.0.3:2380");
    assert_eq!((world.names(Kind::PodDisruptionBudget).len(), world.names(Kind::Pod).len()), (4, 0));
}

#[test]
fn no_member_is_restarted_while_another_is_down() {
    let mut world = World::replicated();
    world.blueprint.release.etcd = "3.5.22-0".into();
    world.until(|world| world.rolled.len() == 2);
    assert_eq!(world.rolled, ["put etcd-preflight", "put etcd-c"]);
    world.set_ready("etcd-c", 0);
    assert!(matches!(world.settle(), Step::Wait(_)) && world.rolled.len() == 2);
    world.set_ready("etcd-c", 1);
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.rolled[2..], ["put etcd-b", "put etcd"]);
}

#[test]
fn a_member_that_is_only_down_holds_nothing_else_up_and_is_not_replaced() {
    let mut world = World::replicated();
    world.set_ready("etcd-b", 0);
    world.blueprint.version = Version { minor: 34, patch: 3 };
    assert!(matches!(world.settle(), Step::Wait(stage) if stage.subject == "etcd-b"));
    assert_eq!(world.rolled, RESTART_ALL[1..]);
}

#[test]
fn a_member_without_its_data_is_replaced_on_a_new_claim_but_only_by_a_quorum() {
    let mut world = World::replicated();
    let (old, end) =
        (world.claim_of("etcd-b"), json!({ "exitCode": 1, "message": "cannot fetch cluster info from peer urls" }));
    world.start_pod("etcd-b");
    world.edit(
        Kind::Pod,
        "etcd-b",
        json!({ "status": { "containerStatuses": [{ "lastState": { "terminated": end } }] } }),
    );
    world.set_ready("etcd-b", 0);

    let mut worse = world.clone();
    worse.set_ready("etcd-c", 0);
    assert!(matches!(worse.settle(), Step::Wait(_)) && worse.rolled.is_empty());
    worse.remove(Kind::PersistentVolumeClaim, "etcd");
    assert_eq!(worse.blocked_by(), "QuorumLost");

    assert!(matches!(world.settle(), Step::Wait(_)) && world.rolled == ["stop etcd-b"]);
    world.remove(Kind::Pod, "etcd-b");
    world.until(|world| world.rolled.len() == 4);
    assert!(world.rolled[1..] == JOIN_B && world.names(Kind::PersistentVolumeClaim).contains(&old.as_str()));
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.names(Kind::PersistentVolumeClaim), ["etcd", "etcd-b", "etcd-c"].map(|it| world.claim_of(it)));
    assert!(world.claim_of("etcd-b") != old && world.rolled.len() == 4);
}

#[test]
fn all_members_wake_at_once() {
    let mut world = World::replicated();
    (world.blueprint.asleep, world.answer) = (true, None);
    assert_eq!(world.settle(), Step::Done);
    world.blueprint.asleep = false;
    assert!(matches!(world.next(), Step::Change(_, actions) if actions.len() == 3));
}

#[test]
fn a_learner_wakes_with_the_voters_since_etcd_may_have_promoted_it() {
    let mut world = World::running();
    world.blueprint.tolerance = Some(FailureDomain::Node);
    world.until(|world| world.rolled.ends_with(&["promote".into()]));
    (world.blueprint.asleep, world.answer) = (true, None);
    assert_eq!(world.settle(), Step::Done);
    world.blueprint.asleep = false;
    assert!(matches!(world.next(), Step::Change(_, actions) if actions.len() == 2));
}

#[test]
fn an_etcd_that_is_down_for_a_moment_gets_no_untried_image() {
    let mut world = World::running();
    world.blueprint.image_repository = "mistyped.example".into();
    world.until(|world| !world.rolled.is_empty());
    world.edit(Kind::Deployment, "etcd-preflight", json!({ "status": { "readyReplicas": 0 } }));
    world.set_ready("etcd", 0);
    assert!(matches!(world.settle(), Step::Wait(_)) && world.rolled == ["put etcd-preflight"]);
}
