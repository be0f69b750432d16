//! Creating, upgrading, hibernating, losing and deleting a control plane with one etcd.

use super::*;

#[test]
fn a_shoot_is_not_done_until_its_api_server_answers() {
    let mut world = World { answer: None, ..World::empty() };
    assert!(matches!(world.settle(), Step::Wait(stage) if stage.subject.contains("https://10.0.0.2:6443")));
    assert_eq!(world.rolled, RESTART_ALL[..2]);
    assert_eq!(world.recorded("etcd-state"), "new");
    world.answer = Some(CLUSTER);
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.recorded("etcd-state"), "existing");
}

#[test]
fn a_new_clusters_programs_each_start_once_the_process_before_them_runs_the_newest_spec() {
    let mut world = World { answer: None, ..World::empty() };
    world.settle();
    world.remove(Kind::Deployment, "kube-apiserver");
    world.rolled.clear();
    let unready = || json!({ "status": { "readyReplicas": 0 } });
    world.edit(Kind::StatefulSet, "etcd", unready());
    world.settle();
    assert!(world.rolled.is_empty());
    world.start_pod("etcd");
    world.settle();
    assert_eq!(world.rolled, ["put kube-apiserver"]);

    world.edit(Kind::Deployment, "kube-apiserver", unready());
    world.start_pod("kube-apiserver");
    let (mut outdated, mut with_data) = (world.clone(), World { identity: Some(CLUSTER), ..world.clone() });
    outdated.blueprint.version = Version { minor: 34, patch: 3 };
    for (world, started) in [(&mut outdated, 2), (&mut with_data, 2), (&mut world, 4)] {
        assert!(matches!(world.settle(), Step::Wait(stage) if stage.subject == "etcd"));
        assert_eq!(world.rolled, RESTART_ALL[1..started]);
    }
}

#[test]
fn an_upgrade_waits_for_the_old_api_server_to_go_before_it_touches_the_others() {
    let mut world = World::running();
    world.blueprint.version = Version { minor: 34, patch: 3 };
    world.until(|world| !world.rolled.is_empty());
    world.edit(Kind::Deployment, "kube-apiserver", json!({ "status": { "replicas": 2, "readyReplicas": 2 } }));
    assert!(matches!(world.settle(), Step::Wait(_)));
    world.edit(Kind::Deployment, "kube-apiserver", json!({ "status": { "replicas": 1, "readyReplicas": 1 } }));
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.rolled, RESTART_ALL[1..]);

    world.blueprint.version = Version { minor: 33, patch: 4 };
    assert_eq!(world.blocked_by(), "VersionSkew");
}

#[test]
fn hibernation_stops_etcd_last_and_keeps_everything_else() {
    let mut world = World::running();
    let before = world.objects.clone();
    world.start_pod("kube-apiserver");
    (world.blueprint.asleep, world.answer) = (true, None);
    assert!(matches!(world.settle(), Step::Wait(_)));
    assert_eq!(world.rolled, ["stop kube-controller-manager", "stop kube-scheduler", "stop kube-apiserver"]);
    world.remove(Kind::Pod, "kube-apiserver");
    assert_eq!(world.settle(), Step::Done);
    (world.blueprint.asleep, world.answer) = (false, Some(CLUSTER));
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.rolled[3], "stop etcd");
    assert_eq!(world.rolled[4..], RESTART_ALL);
    assert!(world.objects == before);
}

#[test]
fn hibernation_spares_an_etcd_that_keeps_a_deleted_claim_alive_and_ends_in_sleep_once_that_is_lost() {
    let mut world = World::running();
    world.start_pod("etcd");
    world.edit(Kind::PersistentVolumeClaim, "etcd", json!({ "metadata": { "deletionTimestamp": world.now } }));
    assert_eq!(world.blocked_by(), "VolumeInPeril");
    world.blueprint.asleep = true;
    assert_eq!(world.blocked_by(), "VolumeInPeril");
    assert!(!is_stopped(&world.blueprint.home, &world.seen()));

    world.remove(Kind::Pod, "etcd");
    world.remove(Kind::PersistentVolumeClaim, "etcd");
    world.settle();
    assert_eq!(world.blocked_by(), "VolumeLost");
    assert!(is_stopped(&world.blueprint.home, &world.seen()));
    assert!(!is_stopped(&world.blueprint.home, &Inventory::default()), "nothing is known of another's namespace");
}

#[test]
fn certificates_are_renewed_in_good_time_with_the_same_root_keys() {
    let mut world = World::running();
    let roots = |world: &World| world.objects[&world.id(Kind::Secret, "roots")]["data"].clone();
    let before = roots(&world);
    world.now += DAY * 291;
    assert_eq!(world.next(), Step::Done);
    world.now += DAY * 2;
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.rolled, RESTART_ALL);
    assert!(roots(&world) == before);
    world.now += DAY * 2700;
    assert_eq!(world.settle(), Step::Done);
    assert!(roots(&world)["ca.crt"] != before["ca.crt"] && roots(&world)["ca.key"] == before["ca.key"]);
}

