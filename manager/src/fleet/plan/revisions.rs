//! A fleet's ControllerRevisions.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Warning;
use crate::api::keys;
use crate::fleet::Flavor;
use crate::fleet::json::{self, ANNOTATIONS, LABELS};
use crate::fleet::render::names;
use crate::fleet::spec::Spec;
use crate::fleet::template::Template;
use crate::fleet::view::{ISSUED, Mark, PROGRESS, Progress, ROLLED_OUT, Revision};

/// The largest overrider entries that a mark stores. All annotations of an object share 256 KiB.
const MAX_MARKED_ENTRIES: usize = 200 << 10;

#[derive(Debug, PartialEq)]
pub enum RevisionStep {
    /// A merge patch, since `data` is immutable down to its bytes.
    Patch(Arc<Revision>, Value),
    Delete(Arc<Revision>),
}

pub struct History {
    /// The revisions that this history was built from, including those of other owners.
    all: Vec<Arc<Revision>>,
    /// The fleet's own and those that it adopts, oldest first.
    pub revisions: Vec<Arc<Revision>>,
    /// The revision that holds the owner's template, unless it has yet to be created.
    current: Option<Arc<Revision>>,
    pub name: String,
    pub template: Rc<Template>,
    pub collisions: i32,
    /// The templates of earlier revisions that were requested. `None` if one could not be read.
    templates: HashMap<String, Option<Rc<Template>>>,
}

impl History {
    pub(super) fn new(spec: &Spec, all: Vec<Arc<Revision>>, mut collisions: i32) -> Result<Self, String> {
        let mut revisions = all.clone();
        revisions.retain(|r| r.template.is_some_and(|id| id.flavor == spec.flavor) && spec.claims(&r.metadata));
        revisions.sort_by(|a, b| (a.number, a.name()).cmp(&(b.number, b.name())));

        let newest = revisions.iter().rfind(|revision| spec.owns(&revision.metadata));
        if let Some(earlier) = newest.and_then(|revision| revision.template) {
            spec.template.id.may_follow(&earlier)?;
        }

        let holds =
            |revision: &Revision, template: &Template| revision.template.is_some_and(|id| template.id.is_held_by(&id));
        let mut template = spec.template.clone();
        let mut current = revisions.iter().rfind(|r| holds(r, &template));
        // If OpenYurt or an older Troupe stored this same manifest differently, keep that revision and roll out
        // nothing.
        if let (None, Some(newest)) = (current, newest) {
            let mut formerly = Vec::from_iter(spec.former_template.clone());
            if !newest.is_issued && !spec.unknown_fields.is_empty() {
                formerly.push(Rc::new(formerly.first().unwrap_or(&template).without(&spec.unknown_fields)));
            }
            if let Some(former) = formerly.into_iter().find(|former| holds(newest, former)) {
                (current, template) = (Some(newest), former);
            }
        }

        let name = match current {
            Some(revision) => revision.name().into(),
            None => loop {
                let hash = names::revision_hash(&template.to_revision(), collisions);
                let name = format!("{}-{hash}", names::revision_stem(spec.name()));
                if all.iter().all(|other| other.name() != name) {
                    break name;
                }
                collisions = collisions.wrapping_add(1);
            },
        };
        Ok(Self { current: current.cloned(), all, revisions, name, template, collisions, templates: HashMap::new() })
    }

    pub(super) fn is_made_from(&self, all: &[Arc<Revision>]) -> bool {
        self.all == all
    }

    pub fn find(&self, name: &str) -> Option<&Revision> {
        self.revisions.iter().find(|r| r.name() == name).map(Arc::as_ref)
    }

    /// A revision's template, with the fleet's selector.
    pub(super) fn template_of(&self, name: &str) -> Option<Rc<Template>> {
        if name == self.name { Some(self.template.clone()) } else { self.templates.get(name)?.clone() }
    }

    pub(super) fn lacks_template(&self, name: &str) -> bool {
        name != self.name && self.find(name).is_some() && !self.templates.contains_key(name)
    }

    pub(super) fn set_template(&mut self, name: &str, template: Option<Template>) {
        let with_selector = template.map(|mut template| {
            json::set(&mut template.json, &["spec"], "selector", self.template.json["spec"]["selector"].clone());
            Rc::new(template)
        });
        self.templates.insert(name.into(), with_selector);
    }

    /// Keeps the templates that `earlier` loaded, unless a rollout has ended since.
    pub(super) fn keep_templates_of(&mut self, earlier: &mut Self) {
        if self.marked().map(|(revision, _)| revision.name()) == earlier.marked().map(|(revision, _)| revision.name()) {
            let known =
                earlier.templates.drain().filter(|(name, template)| template.is_some() && self.find(name).is_some());
            self.templates = known.collect();
        }
    }

    /// The last revision that was fully rolled out. A crash can leave the one before it marked too.
    pub fn marked(&self) -> Option<(&Revision, &Mark)> {
        let marked = self.revisions.iter().filter_map(|r| Some((&**r, r.mark.as_ref()?)));
        marked.max_by_key(|(_, mark)| mark.rollout)
    }

    pub(super) fn warning(&self, spec: &Spec) -> Option<Warning> {
        let fields = spec.unknown_fields.join(", ");
        let fate = match self.template.json.pointer(spec.unknown_fields.first()?) {
            Some(_) => "they are passed on to the API server, which drops those that it does not know either",
            None => "as under OpenYurt they are left out, until something else in the template changes",
        };
        Some(Warning {
            reason: "UnknownFields",
            message: format!("the template has unknown fields ({fields:?}); {fate}"),
        })
    }

