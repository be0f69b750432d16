//! The *platform*: the settings that a Shoot gets from its Seed and from Troupe, and that its owner cannot change.
//!
//! The record on the Seed stores the platform that the Shoot runs on. So a new platform reaches each Shoot only when
//! [`maintenance`](super::maintenance) allows it. Until then, the owner's changes are applied on the old platform.

use serde::{Deserialize, Serialize};

use super::blueprint::{Blueprint, Exposure, Version};
use crate::{api::extended::ControlPlanePods, versions::Release};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Platform {
    /// The `kubernetes.version` that `release` was offered for.
    version: String,
    release: Release,
    exposure: Exposure,
    image_repository: String,
    uses_pull_secret: bool,
    pods: ControlPlanePods,
}

impl Platform {
    pub(super) fn of(blueprint: &Blueprint) -> Self {
        Self {
            version: blueprint.asked_version.clone(),
            release: blueprint.release.clone(),
            exposure: blueprint.exposure.clone(),
            image_repository: blueprint.image_repository.clone(),
            uses_pull_secret: blueprint.uses_pull_secret,
            pods: ControlPlanePods { resources: Default::default(), ..blueprint.pod_settings.clone() },
        }
    }

    /// The blueprint with this platform's settings. If the owner has changed the version, the current release for that
    /// version is used.
    pub(super) fn under(self, blueprint: &Blueprint) -> Blueprint {
        let release = if self.version == blueprint.asked_version { self.release } else { blueprint.release.clone() };
        Blueprint {
            version: Version { minor: release.minor, patch: release.patch },
            release,
            exposure: self.exposure,
            image_repository: self.image_repository,
            uses_pull_secret: self.uses_pull_secret,
            pull_secret: blueprint.pull_secret.clone().filter(|_| self.uses_pull_secret),
            pod_settings: ControlPlanePods { resources: blueprint.pod_settings.resources.clone(), ..self.pods },
            ..blueprint.clone()
        }
    }
}
