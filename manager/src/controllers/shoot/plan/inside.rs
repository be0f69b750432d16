//! What is kept within a running Shoot, and the admin kubeconfig that comes of it.
//!
//! The kubeconfig holds a service account's token. Unlike a certificate, that can be revoked: it
//! dies with its account.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Action, Problem};
use crate::{
    api::Shoot,
    controllers::shoot::{
        blueprint::Blueprint,
        credentials::{RENEW_AFTER, is_due, kubeconfig, whole_seconds},
        joining,
        manifests::Address,
        object::{Id, Inventory, Kind, Manifest, SOURCE, annotation, digest, is_deleting, items},
    },
};

const ADMIN: &str = "troupe-admin";
const SYSTEM: &str = "kube-system";

pub(crate) struct Inside<'a> {
    pub(crate) shoot: &'a Shoot,
    pub(crate) blueprint: &'a Blueprint,
    pub(crate) address: &'a Address,
    pub(crate) ca: &'a str,
}

/// What the Secret `<name>.kubeconfig` needs.
#[derive(Debug, PartialEq)]
pub(crate) enum Publication {
    Current,
    Due,
    Blocked(Problem),
}

impl Inside<'_> {
    /// How long a token lasts. It is replaced at half of that.
    pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(8 * 60 * 60);

    pub(crate) fn account() -> Id {
        Kind::ServiceAccount.named(SYSTEM, ADMIN)
    }

    pub(crate) fn secret(shoot: &Shoot) -> Id {
        Kind::Secret.named(&shoot.namespace().unwrap_or_default(), &format!("{}.kubeconfig", shoot.name_any()))
    }

    /// Whether a Secret is the one that was made for this Shoot.
    pub(crate) fn is_ours(shoot: &Shoot, secret: &Value) -> bool {
        items(&secret["metadata"]["ownerReferences"])
            .iter()
            .any(|owner| owner["uid"].as_str() == shoot.meta().uid.as_deref())
    }

    /// What [`admin`](Self::admin) and [`joining`](Self::joining) need to have been read.
    pub(crate) fn ids(&self) -> Vec<Id> {
        let others = [Self::account(), admin_rights().id, joining::kubelet_defaults(self.blueprint).id];
        let for_nodes = joining::objects(self.blueprint, self.address, self.ca);
        for_nodes.into_iter().map(|manifest| manifest.id).chain(others).collect()
    }

    /// Keeps the account behind the kubeconfig, and replaces it to revoke its tokens.
    pub(crate) fn admin(&self, seen: &Inventory) -> Vec<Action> {
        let mut actions = Vec::new();
        let revocation = self.shoot.annotations().get(Shoot::REVOKE_KUBECONFIG).map(digest);
        let account = seen.get(&Self::account());
        let is_revoked = account
            .zip(revocation.as_deref())
            .is_some_and(|(account, revocation)| annotation(account, SOURCE) != Some(revocation));
        if is_revoked {
            actions.push(Action::Delete(Self::account()));
        }
        if is_revoked || account.is_none() {
            let fields = json!({ "metadata": { "annotations": { SOURCE: revocation.unwrap_or_default() } } });
            actions.push(Action::Put(Self::account().with(fields)));
        }
        actions.extend(keep(seen, admin_rights()));
        actions
    }

    /// Keeps what nodes need in order to join.
    pub(crate) fn joining(&self, seen: &Inventory) -> Vec<Action> {
        let objects = joining::objects(self.blueprint, self.address, self.ca);
        let mut actions: Vec<_> = objects.into_iter().flat_map(|manifest| keep(seen, manifest)).collect();
        let kubelets = joining::kubelet_defaults(self.blueprint);
        actions.extend(seen.get(&kubelets.id).is_none().then_some(Action::Put(kubelets)));
        actions
    }

    /// `secret` has metadata only. What a tenant may have put in its data is never read.
    pub(crate) fn publication(&self, seen: &Inventory, secret: Option<&Value>, now: Timestamp) -> Publication {
        let blocked = |reason, message: String| Publication::Blocked(Problem::new(reason, message));
        if seen.get(&Self::account()).is_none_or(is_deleting) {
            return blocked("RevocationHeld", format!("A finalizer holds the {} in the Shoot", Self::account()));
        }
        let Some(secret) = secret else {
            return Publication::Due;
        };
        if !Self::is_ours(self.shoot, secret) {
            let id = Self::secret(self.shoot);
            return blocked("SecretTaken", format!("The {id} is not this Shoot's. Delete it to get a kubeconfig"));
        }
        // Whoever edits a field becomes its manager, so an edit parts the data from our annotation.
        let is_unedited = items(&secret["metadata"]["managedFields"]).iter().any(|manager| {
            let fields = &manager["fieldsV1"];
            fields["f:data"]["f:kubeconfig"].is_object()
                && fields["f:metadata"]["f:annotations"][format!("f:{RENEW_AFTER}")].is_object()
        });
        let is_current = is_unedited && annotation(secret, SOURCE) == Some(&self.source(seen)) && !is_due(secret, now);
        if is_current { Publication::Current } else { Publication::Due }
    }

    pub(crate) fn kubeconfig(&self, seen: &Inventory, token: &str, now: Timestamp) -> Manifest {
        let text =
            kubeconfig(&self.blueprint.home.namespace, &self.address.url(), self.ca, Some(json!({ "token": token })));
        let annotations =
            json!({ SOURCE: self.source(seen), RENEW_AFTER: whole_seconds(now + Self::TOKEN_LIFETIME / 2) });
        Self::secret(self.shoot).with(json!({
            "metadata": { "annotations": annotations, "ownerReferences": [self.shoot.owner_ref(&())] },
            "data": { "kubeconfig": BASE64_STANDARD.encode(text) },
        }))
    }

    fn source(&self, seen: &Inventory) -> String {
        let account = seen.get(&Self::account()).map(|account| &account["metadata"]["uid"]);
        digest(json!([self.address.url(), self.ca, account]).to_string())
    }
}

fn admin_rights() -> Manifest {
    let admin = json!({ "kind": "ServiceAccount", "namespace": SYSTEM, "name": ADMIN });
    joining::grant("troupe:admin", "cluster-admin", admin)
}

fn keep(seen: &Inventory, manifest: Manifest) -> Vec<Action> {
    match seen.get(&manifest.id) {
        _ if seen.has(&manifest) => Vec::new(),
        // The role of a binding cannot be changed.
        Some(live) if live["roleRef"] != manifest.body["roleRef"] => {
            vec![Action::Delete(manifest.id.clone()), Action::Put(manifest)]
        }
        _ => vec![Action::Put(manifest)],
    }
}
