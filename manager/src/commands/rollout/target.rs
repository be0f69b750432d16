//! The daemon or set that a command line names, and the objects of its fleet.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, Patch};
use serde_json::Value;

use crate::api::{GROUP, keys};
use crate::commands::cluster::{Cluster, code_of};
use crate::commands::world::{Kind, Owned};
use crate::fleet::{Flavor, Objects, Offline};

pub(super) struct Target<'a> {
    cluster: &'a Cluster,
    flavor: Flavor,
    namespace: &'a str,
    name: String,
}

/// What the fleet was made of at one time.
pub(super) struct Snapshot {
    flavor: Flavor,
    pub owner: Value,
    pools: Vec<Value>,
    overriders: Vec<Value>,
    policy: Result<Vec<Value>, String>,
    owned: Owned,
}

impl<'a> Target<'a> {
    /// `argument` is `KIND/NAME`, or a name that only one of the kinds has.
    pub async fn find(cluster: &'a Cluster, namespace: &'a str, argument: &str) -> Result<Self> {
        let with = |flavor, name: &str| Self { cluster, flavor, namespace, name: name.into() };
        if let Some((kind, name)) = argument.split_once('/') {
            let word = kind.split('.').next().unwrap_or_default().to_lowercase();
            let is_it = |it: &Flavor| {
                word == it.pick("yad", "yas") || word.strip_suffix('s').unwrap_or(&word) == it.controller()
            };
            let flavor = Flavor::ALL.into_iter().find(is_it);
            return Ok(with(
                flavor.with_context(|| format!("{kind:?} is neither yurtappdaemon (yad) nor yurtappset (yas)"))?,
                name,
            ));
        }
        let (daemon, set) = (with(Flavor::Daemon, argument), with(Flavor::Set, argument));
        match (daemon.get().await, set.get().await) {
            (Ok(Some(_)), Ok(Some(_))) => {
                bail!("a daemon and a set have that name; say yad/{argument} or yas/{argument}")
            }
            (Ok(Some(_)), _) => Ok(daemon),
            (_, Ok(Some(_))) => Ok(set),
            (Err(error), _) => Err(error),
            _ => bail!("there is no YurtAppDaemon or YurtAppSet {argument:?} in the namespace {namespace}"),
        }
    }

    async fn get(&self) -> Result<Option<Value>> {
        self.cluster.get(&Kind::of(self.flavor).resource(), Some(self.namespace), &self.name).await
    }

    pub async fn owner(&self) -> Result<Value> {
        let (kind, Self { name, namespace, .. }) = (self.flavor.kind(), self);
        self.get()
            .await?
            .ok_or_else(|| NotFound(format!("there is no {kind} {name:?} in the namespace {namespace}")).into())
    }

    pub async fn read(&self) -> Result<Snapshot> {
        let pools = Kind::NodePool.resource();
        let (snapshot, pools) = futures::try_join!(self.read_without_pools(), self.cluster.list(&pools, None, ""))?;
        Ok(Snapshot { pools, ..snapshot })
    }

    /// Reads everything but the cluster-scoped NodePools, so that namespace permissions are enough.
    pub async fn read_without_pools(&self) -> Result<Snapshot> {
        let (owner, namespace) = (self.owner().await?, Some(self.namespace));
        let list = async |kind: Kind| self.cluster.list(&kind.resource(), namespace, "").await;
        let overriders = if self.flavor == Flavor::Daemon { list(Kind::YurtAppOverrider).await? } else { Vec::new() };
        let policy = match owner["metadata"]["annotations"].get(keys::ROLLOUT_POLICY) {
            None => Ok(Vec::new()),
            Some(_) => match list(Kind::RolloutPolicy).await {
                Err(error) if code_of(&error) == Some(403) => Err(format!("may not be read ({})", error.root_cause())),
                listed => Ok(listed?),
            },
        };
        let owned = self.cluster.owned_in(self.namespace).await?;
        Ok(Snapshot { flavor: self.flavor, owner, pools: Vec::new(), overriders, policy, owned })
    }

    pub async fn pods(&self, selector: &str) -> Result<Vec<Value>> {
        self.cluster.list(&ApiResource::erase::<Pod>(&()), Some(self.namespace), selector).await
    }

    pub async fn patch(&self, patch: &Patch<Value>) -> Result<()> {
        self.cluster.patch(&Kind::of(self.flavor).resource(), self.namespace, &self.name, patch).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NotFound(String);

/// As kubectl prints it.
impl std::fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{GROUP}/{}", self.flavor.controller(), self.name)
    }
}

impl Snapshot {
    pub fn fleet(&self) -> Result<Offline<'_>> {
        let Self { pools, overriders, .. } = self;
        let policies = self.policy.as_deref().map_err(String::as_str);
        let objects = self.owned.with(Objects { pools, overriders, policies, ..Objects::default() });
        Offline::new(self.flavor, &self.owner, &objects).map_err(anyhow::Error::msg)
    }
}