#[test]
fn a_new_address_reissues_the_api_servers_certificate_and_leaves_etcd_alone() {
    let mut world = World::running();
    let certificate =
        |world: &World| world.objects[&world.id(Kind::Secret, "kube-apiserver")]["data"]["server.crt"].clone();
    let before = certificate(&world);
    world.blueprint.exposure = Exposure::NodePort { address: "seed.example".into() };
    assert_eq!(world.settle(), Step::Done);
    assert_ne!(certificate(&world), before);
    assert_eq!(world.rolled, ["put kube-apiserver"]);
}

#[test]
fn whatever_is_deleted_comes_back_unless_that_would_hide_a_loss() {
    let running = World::running();
    for id in running.objects.keys() {
        let mut world = running.clone();
        world.objects.remove(id);
        match (id.kind, id.name.as_str()) {
            (Kind::Namespace, _) => assert_eq!(world.blocked_by(), "NamespaceLost"),
            (Kind::PersistentVolumeClaim, _) => assert_eq!(world.blocked_by(), "VolumeLost"),
            (Kind::Secret, "roots") => assert_eq!(world.blocked_by(), "KeysLost"),
            _ => assert!(world.settle() == Step::Done && world.objects.contains_key(id), "{id}"),
        }
    }
}

#[test]
fn a_changed_key_or_another_clusters_data_is_a_loss_even_without_the_status() {
    let running = World { identity: None, ..World::running() };
    for data in [json!({ "ca.key": null }), json!({ "encryption.key": "b3RoZXI=" })] {
        let mut world = running.clone();
        world.edit(Kind::Secret, "roots", json!({ "data": data }));
        assert_eq!(world.blocked_by(), "KeysLost");
    }
    assert_eq!(World { answer: Some("an empty one"), ..running }.blocked_by(), "DataLost");
}

#[test]
fn starting_afresh_takes_the_name_of_what_is_given_up_and_happens_once() {
    let mut world = World::running();
    world.remove(Kind::Secret, "roots");
    world.blueprint.abandon = Some("true".into());
    assert_eq!(world.blocked_by(), "KeysLost");
    world.blueprint.abandon = Some(CLUSTER.into());
    assert_eq!(world.settle(), Step::Forget);
    (world.identity, world.answer) = (None, Some("the next one"));
    assert_eq!(world.settle(), Step::Done);
}

#[test]
fn a_shoot_that_serves_as_a_seed_does_not_start_afresh() {
    let mut world = World { serves_as: Some("upper"), ..World::running() };
    world.blueprint.abandon = Some(CLUSTER.into());
    assert_eq!(world.blocked_by(), "ServesAsSeed");
    assert_eq!(World { objects: [].into(), ..world.clone() }.blocked_by(), "ServesAsSeed");
    world.serves_as = None;
    assert_eq!(world.settle(), Step::Forget);
}

#[test]
fn a_namespace_is_neither_used_nor_deleted_until_it_is_offered_to_this_very_shoot() {
    let mut world = World { identity: None, ..World::running() };
    world.blueprint.home.uid = "restored".into();
    for offer in [Value::Null, json!("true")] {
        world.edit(Kind::Namespace, "", json!({ "metadata": { "annotations": { Shoot::ADOPT: offer } } }));
        assert_eq!(world.blocked_by(), "NamespaceTaken");
        assert_eq!(teardown(&world.blueprint.home, &world.seen()), Step::Done);
    }
    world.edit(Kind::Namespace, "", json!({ "metadata": { "annotations": { Shoot::ADOPT: "restored" } } }));
    assert_eq!(world.settle(), Step::Done);
    assert!(world.rolled.is_empty(), "adoption restarts nothing");
}

#[test]
fn a_shoot_can_be_deleted_from_any_point_of_its_creation() {
    let mut building = World::empty();
    while let Step::Change(_, mut actions) = building.next() {
        building.take(actions.remove(0));
        let mut world = building.clone();
        assert_eq!(world.follow(|world| teardown(&world.blueprint.home, &world.seen())), Step::Done);
        assert!(world.objects.is_empty());
    }
    assert_eq!(building.next(), Step::Done);
}

