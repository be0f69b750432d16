//! What a Seed's status and its host's finalizers should be.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use troupe_actors::Key;

use super::probe::{Cause, Facts, Problem};
use crate::api::{Condition, ExtendedSeed, ExtendedShoot, Seed, SeedStatus, Shoot, ShootCount};
use crate::updates::{UPDATES_HALTED, Update};

/// The Seeds that a Shoot keeps from being deleted.
///
/// A Shoot that only names a Seed counts too, unless it is being deleted, since it may be placed there at any moment.
pub(super) fn seeds_held_by(shoot: &ExtendedShoot) -> Vec<String> {
    let named = shoot.spec.seed_name.as_deref().filter(|_| shoot.metadata.deletion_timestamp.is_none());
    let mut seeds: Vec<_> = shoot.placed_on().into_iter().chain(named).map(str::to_owned).collect();
    seeds.extend(left_on(shoot).cloned());
    seeds.sort();
    seeds.dedup();
    seeds
}

/// The Seeds that a Shoot has moved away from, and still has a copy on.
fn left_on(shoot: &ExtendedShoot) -> impl Iterator<Item = &String> {
    let status = &shoot.status_extensions;
    status.left_on_seeds.iter().chain(status.move_.as_ref().map(|moving| &moving.from))
}

/// Whether the Shoot blocks the Seed's deletion. A leftover copy on a lost Seed does not, since nobody can delete it.
pub(super) fn holds(shoot: &ExtendedShoot, seed: &ExtendedSeed) -> bool {
    let name = seed.name_any();
    seeds_held_by(shoot).contains(&name) && !(seed.is_lost() && shoot.status_extensions.left_on_seeds.contains(&name))
}

/// Sets the Seed's `UpdatesHalted` condition while the update of a previously healthy Shoot has failed.
pub(super) fn note_halt<'a>(status: &mut SeedStatus, shoots: impl Iterator<Item = &'a ExtendedShoot>, now: Timestamp) {
    let has_failed = |shoot: &&ExtendedShoot| Update::of(shoot.status.as_ref()) == Some(Update::UpdateFailed);
    let failed = shoots.filter(has_failed).min_by_key(|shoot| (shoot.namespace(), shoot.name_any()));
    let old = status.conditions.iter().position(|it| it.type_ == UPDATES_HALTED).map(|at| status.conditions.remove(at));
    status.conditions.extend(failed.map(|shoot| {
        let ready = shoot.status.iter().flat_map(|it| &it.conditions).find(|it| it.type_ == Condition::READY);
        Condition {
            type_: UPDATES_HALTED.into(),
            status: "True".into(),
            reason: "ShootFailed".into(),
            message: format!(
                "the Shoot {} failed in its update, so no other Shoot starts an update: {}",
                Key::of(shoot),
                ready.map_or("", |ready| &ready.message)
            ),
            last_transition_time: old.map_or(Some(Time(now)), |old| old.last_transition_time),
        }
    }));
}

/// The Seeds that have a finalizer on a Shoot.
pub(super) fn seeds_holding(shoot: &Shoot) -> Vec<String> {
    let seed = |finalizer: &String| Some(finalizer.strip_prefix(Seed::HOST_FINALIZER_PREFIX)?.to_owned());
    shoot.finalizers().iter().filter_map(seed).collect()
}

/// The finalizers that a Shoot needs in order to be held by a Seed or not. `None` if there is nothing to change.
pub(super) fn host_finalizers(shoot: &Shoot, seed: &str, is_held: bool) -> Option<Vec<String>> {
    let ours = format!("{}{seed}", Seed::HOST_FINALIZER_PREFIX);
    let mut finalizers = shoot.finalizers().to_vec();
    match (finalizers.contains(&ours), is_held) {
        // The API server refuses a new finalizer on an object that is being deleted.
        (false, true) if shoot.metadata.deletion_timestamp.is_none() => finalizers.push(ours),
        (true, false) => finalizers.retain(|finalizer| *finalizer != ours),
        _ => return None,
    }
    Some(finalizers)
}

