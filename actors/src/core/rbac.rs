//! The RBAC rules that a controller declares.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::core::Kind;

/// An RBAC rule: permission to use some verbs on one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    group: String,
    resource: String,
    /// The one object that it is limited to.
    name: Option<String>,
    verbs: Vec<String>,
    reach: Reach,
}

/// Where a right is needed when the program has `--namespaces`.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Reach {
    Cluster,
    WatchedNamespaces,
    Namespace(&'static str),
    /// In this namespace alone, also without `--namespaces`.
    Only(String),
    OtherClusters,
}

impl Rule {
    /// A rule for the whole cluster, even with `--namespaces`.
    ///
    /// `group` is empty for the core API. `resource` is a plural, or `plural/subresource`.
    pub fn cluster_wide(group: &str, resource: &str, verbs: &[&str]) -> Self {
        let verbs = verbs.iter().map(|&verb| verb.into()).collect();
        Self { group: group.into(), resource: resource.into(), name: None, verbs, reach: Reach::Cluster }
    }

    /// A rule for the namespaces that the program watches. With `--namespaces` it goes into Roles.
    pub fn namespaced(group: &str, resource: &str, verbs: &[&str]) -> Self {
        Self { reach: Reach::WatchedNamespaces, ..Self::cluster_wide(group, resource, verbs) }
    }

    /// A rule that is needed only on [other clusters](crate::Context::cluster). It goes into none of the program's
    /// roles.
    pub fn on_other_clusters(group: &str, resource: &str, verbs: &[&str]) -> Self {
        Self { reach: Reach::OtherClusters, ..Self::cluster_wide(group, resource, verbs) }
    }

    /// Limits the rule to the object with this name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(crate) fn allows(&self, verb: &str, kind: &Kind, at_home: bool) -> bool {
        let covers = |declared: &str, wanted: &str| declared == "*" || declared == wanted;
        covers(&self.group, &kind.group)
            && covers(&self.resource, &kind.plural)
            && self.verbs.iter().any(|declared| covers(declared, verb))
            && !(at_home && self.reach == Reach::OtherClusters)
    }

    pub(crate) fn on(kind: &Kind, verbs: &[&str]) -> Self {
        let rule = if kind.namespaced { Self::namespaced } else { Self::cluster_wide };
        rule(&kind.group, &kind.plural, verbs)
    }

    pub(crate) fn on_subresource(kind: &Kind, subresource: &str, verbs: &[&str]) -> Self {
        Self { resource: format!("{}/{subresource}", kind.plural), ..Self::on(kind, verbs) }
    }

    /// The rights to create an object and to keep it up to date. RBAC cannot limit a create by name.
    pub(crate) fn to_keep(kind: &Kind, name: &str) -> [Self; 2] {
        [Self::on(kind, &["create"]), Self::on(kind, &["get", "list", "watch", "update"]).named(name)]
    }

    pub(crate) fn within(self, namespace: &'static str) -> Self {
        Self { reach: Reach::Namespace(namespace), ..self }
    }

    pub(crate) fn only_in(self, namespace: &str) -> Self {
        Self { reach: Reach::Only(namespace.into()), ..self }
    }

    /// Whether it concerns this kind, or a subresource of it, on the home cluster.
    pub(crate) fn is_on(&self, kind: &Kind) -> bool {
        let plural = self.resource.split('/').next();
        self.group == kind.group && plural == Some(&kind.plural) && self.reach != Reach::OtherClusters
    }

    /// The namespaces in which Roles suffice, or `None` if it takes a ClusterRole. No `watched` means all.
    pub(crate) fn namespaces<'a>(&'a self, watched: &'a [String]) -> Option<Vec<&'a str>> {
        match &self.reach {
            Reach::Only(namespace) => Some(vec![namespace]),
            Reach::OtherClusters => Some(Vec::new()),
            _ if watched.is_empty() => None,
            Reach::Cluster => None,
            Reach::WatchedNamespaces => Some(watched.iter().map(String::as_str).collect()),
            Reach::Namespace(namespace) => Some(vec![namespace]),
        }
    }
}

/// One policy rule for each resource and name, in a stable order.
pub(crate) fn merge<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> Vec<PolicyRule> {
    let mut merged = BTreeMap::<_, BTreeSet<_>>::new();
    for Rule { group, resource, name, verbs, .. } in rules {
        merged.entry((group, resource, name)).or_default().extend(verbs);
    }
    merged
        .into_iter()
        .map(|((group, resource, name), verbs)| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(vec![resource.clone()]),
            resource_names: name.clone().map(|name| vec![name]),
            verbs: verbs.into_iter().cloned().collect(),
            non_resource_urls: None,
        })
        .collect()
}
