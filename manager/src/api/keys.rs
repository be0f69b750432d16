//! The labels and annotations of OpenYurt's API, and Troupe's additions to them.

/// Node label: the pool that the node belongs to. Pods are pinned to a pool by it.
pub const NODE_POOL: &str = "apps.openyurt.io/nodepool";
/// Node label: the pool that a node without one asks to join.
pub const DESIRED_NODE_POOL: &str = "apps.openyurt.io/desired-nodepool";
/// Node label: `"true"` on the members of a pool with `hostNetwork`.
pub const HOST_NETWORK: &str = "nodepool.openyurt.io/hostnetwork";
/// Node annotation: the labels, annotations and taints that its pool put on the node, as JSON.
pub const PREVIOUS_ATTRIBUTES: &str = "nodepool.openyurt.io/previous-attributes";
/// Node annotation: the node's own values that its pool has overwritten, as JSON.
pub const OWN_ATTRIBUTES: &str = "troupe.dev/own-attributes";
/// NodePool label: the pool's type in lower case.
pub const POOL_TYPE: &str = "nodepool.openyurt.io/type";

/// Workload and pod label: the pool that the workload runs in.
pub const POOL_NAME: &str = "apps.openyurt.io/pool-name";
/// Workload and pod label: the name of the revision that the pods were made from.
pub const REVISION: &str = "apps.openyurt.io/controller-revision-hash";
/// Workload annotation: ties a workload to its pool.
pub const REF_NODE_POOL: &str = "apps.openyurt.io/ref-nodepool";
/// ControllerRevision label: the hash of its data.
pub const REVISION_HASH: &str = "controller.kubernetes.io/hash";
/// YurtAppDaemon and YurtAppSet annotation: how many pools may restart their pods at a time, as a number or a percentage.
pub const MAX_UNAVAILABLE_POOLS: &str = "troupe.dev/max-unavailable-pools";
/// Workload and revision label: the name of the YurtAppSet.
pub const REF_SET: &str = "apps.openyurt.io/ref-yurtappset";
/// YurtAppDaemon and YurtAppSet annotation: the name of a RolloutPolicy in the same namespace.
pub const ROLLOUT_POLICY: &str = "troupe.dev/rollout-policy";
/// YurtAppDaemon and YurtAppSet annotation: `"true"` pauses the rollout, so no further pool gets its turn. Everything
/// else is still reconciled.
pub const ROLLOUT_PAUSED: &str = "troupe.dev/rollout-paused";
/// YurtAppDaemon and YurtAppSet annotation: `WAVE@RELEASE` lets that release go on past that wave.
pub const PROMOTED: &str = "troupe.dev/promoted";
/// YurtAppDaemon and YurtAppSet annotation: `POOL,POOL@RELEASE` makes that release skip those pools.
pub const SKIPPED: &str = "troupe.dev/skipped";
/// YurtAppDaemon and YurtAppSet annotation: the token of the held deletions that may go ahead.
pub const APPROVED_DELETIONS: &str = "troupe.dev/approved-deletions";
/// The prefix of the NodePool annotations that overrides can read.
pub const VALUES: &str = "values.troupe.dev/";

/// What `kubectl rollout history` shows of a revision. It is copied from the owner.
pub(crate) const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
pub(crate) const PREFIX: &str = "troupe.dev/";
/// The annotations with that prefix which a daemon or set can have.
pub(crate) const OF_FLEETS: [&str; 7] = [
    troupe_actors::PAUSED_ANNOTATION,
    MAX_UNAVAILABLE_POOLS,
    ROLLOUT_POLICY,
    ROLLOUT_PAUSED,
    PROMOTED,
    SKIPPED,
    APPROVED_DELETIONS,
];

/// The node labels that decide membership, which a pool's `spec.labels` therefore cannot set.
pub(crate) const RESERVED_LABELS: [&str; 2] = [NODE_POOL, DESIRED_NODE_POOL];
/// The node annotations that record what a pool did, which its `spec.annotations` therefore cannot set.
pub(crate) const RESERVED_ANNOTATIONS: [&str; 2] = [PREVIOUS_ATTRIBUTES, OWN_ATTRIBUTES];
