//! The two kinds whose objects each have a fleet.

use std::collections::BTreeSet;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::Selector;
use serde::Deserialize;
use troupe_actors::View;

use super::status::Status;
use super::template::{Readings, selector};
use super::{Flavor, json};
use crate::api::view_of;
use crate::api::{YurtAppDaemon, YurtAppDaemonSpec, YurtAppSet, keys, syntax};

pub trait Owner: View + Resource<DynamicType = ()> {
    const FLAVOR: Flavor;

    /// Validates the `spec`. The error is a message for the user.
    fn declared(&self) -> Result<Declared, String>;

    fn status(&self) -> Option<&Status>;
}

/// What an owner's `spec` says.
pub struct Declared {
    /// Selects the fleet's workloads and revisions.
    pub selector: Selector,
    pub pool_selector: Option<Selector>,
    pub pool_names: BTreeSet<String>,
    pub readings: Readings,
    pub history_limit: Option<i32>,
    /// In bytes.
    pub size: usize,
}

/// A YurtAppDaemon with all of its status.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Daemon {
    pub metadata: ObjectMeta,
    pub spec: YurtAppDaemonSpec,
    status: Option<Status>,
}

view_of!(Daemon, YurtAppDaemon, metadata);

impl Owner for Daemon {
    const FLAVOR: Flavor = Flavor::Daemon;

    fn declared(&self) -> Result<Declared, String> {
        let selector = selector::parse("selector", self.spec.selector.as_ref())?;
        if selector.selects_all() {
            return Err("selector cannot be empty".into());
        }
        Ok(Declared {
            pool_selector: Some(selector::parse("nodepoolSelector", self.spec.nodepool_selector.as_ref())?),
            pool_names: BTreeSet::new(),
            readings: Readings::of_a_daemon(&self.spec, &selector)?,
            selector,
            history_limit: self.spec.revision_history_limit,
            size: json::size(&self.spec),
        })
    }

    fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }
}

impl Owner for YurtAppSet {
    const FLAVOR: Flavor = Flavor::Set;

    fn declared(&self) -> Result<Declared, String> {
        let (spec, name) = (&self.spec, self.metadata.name.as_deref().unwrap_or_default());
        syntax::check_value(name).map_err(|why| format!("the name is used as a label, and {why}"))?;
        let pool_selector =
            spec.nodepool_selector.as_ref().map(|given| selector::parse("nodepoolSelector", Some(given)));
        Ok(Declared {
            selector: Selector::from_iter([(keys::REF_SET.to_owned(), name.to_owned())]),
            pool_selector: pool_selector.transpose()?,
            pool_names: spec.pools.iter().cloned().collect(),
            readings: Readings::of_a_set(&spec.workload)?,
            history_limit: spec.revision_history_limit,
            size: json::size(spec),
        })
    }

    fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }
}
