//! Seeds and Shoots with all of their fields.
//!
//! [`Seed`] and [`Shoot`] are public, exhaustive structs, so adding a field would be a breaking change. Newer fields
//! live in the types here.

mod operations;
mod seed;
mod shoot;

use std::ops::Deref;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::operations::{
    LastBackup, MovePhase, MoveStatus, OPERATION, ORIGINAL_IS_GONE, RESTORE, RestoreState, RestoreStatus,
    RotationPhase, SEED_IS_LOST, ShootStatusExtensions,
};
pub(crate) use self::seed::{ControlPlanePods, ResourceBounds, SeedBackup, SeedExtensions};
pub(crate) use self::shoot::{Access, Amounts, FailureDomain, ProxyMode, Requirements, ShootExtensions, TimeWindow};
use super::kind::view_of;
use super::schema::garden;
use super::{Seed, Shoot};

/// The group of the bootstrap tokens with which nodes may join a Shoot. `kubeadm token create` uses it too.
pub(crate) const JOINING_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";

/// A [`Shoot`], plus the spec and status fields that the public struct lacks.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct ExtendedShoot {
    pub(crate) base: Shoot,
    pub(crate) extensions: ShootExtensions,
    pub(crate) status_extensions: ShootStatusExtensions,
}

view_of!(ExtendedShoot, Shoot, base.metadata);

impl ExtendedShoot {
    /// The name of the Secret with the kubeconfig for an entry of `spec.access`, or with `None` for the administrator.
    pub(crate) fn kubeconfig_secret(&self, entry: Option<&str>) -> String {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        entry.map_or_else(|| format!("{name}.kubeconfig"), |entry| format!("{name}.kubeconfig-{entry}"))
    }

    pub(crate) fn identity(&self) -> Option<&str> {
        self.status.as_ref()?.cluster_identity.as_deref()
    }

    /// Refuses a hibernated Shoot, whose present data cannot be backed up first. A hibernated Shoot that reports an
    /// error is allowed: after a loss it has no data to save, and could not wake.
    pub(crate) fn check_restorable(&self) -> Result<(), &'static str> {
        if self.status.as_ref().is_some_and(|status| status.hibernated && status.last_errors.is_empty()) {
            return Err("the Shoot is hibernated. Wake it first, so that its present data can be backed up");
        }
        Ok(())
    }

    /// The Shoot CRD that accepts these minor versions, given oldest first, each with its default patch.
    pub(crate) fn crd(releases: &[(u32, u32)]) -> CustomResourceDefinition {
        let mut crd = json!(Shoot::crd());
        garden::offer(releases, &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        serde_json::from_value(crd).expect("only numbers differ from the usual definition, which is tested")
    }
}

impl TryFrom<Value> for ExtendedShoot {
    type Error = String;

    fn try_from(object: Value) -> Result<Self, String> {
        Ok(Self {
            base: decode(&object)?,
            extensions: decode(&object["spec"])?,
            status_extensions: decode(&object["status"])?,
        })
    }
}

impl Deref for ExtendedShoot {
    type Target = Shoot;

    fn deref(&self) -> &Shoot {
        &self.base
    }
}

/// A [`Seed`], plus the spec fields that the public struct lacks.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct ExtendedSeed {
    pub(crate) base: Seed,
    pub(crate) extensions: SeedExtensions,
}

view_of!(ExtendedSeed, Seed, base.metadata);

impl ExtendedSeed {
    pub(crate) fn allows_domain(&self, domain: &str) -> bool {
        let is_below = |suffix: &String| domain.strip_suffix(suffix).is_some_and(|rest| rest.ends_with('.'));
        self.extensions.dns.allowed_suffixes.iter().any(is_below)
    }

    /// Whether the Seed is not ready, and its administrator has confirmed that its control planes are gone.
    pub(crate) fn is_lost(&self) -> bool {
        let identity = self.identity().filter(|_| self.current_health().is_some() && !self.is_ready());
        identity.is_some() && identity == self.annotations().get(SEED_IS_LOST).map(String::as_str)
    }

    pub(crate) fn identity(&self) -> Option<&str> {
        self.status.as_ref()?.cluster_identity.as_deref()
    }
}

impl TryFrom<Value> for ExtendedSeed {
    type Error = String;

    fn try_from(object: Value) -> Result<Self, String> {
        Ok(Self { base: decode(&object)?, extensions: decode(&object["spec"])? })
    }
}

impl Deref for ExtendedSeed {
    type Target = Seed;

    fn deref(&self) -> &Seed {
        &self.base
    }
}

fn decode<T: DeserializeOwned + Default>(part: &Value) -> Result<T, String> {
    let decoded: Result<Option<T>, _> = serde_path_to_error::deserialize(part);
    decoded.map(Option::unwrap_or_default).map_err(|error| error.to_string())
}
