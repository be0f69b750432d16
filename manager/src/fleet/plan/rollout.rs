//! Whose turn it is to restart.
//!
//! All progress is in the cluster: a workload's `LastApplied` says in which rollout it had a turn, and the mark on
//! the last fully rolled-out revision says which rollouts are over.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::site::{Need, Target, Underway};
use super::tasks::{Action, Restarts};
use super::{Fleet, Site, Slot, Standing};
use crate::fleet::render::last_applied::Turn;
use crate::fleet::render::overrides::Overrides;
use crate::fleet::render::{self, Placement, Recipe};
use crate::fleet::template::Template;

/// Gives out places to the pools that ask, in the order in which they ask.
pub struct Rollout<'a> {
    fleet: &'a Fleet,
    /// `None` without a limit.
    places: Option<Places>,
    number: u32,
    is_going_back: bool,
    earlier: OnceCell<Result<Option<Rc<Earlier>>, String>>,
    pub has_given_places: bool,
}

struct Places {
    free: usize,
    /// For pools that had their turn and need another.
    to_keep: usize,
    repairs: usize,
}

/// What the rollout is leaving behind.
pub struct Earlier {
    pub revision: String,
    pub template: Rc<Template>,
    pub overrides: Rc<Overrides>,
    /// The last pool that has had its turn.
    reached: Option<Rc<str>>,
}

impl<'a> Rollout<'a> {
    pub fn of(fleet: &'a Fleet) -> Self {
        let marked = fleet.history.marked();
        let mut rollout = Self {
            fleet,
            places: None,
            number: marked.map_or(0, |(_, mark)| mark.rollout).saturating_add(1),
            is_going_back: marked.is_some_and(|(revision, _)| revision.name() == fleet.history.name),
            earlier: OnceCell::new(),
            has_given_places: false,
        };
        rollout.places = fleet.spec.max_unavailable.map(|limit| rollout.count(limit.of(fleet.selected().count())));
        rollout
    }

    fn count(&self, limit: usize) -> Places {
        let (mut in_flight, mut underway, mut repairs) = (0, 0, 0);
        for Slot { standing, .. } in self.fleet.selected() {
            let is_starting = standing.task == Some(Underway::Turn);
            if is_starting || self.is_in_flight(standing) {
                in_flight += 1;
                underway += usize::from(is_starting || standing.need != Need::Restart);
            } else {
                repairs += usize::from(standing.is_repairing || standing.task == Some(Underway::Repair));
            }
        }
        // Pools that had finished and then lost a replica are in flight too, so these can outnumber the limit.
        Places { free: limit.saturating_sub(in_flight), to_keep: limit.saturating_sub(underway), repairs }
    }

    /// What a pool with work to do may do now. `missing` gets the revisions whose templates that takes.
    pub fn action(&mut self, slot: &Slot, missing: &mut BTreeSet<String>) -> Option<Action> {
        let standing = &slot.standing;
        match standing.need {
            Need::Inspect => return Some(Action::Inspect),
            Need::Retire => return Some(Action::Retire),
            Need::Create => return Some(self.create(&slot.site, missing)),
            Need::Restart if let Some(turn) = self.restart(standing) => return Some(Action::Restart(turn)),
            Need::Restart if !standing.needs_upkeep => return None,
            Need::Restart => missing.extend(slot.site.state().map(|state| state.revision.clone())),
            _ => {}
        }
        self.repair(standing).map(Action::Maintain)
    }

    /// `None` if the pool must wait.
    fn restart(&mut self, standing: &Standing) -> Option<Option<Turn>> {
        let is_in_flight = self.is_in_flight(standing);
        let Some(places) = &mut self.places else { return Some(None) };
        let turn = if self.is_going_back && !standing.is_on_target_revision {
            standing.turn.filter(|turn| *turn == Turn::Excused)
        } else if is_in_flight && places.to_keep > 0 {
            // It keeps its place, or each new bad image would take another site down.
            places.to_keep -= 1;
            Some(Turn::Rollout(self.number))
        } else if places.free == 0 {
            return None;
        } else {
            Some(self.take_place(standing.is_down))
        };
        self.has_given_places = true;
        Some(turn)
    }

