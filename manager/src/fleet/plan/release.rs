//! The desired state of the pools: a revision's template, and the overrides that go with it.

use std::rc::Rc;

use super::{Fleet, Site};
use crate::fleet::Flavor;
use crate::fleet::digest::Digest;
use crate::fleet::render::Recipe;
use crate::fleet::render::overrides::{Applied, Overrides};
use crate::fleet::spec::Spec;
use crate::fleet::template::Template;

pub struct Release {
    pub revision: String,
    pub template: Rc<Template>,
    pub overrides: Rc<Overrides>,
}

impl Release {
    pub(super) fn applied_to(&self, site: &Site, spec: &Spec) -> Result<Applied, String> {
        let pool = site.pool.as_ref().and_then(|pool| pool.object.as_ref());
        pool.map_or(Ok(Applied::default()), |pool| self.overrides.for_pool(&site.name, pool))
            .map_err(|why| spec.blame(&why))
    }

    pub(super) fn recipe<'a>(&'a self, spec: &'a Spec, pool: &'a str, overrides: &'a Applied) -> Recipe<'a> {
        Recipe { owner: spec.name(), revision: &self.revision, template: &self.template, pool, taints: &[], overrides }
    }
}

impl Fleet {
    /// The ID of the owner's current release: its revision number and the version of its overrider. A template that is
    /// applied again gets a new number, so earlier promotions, skips and rollbacks do not apply to it.
    pub fn release(&self) -> String {
        let version = self.spec.overriders.first().map(|it| Digest::of(&(&it.metadata.uid, it.metadata.generation)));
        let version = version.map(|digest| format!(".{}", &digest.to_string()[..6])).unwrap_or_default();
        format!("{}{version}", self.history.number())
    }

    /// Why the present release was rolled back.
    pub fn rolled_back(&self) -> Option<&str> {
        self.history.progress(&self.release())?.rolled_back.as_deref()
    }

    /// The release of an earlier revision, with the overrides it had, if known. `None` if its template is not loaded.
    pub(super) fn release_of(&self, revision: &str) -> Option<Release> {
        let template = self.history.template_of(revision)?;
        let overrides = match (self.spec.flavor, self.marked_entries()) {
            (Flavor::Set, _) if revision != self.history.name => Rc::new(Overrides::of_tweaks(&template.tweaks).ok()?),
            (Flavor::Daemon, Some(entries)) => Rc::new(Overrides::of_entries(entries)),
            _ => self.spec.overrides.clone(),
        };
        Some(Release { revision: revision.into(), template, overrides })
    }

    /// The overrider's entries at the end of the last rollout, if they differ from the current ones.
    pub fn marked_entries(&self) -> Option<&[crate::api::Entry]> {
        self.history.marked()?.1.entries.as_deref().filter(|entries| *entries != self.spec.entries())
    }

    /// Whether the target is the last release that was fully rolled out.
    pub fn is_last_good(&self) -> bool {
        let is_marked = self.history.marked().is_some_and(|(revision, _)| revision.name() == self.target.revision);
        is_marked && (self.has_marked_entries() || self.rolled_back().is_some())
    }

    /// Whether the target is the last fully rolled-out release, or the one before it.
    pub(super) fn is_known_good(&self) -> bool {
        let previous = self.history.marked().and_then(|(_, mark)| mark.previous.as_ref());
        self.is_last_good() || (previous == Some(&self.target.revision) && self.has_marked_entries())
    }

    /// Whether the overrider is known to be as it was at the end of the last rollout.
    fn has_marked_entries(&self) -> bool {
        let marked = self.history.marked().and_then(|(_, mark)| mark.entries.as_deref());
        marked.map_or(self.spec.overriders.is_empty(), |entries| entries == self.spec.entries())
    }

    /// The revision to go back to, if its template has yet to be read.
    pub(super) fn awaited_template(&self) -> Option<&str> {
        let (revision, _) = self.rolled_back().and(self.history.marked())?;
        self.history.lacks_template(revision.name()).then(|| revision.name())
    }

    /// Sets the target to the owner's release or, after a rollback, to the last good one.
    pub(super) fn aim(&mut self, has_new_spec: bool) {
        let last_good = self.rolled_back().and(self.history.marked()).and_then(|(it, _)| self.release_of(it.name()));
        let (history, is_back) = (&self.history, last_good.is_some());
        let own = || Release {
            revision: history.name.clone(),
            template: history.template.clone(),
            overrides: self.spec.overrides.clone(),
        };
        let (new, old) = (last_good.unwrap_or_else(own), &self.target);
        if has_new_spec || (&new.revision, new.template.id, is_back) != (&old.revision, old.template.id, self.is_back) {
            (self.target, self.is_back) = (Rc::new(new), is_back);
            self.unassessed.extend(self.slots.iter().map(|slot| slot.site.name.clone()));
            self.epoch += 1;
        }
    }
}
