//! The `rbac` command: the roles that follow from what the controllers declare.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches};
use k8s_openapi::{
    api::rbac::v1::PolicyRule, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde_json::{Value, json};

use crate::{
    core::{Kind, Rule, rbac},
    election::LeaseLock,
    manager::{ControllerSet, metrics_rules},
};

const GROUP: &str = "rbac.authorization.k8s.io";
const SERVICE_ACCOUNT: &str = "service-account";

/// Kubernetes' own roles for people, and what each may do with a namespaced kind. `edit` includes
/// `view`, and `admin` includes `edit`.
const AGGREGATES: [(&str, &[&str]); 2] =
    [("view", &["get", "list", "watch"]), ("edit", &["create", "update", "patch", "delete", "deletecollection"])];

#[derive(Clone)]
pub(super) struct Account {
    pub(super) namespace: String,
    pub(super) name: String,
}

struct Role<'a> {
    kind: &'static str,
    name: String,
    namespace: Option<&'a str>,
    rules: Vec<PolicyRule>,
}

pub(super) fn argument() -> Arg {
    Arg::new(SERVICE_ACCOUNT)
        .long(SERVICE_ACCOUNT)
        .value_name("NAMESPACE:NAME")
        .value_parser(Account::parse)
        .help("Also print the bindings that give this ServiceAccount the roles")
}

pub(super) fn account(args: &ArgMatches) -> Option<&Account> {
    args.get_one(SERVICE_ACCOUNT)
}

/// The program's own roles, each followed by its binding, and then those for people.
pub(super) fn objects(set: &ControllerSet, account: Option<&Account>) -> Vec<Value> {
    let crds: Vec<CustomResourceDefinition> = set.crds().into_values().map(Into::into).collect();
    let mut objects = Vec::new();
    for role in for_controllers(set, &crds).into_iter().chain(for_election(set, account)).chain(for_webhooks(set)) {
        objects.push(role.object());
        objects.extend(account.map(|account| role.binding(account)));
    }
    objects.extend(for_people(&set.inputs.owner.program, &crds));
    objects
}

fn for_controllers<'a>(set: &'a ControllerSet, crds: &[CustomResourceDefinition]) -> Vec<Role<'a>> {
    let options = &set.inputs.options;
    let installed = crds.iter().filter(|_| options.install_crds).filter_map(|crd| crd.metadata.name.as_deref());
    let mut cluster_wide: Vec<_> =
        installed.flat_map(|name| Rule::to_keep(&Kind::of::<CustomResourceDefinition>(), name)).collect();
    cluster_wide.extend(metrics_rules(options));

    let mut places = BTreeMap::<Option<&str>, Vec<&Rule>>::new();
    for rule in set.members.iter().flat_map(|(_, declared)| &declared.rules) {
        match rule.namespaces(&options.namespaces) {
            Some(namespaces) => {
                namespaces.into_iter().for_each(|name| places.entry(Some(name)).or_default().push(rule))
            }
            None => places.entry(None).or_default().push(rule),
        }
    }
    cluster_wide.iter().for_each(|rule| places.entry(None).or_default().push(rule));
    let role = |(namespace, rules): (Option<&'a str>, Vec<&Rule>)| Role {
        kind: if namespace.is_some() { "Role" } else { "ClusterRole" },
        name: set.inputs.owner.program.clone(),
        namespace,
        rules: rbac::merge(rules),
    };
    places.into_iter().map(role).collect()
}

/// The leader election Role. Without a namespace flag, the Lease is in the Pod's namespace, which is the
/// ServiceAccount's.
fn for_election<'a>(set: &'a ControllerSet, account: Option<&'a Account>) -> Option<Role<'a>> {
    set.inputs.options.election.as_ref().map(|election| Role {
        kind: "Role",
        name: format!("{}-leader-election", set.inputs.owner.program),
        namespace: election.namespace.as_deref().or(account.map(|account| &*account.namespace)),
        rules: rbac::merge(&LeaseLock::rules(&election.name)),
    })
}

fn for_webhooks(set: &ControllerSet) -> Vec<Role<'_>> {
    let Some(webhooks) = &set.webhooks else { return Vec::new() };
    let places = [("Role", Some(webhooks.options.namespace.as_str())), ("ClusterRole", None)];
    let role = |(rules, (kind, namespace))| Role {
        kind,
        name: webhooks.options.name(),
        namespace,
        rules: rbac::merge(&rules),
    };
    webhooks.rules().into_iter().flatten().zip(places).map(role).collect()
}

fn for_people(program: &str, crds: &[CustomResourceDefinition]) -> Vec<Value> {
    let namespaced = || crds.iter().map(|crd| &crd.spec).filter(|spec| spec.scope == "Namespaced");
    let aggregate = |(into, verbs): (&str, &[&str])| {
        let rules: Vec<_> =
            namespaced().map(|spec| Rule::cluster_wide(&spec.group, &spec.names.plural, verbs)).collect();
        let name = format!("{program}-{into}");
        let mut role = Role { kind: "ClusterRole", name, namespace: None, rules: rbac::merge(&rules) }.object();
        role["metadata"]["labels"] = json!({ format!("{GROUP}/aggregate-to-{into}"): "true" });
        (!rules.is_empty()).then_some(role)
    };
    AGGREGATES.into_iter().filter_map(aggregate).collect()
}

impl Account {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let is_name = |part: &str| !part.is_empty() && part.chars().all(allowed);
        let parts = text.split_once(':').filter(|(namespace, name)| is_name(namespace) && is_name(name));
        let (namespace, name) = parts.ok_or("write a namespace, a colon and a name, in lower case")?;
        Ok(Self { namespace: namespace.into(), name: name.into() })
    }
}

impl Role<'_> {
    fn object(&self) -> Value {
        let mut role = self.header(self.kind);
        role["rules"] = json!(self.rules);
        role
    }

    fn binding(&self, Account { namespace, name }: &Account) -> Value {
        let mut binding = self.header(&format!("{}Binding", self.kind));
        binding["roleRef"] = json!({ "apiGroup": GROUP, "kind": self.kind, "name": self.name });
        binding["subjects"] = json!([{ "kind": "ServiceAccount", "namespace": namespace, "name": name }]);
        binding
    }

    fn header(&self, kind: &str) -> Value {
        let mut header =
            json!({ "apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": { "name": self.name } });
        if let Some(namespace) = self.namespace {
            header["metadata"]["namespace"] = namespace.into();
        }
        header
    }
}
