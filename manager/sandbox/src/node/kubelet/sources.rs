//! The Secrets and ConfigMaps that a Pod refers to.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::FutureExt;
use futures::future::select_all;
use k8s_openapi::api::core::v1::{ConfigMap, EnvVar, KeyToPath, Secret, Volume};
use kube::Api;
use tokio::time::timeout;

use super::pod::PodContext;
use crate::node::reflector::Reflector;

/// After this long, a source that cannot be read is reported as an error.
const SYNC_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Secret,
    ConfigMap,
}

/// One use of a Secret or ConfigMap.
pub(super) struct SourceRef<'a> {
    kind: Kind,
    name: &'a str,
    optional: Option<bool>,
    /// Without these, every key under its own name.
    items: Option<Vec<KeyToPath>>,
}

impl<'a> SourceRef<'a> {
    /// A projected token or field is left out: no known program looks for one where it would be.
    pub(super) fn in_volume(volume: &'a Volume) -> Vec<Self> {
        let select = |kind, name, optional, items: &Option<Vec<KeyToPath>>| Self {
            kind,
            name,
            optional,
            items: items.clone().filter(|items| !items.is_empty()),
        };
        let mut all = Vec::new();
        if let Some(secret) = &volume.secret {
            let name = secret.secret_name.as_deref().unwrap_or_default();
            all.push(select(Kind::Secret, name, secret.optional, &secret.items));
        }
        if let Some(map) = &volume.config_map {
            all.push(select(Kind::ConfigMap, &map.name, map.optional, &map.items));
        }
        for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
            if let Some(secret) = &source.secret {
                all.push(select(Kind::Secret, &secret.name, secret.optional, &secret.items));
            }
            if let Some(map) = &source.config_map {
                all.push(select(Kind::ConfigMap, &map.name, map.optional, &map.items));
            }
        }
        all
    }

    pub(super) fn in_variable(variable: &'a EnvVar) -> Option<Self> {
        let from = variable.value_from.as_ref()?;
        let (kind, name, key, optional) = match (&from.secret_key_ref, &from.config_map_key_ref) {
            (Some(secret), _) => (Kind::Secret, &secret.name, &secret.key, secret.optional),
            (_, Some(map)) => (Kind::ConfigMap, &map.name, &map.key, map.optional),
            _ => return None,
        };
        let item = KeyToPath { key: key.clone(), path: key.clone(), ..KeyToPath::default() };
        Some(Self { kind, name, optional, items: Some(vec![item]) })
    }
}

/// A watch for each object, as a kubelet has, because a node may list no others.
#[derive(Clone, Default)]
pub(super) struct Sources {
    secrets: BTreeMap<String, Reflector<Secret>>,
    maps: BTreeMap<String, Reflector<ConfigMap>>,
}

impl Sources {
    pub(super) fn watch(cx: &PodContext) -> Self {
        let PodContext { node, spec, namespace, .. } = cx;
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let variables = containers.flat_map(|container| container.env.iter().flatten());
        let in_volumes = spec.volumes.iter().flatten().flat_map(SourceRef::in_volume);
        let mut sources = Self::default();
        for SourceRef { kind, name, .. } in in_volumes.chain(variables.filter_map(SourceRef::in_variable)) {
            let (client, fields) = (node.kubelet.clone(), format!("metadata.name={name}"));
            match kind {
                Kind::Secret => {
                    let start = || Reflector::start(Api::namespaced(client, namespace), &fields, &node.log);
                    sources.secrets.entry(name.into()).or_insert_with(start);
                }
                Kind::ConfigMap => {
                    let start = || Reflector::start(Api::namespaced(client, namespace), &fields, &node.log);
                    sources.maps.entry(name.into()).or_insert_with(start);
                }
            }
        }
        sources
    }

    pub(super) async fn changed(&mut self) {
        let secrets = self.secrets.values_mut().map(|reflector| reflector.changed().boxed_local());
        let maps = self.maps.values_mut().map(|reflector| reflector.changed().boxed_local());
        select_all(secrets.chain(maps).chain([pending().boxed_local()])).await;
    }

    pub(super) async fn synced(&mut self) {
        let wait = async {
            while !self.is_synced() {
                self.changed().await;
            }
        };
        let _ = timeout(SYNC_LIMIT, wait).await;
    }

    fn is_synced(&self) -> bool {
        self.secrets.values().all(Reflector::is_synced) && self.maps.values().all(Reflector::is_synced)
    }

    /// The selected contents, by path.
    pub(super) fn read(&self, source_ref: &SourceRef) -> Result<BTreeMap<String, Vec<u8>>> {
        let SourceRef { kind, name, optional, items } = source_ref;
        let required = *optional != Some(true);
        let data = match self.data(*kind, name) {
            Some(data) => data,
            None if required => bail!("{kind:?} {name:?} does not exist, or cannot be read"),
            None => BTreeMap::new(),
        };
        let Some(items) = items else { return Ok(data) };
        let mut selected = BTreeMap::new();
        for KeyToPath { key, path, .. } in items {
            match data.get(key) {
                Some(contents) => drop(selected.insert(path.clone(), contents.clone())),
                None if required => bail!("{kind:?} {name:?} has no key {key:?}"),
                None => {}
            }
        }
        Ok(selected)
    }

    fn data(&self, kind: Kind, name: &str) -> Option<BTreeMap<String, Vec<u8>>> {
        let (binary, text) = match kind {
            Kind::Secret => (self.secrets.get(name)?.list().pop()?.data.clone(), None),
            Kind::ConfigMap => {
                let map = self.maps.get(name)?.list().pop()?;
                (map.binary_data.clone(), map.data.clone())
            }
        };
        let binary = binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        let text = text.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        Some(binary.chain(text).collect())
    }
}
