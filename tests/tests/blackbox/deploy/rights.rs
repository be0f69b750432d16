//! Roles reduced to single rights, so that two sets can be compared however they are grouped.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{documents, items, text};
use crate::cli::stdout;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// The ServiceAccount, in this namespace or else in all.
    Account(Option<String>),
    /// Whoever has this role of Kubernetes' own.
    Aggregate(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub holder: Holder,
    pub group: String,
    pub resource: String,
    pub name: Option<String>,
    pub verb: String,
}

pub type Rights = BTreeSet<Right>;

/// What `troupe rbac` grants to `troupe` in `troupe-system`.
pub fn of_binary(flags: &[&str]) -> Rights {
    let printed = stdout(&[&["rbac", "--service-account=troupe-system:troupe"], flags].concat());
    granted(&documents(&printed), "troupe-system", "troupe")
}

/// Panics at a role that reaches neither this account nor people.
pub fn granted(objects: &[Value], namespace: &str, account: &str) -> Rights {
    let subjects = json!([{ "kind": "ServiceAccount", "namespace": namespace, "name": account }]);
    let mut rights = Rights::new();
    for role in objects.iter().filter(|object| object["kind"] == "Role" || object["kind"] == "ClusterRole") {
        let metadata = &role["metadata"];
        let binds = |binding: &Value| {
            (&binding["roleRef"]["kind"], &binding["roleRef"]["name"]) == (&role["kind"], &metadata["name"])
                && binding["metadata"]["namespace"] == metadata["namespace"]
                && binding["subjects"] == subjects
        };
        let joins =
            |into: &&str| metadata["labels"][format!("rbac.authorization.k8s.io/aggregate-to-{into}")] == "true";
        let holder = match ["view", "edit"].into_iter().find(joins) {
            Some(into) => Holder::Aggregate(into),
            None if objects.iter().any(binds) => Holder::Account(metadata["namespace"].as_str().map(String::from)),
            None => panic!("nothing binds {role}"),
        };
        for rule in items(&role["rules"]) {
            let [group, resource, name] = ["apiGroups", "resources", "resourceNames"].map(|field| {
                assert!(rule[field][1].is_null(), "{rule}");
                rule[field][0].as_str().map(String::from)
            });
            let (group, resource) = (group.unwrap(), resource.unwrap());
            let on = Right { holder: holder.clone(), group, resource, name, verb: String::new() };
            rights.extend(items(&rule["verbs"]).map(|verb| Right { verb: text(verb).into(), ..on.clone() }));
        }
    }
    rights
}
