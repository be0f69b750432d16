//! A YurtAppDaemon as the owner of a fleet.

use std::rc::Rc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use troupe_actors::Cached;

use super::json;
use super::render::overrides::Overrides;
use super::spec::{Limit, Owner, Spec};
use super::status::Status;
use super::template::{Readings, selector};
use crate::api::{YurtAppDaemon, YurtAppDaemonSpec, YurtAppOverrider, keys};

impl Owner for YurtAppDaemon {
    /// OpenYurt's, so that what filters on it keeps working.
    const COMPONENT: &str = "yurt-app-daemon-controller";

    fn spec(&self, overriders: &[Cached<YurtAppOverrider>]) -> Result<Spec, String> {
        let spec = &self.spec;
        let selector = selector::parse("selector", spec.selector.as_ref())?;
        if selector.selects_all() {
            return Err("selector cannot be empty".into());
        }
        let pool_selector = selector::parse("nodepoolSelector", spec.nodepool_selector.as_ref())?;
        let Readings { template, former, unknown_fields } = Readings::of(spec, &selector)?;
        let history_limit = (spec.revision_history_limit)
            .unwrap_or(YurtAppDaemonSpec::DEFAULT_REVISION_HISTORY_LIMIT)
            .try_into()
            .map_err(|_| "revisionHistoryLimit cannot be negative")?;

        let unreadable = overriders.iter().filter_map(|read| read.as_ref().err()?.metadata.name.clone());
        let mut own: Vec<_> = overriders.iter().flatten().cloned().collect();
        own.sort_by_key(|it| (it.creation_timestamp().is_none(), it.creation_timestamp(), it.name_any()));
        Ok(Spec {
            owner: OwnerReference {
                api_version: Self::api_version(&()).into(),
                kind: Self::kind(&()).into(),
                name: self.name_any(),
                uid: self.uid().unwrap_or_default(),
                controller: Some(true),
                block_owner_deletion: Some(true),
            },
            namespace: self.namespace().unwrap_or_default(),
            selector,
            pool_selector,
            template: Rc::new(template),
            former_template: former.map(Rc::new),
            unknown_fields,
            history_limit,
            max_unavailable: self.annotations().get(keys::MAX_UNAVAILABLE_POOLS).map(|it| limit(it)).transpose()?,
            overrides: Rc::new(Overrides::new(own.first().map_or(&[], |overrider| &overrider.entries))),
            overriders: own,
            unreadable_overrider: unreadable.min(),
            size: json::size(&(&self.metadata, spec)),
        })
    }

    fn status(&self) -> Option<&Status> {
        self.status.as_ref()
    }
}

fn limit(text: &str) -> Result<Limit, String> {
    Limit::parse(text).filter(|limit| limit.of(1) > 0).ok_or_else(|| {
        format!(
            "the annotation {} must be a number from 1 or a percentage from 1% to 100%, and is {text:?}",
            keys::MAX_UNAVAILABLE_POOLS
        )
    })
}
