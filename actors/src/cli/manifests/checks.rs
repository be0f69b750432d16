//! Refuses flags of `run` that work on a laptop but not in a Pod.

use std::collections::BTreeMap;

use clap::ArgMatches;
use troupe_config::{Address, AnySetting, settings};

use super::port;
use crate::{
    manager::{ControllerSet, ManagerError},
    webhook,
};

pub(super) fn needs_no_file(flags: &ArgMatches) -> Result<(), ManagerError> {
    let files = [("config", "this file"), ("kubeconfig", "this file"), ("context", "a kubeconfig")];
    match files.into_iter().find(|(flag, _)| flags.contains_id(flag)) {
        Some((flag, file)) => Err(ManagerError::usage(format!("flag --{flag}: the Pods will not have {file}"))),
        None => Ok(()),
    }
}

pub(super) fn works_in_a_pod(set: &ControllerSet) -> Result<(), ManagerError> {
    serves_its_conversions(set)?;
    let config = &set.inputs.config;
    if let Some(options) = set.webhooks.as_ref().map(|webhooks| &webhooks.options) {
        if port(options.address).is_none() {
            let why = "the API server cannot reach a Pod there; write a port alone, such as :9443";
            return Err(config.invalid(&webhook::BIND_ADDRESS, why).into());
        }
        if options.cert_dir.is_some() && options.cert_dir == set.inputs.options.metrics_cert_dir {
            let why = "the webhooks' Secret is mounted there; choose another folder";
            return Err(config.invalid(&settings::METRICS_CERT_DIR, why).into());
        }
    }
    has_distinct_ports(set)
}

/// A CRD whose conversion nobody serves blocks garbage collection and the deletion of namespaces.
pub(super) fn serves_its_conversions(set: &ControllerSet) -> Result<(), ManagerError> {
    let Some(crd) = set.unserved_conversion() else { return Ok(()) };
    let why = format!("the CRD {crd} needs its conversion webhook, so webhooks cannot be off");
    Err(set.inputs.config.invalid(&webhook::BIND_ADDRESS, why).into())
}

fn has_distinct_ports(set: &ControllerSet) -> Result<(), ManagerError> {
    let always =
        [&settings::HEALTH_PROBE_BIND_ADDRESS, &settings::METRICS_BIND_ADDRESS, &settings::STATUS_BIND_ADDRESS];
    let (config, mut taken) = (&set.inputs.config, BTreeMap::new());
    for setting in always.into_iter().chain(set.webhooks.as_ref().map(|_| &webhook::BIND_ADDRESS)) {
        let port = match config.get(setting) {
            Address::Port(port) => port,
            Address::Socket(socket) => socket.port(),
            Address::Off => 0,
        };
        if let Some(other) = taken.insert(port, setting.name()).filter(|_| port != 0) {
            return Err(config.invalid(setting, format!("--{other} has the port {port} too")).into());
        }
    }
    Ok(())
}
