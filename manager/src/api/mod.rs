//! The kinds that Troupe serves, and the CRDs generated from them.
//!
//! The CRDs are strict and the Rust types are lenient. A cluster may hold these kinds under OpenYurt's CRDs, which
//! check almost nothing, and a controller can only say what is wrong with an object that it was able to read.

mod condition;
mod daemon;
pub(crate) mod extended;
mod fleet_status;
pub mod keys;
mod kind;
mod overrider;
mod policy;
mod pool;
mod schema;
mod seed;
mod set;
mod shoot;
mod shoot_status;
pub mod syntax;

pub use condition::Condition;
pub use daemon::{WorkloadSummary, WorkloadTemplate, YurtAppDaemon, YurtAppDaemonSpec, YurtAppDaemonStatus};
pub(crate) use extended::{ExtendedSeed, ExtendedShoot};
pub(crate) use fleet_status::{FleetStatus, TroubledPool};
pub(crate) use kind::view_of;
pub use overrider::{Entry, ImageItem, Item, Patch, Subject, YurtAppOverrider};
pub(crate) use policy::{OnFailure, Promotion, RolloutPolicy, RolloutPolicySpec, Wave};
pub use pool::{NodePool, NodePoolSpec, NodePoolStatus};
pub use seed::{
    Exposure, ExposureType, LoadBalancerServices, Reference, Scheduling, Seed, SeedNetworks, SeedProvider,
    SeedSettings, SeedSpec, SeedStatus, SeedTaint, SeedVolume, ShootCount,
};
pub(crate) use set::{ContainerImage, SetTemplate, SetWorkload, Tweaks, WorkloadTweak, YurtAppSet, YurtAppSetSpec};
pub use shoot::{
    Hibernation, HibernationSchedule, KubeApiServer, Kubernetes, Networking, Purpose, SeedSelector, Shoot,
    ShootProvider, ShootSpec,
};
pub use shoot_status::{
    AdvertisedAddress, HibernationStatus, LastError, LastOperation, OperationState, OperationType, ShootStatus, Turn,
    TurnState,
};

/// The API group of OpenYurt's kinds.
pub const GROUP: &str = "apps.openyurt.io";

#[cfg(test)]
mod tests;