#[test]
fn what_the_first_release_made_is_restarted_only_once_it_changes_or_fails() {
    let mut world = World::empty();
    let stored = include_str!("../../../../../../tests/fixtures/release-0.1.0/shoot.json").lines();
    let stored: Vec<Value> = stored.map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_kind = |kind: &str| stored.iter().filter(|object| object["kind"] == kind).cloned().collect::<Vec<_>>();
    let (shoot, seed) = (of_kind("Shoot").remove(0), of_kind("Seed").remove(0));
    let (shoot, seed) = (serde_json::from_value(shoot).unwrap(), serde_json::from_value(seed).unwrap());
    world.blueprint = Blueprint::new(&shoot, &seed, &crate::versions::tests::built_in(), Default::default()).unwrap();
    use Kind::*;
    for kind in [Namespace, Service, Secret, ConfigMap, NetworkPolicy, PersistentVolumeClaim, StatefulSet, Deployment] {
        for mut object in of_kind(&format!("{kind:?}")) {
            let generation = object["metadata"]["generation"].clone();
            object["status"] =
                json!({ "observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1 });
            world.objects.insert(world.id(kind, object["metadata"]["name"].as_str().unwrap()), object);
        }
    }
    world.now = renewal_time(&world.objects[&world.id(Secret, "etcd")]).unwrap() - DAY;
    world.edit(ConfigMap, "record", json!({ "data": { "cluster": CLUSTER } }));
    assert_eq!(world.settle(), Step::Done);
    assert!(world.rolled.is_empty(), "{:?}", world.rolled);

    world.edit(Deployment, "kube-apiserver", json!({ "status": { "readyReplicas": 0 } }));
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.rolled, ["put kube-apiserver"]);
}

#[test]
fn konnectivity_comes_before_the_api_server_uses_it_and_goes_after() {
    let mut world = World::running();
    let before: Vec<_> = world.objects.keys().cloned().collect();
    world.blueprint.konnectivity = true;
    assert_eq!(world.settle(), Step::Done);
    assert_eq!(world.rolled, ["put konnectivity-server", "put kube-apiserver"]);
    world.blueprint.konnectivity = false;
    let unless_deleting = |world: &World| match world.next() {
        Step::Change(_, actions) if matches!(actions[0], Action::Delete(_)) => Step::Done,
        step => step,
    };
    world.follow(unless_deleting);
    assert_eq!(world.rolled[2..], ["put kube-apiserver"]);
    assert_eq!(world.settle(), Step::Done);
    assert!(world.objects.keys().eq(&before));
}

#[test]
fn a_file_that_the_api_server_dies_of_gives_way_to_the_last_good_one() {
    let mut world = World::running();
    let pod_spec = |world: &World| {
        world.objects[&world.id(Kind::Deployment, "kube-apiserver")]["spec"]["template"]["spec"].clone()
    };
    let files = |world: &World| world.objects.keys().filter(|id| id.name.starts_with("audit-policy-")).count();
    let problem = |world: &World| config_problem(&world.blueprint, &world.seen()).map(|problem| problem.message);
    world.blueprint.configs.insert(Config::AuditPolicy, Ok("good".into()));
    assert_eq!((world.settle(), problem(&world)), (Step::Done, None));
    let good = pod_spec(&world);

    world.blueprint.configs.insert(Config::AuditPolicy, Ok("bad".into()));
    world.follow(|world| if pod_spec(world) == good { world.next() } else { Step::Done });
    let end = json!({ "terminated": { "exitCode": 1, "message": "Error: loading audit policy file: no rules" } });
    world.start_pod("kube-apiserver");
    let crashed = json!({ "spec": pod_spec(&world), "status": { "containerStatuses": [{ "lastState": end }] } });
    world.edit(Kind::Pod, "kube-apiserver", crashed);
    assert_eq!((world.settle(), pod_spec(&world)), (Step::Done, good.clone()));
    world.remove(Kind::Pod, "kube-apiserver");
    assert!(world.next() == Step::Done && problem(&world).unwrap().ends_with("no rules. The last good one stays"));

    world.blueprint.configs.insert(Config::AuditPolicy, Err("It is missing".into()));
    assert_eq!((world.settle(), pod_spec(&world), files(&world)), (Step::Done, good, 1));
    world.blueprint.configs.clear();
    assert_eq!((world.settle(), files(&world), problem(&world)), (Step::Done, 0, None));
}

#[test]
fn etcd_goes_up_by_one_minor_version_at_most() {
    for (tag, is_allowed) in [("3.5.32-0", true), ("3.6.5-0", true), ("3.7.0-0", false), ("3.4.16-0", false)] {
        let mut world = World::running();
        world.blueprint.release.etcd = tag.into();
        world.edit(Kind::StatefulSet, "etcd", json!({ "status": { "readyReplicas": 0 } }));
        assert_eq!(world.settle() == Step::Done, is_allowed, "{tag}");
        assert_eq!(world.rolled.is_empty(), !is_allowed);
    }
    let mut world = World::running();
    world.blueprint.asleep = true;
    for (tag, is_allowed) in [("3.6.5-0", true), ("3.7.0-0", false), ("3.5.21-0", true)] {
        world.blueprint.release.etcd = tag.into();
        assert_eq!(world.settle() == Step::Done, is_allowed, "{tag}, which does not run");
    }
}

#[test]
fn an_operation_outlasts_an_old_api_server_that_will_empty_the_endpoints() {
    let mut world = World::running();
    world.start_pod("kube-apiserver");
    world.edit(Kind::Pod, "kube-apiserver", json!({ "metadata": { "deletionTimestamp": world.now + DAY } }));
    assert!(matches!(world.next(), Step::Wait(stage) if stage.subject.contains("old API server")));
    world.now += DAY;
    assert_eq!(world.next(), Step::Done);
}
