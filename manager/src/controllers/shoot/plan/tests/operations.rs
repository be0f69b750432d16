//! Restores, moves, rotations, and updates that nobody asked for.

use super::*;
use crate::{
    agent::Download,
    backup::Contents,
    controllers::shoot::{
        object::SOURCE,
        pki::{Roots, files_of},
    },
};

impl World {
    fn roots(&self) -> Roots {
        Roots::read(&self.objects[&self.id(Kind::Secret, "roots")]).unwrap()
    }

    fn backed_up(&self) -> Restore {
        let contents = Contents {
            kubernetes_version: self.recorded("version").into(),
            etcd_version: self.recorded("etcd-version").into(),
            roots: self.roots().stored(),
            ..Contents::default()
        };
        let download = Download { key: [0; 32], parts: Vec::new() };
        let (id, cluster, newest_roots) = ("r1".into(), CLUSTER.into(), self.roots());
        Restore {
            id,
            cluster,
            contents,
            newest_roots,
            newest_revisions_added: 0,
            download,
            is_rollback: true,
            may_switch: true,
        }
    }

    fn file(&self, secret: &str, name: &str) -> String {
        files_of(&self.objects[&self.id(Kind::Secret, secret)]).remove(name).unwrap_or_default()
    }
}

#[test]
fn a_restore_stops_nothing_before_the_backup_has_proved_good_and_keeps_the_old_data_until_the_new_serves() {
    let mut world = World::running();
    world.restore = Some(world.backed_up().into());
    world.until(|world| !world.rolled.is_empty());
    let mut damaged = world.clone();
    damaged.edit(Kind::Pod, Slot::Step.name(), json!({ "status": { "phase": "Failed" } }));
    assert_eq!((damaged.blocked_by(), damaged.rolled.len()), (RESTORE_FAILED, 1));
    damaged.restore = None;
    assert_eq!((damaged.settle(), damaged.names(Kind::PersistentVolumeClaim)), (Step::Done, vec!["etcd"]));

    // What etcd holds is saved even with no API server, unless it is known to be another cluster's.
    (world.takes_backups, world.answer) = (true, None);
    world.start_pod("etcd");
    assert!(matches!(World { answer: Some("another"), ..world.clone() }.settle(), Step::Wait(_)));
    let Step::Backup(_, reason) = world.settle() else { panic!() };
    world.last_backup = Some(reason);
    world.remove(Kind::Pod, "etcd");
    assert!(matches!(world.settle(), Step::Wait(_)));
    assert_eq!(world.rolled[4..], ["stop etcd", "put etcd", "revoke", "put kube-apiserver"]);
    assert_eq!(world.names(Kind::PersistentVolumeClaim), ["etcd", "etcd-r1"]);
    world.answer = Some(CLUSTER);
    assert_eq!((world.settle(), world.names(Kind::PersistentVolumeClaim)), (Step::Done, vec!["etcd-r1"]));
    world.remove(Kind::ConfigMap, "record");
    world.restore = None;
    assert_eq!((world.settle(), world.names(Kind::PersistentVolumeClaim)), (Step::Done, vec!["etcd-r1"]));
}

#[test]
fn a_restore_mends_every_loss() {
    for running in [World::running(), World::replicated()] {
        for id in running.objects.keys() {
            let mut world = World { restore: Some(running.backed_up().into()), ..running.clone() };
            world.objects.retain(|other, _| other != id && id.kind != Kind::Namespace);
            assert_eq!((world.settle(), world.recorded("keys")), (Step::Done, running.recorded("keys")), "{id}");
            assert_eq!(
                world.names(Kind::PersistentVolumeClaim).len(),
                running.names(Kind::PersistentVolumeClaim).len()
            );
        }
    }
}

#[test]
fn each_restore_raises_the_revision_beyond_the_last() {
    let mut world = World::running();
    let backups = ["r1", "r2"].map(|id| Restore { id: id.into(), ..world.backed_up() });
    for (backup, bump) in backups.into_iter().zip(["--bump-revision=1000000000", "--bump-revision=2000000000"]) {
        world.restore = Some(backup.into());
        world.until(|world| !world.names(Kind::Pod).is_empty());
        assert!(world.objects[&world.id(Kind::Pod, Slot::Step.name())].to_string().contains(bump));
        assert_eq!(world.settle(), Step::Done);
    }
}

#[test]
fn a_backup_of_a_newer_kubernetes_is_refused_before_anything_is_made() {
    let mut world = World::running();
    let mut newer = world.backed_up();
    newer.contents.kubernetes_version = "1.34.3".into();
    world.restore = Some(newer.into());
    assert_eq!(world.blocked_by(), RESTORE_FAILED);
}

