//! Plans the objects within a running Shoot: those that let nodes join, the add-ons, and its kubeconfigs' identities.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Action, Login, Problem, keep};
use crate::controllers::shoot::{
    addons::{AddOn, Setting},
    joining,
    manifests::Program,
    object::{Id, Inventory, Kind, Manifest, SOURCE, annotation, component_of, is_deleting, items},
    rbac::SYSTEM,
};

pub(crate) struct Inside<'a> {
    pub(crate) setting: Setting<'a>,
    pub(crate) ca: &'a str,
    /// The endpoints of the Service `kubernetes`, if Troupe manages them.
    pub(crate) endpoints: Vec<Manifest>,
}

impl Inside<'_> {
    /// The kinds that a component's objects can have, in deletion order. Those that revoke access come first.
    pub(crate) const REMOVABLE: [Kind; 9] = [
        Kind::ServiceAccount,
        Kind::ClusterRoleBinding,
        Kind::RoleBinding,
        Kind::DaemonSet,
        Kind::Deployment,
        Kind::Service,
        Kind::ConfigMap,
        Kind::ClusterRole,
        Kind::Role,
    ];

    /// The objects that must be read before calling the other methods, or those of a [`Login`].
    pub(crate) fn ids(&self) -> BTreeSet<Id> {
        let Setting { shoot, blueprint, addresses, .. } = self.setting;
        let mut manifests = joining::objects(blueprint, &addresses.advertised, self.ca);
        manifests.push(joining::kubelet_defaults(blueprint));
        manifests.extend(self.endpoints.iter().cloned());
        manifests
            .extend(AddOn::enabled_in(shoot).flat_map(|add_on| add_on.objects(self.setting, &Inventory::default())));
        manifests.into_iter().map(|manifest| manifest.id).chain(Login::all(shoot).flat_map(Login::ids)).collect()
    }

    /// Reconciles the endpoints, unless the owner has written their own.
    pub(crate) fn endpoints(&self, seen: &Inventory) -> Vec<Action> {
        let is_theirs = |live: &Value| {
            let mut managers = items(&live["metadata"]["managedFields"]).iter();
            annotation(live, SOURCE).is_none() && !managers.any(|it| it["manager"] == Program::ApiServer.name())
        };
        if self.endpoints.iter().filter_map(|manifest| seen.get(&manifest.id)).any(is_theirs) {
            return Vec::new();
        }
        self.endpoints.iter().flat_map(|manifest| keep(seen, manifest.clone())).collect()
    }

    /// Reconciles the objects that nodes need in order to join.
    pub(crate) fn joining(&self, seen: &Inventory) -> Vec<Action> {
        let Setting { blueprint, addresses, .. } = self.setting;
        let objects = joining::objects(blueprint, &addresses.advertised, self.ca);
        let mut actions: Vec<_> = objects.into_iter().flat_map(|manifest| keep(seen, manifest)).collect();
        let kubelets = joining::kubelet_defaults(blueprint);
        actions.extend(seen.get(&kubelets.id).is_none().then_some(Action::Put(kubelets)));
        actions
    }

    /// Reconciles an add-on, unless the owner has installed any part of it.
    pub(crate) fn add_on(&self, add_on: AddOn, seen: &Inventory) -> Result<Vec<Action>, Problem> {
        let objects = add_on.objects(self.setting, seen);
        let is_theirs = |id: &&Id| seen.get(id).is_some_and(|live| component_of(live).is_none());
        let theirs: Vec<_> = objects.iter().map(|manifest| &manifest.id).filter(is_theirs).map(Id::to_string).collect();
        if theirs.is_empty() {
            return Ok(objects.into_iter().flat_map(|manifest| keep(seen, manifest)).collect());
        }
        let (name, theirs) = (add_on.name(), theirs.join(", "));
        let message =
            format!("The Shoot has a {name} that Troupe did not make. Turn the add-on off, or delete {theirs}");
        Err(Problem::new("AddOnTaken", message))
    }

    /// Deletes the objects that the spec no longer asks for. `parts` has the objects with a component label.
    pub(crate) fn surplus(&self, parts: &Inventory) -> Vec<Action> {
        let wanted = self.ids();
        let surplus = |kind| parts.iter().filter(move |(id, live)| id.kind == kind && !is_deleting(live));
        // Check the name too: an owner's copy of one of our objects also has the label.
        let is_ours = |Id { namespace, name, .. }: &Id| {
            name.starts_with("troupe:")
                || namespace == SYSTEM && (name.starts_with("troupe-access-") || AddOn::has_object(name))
        };
        let surplus =
            Self::REMOVABLE.into_iter().flat_map(surplus).filter(|(id, _)| is_ours(id) && !wanted.contains(id));
        surplus.map(|(id, _)| Action::Delete(id.clone())).collect()
    }
}
