use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Metadata;
use crate::api::keys;
use crate::api::view_of;
use crate::fleet::Flavor;
use crate::fleet::digest::Digest;
use crate::fleet::render::last_applied::{Digests, LastApplied, State};
use crate::fleet::template::{Kind, defaults};
use crate::fleet::{json, openyurt};

/// A cached Deployment or StatefulSet. If it is unrelated to any fleet, only the metadata is filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub metadata: ObjectMeta,
    pub kind: Kind,
    pub pool: Option<String>,
    /// `None` until Troupe has written the workload.
    pub last_applied: Option<LastAppliedView>,
    pub health: Health,
    /// Why its controller cannot create pods, such as a quota.
    pub replica_failure: Option<Box<str>>,
    /// Whether its pods are OpenYurt's own controller, for each [`Flavor`].
    runs_openyurt: [bool; 2],
    /// A digest of everything that a write to the workload depends on. Status changes do not affect it.
    pub fingerprint: Digest,
}

/// A cached workload of either kind.
#[derive(Clone)]
pub struct SharedWorkload(Arc<dyn AsRef<Workload>>);

impl<K: AsRef<Workload> + 'static> From<Arc<K>> for SharedWorkload {
    fn from(workload: Arc<K>) -> Self {
        Self(workload)
    }
}

impl Deref for SharedWorkload {
    type Target = Workload;

