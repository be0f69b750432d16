//! The kubeconfigs that are published beside a Shoot, and their identities within it.
//!
//! Each holds a service account's token. Unlike a certificate, that can be revoked: it dies with its account.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Action, Problem, Stage, keep};
use crate::{
    api::{ExtendedShoot, Shoot, extended::Access},
    controllers::shoot::{
        blueprint::Home,
        credentials::{is_due, kubeconfig, whole_seconds},
        manifests::Address,
        object::{Id, Inventory, Kind, Manifest, SOURCE, annotation, digest, is_deleting, items},
        pki::RENEW_AFTER,
        rbac::{self, SYSTEM},
    },
};

/// The component that the objects of `spec.access` are part of.
const ACCESS: &str = "access";

/// The built-in roles that have no rules until the controller manager has aggregated them.
const AGGREGATED_ROLES: [&str; 3] = ["view", "edit", "admin"];
/// A role that is older than this and incomplete was changed by the tenant, so nothing waits for it.
const LONGEST_AGGREGATION: Duration = Duration::from_secs(5 * 60);

/// The administrator's, or that of an entry of `spec.access`.
#[derive(Clone, Copy)]
pub(crate) struct Login<'a> {
    shoot: &'a ExtendedShoot,
    entry: Option<&'a Access>,
}

/// What a kubeconfig leads to.
#[derive(Clone, Copy)]
pub(crate) struct Server<'a> {
    pub(crate) address: &'a Address,
    pub(crate) ca: &'a str,
    /// Whether a rotation has made every API server sign tokens with a new key.
    pub(crate) has_new_keys: bool,
}

/// What a kubeconfig's Secret needs.
#[derive(Debug, PartialEq)]
pub(crate) enum Publication {
    Current,
    Due,
    Blocked(Problem),
}

impl<'a> Login<'a> {
    /// How long a token lasts. It is replaced at half of that.
    pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(8 * 60 * 60);

    /// The administrator's comes first.
    pub(crate) fn all(shoot: &'a ExtendedShoot) -> impl Iterator<Item = Self> {
        [None].into_iter().chain(shoot.extensions.access.iter().map(Some)).map(move |entry| Self { shoot, entry })
    }

    /// Whether a Secret is one that was made for this Shoot.
    pub(crate) fn is_ours(shoot: &Shoot, secret: &Value) -> bool {
        let mut owners = items(&secret["metadata"]["ownerReferences"]).iter();
        owners.any(|owner| owner["uid"].as_str() == shoot.meta().uid.as_deref())
    }

    pub(crate) fn account(self) -> Id {
        let name = self.entry.map_or("troupe-admin".into(), |entry| format!("troupe-access-{}", entry.name));
        Kind::ServiceAccount.named(SYSTEM, &name)
    }

    pub(crate) fn secret(self) -> Id {
        let name = self.shoot.kubeconfig_secret(self.entry.map(|entry| entry.name.as_str()));
        Kind::Secret.named(&self.shoot.namespace().unwrap_or_default(), &name)
    }

    /// What the other methods need to have been read from the Shoot.
    pub(crate) fn ids(self) -> Vec<Id> {
        let bindings = self.bindings().into_iter().map(|binding| binding.id);
        bindings.chain(self.namespaces()).chain(self.role()).chain([self.account()]).collect()
    }

    /// Keeps the account and its rights. The administrator's is replaced to revoke its tokens.
    pub(crate) fn identity(self, seen: &Inventory) -> Vec<Action> {
        let mut actions = Vec::new();
        let revocation =
            self.shoot.annotations().get(Shoot::REVOKE_KUBECONFIG).filter(|_| self.entry.is_none()).map(digest);
        let account = seen.get(&self.account());
        let is_revoked = account
            .zip(revocation.as_deref())
            .is_some_and(|(account, revocation)| annotation(account, SOURCE) != Some(revocation));
        if is_revoked {
            actions.push(Action::Delete(self.account()));
        }
        if self.entry.is_some() {
            actions.extend(keep(seen, self.account().with(json!({})).part_of(ACCESS)));
        } else if is_revoked || account.is_none() {
            let fields = json!({ "metadata": { "annotations": { SOURCE: revocation.unwrap_or_default() } } });
            actions.push(Action::Put(self.account().with(fields)));
        }
        actions.extend(self.namespaces().filter(|id| seen.get(id).is_none()).map(|id| Action::Put(id.with(json!({})))));
        // A namespace that is being deleted takes nothing new.
        let is_open =
            |binding: &Manifest| !seen.get(&Kind::Namespace.named("", &binding.id.namespace)).is_some_and(is_deleting);
        actions.extend(self.bindings().into_iter().filter(is_open).flat_map(|binding| keep(seen, binding)));
        actions
    }

    /// A role may be installed later, so this is no error.
    pub(crate) fn missing_role(self, seen: &Inventory) -> Option<String> {
        let (entry, role) = self.entry.zip(self.role().filter(|role| seen.get(role).is_none()))?;
        Some(format!("{} has no rights, since the Shoot has no {role}", entry.name))
    }

