//! Applying the manifests that a program prints.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::https::Https;

pub(crate) async fn apply(client: &Https, server: &str, yaml: &str) -> Result<()> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(|error| Error::Manifests(error.to_string()))?;
    if objects.is_empty() {
        return Err(Error::Manifests("the text has no object".into()));
    }
    for object in objects {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let [Some(api_version), Some(kind), Some(name)] = ["/apiVersion", "/kind", "/metadata/name"].map(text) else {
            return Err(Error::Manifests("an object lacks its apiVersion, kind or name".into()));
        };
        let group = format!("{server}/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let served = client.get(&group).await?;
        let resources =
            served["resources"].as_array().into_iter().flatten().filter(|resource| resource["kind"] == kind);
        let (plural, namespaced) = resources
            .filter_map(|resource| Some((resource["name"].as_str()?, resource["namespaced"] == true)))
            .find(|(plural, _)| !plural.contains('/'))
            .ok_or_else(|| Error::Manifests(format!("{api_version} has no kind {kind}")))?;
        let scope = namespaced.then(|| format!("namespaces/{}/", text("/metadata/namespace").unwrap_or("default")));
        let url = format!("{group}/{}{plural}/{name}", scope.unwrap_or_default());
        client.apply(&url, object).await?;
    }
    Ok(())
}