#[test]
fn the_last_backup_of_a_move_is_taken_with_only_etcd_running_even_if_that_was_asleep() {
    let mut asleep = World { answer: None, ..World::running() };
    asleep.blueprint.asleep = true;
    asleep.settle();
    asleep.blueprint.asleep = false;
    for mut world in [World::running(), asleep] {
        world.departure = Some("m1");
        let Step::Backup(_, reason) = world.settle() else { panic!() };
        let running = |world: &World| {
            Vec::from_iter(
                world.objects.iter().filter(|(_, it)| it["spec"]["replicas"] == 1).map(|(id, _)| id.name.clone()),
            )
        };
        assert_eq!(running(&world), ["etcd"]);
        world.last_backup = Some(reason);
        assert_eq!((world.settle(), running(&world)), (Step::Done, vec![]));
    }
}

#[test]
fn an_upgrade_of_kubernetes_or_of_etcd_begins_with_a_backup() {
    let [mut kubernetes, mut etcd] = [(); 2].map(|()| World { takes_backups: true, ..World::running() });
    kubernetes.blueprint.version = Version { minor: 34, patch: 3 };
    etcd.blueprint.release.etcd = "3.6.5-0".into();
    for mut world in [kubernetes, etcd] {
        let Step::Backup(_, reason) = world.settle() else { panic!() };
        assert!(world.rolled.is_empty());
        world.last_backup = Some(reason);
        world.until(|world| world.rolled.iter().any(|step| step != "put etcd-preflight"));
        world.last_backup = Some("Scheduled".into());
        assert_eq!(world.settle(), Step::Done);
    }
}

#[test]
fn the_quota_of_a_volume_that_its_owner_has_grown_waits_for_no_update() {
    let mut world = World { may_update: false, ..World::running() };
    (world.blueprint.grows_volumes, world.blueprint.storage_size) = (true, "20Gi".into());
    let request = json!({ "resources": { "requests": { "storage": "20Gi" } } });
    world.edit(Kind::PersistentVolumeClaim, "etcd", json!({ "spec": request }));
    assert_eq!((world.settle(), world.rolled), (Step::Done, vec!["put etcd".into()]));
}

#[test]
fn hibernation_stops_etcd_only_once_a_backup_has_ended() {
    let mut world = World { answer: None, ..World::running() };
    world.edit(Kind::Pod, Slot::Chore.name(), json!({ "status": { "phase": "Running" } }));
    world.blueprint.asleep = true;
    assert!(matches!(world.settle(), Step::Wait(_)) && !world.rolled.contains(&"stop etcd".into()));
    world.remove(Kind::Pod, Slot::Chore.name());
    assert_eq!((world.settle(), world.rolled[3].as_str()), (Step::Done, "stop etcd"));
}

#[test]
fn a_rotation_trusts_each_key_everywhere_before_it_is_used_and_a_restore_brings_no_old_one_back() {
    let mut world = World::running();
    let (backup, old) = (world.backed_up(), world.roots());
    let mut stages = Vec::new();
    for _ in 0..5 {
        world.rolled.clear();
        world.take(Action::Rotate);
        assert_eq!(world.settle(), Step::Done);
        let signs_with_old =
            world.file("kube-apiserver", "service-account.key") == old.file("service-account.key").unwrap();
        let authorities = world.file("kube-apiserver", "ca.crt").matches("BEGIN").count();
        stages.push((authorities, signs_with_old, world.rolled.len()));
    }
    assert_eq!(stages, [(2, true, 4), (2, false, 4), (2, false, 0), (2, false, 1), (1, false, 4)]);

    let new = world.roots();
    world.restore = Some(backup.into());
    assert_eq!((world.settle(), world.roots().fingerprint()), (Step::Done, new.fingerprint()));
    assert_eq!(world.roots().encryption_keys(), [new.encryption_keys(), old.encryption_keys()].concat());
}

#[test]
fn a_template_that_troupe_alters_waits_for_the_update_but_an_edit_on_the_seed_or_by_the_owner_does_not() {
    let mut world = World { may_update: false, ..World::running() };
    let of_an_earlier_release = json!({ "metadata": { "annotations": { SOURCE: "earlier" } } });
    world.edit(Kind::StatefulSet, "etcd", of_an_earlier_release);
    world.edit(Kind::Deployment, "kube-scheduler", json!({ "spec": { "revisionHistoryLimit": 9 } }));
    assert_eq!((world.settle(), &world.rolled), (Step::Done, &vec!["put kube-scheduler".into()]));
    let mut updating = World { may_update: true, ..world.clone() };
    assert_eq!((updating.settle(), updating.rolled[1].as_str()), (Step::Done, "put etcd"));

    world.blueprint.scheduler_gates.insert("Mistaken".into(), true);
    world.until(|world| world.rolled.len() == 3);
    world.blueprint.scheduler_gates.clear();
    assert_eq!((world.settle(), world.rolled[3].as_str()), (Step::Done, "put kube-scheduler"));
}

#[test]
fn renewal_waits_for_the_update_until_thirty_days_are_left() {
    let mut world = World { may_update: false, ..World::running() };
    world.now += DAY * 334;
    assert_eq!(world.next(), Step::Done);
    world.now += DAY * 2;
    assert_eq!((world.settle(), world.rolled), (Step::Done, RESTART_ALL.map(String::from).into()));
}
