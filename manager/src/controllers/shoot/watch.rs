//! Watches a Seed, so that a Shoot is reconciled as soon as anything of its control plane changes there.
//!
//! All the Shoots of a Seed share one watch for each kind. It selects Troupe's own objects and is metadata-only, so it
//! never receives a Secret's data.

use std::borrow::Cow;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Resource,
    core::{ApiResource, DynamicResourceScope, ObjectMeta},
};
use serde::Deserialize;
use serde_json::Value;
use troupe_actors::{EveryWrite, RequestError, Selector};

use super::{
    apply::Cluster,
    blueprint::Home,
    credentials::whole_seconds,
    manifests::{Program, Record},
    object::{Inventory, Kind, MANAGED_BY, SOURCE, annotation},
    pki::renewal_time,
};
use crate::api::{Condition, Seed};

/// The kinds to watch. Workloads come first: they show failures, and every release's RBAC roles allow watching them.
const WATCHED: [Kind; 8] = [
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::Namespace,
    Kind::ConfigMap,
    Kind::NetworkPolicy,
    Kind::PersistentVolumeClaim,
    Kind::Secret,
    Kind::Service,
];

/// Reconciles the Shoot whenever an object of its control plane changes. Stops at the first kind that cannot be
/// watched.
pub(super) async fn control_plane(seed: &Cluster<'_>, home: &Home) -> Result<(), RequestError> {
    for kind in WATCHED {
        let ours = Selector::labels(format!("{MANAGED_BY}={}", crate::NAME));
        let watch = seed.client.dynamic_api::<EveryWrite<Version>>(&kind.dynamic()).watch(&seed.cx, None, ours).await?;
        match kind {
            Kind::Namespace => _ = watch.get(&home.namespace_id().key()),
            _ => _ = watch.list_in(&home.namespace),
        }
    }
    Ok(())
}

/// Reconciles the Shoot whenever one of its Pods changes. Only operations and chores need this: otherwise the
/// workloads' status is enough.
pub(super) async fn pods(seed: &Cluster<'_>, home: &Home) -> Result<(), RequestError> {
    let pods = seed.client.dynamic_api::<EveryWrite<Version>>(&Kind::Pod.dynamic());
    pods.watch(&seed.cx, Some(&home.namespace), Program::selector()).await.map(|watch| _ = watch.list())
}

/// When the first Secret of an idle control plane is due for renewal. `None` if the watches would miss a change to any
/// of its objects.
///
/// A restored claim may lack the label that the watches select, and so may whatever the Seed's admission rewrites.
pub(super) fn next_renewal(home: &Home, seen: &Inventory) -> Option<Timestamp> {
    let members = Record::read(home, seen).members;
    let claims = members.iter().filter_map(|(_, it)| seen.get(&home.id(Kind::PersistentVolumeClaim, &it.claim)));
    let is_ours = |object: &&Value| annotation(object, SOURCE).is_some() || renewal_time(object).is_some();
    let mut ours = WATCHED.into_iter().flat_map(|kind| seen.all(kind)).filter(is_ours).chain(claims);
    let is_watched = ours.all(|object| object["metadata"]["labels"][MANAGED_BY] == crate::NAME);
    seen.all(Kind::Secret).filter_map(renewal_time).min().filter(|_| is_watched)
}

/// The Seed's conditions, updated for the result of starting its watches. `None` if they have not changed.
pub(super) fn seed_conditions(seed: &Seed, watched: &Result<(), RequestError>) -> Option<Vec<Condition>> {
    let mut conditions = seed.status.as_ref()?.conditions.clone();
    match (conditions.iter().position(|condition| condition.type_ == Seed::WATCHED), watched) {
        (Some(position), Ok(())) => _ = conditions.remove(position),
        (None, Err(error)) if error.code() == Some(403) => conditions.push(Condition {
            type_: Seed::WATCHED.into(),
            status: "False".into(),
            reason: "WatchForbidden".into(),
            message: "Troupe's credentials may not list and watch all of its objects here, so each Shoot is polled. \
                      Grant them the rules that `troupe rbac --controllers=seed,shoot` prints"
                .into(),
            last_transition_time: Some(Time(whole_seconds(Timestamp::now()))),
        }),
        _ => return None,
    }
    Some(conditions)
}

/// A view that keeps only which object this is, and at which version.
#[derive(Deserialize, PartialEq)]
#[serde(from = "Header")]
struct Version {
    metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct Header {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
}

impl From<Header> for Version {
    fn from(Header { metadata: Identity { namespace, name, uid, resource_version } }: Header) -> Self {
        Self { metadata: ObjectMeta { namespace, name, uid, resource_version, ..Default::default() } }
    }
}

impl Resource for Version {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(names: &ApiResource) -> Cow<'_, str> {
        (&names.kind).into()
    }

    fn group(names: &ApiResource) -> Cow<'_, str> {
        (&names.group).into()
    }

    fn version(names: &ApiResource) -> Cow<'_, str> {
        (&names.version).into()
    }

    fn plural(names: &ApiResource) -> Cow<'_, str> {
        (&names.plural).into()
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controllers::shoot::pki::RENEW_AFTER;

    #[test]
    fn a_shoot_rests_until_its_first_renewal_unless_an_object_of_its_own_lacks_the_label() {
        let home = Home { namespace: "home".into(), uid: "uid".into() };
        let secret =
            |name, due| home.id(Kind::Secret, name).with(json!({"metadata": {"annotations": {RENEW_AFTER: due}}}));
        let ours = [
            secret("roots", "2040-01-01T00:00:00Z"),
            secret("etcd", "2030-01-01T00:00:00Z"),
            home.id(Kind::PersistentVolumeClaim, "etcd").with(json!({})),
            home.id(Kind::Deployment, "kube-scheduler").with(json!({})).stamped(),
            home.namespace_id().with(json!({})).stamped(),
        ];
        let mut seen = Inventory::default();
        seen.saw(home.id(Kind::ConfigMap, "kube-root-ca.crt"), json!({}));
        ours.iter().for_each(|manifest| seen.saw(manifest.id.clone(), manifest.body.clone()));
        assert_eq!(next_renewal(&home, &seen), "2030-01-01T00:00:00Z".parse().ok());

        for mut manifest in ours {
            let mut seen = seen.clone();
            manifest.body["metadata"]["labels"][MANAGED_BY] = json!("Helm");
            seen.saw(manifest.id.clone(), manifest.body);
            assert_eq!(next_renewal(&home, &seen), None, "{}", manifest.id);
        }
    }
}
