//! The kinds that Troupe serves, and the CRDs generated from them.
//!
//! The CRDs are strict and the Rust types are lenient. A cluster may hold these kinds under OpenYurt's CRDs, which
//! check almost nothing, and a controller can only say what is wrong with an object that it was able to read.

mod condition;
mod daemon;
pub mod keys;
mod kind;
mod overrider;
mod pool;
mod schema;
mod seed;
mod shoot;
mod shoot_status;
pub mod syntax;

pub use condition::Condition;
pub use daemon::{WorkloadSummary, WorkloadTemplate, YurtAppDaemon, YurtAppDaemonSpec, YurtAppDaemonStatus};
pub use overrider::{Entry, ImageItem, Item, Patch, Subject, YurtAppOverrider};
pub use pool::{NodePool, NodePoolSpec, NodePoolStatus};
pub use seed::{
    Exposure, ExposureType, LoadBalancerServices, Reference, Scheduling, Seed, SeedNetworks, SeedProvider,
    SeedSettings, SeedSpec, SeedStatus, SeedTaint, SeedVolume, ShootCount,
};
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