    fn deref(&self) -> &Workload {
        (*self.0).as_ref()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastAppliedView {
    pub state: State,
    pub is_overridden: bool,
    /// The digest of the pods' revision label.
    pub pod_revision: Digest,
    /// What the workload looks like now.
    pub digests: Digests,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health {
    /// Whether the counts describe the present spec.
    pub observed: bool,
    pub wanted: i32,
    pub replicas: i32,
    pub updated: i32,
    pub ready: i32,
    pub available: i32,
    pub available_condition: Option<bool>,
    /// Whether its own controller says that the last rollout came to an end, whatever has happened since.
    pub is_complete: bool,
    /// Whether its controller reports `ProgressDeadlineExceeded`.
    pub is_past_deadline: bool,
}

impl Health {
    /// Whether there are only new pods, and enough of them.
    pub fn is_updated(&self) -> bool {
        self.observed && self.updated >= self.wanted && self.replicas <= self.updated
    }

    /// Whether all wanted replicas are available. The `Available` condition is too weak: it tolerates `maxUnavailable`.
    pub fn is_available(&self) -> bool {
        self.available >= self.wanted
    }

    /// Whether the new pods are all available, or once were.
    pub fn has_rolled_out(&self) -> bool {
        self.is_updated() && (self.is_available() || self.is_complete)
    }

    pub fn is_down(&self) -> bool {
        self.wanted > 0 && self.available == 0
    }
}

#[derive(Deserialize)]
struct Decoded {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    replicas: i32,
    updated_replicas: i32,
    ready_replicas: i32,
    available_replicas: i32,
    current_revision: Option<String>,
    update_revision: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl Status {
    fn health(&self, kind: Kind, generation: Option<i64>, spec: &Value) -> Health {
        let wanted = i32::deserialize(&spec["replicas"]).unwrap_or(1);
        let condition = self.conditions.iter().find(|c| c.r#type == "Available");
        Health {
            observed: self.observed_generation >= generation,
            wanted,
            replicas: self.replicas,
            updated: self.updated_replicas,
            ready: self.ready_replicas,
            available: self.available_replicas,
            available_condition: match kind {
                Kind::Deployment => condition.map(|condition| condition.status == "True"),
                // A StatefulSet has no conditions.
                Kind::StatefulSet => Some(self.available_replicas >= wanted),
            },
            is_past_deadline: self.conditions.iter().any(|c| c.reason == "ProgressDeadlineExceeded"),
            is_complete: match kind {
                Kind::Deployment => self.conditions.iter().any(|c| c.reason == "NewReplicaSetAvailable"),
                Kind::StatefulSet => self.current_revision.is_some() && self.current_revision == self.update_revision,
            },
        }
    }
}

impl Workload {
    /// The view of a whole object.
    pub fn of(kind: Kind, object: &Value) -> serde_json::Result<SharedWorkload> {
        let json = object.to_string();
        Ok(match kind {
            Kind::Deployment => Arc::new(serde_json::from_str::<Deployments>(&json)?).into(),
            Kind::StatefulSet => Arc::new(serde_json::from_str::<StatefulSets>(&json)?).into(),
        })
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Whether this workload runs OpenYurt's controller. Anyone can create a lookalike, so only one namespace counts.
    pub fn runs_openyurt_in(&self, namespace: &str, flavor: Flavor) -> bool {
        self.runs_openyurt[flavor as usize] && self.metadata.namespace.as_deref() == Some(namespace)
    }

    fn new(kind: Kind, decoded: Decoded) -> Self {
        let mut metadata = decoded.metadata;
        let spec = || decoded.spec.as_deref().map(super::parse).unwrap_or_default();
        let status = decoded.status.unwrap_or_default();
        let is_named_for_openyurt = metadata.name.as_deref().is_some_and(openyurt::is_its_name);
        let mut view = Self {
            metadata: ObjectMeta::default(),
            kind,
            pool: metadata.annotations[keys::REF_NODE_POOL].as_str().map(String::from),
            last_applied: None,
            health: Health::default(),
            replica_failure: None,
            runs_openyurt: Flavor::ALL.map(|it| is_named_for_openyurt && openyurt::runs(it, &spec(), status.replicas)),
            fingerprint: Digest::default(),
        };
        let mut owners = metadata.owner_references.iter().flatten();
        let is_owned = owners.any(|owner| Flavor::ALL.iter().any(|flavor| owner.kind == flavor.kind()));
        if is_owned || view.pool.is_some() {
            let mut workload = Value::Object(Map::from_iter([("spec".into(), spec())]));
            defaults::of_workload(kind, &mut workload);
            view.health = status.health(kind, metadata.generation, &workload["spec"]);
            let failure = status.conditions.iter().find(|it| it.r#type == "ReplicaFailure" && it.status == "True");
            view.replica_failure =
                failure.filter(|_| view.health.observed).map(|it| json::clip(&it.message, 400).into());
            let pinned = workload["spec"]["selector"]["matchLabels"][keys::POOL_NAME].as_str().map(String::from);
            json::set(&mut workload, &["metadata"], "labels", metadata.labels.clone());
            json::set(&mut workload, &["metadata"], "annotations", metadata.annotations.take());
            view.last_applied = LastApplied::read(&workload).map(|last_applied| LastAppliedView {
                digests: last_applied.keys.digests(&workload),
                is_overridden: !last_applied.overrides.changes.is_empty(),
                pod_revision: Digest::of(&last_applied.pod_revision),
                state: last_applied.state,
            });
            let identity = (&metadata.uid, &metadata.owner_references, metadata.deletion_timestamp.is_some());
            view.fingerprint = match &view.last_applied {
                Some(it) => Digest::of(&(identity, &it.state, it.digests)),
                None => Digest::of(&(identity, &workload["metadata"]["labels"], &workload["spec"])),
            };
            // The annotation can be edited but the selector is immutable, so trust the selector once Troupe has written
            // it.
            view.pool = match view.last_applied {
                Some(_) => pinned.or(view.pool),
                None => view.pool.or(pinned),
            };
        }
        view.metadata = metadata.slim(view.pool.is_some());
        view
    }
}

/// Each kind needs a type of its own to be watched.
macro_rules! workloads {
    ($view:ident, $kind:ident) => {
        #[derive(Debug, PartialEq, Deserialize)]
        #[serde(from = "Decoded")]
        pub struct $view {
            workload: Workload,
        }

        view_of!($view, $kind, workload.metadata);

        impl From<Decoded> for $view {
            fn from(decoded: Decoded) -> Self {
                let workload = Workload::new(Kind::$kind, decoded);
                Self { workload }
            }
        }

        impl AsRef<Workload> for $view {
            fn as_ref(&self) -> &Workload {
                &self.workload
            }
        }
    };
}
workloads!(Deployments, Deployment);
workloads!(StatefulSets, StatefulSet);
