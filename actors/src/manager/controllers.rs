//! A program's controllers, and those of them that are switched on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use troupe_config::{Address, Config, Options, Schema, settings};

use super::ManagerError;
use crate::{
    controller::{ControllerSpec, Declarations, Inputs},
    core::is_dns_label,
    crd::{Crd, Owner},
    webhook::{self, Action, WebhookOptions, Webhooks},
};

/// All the controllers that a program could run.
#[derive(Clone)]
pub(crate) struct Catalog {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    pub(crate) controllers: Vec<ControllerSpec>,
}

/// The controllers that are switched on, each with what it declared.
pub(crate) struct ControllerSet {
    pub(crate) inputs: Arc<Inputs>,
    pub(crate) members: Vec<(ControllerSpec, Declarations)>,
    /// `None` if the members have no webhooks, or serving them is switched off.
    pub(crate) webhooks: Option<Webhooks>,
}

impl Catalog {
    pub(crate) fn controller_names(&self) -> Vec<&'static str> {
        self.controllers.iter().map(|spec| spec.name).collect()
    }

    pub(crate) fn schema(&self) -> Result<Schema, troupe_config::Error> {
        let own = self.controllers.iter().flat_map(|spec| spec.settings);
        let of_webhooks = webhook::SETTINGS.iter().filter(|_| self.has_webhooks());
        Schema::new(self.name, settings::ALL.iter().chain(of_webhooks).chain(own).copied().collect())
    }

    pub(crate) fn has_webhooks(&self) -> bool {
        self.controllers.iter().any(|spec| spec.has_webhooks)
    }

    pub(crate) fn check_names(&self) -> Result<(), ManagerError> {
        let names = self.controller_names();
        for (index, name) in names.iter().enumerate() {
            let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            if !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.chars().all(allowed) {
                return Err(ManagerError::other(format!(
                    "controller {name:?}: a name must be lower-case letters, digits and dashes, starting with a letter"
                )));
            }
            if names[..index].contains(name) {
                return Err(ManagerError::other(format!("controller {name}: two controllers have this name")));
            }
        }
        Ok(())
    }

    /// Runs the `setup` of each controller that `config` switches on.
    pub(crate) fn select(&self, config: Config) -> Result<ControllerSet, ManagerError> {
        let options = Options::new(&config, &self.controller_names())?;
        let inputs = Inputs::new(Owner { program: self.name.into(), version: self.version.into() }, config, options);
        let selection = &inputs.options.controllers;
        let on = self.controllers.iter().filter(|spec| selection.is_on(spec.name));
        let on = on.filter(|spec| !spec.only_when_named || selection.is_named(spec.name));
        let members = on.map(|spec| Ok((*spec, spec.declarations(&inputs)?))).collect::<Result<_, String>>();
        let members: Vec<(ControllerSpec, Declarations)> = members.map_err(ManagerError::other)?;
        let set = ControllerSet { webhooks: self.webhooks(&inputs, &members)?, inputs, members };
        set.check_namespaces()?;
        Ok(set)
    }

    fn webhooks(
        &self,
        inputs: &Inputs,
        members: &[(ControllerSpec, Declarations)],
    ) -> Result<Option<Webhooks>, ManagerError> {
        let hooks: Vec<_> = members.iter().flat_map(|(_, declared)| &declared.webhooks).cloned().collect();
        if hooks.is_empty() {
            return Ok(None);
        }
        if !is_dns_label(&format!("{}-webhooks", self.name)) {
            return Err(ManagerError::other(format!(
                "the program's name, {:?}, is not valid in a Service name",
                self.name
            )));
        }
        let mut names = BTreeSet::new();
        if let Some(twice) = hooks.iter().find(|hook| !names.insert(hook.name())) {
            return Err(ManagerError::other(format!("two controllers declare the webhook {}", twice.name())));
        }
        let options = WebhookOptions::new(self.name, &inputs.config, &inputs.options.namespaces).transpose()?;
        Ok(options.filter(|options| options.address != Address::Off).map(|options| Webhooks { options, hooks }))
    }
}

impl ControllerSet {
    /// The members' CRDs, by name.
    pub(crate) fn crds(&self) -> BTreeMap<String, Crd> {
        let crds = self.members.iter().flat_map(|(_, declared)| &declared.crds).map(|crd| crd.build());
        crds.map(|crd| (crd.name().to_owned(), crd)).collect()
    }

    /// The name of a CRD that uses this program's conversion webhook while webhooks are switched off.
    pub(crate) fn unserved_conversion(&self) -> Option<&str> {
        let mut hooks = self.members.iter().flat_map(|(_, declared)| &declared.webhooks);
        hooks.find(|hook| hook.action == Action::Convert && self.webhooks.is_none()).map(|hook| &*hook.kind.resource)
    }

    /// Refuses `--namespaces` if an enabled controller needs all namespaces. Dropping that controller from `*` instead
    /// could stop one that a cluster relies on.
    pub(crate) fn check_namespaces(&self) -> Result<(), ManagerError> {
        let refusal =
            |(spec, declared): &(ControllerSpec, Declarations)| Some((spec.name, declared.needs_all_namespaces?));
        let refusals: Vec<_> = self.members.iter().filter_map(refusal).collect();
        let Inputs { config, options, .. } = &*self.inputs;
        if refusals.is_empty() || options.namespaces.is_empty() {
            return Ok(());
        }
        let reasons = refusals.iter().map(|(name, why)| format!("the {name} controller cannot be confined: {why}; "));
        let cure = match refusals.len() == self.members.len() {
            true => "leave out --namespaces".to_owned(),
            false => {
                let off: String = refusals.iter().map(|(name, _)| format!("-{name},")).collect();
                let rest = config.get(&settings::CONTROLLERS).join(",");
                format!("to run the others, use --controllers='{off}{rest}'")
            }
        };
        Err(config.invalid(&settings::NAMESPACES, reasons.collect::<String>() + &cure).into())
    }
}