    /// The number of the rollout that is under way, or of the next.
    pub fn rollout(&self) -> u32 {
        self.marked().map_or(0, |(_, mark)| mark.rollout).saturating_add(1)
    }

    /// The number that the revision of the owner's template has, or is about to get.
    pub(super) fn number(&self) -> i64 {
        self.next_number().max(self.current.as_ref().map_or(0, |current| current.number))
    }

    pub(super) fn progress(&self, release: &str) -> Option<&Progress> {
        self.current.as_ref()?.progress.as_ref().filter(|progress| progress.release == release)
    }

    pub(super) fn record(&self, progress: &Progress) -> Option<RevisionStep> {
        let patch = json!({"metadata": {"annotations": {PROGRESS: json!(progress).to_string()}}});
        Some(RevisionStep::Patch(self.current.clone()?, patch))
    }

    /// Whether there has been a complete rollout, and its overrides are known.
    pub(super) fn can_go_back(&self, spec: &Spec) -> bool {
        self.marked().is_some_and(|(_, mark)| mark.entries.is_some() || spec.entries().is_empty())
    }

    pub fn lacks_revision(&self) -> bool {
        self.current.is_none()
    }

    pub(super) fn provision(&self, spec: &Spec) -> Option<Value> {
        self.current.is_none().then(|| self.new_revision(spec, self.next_number()))
    }

    /// Makes the current template's revision the newest, and then adopts orphans. The order matters: an orphan adopted
    /// first could be the newest revision, which the template's immutable fields are checked against.
    pub(super) fn claim(&self, spec: &Spec) -> Vec<RevisionStep> {
        let others = self.revisions.iter().filter(|r| r.name() != self.name);
        let mut steps = Vec::new();
        for revision in self.current.iter().chain(others) {
            let mut patch = Value::Null;
            if !spec.owns(&revision.metadata) {
                let owners = spec.owners_of(&revision.metadata);
                json::set(&mut patch, &["metadata"], "ownerReferences", json!(owners));
            }
            if revision.name() == self.name && revision.number < self.next_number() {
                json::set(&mut patch, &[], "revision", self.next_number());
                json::set(&mut patch, ANNOTATIONS, ISSUED, "true");
            }
            if !patch.is_null() {
                steps.push(RevisionStep::Patch(revision.clone(), patch));
            }
        }
        steps
    }

    fn next_number(&self) -> i64 {
        let others = self.revisions.iter().filter(|r| r.name() != self.name);
        others.map(|r| r.number).max().unwrap_or(0).saturating_add(1)
    }

    fn new_revision(&self, spec: &Spec, number: i64) -> Value {
        let mut revision = json!({
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {
                "name": self.name,
                "namespace": spec.namespace,
                "labels": json::at(&self.template.json, LABELS),
                "annotations": {ISSUED: "true"},
                "ownerReferences": [spec.owner],
            },
            "data": self.template.to_revision(),
            "revision": number,
        });
        spec.change_cause.iter().for_each(|cause| json::set(&mut revision, ANNOTATIONS, keys::CHANGE_CAUSE, &**cause));
        if spec.flavor == Flavor::Set {
            json::set(&mut revision, LABELS, keys::REF_SET, spec.name());
        }
        let hash = self.name.rsplit('-').next();
        json::set(&mut revision, LABELS, keys::REVISION_HASH, hash);
        revision
    }

    /// If the rollout numbered `finished` is over, marks the current revision as rolled out. Also prunes old revisions.
    pub(super) fn tidy(
        &self,
        spec: &Spec,
        finished: Option<u32>,
        is_in_use: impl Fn(&str) -> bool,
    ) -> Vec<RevisionStep> {
        let set_mark = |revision: &Arc<Revision>, mark: Option<&Mark>| {
            let mark = mark.map(|mark| json!(mark).to_string());
            RevisionStep::Patch(revision.clone(), json!({"metadata": {"annotations": {ROLLED_OUT: mark}}}))
        };
        let is_staged = spec.is_staged();
        let mut steps = Vec::new();
        let mut marked = self.marked().map(|(revision, _)| revision.name());
        if let (Some(rollout), Some(current)) = (finished, &self.current) {
            let rollout = rollout.max(self.marked().map_or(0, |(_, mark)| mark.rollout));
            let entries = (is_staged && spec.overrides.size <= MAX_MARKED_ENTRIES).then(|| spec.entries());
            let is_as_wanted = |mark: &Mark| (mark.rollout, mark.entries.as_deref()) == (rollout, entries);
            if !current.mark.as_ref().is_some_and(is_as_wanted) {
                // A revision that was rolled back from is not known to be good.
                let previous = self.marked().and_then(|(last, mark)| match last.name() == self.name {
                    true => mark.previous.clone(),
                    false => (mark.previous.as_ref() != Some(&self.name)).then(|| last.name().into()),
                });
                let previous = previous.filter(|_| spec.pace.policy().is_some());
                steps.push(set_mark(current, Some(&Mark { rollout, entries: entries.map(Vec::from), previous })));
            }
            marked = Some(current.name());
        }

        let is_needed = |name| name == self.name || (is_staged && marked == Some(name)) || is_in_use(name);
        let excess = self.revisions.len().saturating_sub(spec.history_limit);
        for (age, revision) in self.revisions.iter().enumerate() {
            let is_leaving = revision.metadata.deletion_timestamp.is_some();
            if age < excess && !is_leaving && !is_needed(revision.name()) {
                steps.push(RevisionStep::Delete(revision.clone()));
            } else if revision.mark.is_some() && marked != Some(revision.name()) {
                steps.push(set_mark(revision, None));
            }
        }
        steps
    }
}
