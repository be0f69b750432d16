//! Access to any resource, under RBAC rules that the controller declares explicitly.

use std::sync::Arc;

use http::Uri;
use kube::{
    Resource,
    core::{ApiResource, DynamicObject},
};

use super::Api;
use crate::{
    client::RequestError,
    controller::Context,
    core::{DynamicKind, Kind, Rule, View},
};

/// Gives kube's client, and an [`Api`] for any kind. From [`Setup::client`](crate::Setup::client).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RawClient {
    rules: Arc<[Rule]>,
    field_manager: Arc<str>,
}

impl RawClient {
    pub(crate) fn new(rules: &[Rule], field_manager: &str) -> Self {
        Self { rules: rules.into(), field_manager: field_manager.into() }
    }

    /// Returns kube's client for the context's cluster. Its requests are fenced.
    ///
    /// The runtime does not track writes made with this client, so it treats their watch events as someone else's
    /// changes.
    pub fn get(&self, cx: &Context) -> kube::Client {
        cx.connection.raw(None)
    }

    /// A client for one particular API server of the same cluster, with the same credentials and
    /// trust. It refuses a URL that is not `https`.
    pub fn at(&self, cx: &Context, server: &Uri) -> kube::Client {
        cx.connection.raw(Some(server))
    }

    /// Returns an API that reads, writes and watches the kind of the view `K`.
    pub fn api<K: View + Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::new(Kind::of::<K>(), &self.field_manager, self.rules.clone())
    }

    /// Like [`api`](Self::api), for a kind that has no Rust type. The view is `DynamicObject`, or another dynamic one.
    pub fn dynamic_api<K: View + Resource<DynamicType = ApiResource>>(&self, kind: &DynamicKind) -> Api<K> {
        Api::new(Kind::named::<K>(kind.resource(), kind.is_namespaced()), &self.field_manager, self.rules.clone())
    }

    /// Asks the context's cluster for the plural and scope of a kind. `None` if it does not serve the kind.
    pub async fn discover(
        &self,
        cx: &Context,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<DynamicKind>, RequestError> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let unknown = DynamicKind::namespaced(group, version, kind, &kind.to_lowercase());
        let names = Kind::named::<DynamicObject>(unknown.resource(), true);
        let api = cx.api(&names);
        let checked = |kind: DynamicKind| kind.check().map(|()| kind).map_err(|why| api.failure("discover", "", why));
        checked(unknown)?;
        let mut resources = api.discover().await?.into_iter().flat_map(|list| list.resources);
        let found = resources.find(|resource| resource.kind == kind && !resource.name.contains('/')).map(|resource| {
            let scoped = if resource.namespaced { DynamicKind::namespaced } else { DynamicKind::cluster_scoped };
            scoped(group, version, kind, &resource.name)
        });
        found.map(checked).transpose()
    }
}
