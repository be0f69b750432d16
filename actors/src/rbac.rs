//! The rights that a controller declares.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::kind::Kind;

/// Leave to use some verbs on one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    group: String,
    resource: String,
    verbs: Vec<String>,
}

impl Rule {
    /// `group` is empty for the core API. `resource` is a plural, or `plural/subresource`.
    pub fn new(group: &str, resource: &str, verbs: &[&str]) -> Self {
        Self { group: group.into(), resource: resource.into(), verbs: verbs.iter().map(|&verb| verb.into()).collect() }
    }

    pub(crate) fn on(kind: &Kind, verbs: &[&str]) -> Self {
        Self::new(&kind.group, &kind.plural, verbs)
    }

    pub(crate) fn on_subresource(kind: &Kind, subresource: &str, verbs: &[&str]) -> Self {
        Self::new(&kind.group, &format!("{}/{subresource}", kind.plural), verbs)
    }
}

/// One policy rule for each resource, in a stable order.
pub(crate) fn merge<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> Vec<PolicyRule> {
    let mut merged = BTreeMap::<_, BTreeSet<_>>::new();
    for Rule { group, resource, verbs } in rules {
        merged.entry((group, resource)).or_default().extend(verbs);
    }
    merged
        .into_iter()
        .map(|((group, resource), verbs)| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(vec![resource.clone()]),
            verbs: verbs.into_iter().cloned().collect(),
            ..PolicyRule::default()
        })
        .collect()
}
