//! A daemon's ControllerRevisions.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::super::desired::Desired;
use super::super::json::{self, ANNOTATIONS, LABELS};
use super::super::render::names;
use super::super::template::Template;
use super::super::view::{ISSUED, Mark, ROLLED_OUT, Revision};
use super::{Observed, RevisionStep, Stop, Warning};
use crate::api::keys;

/// Of the 256 KiB that an object's annotations share.
const MAX_MARKED_ENTRIES: usize = 200 << 10;

pub struct History<'a> {
    /// The daemon's own and those that it adopts, oldest first.
    pub revisions: Vec<&'a Revision>,
    /// The revision that holds the daemon's template, unless it has yet to be created.
    current: Option<&'a Revision>,
    pub name: String,
    pub template: Cow<'a, Template>,
    pub collisions: i32,
}

impl<'a> History<'a> {
    pub fn new(desired: &'a Desired, observed: &Observed<'a>) -> Result<Self, Stop> {
        let mut revisions = observed.revisions.clone();
        revisions.retain(|r| r.template.is_some() && desired.claims(&r.metadata));
        revisions.sort_by_key(|revision| (revision.number, revision.name()));

        let newest = revisions.iter().rfind(|revision| desired.owns(&revision.metadata));
        if let Some(earlier) = newest.and_then(|revision| revision.template) {
            desired.template.id.may_follow(&earlier).map_err(Stop::Invalid)?;
        }

        let holds =
            |revision: &Revision, template: &Template| revision.template.is_some_and(|id| template.id.is_held_by(&id));
        let mut template = Cow::Borrowed(&desired.template);
        let mut current = revisions.iter().rfind(|r| holds(r, &template)).copied();
        // OpenYurt dropped unknown fields. The manifest that it was given is no change when it is applied again.
        if let (None, Some(&newest), [_, ..]) = (current, newest, &desired.unknown_fields[..]) {
            let as_stored = desired.template.without(&desired.unknown_fields);
            if !newest.is_issued && holds(newest, &as_stored) {
                (current, template) = (Some(newest), Cow::Owned(as_stored));
            }
        }

        let status = desired.daemon.status.as_ref();
        let mut collisions = status.and_then(|status| status.collision_count).unwrap_or(0);
        let name = match current {
            Some(revision) => revision.name().into(),
            None => loop {
                let hash = names::revision_hash(&template.to_revision(), collisions);
                let name = format!("{}-{hash}", names::revision_stem(desired.name()));
                if observed.revisions.iter().all(|other| other.name() != name) {
                    break name;
                }
                collisions = collisions.wrapping_add(1);
            },
        };
        Ok(Self { revisions, current, name, template, collisions })
    }

