//! Backups of Shoots in an S3 bucket, for the `seed` and `shoot` controllers and the agent.
//!
//! | Object, below `troupe/` | Holds | Written by |
//! |---|---|---|
//! | `data/<cluster>/<backup>/<part>` | etcd's snapshot, under a key of that backup alone | The agent |
//! | `manifests/<cluster>/<backup>` | A [`Contents`], with that key. It is written last, so it marks a whole backup | The agent, which cannot read it |
//! | `owners/<cluster>` | An [`Owner`] | The manager |
//!
//! `<cluster>` is the Shoot's `status.clusterIdentity`.

mod bucket;
pub(crate) mod cipher;

use std::collections::BTreeMap;

use k8s_openapi::jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::bucket::{Bucket, BucketError};

/// Stands for the newest backup.
pub(crate) const LATEST: &str = "latest";
const NAME_FORMAT: &str = "%Y%m%d-%H%M%S";

/// A backup is named after its start, in UTC, so names sort by age.
pub(crate) fn name_at(time: Timestamp) -> String {
    time.strftime(NAME_FORMAT).to_string()
}

pub(crate) fn time_of(name: &str) -> Option<Timestamp> {
    let time = TimeZone::UTC.to_timestamp(DateTime::strptime(NAME_FORMAT, name).ok()?).ok()?;
    (name_at(time) == name).then_some(time)
}

/// A backup's manifest: everything needed to rebuild a cluster, except etcd's data. Not `Debug`, because it holds keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Contents {
    /// The UID of the Shoot's namespace in the management cluster.
    #[serde(rename = "namespaceUID")]
    pub namespace_uid: String,
    pub spec: Value,
    pub kubernetes_version: String,
    pub etcd_version: String,
    /// The total by which earlier restores had raised etcd's revision.
    pub revisions_added: u64,
    /// The files of the Secret `roots`.
    pub roots: BTreeMap<String, String>,
    pub renew_roots_after: Timestamp,
    pub data_key: cipher::Key,
}

/// Identifies the one live copy of a cluster. Only that copy may add and prune backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Owner {
    /// The Shoot's UID, which stays the same when the Shoot moves to another Seed.
    pub shoot: String,
    /// The UID of its namespace on the Seed, which stays the same when a new Shoot adopts that namespace.
    pub control_plane: String,
    /// When the backups are to be deleted. Set once the live copy is gone.
    pub expires: Option<Timestamp>,
}

impl Owner {
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.shoot == other.shoot || !self.control_plane.is_empty() && self.control_plane == other.control_plane
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_time_and_nothing_else() {
        let time = "2027-01-02T03:04:05Z".parse().unwrap();
        assert_eq!((name_at(time).as_str(), time_of("20270102-030405")), ("20270102-030405", Some(time)));
        for name in ["latest", "20270102-030405/..", "20270102-3405", "", "20271302-030405"] {
            assert_eq!(time_of(name), None, "{name}");
        }
    }
}
