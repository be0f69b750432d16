//! The *record*: a ConfigMap that says which keys, cluster and volumes belong in a control plane's namespace. It is on
//! the Seed, so it survives the loss of the management cluster. Every step that changes etcd's members or data is
//! committed by one write to it.

use serde_json::json;

use super::{Addresses, Mounted, Program};
use crate::controllers::shoot::{
    blueprint::Home,
    configs::Config,
    members::{Member, Members, Role},
    object::{Inventory, Kind, Manifest, items},
    platform::Platform,
};

pub(crate) const RECORD: &str = "record";
/// The etcd version of Troupe 0.1.0, whose records do not store one.
const FIRST_RELEASES_ETCD: &str = "3.5.21-0";

#[derive(Clone, Default)]
pub(crate) struct Record {
    /// The fingerprint of the root keys.
    pub(crate) keys: Option<String>,
    /// The cluster's identity, once its API server has answered.
    pub(crate) cluster: Option<String>,
    /// The newest Kubernetes that has written to etcd.
    pub(crate) version: Option<String>,
    /// The tag of the newest etcd that has run on the data.
    pub(crate) etcd_version: Option<String>,
    pub(crate) members: Members,
    /// The last of the owner's files that an API server has run with.
    pub(crate) configs: Mounted,
    pub(in crate::controllers::shoot) platform: Option<Platform>,
    /// The digest of the owner's settings when the control plane last matched them completely.
    pub(crate) asked: Option<String>,
    /// The ID of the restore that the data came from.
    pub(crate) restore: Option<String>,
    /// The total by which restores have raised etcd's revision.
    pub(crate) revisions_added: u64,
    /// Whether the data may still have credentials that were revoked after its backup.
    pub(crate) must_revoke: bool,
}

impl Record {
    pub(in crate::controllers::shoot) fn read(home: &Home, seed: &Inventory) -> Self {
        let data = seed.get(&home.id(Kind::ConfigMap, RECORD)).map(|record| &record["data"]);
        let entry = |key: &str| data?[key].as_str().filter(|value| !value.is_empty()).map(String::from);
        let members = entry("members").and_then(|text| serde_json::from_str(&text).ok());
        Self {
            keys: entry("keys"),
            cluster: entry("cluster"),
            version: entry("version"),
            etcd_version: entry("etcd-version").or_else(|| entry("version").and(Some(FIRST_RELEASES_ETCD.into()))),
            members: members.or_else(|| mounted_claim(home, seed).map(Members::lone)).unwrap_or_default(),
            configs: Config::ALL.into_iter().filter_map(|config| Some((config, entry(config.name())?))).collect(),
            platform: entry("platform").and_then(|text| serde_json::from_str(&text).ok()),
            asked: entry("asked"),
            restore: entry("restore"),
            revisions_added: entry("revisions-added").and_then(|text| text.parse().ok()).unwrap_or_default(),
            must_revoke: entry("must-revoke").is_some(),
        }
    }

    pub(in crate::controllers::shoot) fn manifest(&self, home: &Home, addresses: &Addresses) -> Manifest {
        let mut data = json!({
            "keys": self.keys.as_deref().unwrap_or_default(),
            "cluster": self.cluster.as_deref().unwrap_or_default(),
            "version": self.version.as_deref().unwrap_or_default(),
            // etcd reads this at each start. As an existing member it refuses an empty volume.
            "etcd-state": if self.cluster.is_some() { "existing" } else { "new" },
            "etcd-url": addresses.etcd.url(),
            "etcd-version": self.etcd_version.as_deref().unwrap_or_default(),
            "members": json!(self.members).to_string(),
        });
        let optional = [
            ("platform", self.platform.as_ref().map(|platform| json!(platform).to_string())),
            ("asked", self.asked.clone()),
            ("restore", self.restore.clone()),
            ("revisions-added", (self.revisions_added > 0).then(|| self.revisions_added.to_string())),
            ("must-revoke", self.must_revoke.then(|| "true".into())),
        ];
        optional.into_iter().filter(|(_, value)| value.is_some()).for_each(|(key, value)| data[key] = json!(value));
        self.configs.iter().for_each(|(config, source)| data[config.name()] = json!(source));
        for &member in addresses.members.keys() {
            data[initial_cluster_key(member)] = json!(self.initial_cluster(member, addresses));
        }
        home.id(Kind::ConfigMap, RECORD).with(json!({ "data": data })).stamped()
    }

    /// A member's `--initial-cluster`. Only a learner's lists the other members, so that a voter whose volume was
    /// emptied fails to start instead of voting without its log.
    fn initial_cluster(&self, member: Member, addresses: &Addresses) -> String {
        let others = if self.members.role(member) == Some(Role::Learner) { self.members.voters() } else { Vec::new() };
        let entries = others.into_iter().chain([member]).map(|it| format!("{}={}", it.name(), addresses.peer_url(it)));
        Vec::from_iter(entries).join(",")
    }
}

pub(super) fn initial_cluster_key(member: Member) -> String {
    format!("{}-initial-cluster", member.name())
}

/// The claim that etcd's StatefulSet mounts, as a fallback if the record was deleted.
fn mounted_claim<'a>(home: &Home, seed: &'a Inventory) -> Option<&'a str> {
    let volumes = items(&seed.get(&Program::ETCD.id(home))?["spec"]["template"]["spec"]["volumes"]);
    volumes.iter().find_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}