    pub fn find(&self, name: &str) -> Option<&'a Revision> {
        self.revisions.iter().find(|r| r.name() == name).copied()
    }

    /// The template of a revision that was read live, with the daemon's selector.
    pub fn template_of(&self, name: &str) -> Option<Cow<'_, Template>> {
        if name == self.name {
            return Some(Cow::Borrowed(&self.template));
        }
        let mut template = self.find(name)?.read_template()?;
        let selector = self.template.json["spec"]["selector"].clone();
        json::set(&mut template.json, &["spec"], "selector", selector);
        Some(Cow::Owned(template))
    }

    /// The last revision that was fully rolled out. A crash can leave the one before it marked too.
    pub fn marked(&self) -> Option<(&'a Revision, &'a Mark)> {
        let marked = self.revisions.iter().filter_map(|r| Some((*r, r.mark.as_ref()?)));
        marked.max_by_key(|(_, mark)| mark.rollout)
    }

    pub fn warnings(&self, desired: &Desired) -> Vec<Warning> {
        let fields = desired.unknown_fields.join(", ");
        let fate = match self.template {
            Cow::Borrowed(_) => "they are passed on to the API server, which drops those that it does not know either",
            Cow::Owned(_) => "as under OpenYurt they are left out, until something else in the template changes",
        };
        let warning = Warning {
            reason: "UnknownFields",
            message: format!("the template has unknown fields ({fields:?}); {fate}"),
        };
        Vec::from_iter((!fields.is_empty()).then_some(warning))
    }

    pub fn provision(&self, desired: &Desired, observed: &Observed) -> Result<Option<RevisionStep<'a>>, Stop> {
        if self.current.is_some() {
            return Ok(None);
        }
        observed.confirm()?;
        Ok(Some(RevisionStep::Create(self.new_revision(desired, self.next_number()))))
    }

    /// Makes the template's revision the newest, and adopts orphans. In that order: once adopted, an orphan of an
    /// earlier daemon would otherwise pass for the template that this one may not depart from.
    pub fn claim(&self, desired: &Desired, observed: &Observed) -> Result<Vec<RevisionStep<'a>>, Stop> {
        let others = self.revisions.iter().filter(|r| r.name() != self.name);
        let mut steps = Vec::new();
        for &revision in self.current.iter().chain(others) {
            let mut patch = Value::Null;
            if !desired.owns(&revision.metadata) {
                let owners = desired.owners_of(&revision.metadata);
                json::set(&mut patch, &["metadata"], "ownerReferences", json!(owners));
            }
            if revision.name() == self.name && revision.number < self.next_number() {
                json::set(&mut patch, &[], "revision", self.next_number());
                json::set(&mut patch, ANNOTATIONS, ISSUED, "true");
            }
            if !patch.is_null() {
                steps.push(RevisionStep::Patch(&revision.metadata, patch));
            }
        }
        confirmed(observed, steps)
    }

    fn next_number(&self) -> i64 {
        let others = self.revisions.iter().filter(|r| r.name() != self.name);
        others.map(|r| r.number).max().unwrap_or(0).saturating_add(1)
    }

    fn new_revision(&self, desired: &Desired, number: i64) -> Value {
        let mut revision = json!({
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": self.name,
                "namespace": desired.daemon.metadata.namespace,
                "labels": json::at(&self.template.json, LABELS),
                "annotations": {ISSUED: "true"},
                "ownerReferences": [desired.owner()],
            },
            "data": self.template.to_revision(),
            "revision": number,
        });
        let hash = self.name.rsplit('-').next();
        json::set(&mut revision, LABELS, keys::REVISION_HASH, hash);
        revision
    }

    /// Moves the mark if the rollout with the number `finished` is over, and prunes.
    pub fn tidy(
        &self,
        desired: &Desired,
        observed: &Observed,
        finished: Option<u32>,
    ) -> Result<Vec<RevisionStep<'a>>, Stop> {
        let set_mark = |revision: &'a Revision, mark: Option<&Mark>| {
            let mark = mark.map(|mark| json!(mark).to_string());
            RevisionStep::Patch(&revision.metadata, json!({"metadata": {"annotations": {ROLLED_OUT: mark}}}))
        };
        let mut steps = Vec::new();
        let mut marked = self.marked().map(|(revision, _)| revision.name());
        if let (Some(rollout), Some(current)) = (finished, self.current) {
            let entries = desired.max_unavailable.map(|_| desired.entries().to_vec());
            let mark = Mark {
                rollout: rollout.max(self.marked().map_or(0, |(_, mark)| mark.rollout)),
                entries: entries.filter(|e| json!(e).to_string().len() <= MAX_MARKED_ENTRIES),
            };
            if current.mark.as_ref() != Some(&mark) {
                steps.push(set_mark(current, Some(&mark)));
            }
            marked = Some(current.name());
        }

        let mut in_use = self.in_use(desired, observed);
        in_use.extend(desired.max_unavailable.and(marked));
        let excess = self.revisions.len().saturating_sub(desired.history_limit);
        for (age, &revision) in self.revisions.iter().enumerate() {
            let is_leaving = revision.metadata.deletion_timestamp.is_some();
            if age < excess && !in_use.contains(revision.name()) && !is_leaving {
                steps.push(RevisionStep::Delete(&revision.metadata));
            } else if revision.mark.is_some() && marked != Some(revision.name()) {
                steps.push(set_mark(revision, None));
            }
        }
        confirmed(observed, steps)
    }

    /// The revisions that a workload may yet be repaired at, or recognized by.
    fn in_use<'s>(&'s self, desired: &Desired, observed: &Observed<'s>) -> BTreeSet<&'s str> {
        let mut names = BTreeSet::from([self.name.as_str()]);
        for workload in observed.workloads.iter().filter(|w| desired.claims(&w.metadata)) {
            match (&workload.last_applied, &workload.pool) {
                (Some(last_applied), _) => names.extend([last_applied.state.revision.as_str()]),
                (None, Some(_)) => names.extend(self.revisions.iter().filter(|r| !r.is_issued).map(|r| r.name())),
                (None, None) => {}
            }
        }
        names
    }
}

fn confirmed<'a>(observed: &Observed, steps: Vec<RevisionStep<'a>>) -> Result<Vec<RevisionStep<'a>>, Stop> {
    if !steps.is_empty() {
        observed.confirm()?;
    }
    Ok(steps)
}