/// The status after a probe. It equals the present one unless there is news.
pub(super) fn status(seed: &Seed, probed: Result<Facts, Problem>, shoots: usize, now: Timestamp) -> SeedStatus {
    let mut status = seed.status.clone().unwrap_or_default();
    let (truth, reason, message) = match probed.and_then(|facts| same_cluster(seed, facts, shoots)) {
        Ok(facts) => {
            status.kubernetes_version = Some(facts.version);
            status.cluster_identity = Some(facts.identity);
            let message = match seed.metadata.deletion_timestamp {
                Some(_) => "the Seed will be deleted when no Shoot uses or names it",
                None => "the API server is ready",
            };
            ("True", "Healthy".to_owned(), message.to_owned())
        }
        Err(Problem { cause: Cause::Unreachable, message }) => {
            // Keep the first message: one outage gives many different errors, and each would cause a status write.
            let first = seed.current_health().filter(|ready| ready.status == "Unknown");
            ("Unknown", "Unreachable".to_owned(), first.map_or(message, |ready| ready.message.clone()))
        }
        Err(Problem { cause, message }) => ("False", format!("{cause:?}"), message),
    };
    let is_ready = |condition: &Condition| condition.type_ == Condition::READY;
    let unchanged = status.conditions.iter().find(|old| is_ready(old) && old.status == truth);
    let ready = Condition {
        type_: Condition::READY.into(),
        status: truth.into(),
        reason,
        message,
        last_transition_time: unchanged.map_or(Some(Time(now)), |old| old.last_transition_time.clone()),
    };
    match status.conditions.iter_mut().find(|old| is_ready(old)) {
        Some(old) => *old = ready,
        None => status.conditions.push(ready),
    }
    // The `shoot` controller maintains this condition only while the Seed has Shoots.
    status.conditions.retain(|condition| shoots > 0 || condition.type_ != Seed::WATCHED);
    status.observed_generation = seed.metadata.generation;
    status.usage = Some(ShootCount { shoots: shoots.try_into().ok() });
    status
}

/// Fails if the kubeconfig now leads to another cluster, because the control planes are still on the old one. The
/// change is accepted if the Seed has no Shoots, or is annotated to accept it.
fn same_cluster(seed: &Seed, facts: Facts, shoots: usize) -> Result<Facts, Problem> {
    let known = seed.status.as_ref().and_then(|status| status.cluster_identity.as_ref());
    let found = &facts.identity;
    let may_move = shoots == 0 || seed.annotations().get(Seed::ACCEPT_CLUSTER) == Some(found);
    let Some(known) = known.filter(|known| *known != found && !may_move) else {
        return Ok(facts);
    };
    let message = format!(
        "the Seed's Shoots are on the cluster {known}, but {found} answers. Point the Seed back, or annotate it with \
         {}={found}",
        Seed::ACCEPT_CLUSTER
    );
    Err(Problem { cause: Cause::ClusterChanged, message })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn unreachable(message: &str) -> Result<Facts, Problem> {
        Err(Problem { cause: Cause::Unreachable, message: message.into() })
    }

    #[test]
    fn an_outage_is_one_change_and_keeps_the_last_known_version() {
        let facts = Facts { version: "v1.34.3".into(), identity: "id".into() };
        let mut seed = Seed::default();
        seed.status = Some(status(&seed, Ok(facts.clone()), 2, at(1)));
        assert_eq!(Some(status(&seed, Ok(facts), 2, at(2))), seed.status);

        let outage = status(&seed, unreachable("refused"), 2, at(3));
        assert_eq!(outage.conditions[0].status, "Unknown");
        assert_eq!(outage.conditions[0].last_transition_time, Some(Time(at(3))));
        assert_eq!(outage.kubernetes_version.as_deref(), Some("v1.34.3"));
        seed.status = Some(outage);
        assert_eq!(Some(status(&seed, unreachable("timed out"), 2, at(4))), seed.status);
    }

    #[test]
    fn a_seed_with_shoots_moves_only_to_the_cluster_that_its_administrator_names() {
        let after = |found: &str, shoots, accepted: &str| {
            let metadata = json!({"annotations": {Seed::ACCEPT_CLUSTER: accepted}});
            let seed = from_value(json!({"metadata": metadata, "status": {"clusterIdentity": "old"}})).unwrap();
            let status = status(&seed, Ok(Facts { version: String::new(), identity: found.into() }), shoots, at(1));
            let ready = &status.conditions[0];
            format!("{} {} {}", ready.status, ready.reason, status.cluster_identity.unwrap())
        };
        assert_eq!(after("new", 1, "true"), "False ClusterChanged old");
        assert_eq!(after("old", 1, "new"), "True Healthy old");
        assert_eq!(after("new", 1, "new"), "True Healthy new");
        assert_eq!(after("new", 0, ""), "True Healthy new");
    }

    #[test]
    fn a_deleted_shoot_that_names_the_seed_which_it_serves_as_does_not_hold_it() {
        let mut shoot: ExtendedShoot = from_value(json!({"spec": {"seedName": "a"}})).unwrap();
        assert_eq!(seeds_held_by(&shoot), ["a"]);
        shoot.base.metadata.deletion_timestamp = Some(Time(at(1)));
        assert!(seeds_held_by(&shoot).is_empty());
        assert_eq!(host_finalizers(&shoot, "a", true), None);
    }

    #[test]
    fn a_seed_removes_no_finalizer_but_its_own() {
        let finalizers = ["example.com/x", "seed.troupe.dev/a", "seed.troupe.dev/ab"];
        let shoot: Shoot = from_value(json!({"metadata": {"finalizers": finalizers}})).unwrap();
        assert_eq!(seeds_holding(&shoot), ["a", "ab"]);
        assert_eq!(host_finalizers(&shoot, "a", false).unwrap(), ["example.com/x", "seed.troupe.dev/ab"]);
        assert_eq!(host_finalizers(&shoot, "a", true), None);
    }
}
