//! Giving a user the roles that a program prints.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};
use crate::https::Https;

const GROUP: &str = "rbac.authorization.k8s.io";
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn grant(client: &Https, server: &str, user: &str, yaml: &str) -> Result<()> {
    // Any text can be a user's name, but not a role's.
    let prefix = user.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    for (index, role) in roles(yaml)?.iter().enumerate() {
        let (kind, name) = (role["kind"].as_str().unwrap_or_default(), format!("{prefix}-{index}"));
        let namespace = (kind == "Role").then(|| role["metadata"]["namespace"].as_str().unwrap_or("default"));
        let scope = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
        let apply = async |kind: &str, mut object: Value| {
            object["apiVersion"] = format!("{GROUP}/v1").into();
            object["kind"] = kind.into();
            object["metadata"] = json!({ "name": name });
            client.apply(&format!("{server}/apis/{GROUP}/v1/{scope}{}s/{name}", kind.to_lowercase()), object).await
        };
        apply(kind, json!({ "rules": role["rules"] })).await?;
        let role_ref = json!({ "apiGroup": GROUP, "kind": kind, "name": name });
        let binding = json!({ "roleRef": role_ref, "subjects": [{ "kind": "User", "name": user }] });
        apply(&format!("{kind}Binding"), binding).await?;
        if let Some(rule) = role["rules"].get(0).filter(|rule| rule["resources"].is_array()) {
            wait_until_allowed(client, server, user, namespace, rule).await?;
        }
    }
    Ok(())
}

/// A role that is to be aggregated is meant for people, and not for the program.
fn roles(yaml: &str) -> Result<Vec<Value>> {
    let mut roles: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(|error| Error::Roles(error.to_string()))?;
    roles.retain(|role| {
        let mut labels = role["metadata"]["labels"].as_object().into_iter().flatten();
        let is_aggregated = labels.any(|(label, _)| label.contains("/aggregate-to-"));
        matches!(role["kind"].as_str(), Some("Role" | "ClusterRole")) && !is_aggregated
    });
    if roles.is_empty() { Err(Error::Roles("the text has no Role or ClusterRole".into())) } else { Ok(roles) }
}

/// Polls until the rule takes effect. The authorizer learns of a new binding through a watch, so there is a delay.
async fn wait_until_allowed(
    client: &Https,
    server: &str,
    user: &str,
    namespace: Option<&str>,
    rule: &Value,
) -> Result<()> {
    let resource = rule["resources"][0].as_str().unwrap_or_default();
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let request = json!({
        "namespace": namespace, "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
        "resource": resource, "subresource": subresource, "name": rule["resourceNames"][0],
    });
    let review = json!({ "spec": { "user": user, "resourceAttributes": request } });
    let (url, began) = (format!("{server}/apis/authorization.k8s.io/v1/subjectaccessreviews"), Instant::now());
    while client.post(&url, review.clone()).await?["status"]["allowed"] != true {
        if began.elapsed() > PATIENCE {
            return Err(Error::Roles(format!("they were not in force after {PATIENCE:?}")));
        }
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_programs_own_roles_are_granted_and_none_is_an_error() {
        let others = "kind: ServiceAccount\n---\n\
            kind: ClusterRole\nmetadata: {labels: {rbac.authorization.k8s.io/aggregate-to-edit: 'true'}}\n";
        assert_eq!(roles(&format!("{others}---\nkind: Role\n")).unwrap(), [json!({ "kind": "Role" })]);
        for text in [others, ""] {
            assert_eq!(roles(text).unwrap_err().to_string(), "cannot grant roles: the text has no Role or ClusterRole");
        }
    }
}