    /// In a new cluster, the kubeconfig of a built-in role is refused everything until that role has its rules.
    pub(crate) fn awaited_role(self, seen: &Inventory, now: Timestamp) -> Option<Stage> {
        let id = self.role().filter(|role| AGGREGATED_ROLES.contains(&role.name.as_str()))?;
        let role = seen.get(&id)?;
        let created: Timestamp = role["metadata"]["creationTimestamp"].as_str()?.parse().ok()?;
        // The rules of `view` arrive last, by way of `edit`. They alone cover namespaces.
        let is_complete =
            items(&role["rules"]).iter().any(|rule| items(&rule["resources"]).contains(&json!("namespaces")));
        (!is_complete && now < created + LONGEST_AGGREGATION)
            .then(|| Stage::new(95, format!("kube-controller-manager to fill in the {id}")))
    }

    /// `secret` has metadata only. What a tenant may have put in its data is never read.
    pub(crate) fn publication(
        self,
        server: Server,
        seen: &Inventory,
        secret: Option<&Value>,
        now: Timestamp,
    ) -> Publication {
        let blocked = |reason, message: String| Publication::Blocked(Problem::new(reason, message));
        if seen.get(&self.account()).is_none_or(is_deleting) {
            return blocked("RevocationHeld", format!("A finalizer holds the {} in the Shoot", self.account()));
        }
        let Some(secret) = secret else {
            return Publication::Due;
        };
        if !Self::is_ours(self.shoot, secret) {
            let id = self.secret();
            return blocked("SecretTaken", format!("The {id} is not this Shoot's. Delete it to get a kubeconfig"));
        }
        // Whoever edits a field becomes its manager, so an edit parts the data from our annotation.
        let is_unedited = items(&secret["metadata"]["managedFields"]).iter().any(|manager| {
            let fields = &manager["fieldsV1"];
            fields["f:data"]["f:kubeconfig"].is_object()
                && fields["f:metadata"]["f:annotations"][format!("f:{RENEW_AFTER}")].is_object()
        });
        let is_same = annotation(secret, SOURCE) == Some(&self.source(server, seen));
        if is_unedited && is_same && !is_due(secret, now) { Publication::Current } else { Publication::Due }
    }

    pub(crate) fn kubeconfig(self, server: Server, seen: &Inventory, token: &str, now: Timestamp) -> Manifest {
        let home = Home::of(self.shoot);
        let mut file = kubeconfig(&home.namespace, &server.address.url(), server.ca, Some(json!({ "token": token })));
        if let Some(first) = self.namespaces().next() {
            file["contexts"][0]["context"]["namespace"] = json!(first.name);
        }
        let renewal = whole_seconds(now + Self::TOKEN_LIFETIME / 2);
        self.secret().with(json!({
            "metadata": {
                "labels": { Shoot::UID: home.uid },
                "annotations": { SOURCE: self.source(server, seen), RENEW_AFTER: renewal },
                "ownerReferences": [self.shoot.owner_ref(&())],
            },
            "data": { "kubeconfig": BASE64_STANDARD.encode(format!("{file:#}\n")) },
        }))
    }

    fn source(self, server: Server, seen: &Inventory) -> String {
        let account = seen.get(&self.account()).map(|account| &account["metadata"]["uid"]);
        let namespace = self.namespaces().next().map(|first| first.name).unwrap_or_default();
        digest(
            json!([server.address.url(), server.ca, account]).to_string()
                + &namespace
                + if server.has_new_keys { "/new" } else { "" },
        )
    }

    fn role(self) -> Option<Id> {
        self.entry.map(|entry| Kind::ClusterRole.named("", &entry.cluster_role))
    }

    fn namespaces(self) -> impl Iterator<Item = Id> {
        let names = self.entry.into_iter().flat_map(|entry| entry.namespaces.iter().flatten());
        names.map(|name| Kind::Namespace.named("", name))
    }

    fn bindings(self) -> Vec<Manifest> {
        let subject = || rbac::account(&self.account().name);
        let Some(Access { name, cluster_role: role, namespaces }) = self.entry else {
            return vec![rbac::grant("troupe:admin", "cluster-admin", subject())];
        };
        let name = format!("troupe:access:{name}");
        let bindings = match namespaces {
            None => vec![rbac::grant(&name, role, subject())],
            Some(names) => names.iter().map(|namespace| rbac::grant_in(namespace, &name, role, subject())).collect(),
        };
        bindings.into_iter().map(|binding| binding.part_of(ACCESS)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::shoot::blueprint::tests::shoot;

    fn waits(role: &str, resources: &[&str], age: Duration) -> bool {
        let shoot = shoot(json!({ "spec": { "access": [{ "name": "team", "clusterRole": role }] } }));
        let (mut seen, created) = (Inventory::default(), Timestamp::UNIX_EPOCH);
        let rules = (!resources.is_empty()).then(|| json!([{ "resources": resources }]));
        let live = json!({ "metadata": { "creationTimestamp": created }, "rules": rules });
        seen.note(Kind::ClusterRole.named("", role), Some(live));
        Login::all(&shoot).any(|login| login.awaited_role(&seen, created + age).is_some())
    }

    #[test]
    fn a_new_shoot_waits_until_a_built_in_role_has_all_its_rules() {
        let new = Duration::from_secs(2);
        assert!(waits("edit", &[], new) && waits("admin", &["roles"], new));
        assert!(!waits("edit", &["secrets", "namespaces"], new));
    }

    #[test]
    fn a_role_that_the_tenant_made_or_emptied_holds_nothing_up() {
        assert!(!waits("theirs", &[], Duration::ZERO) && !waits("edit", &[], LONGEST_AGGREGATION));
    }
}