    fn create(&mut self, site: &Site, missing: &mut BTreeSet<String>) -> Action {
        let Some(free) = self.places.as_ref().map(|places| places.free) else { return Action::Create(None) };
        let earlier = match self.earlier.get_or_init(|| self.find_earlier()) {
            Ok(earlier) => earlier.clone().filter(|earlier| self.gives_other_pods(earlier, site)),
            Err(revision) => {
                missing.insert(revision.clone());
                None
            }
        };
        let Some(earlier) = earlier else { return Action::Create(None) };
        self.has_given_places = true;
        match earlier.reached.as_ref().is_some_and(|reached| *reached > site.name) {
            true => Action::Create(Some(self.take_place(false))),
            false if free == 0 => Action::CreateAt(earlier),
            // A new pool may have no nodes yet. One whose workload was deleted must prove the new pods like any other.
            false => Action::Create(Some(self.take_place(site.is_new))),
        }
    }

    /// Repairs use the places that the rollout leaves free. One at a time goes on even if it leaves none.
    fn repair(&mut self, standing: &Standing) -> Option<Restarts> {
        let has_place = self.is_in_flight(standing) || standing.is_repairing;
        let Some(places) = &mut self.places else { return Some(Restarts::Freely) };
        if !standing.needs_place {
            return Some(Restarts::Never);
        }
        if !has_place && !standing.is_down {
            (places.repairs < places.free.max(1)).then(|| places.repairs += 1)?;
        }
        self.has_given_places = true;
        Some(if standing.is_down && !has_place { Restarts::Freely } else { Restarts::InItsPlace })
    }

    fn take_place(&mut self, is_down: bool) -> Turn {
        match &mut self.places {
            Some(places) if !is_down => {
                places.free = places.free.saturating_sub(1);
                Turn::Rollout(self.number)
            }
            _ => Turn::Excused,
        }
    }

    /// The number of the last rollout, if every pool runs the newest recipe or was down when its turn came.
    pub fn finished(&self) -> Option<u32> {
        let standings = || self.fleet.selected().map(|slot| &slot.standing);
        let is_through = |it: &Standing| it.need == Need::Nothing && (it.is_done() || it.turn == Some(Turn::Excused));
        let is_whole = || self.fleet.slots.iter().all(|slot| slot.standing.need != Need::Vanished);
        let number = |standing: &Standing| match standing.turn {
            Some(Turn::Rollout(number)) => number,
            _ => 0,
        };
        let is_over = standings().all(is_through) && standings().any(Standing::is_done) && is_whole();
        is_over.then(|| standings().map(number).max())?
    }

    fn had_turn(&self, standing: &Standing) -> bool {
        matches!(standing.turn, Some(Turn::Rollout(number)) if number >= self.number)
    }

    fn is_in_flight(&self, standing: &Standing) -> bool {
        self.had_turn(standing) && !standing.is_done()
    }

    /// A deleted workload takes its `LastApplied` along, so its revision is taken from the last pool in the queue.
    /// The error is a revision whose template is missing.
    fn find_earlier(&self) -> Result<Option<Rc<Earlier>>, String> {
        let Fleet { spec, history, slots, .. } = self.fleet;
        let marked = history.marked();
        let mut behind = slots.iter().rev().filter(|slot| slot.standing.need == Need::Restart);
        let of_a_peer = behind.find_map(|slot| history.find(&slot.site.state()?.revision));
        let last_good = marked.map(|(revision, _)| revision);
        let Some(revision) = last_good.filter(|_| self.is_going_back).or(of_a_peer).or(last_good) else {
            return Ok(None);
        };
        let entries = marked.and_then(|(_, mark)| mark.entries.as_deref()).filter(|it| *it != spec.entries());
        if revision.name() == history.name && entries.is_none() {
            return Ok(None);
        }
        if history.lacks_template(revision.name()) {
            return Err(revision.name().into());
        }
        let has_passed = |slot: &&Slot| self.had_turn(&slot.standing) && slot.standing.need != Need::Restart;
        Ok(history.template_of(revision.name()).map(|template| {
            Rc::new(Earlier {
                revision: revision.name().into(),
                template,
                overrides: entries.map_or_else(|| spec.overrides.clone(), |entries| Rc::new(Overrides::new(entries))),
                reached: slots.iter().rfind(has_passed).map(|slot| slot.site.name.clone()),
            })
        }))
    }

    fn gives_other_pods(&self, earlier: &Earlier, site: &Site) -> bool {
        let target = Target { spec: &self.fleet.spec, history: &self.fleet.history };
        let pods = |recipe: Recipe| recipe.render(Placement::Kept).map(|it| render::pods_digest(&it)).ok();
        let (Ok(old), Ok(new)) = (earlier.overrides.for_pool(&site.name), target.overrides(site)) else {
            return false;
        };
        let newest = target.recipe(&site.name, site.taints(), &new);
        let before =
            pods(Recipe { revision: &earlier.revision, template: &earlier.template, overrides: &old, ..newest });
        before.is_some() && before != pods(newest)
    }
}
