//! What the contenders have in common: the ConfigMap to keep in every namespace.
//!
//! They are a package of their own so that they can be optimised without the test harness.

mod views;

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, Resource, api::PostParams, core::Request};
pub use views::{Named, Published, Tenant};

/// How many namespaces are worked on at once.
pub const WORKERS: u16 = 5;

static TEMPLATE: LazyLock<ConfigMap> = LazyLock::new(|| {
    let json = std::env::var("CONFIG_MAP").expect("the benchmark sets CONFIG_MAP");
    serde_json::from_str(&json).expect("CONFIG_MAP holds one")
});

/// The ConfigMap's name. Contenders that run at once have one each.
pub fn map_name() -> &'static str {
    TEMPLATE.metadata.name.as_deref().unwrap_or_default()
}

/// The field selector that finds it.
pub fn selector() -> String {
    format!("metadata.name={}", map_name())
}

/// The ConfigMap for a namespace.
pub fn wanted(namespace: &str) -> ConfigMap {
    let mut map = TEMPLATE.clone();
    map.metadata.namespace = Some(namespace.to_owned());
    map
}

/// Whether a ConfigMap's data is as it should be.
pub fn is_right(data: &Option<BTreeMap<String, String>>) -> bool {
    *data == TEMPLATE.data
}

/// Creates the ConfigMap with kube's client, and asks for no more than its metadata in reply.
pub async fn publish(client: &Client, namespace: &str) -> kube::Result<()> {
    const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    let body = serde_json::to_vec(&wanted(namespace)).map_err(kube::Error::SerdeError)?;
    let request = Request::new(Published::url_path(&(), Some(namespace))).create(&PostParams::default(), body);
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert("accept", http::HeaderValue::from_static(METADATA_ONLY));
    client.request::<Published>(request).await.map(drop)
}
