//! Telling the API server's 404 from a proxy's, and from that of a wrong path prefix.
//!
//! For a kind that it does not serve, the server says the same few words as any web server. Believing them from anybody
//! else would empty a cache, so discovery has to agree.

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::ACCEPT};
use kube::core::Status;
use serde_json::Value;
use tower::BoxError;

use super::{Download, Transport};

/// Fails unless this 404 is the API server's own word.
pub(super) async fn confirm(
    transport: &Transport,
    method: &Method,
    path: &str,
    response: &mut Response<Download>,
) -> Result<(), BoxError> {
    let Some(Target { root, group_version, resource }) = Target::of(path) else { return Ok(()) };
    let body = response.body_mut().peek().await?;
    let status = serde_json::from_slice::<Status>(&body).ok().filter(|status| status.code == 404);
    if status.as_ref().and_then(|status| status.details.as_ref()).is_some_and(|details| !details.name.is_empty()) {
        return Ok(());
    }
    let (mut code, mut found) = discover(transport, &format!("/{root}/{group_version}")).await?;
    if code == StatusCode::NOT_FOUND {
        (code, found) = discover(transport, &format!("/{root}")).await?;
    }
    let is_served = match found["kind"].as_str() {
        Some("APIResourceList") => items(&found["resources"]).any(|served| served["name"] == resource),
        Some("APIVersions") => items(&found["versions"]).any(|served| served == group_version),
        Some("APIGroupList") => items(&found["groups"])
            .flat_map(|group| items(&group["versions"]))
            .any(|served| served["groupVersion"] == group_version),
        // A user may be denied discovery. That leaves the server's mark on the 404.
        _ if code == StatusCode::FORBIDDEN && response.headers().contains_key("audit-id") => false,
        _ => {
            let advice = "check the server's URL, and any proxy on the way";
            return Err(format!("404 Not Found, but not from an API server: /{root} has no discovery; {advice}").into());
        }
    };
    // An admission webhook may refuse a write with any code.
    if is_served && (status.is_none() || method.is_safe()) {
        // Discovery was asked after the request, so the kind may have appeared in between.
        let advice = "unless its CRD is brand new, check any proxy on the way";
        return Err(format!("404 Not Found, although the API server serves this kind; {advice}").into());
    }
    Ok(())
}

async fn discover(transport: &Transport, path: &str) -> Result<(StatusCode, Value), BoxError> {
    let mut request = Request::get(path).header(ACCEPT, "application/json").body(Bytes::new())?;
    let mut response = transport.send_repeatedly(&mut request).await?;
    let body = response.body_mut().peek().await?;
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[derive(Debug, PartialEq)]
struct Target<'a> {
    root: &'a str,
    group_version: &'a str,
    /// Empty for the group version's own discovery document.
    resource: &'a str,
}

impl<'a> Target<'a> {
    /// `None` for a path that is not the API's, or that leads through it to a Pod, Service or node.
    fn of(path: &'a str) -> Option<Self> {
        let (root, rest) = path.strip_prefix('/')?.split_once('/')?;
        let depth = [("api", 1), ("apis", 2)].into_iter().find(|(name, _)| *name == root)?.1;
        let segments: Vec<_> = rest.split('/').collect();
        let (version, beneath) = segments.split_at_checked(depth)?;
        let resource = match beneath {
            ["namespaces", _, _, _, "proxy", ..] | ["nodes", _, "proxy", ..] => return None,
            ["namespaces", _, "status" | "finalize"] => "namespaces",
            ["namespaces", _, resource, ..] | [resource, ..] => resource,
            [] => "",
        };
        Some(Self { root, group_version: &rest[..version.join("/").len()], resource })
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_path_tells_its_group_version_and_resource() {
        for (path, root, group_version, resource) in [
            ("/api/v1/namespaces/shop", "api", "v1", "namespaces"),
            ("/api/v1/namespaces/shop/status", "api", "v1", "namespaces"),
            ("/api/v1/namespaces/shop/pods/proxy", "api", "v1", "pods"),
            ("/apis/apps/v1/namespaces/shop/deployments/web/status", "apis", "apps/v1", "deployments"),
            ("/apis/apps/v1", "apis", "apps/v1", ""),
        ] {
            assert_eq!(Target::of(path), Some(Target { root, group_version, resource }));
        }
        for path in ["/readyz", "/apis/apps", "/openapi/v3", "/api/v1/namespaces/shop/services/web/proxy/page"] {
            assert_eq!(Target::of(path), None);
        }
    }
}
