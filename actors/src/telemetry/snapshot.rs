//! A manager's state at one moment, as `/status.json` serves it and `troupe status` reads it.
//!
//! Times are milliseconds since 1970 on the manager's clock: compare them with `now`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Snapshot {
    pub(crate) program: String,
    pub(crate) version: String,
    pub(crate) now: i64,
    pub(crate) started: i64,
    /// Absent when election is off.
    pub(crate) election: Option<Election>,
    /// A trace's page, with `{id}` in place of its id.
    pub(crate) trace_url: Option<String>,
    pub(crate) informers: Vec<Informer>,
    pub(crate) controllers: Vec<Controller>,
    /// Absent if the program serves none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) webhooks: Option<Webhooks>,
    /// The first of the keys that match the search, failing ones before the others.
    pub(crate) keys: Vec<KeyState>,
    pub(crate) keys_matching: usize,
    pub(crate) keys_total: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Election {
    /// As `namespace/name`.
    pub(crate) lease: String,
    pub(crate) identity: String,
    pub(crate) leading: bool,
    /// Who holds the Lease. Absent if nobody does, or if it cannot be reached.
    pub(crate) holder: Option<String>,
    /// Why the Lease cannot be read or written, and since when.
    pub(crate) error: Option<Incident>,
    /// When this replica began to lead, or to stand by.
    pub(crate) since: i64,
    pub(crate) actor: Actor,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Actor {
    pub(crate) name: String,
    /// False between a crash and the restart.
    pub(crate) running: bool,
    pub(crate) degraded: bool,
    pub(crate) restarts: u64,
    /// For a controller, this may also be a reconcile's panic, which restarts no actor.
    pub(crate) last_panic: Option<Incident>,
    /// The last panic that did restart it.
    pub(crate) last_crash: Option<Incident>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub(crate) at: i64,
    pub(crate) message: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Webhooks {
    pub(crate) server: Actor,
    pub(crate) certificates: Actor,
    /// Absent until there is a certificate.
    pub(crate) certificate_expires: Option<i64>,
    /// Why the API server may be unable to call them, and since when.
    pub(crate) error: Option<Incident>,
    pub(crate) hooks: Vec<Webhook>,
}

/// The calls that this replica got.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Webhook {
    pub(crate) name: String,
    pub(crate) in_flight: u64,
    pub(crate) calls: u64,
    pub(crate) denials: u64,
    pub(crate) failures: u64,
    pub(crate) last_failure: Option<Incident>,
}

/// All caches of one resource on one cluster.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Informer {
    /// As `plural.group`.
    pub(crate) resource: String,
    /// The name that a controller gave the cluster. Absent for the home cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<String>,
    pub(crate) state: InformerState,
    pub(crate) objects: u64,
    pub(crate) unreadable: u64,
    /// Changes broadcast since the start.
    pub(crate) events: u64,
    pub(crate) relists: u64,
    pub(crate) last_error: Option<Incident>,
    /// One for each watched namespace.
    pub(crate) actors: Vec<Actor>,
}

/// `pods`, or `pods on seed/eu-1`.
pub(crate) fn qualified(resource: &str, cluster: Option<&str>) -> String {
    cluster.map_or_else(|| resource.to_owned(), |cluster| format!("{resource} on {cluster}"))
}

/// How far a cache can be trusted, the best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum InformerState {
    Synced,
    /// The server does not serve the kind.
    Absent,
    /// Not listed yet, or the last list failed.
    #[default]
    Unsynced,
}

impl InformerState {
    /// Whether a controller can work from the cache, given whether it can do without the kind.
    pub(crate) fn is_usable(self, optional: bool) -> bool {
        self == Self::Synced || (self == Self::Absent && optional)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Controller {
    pub(crate) name: String,
    /// The kind that it reconciles.
    pub(crate) kind: String,
    pub(crate) actor: Actor,
    pub(crate) state: ControllerState,
    /// The resource whose cache it waits for.
    pub(crate) waiting_for: Option<String>,
    /// The resources whose changes wake it, each [`qualified`] by its cluster.
    pub(crate) woken_by: Vec<String>,
    /// The resources that it only reads.
    pub(crate) reads: Vec<String>,
    pub(crate) workers: usize,
    /// Reconciles under way. Those that are at another cluster hold no worker, so it may exceed `workers`.
    pub(crate) running: usize,
    /// Keys that wait for a worker or for a busy cluster: fresh changes, and the backlog behind them.
    pub(crate) fresh: usize,
    pub(crate) backlog: usize,
    /// Keys that wait for a retry or a delay.
    pub(crate) delayed: usize,
    pub(crate) reconciles: u64,
    pub(crate) errors: u64,
    pub(crate) overflows: u64,
    pub(crate) last_reconcile_panic: Option<Incident>,
    /// One sample every five seconds for the last ten minutes, the oldest first.
    pub(crate) history: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ControllerState {
    Working,
    /// A cache is not synced.
    Waiting,
    Standby,
}

/// One interval, which ends `at`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sample {
    pub(crate) at: i64,
    /// The most keys that were ready at once.
    pub(crate) depth: usize,
    pub(crate) reconciles: u64,
    pub(crate) errors: u64,
    /// The longest that a key waited for a worker.
    pub(crate) wait_ms: f64,
    /// The longest that a reconcile took.
    pub(crate) work_ms: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KeyState {
    pub(crate) controller: String,
    /// As `namespace/name`, or the name alone.
    pub(crate) key: String,
    pub(crate) state: Trouble,
    /// One of the key's writes keeps being undone. `state` is then `Failing`, for readers that do not know this field.
    #[serde(default)]
    pub(crate) contested: bool,
    pub(crate) error: Option<String>,
    pub(crate) waiting_for: Option<String>,
    /// Failed runs in a row.
    pub(crate) attempts: u64,
    /// When it came into this state.
    pub(crate) since: i64,
    /// Absent if only a change brings another run.
    pub(crate) next_run: Option<i64>,
    /// Of its last run, if that was sampled.
    pub(crate) trace_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Trouble {
    /// It is retried with backoff.
    Failing,
    /// It failed, and waits for a change.
    Terminal,
    /// It succeeded, and said what it waits for.
    Waiting,
    Paused,
}
