//! Decides which pools may restart their pods next.
//!
//! The limit on unavailable pools is a number of *places*. A pool has its *turn* when it takes a place and is updated,
//! and it holds the place until its new pods are available.
//!
//! All progress is in the cluster: a workload's `LastApplied` says in which rollout it had a turn, and the mark on
//! the last fully rolled-out revision says which rollouts are over.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::site::{Need, Underway};
use super::tasks::{Action, Restarts};
use super::{Fleet, Phase, Release, Site, Slot, Standing};
use crate::fleet::policy::Pace;
use crate::fleet::render::last_applied::Turn;
use crate::fleet::render::{self, Placement, Recipe};

/// Assigns rollout places to pools, first come first served.
pub struct Rollout<'a> {
    fleet: &'a Fleet,
    /// `None` without a limit, or if no pool needs a task.
    places: Option<Places>,
    number: u32,
    /// Whether any pool may have a turn now.
    is_open: bool,
    is_going_back: bool,
    /// The release being replaced. The error names a revision whose template must be loaded first.
    earlier: OnceCell<Result<Option<Earlier>, String>>,
    /// How many bytes of templates this plan has rendered.
    rendered: usize,
    pub has_given_places: bool,
}

/// The places available in the current wave.
struct Places {
    free: usize,
    /// For pools that had their turn and need another.
    to_keep: usize,
    repairs: usize,
}

impl Places {
    /// Whether a place is free for a turn. One repair may exceed the limit, so it is not counted.
    fn has_one_for_a_turn(&self) -> bool {
        self.free > self.repairs.saturating_sub(1)
    }
}

/// The release that the rollout is replacing.
#[derive(Clone)]
struct Earlier {
    release: Rc<Release>,
    /// The last pool of the present wave that has had its turn.
    reached: Option<Rc<str>>,
}

impl<'a> Rollout<'a> {
    pub fn of(fleet: &'a Fleet) -> Self {
        let is_marked = fleet.history.marked().is_some_and(|(revision, _)| revision.name() == fleet.target.revision);
        let mut rollout = Self {
            fleet,
            places: None,
            number: fleet.history.rollout(),
            is_open: fleet.stage.phase == Phase::Rolling && fleet.rolled_back().is_some() == fleet.is_back,
            is_going_back: if fleet.spec.pace.policy().is_some() { fleet.is_last_good() } else { is_marked },
            earlier: OnceCell::new(),
            rendered: 0,
            has_given_places: false,
        };
        if fleet.counts.with_work > 0 {
            rollout.places = fleet.limit().map(|limit| rollout.count(limit));
        }
        rollout
    }

    fn count(&self, limit: usize) -> Places {
        let (mut in_flight, mut underway, mut repairs) = (0, 0, 0);
        for Slot { standing, .. } in self.fleet.selected().filter(|slot| !slot.standing.is_passed_over) {
            let is_starting = standing.task == Some(Underway::Turn);
            if !is_starting && !self.is_in_flight(standing) {
                repairs += usize::from(standing.is_repairing || standing.task == Some(Underway::Repair));
            } else if self.is_up(standing) {
                in_flight += 1;
                underway += usize::from(is_starting || standing.need != Need::Restart);
            }
        }
        // Pools that had finished and then lost a replica are in flight too, so these can outnumber the limit.
        Places { free: limit.saturating_sub(in_flight), to_keep: limit.saturating_sub(underway), repairs }
    }

    /// The action that a pool may take now, if any. Adds to `missing` the revisions whose templates the action needs.
    pub fn action(&mut self, slot: &Slot, missing: &mut BTreeSet<String>) -> Option<Action> {
        let standing = &slot.standing;
        match standing.need {
            Need::Inspect => return Some(Action::Inspect),
            Need::Retire => {
                return (self.fleet.deletions.may_go() && !self.fleet.spec.lacks_policy()).then_some(Action::Retire);
            }
            Need::Create => return self.create(slot, missing),
            Need::Restart if let Some(turn) = self.restart(standing) => return Some(Action::Restart(turn)),
            Need::Restart if !standing.needs_upkeep => return None,
            Need::Restart => missing.extend(slot.site.state().map(|state| state.revision.clone())),
            _ => {}
        }
        self.repair(standing).map(Action::Maintain)
    }

    /// Whether the pool may restart now, and with which turn. `None` if it must wait.
    fn restart(&mut self, standing: &Standing) -> Option<Option<Turn>> {
        let has_policy = self.fleet.spec.pace.policy().is_some();
        // Under a policy, a pool that is merely behind was passed over, and catches up in its turn.
        let goes_back = match standing.turn {
            _ if !self.is_going_back => false,
            // The change may be in one of the pool's values, which no revision records, so this is not a rollback.
            _ if has_policy
                && standing.is_on_target_revision
                && self.fleet.target.overrides.read_pools
                && !self.fleet.is_back =>
            {
                false
            }
            Some(Turn::Rollout(_)) | None if has_policy => standing.had_turn(self.number),
            _ => !standing.is_on_target_revision,
        };
        let (is_in_flight, may_go) = (self.is_in_flight(standing), self.may_go(standing));
        let turn = match &mut self.places {
            _ if matches!(self.fleet.stage.phase, Phase::Paused | Phase::NoPolicy) => return None,
            None => return Some(None),
            Some(_) if goes_back => standing.turn.filter(|turn| *turn == Turn::Excused),
            Some(_) if !may_go => return None,
            // A pool that is in flight keeps its place, or each new bad image would take another pool down.
            Some(places) if is_in_flight && places.to_keep > 0 => {
                places.to_keep -= 1;
                Some(Turn::Rollout(self.number))
            }
            Some(places) if !places.has_one_for_a_turn() => return None,
            // Under a policy, only offline pools are excused, not pools whose pods are down.
            Some(_) => Some(self.take_place(standing.is_down && !has_policy)),
        };
        self.has_given_places = true;
        Some(turn)
    }

    fn create(&mut self, Slot { standing, site }: &Slot, missing: &mut BTreeSet<String>) -> Option<Action> {
        if self.places.is_none() && self.is_open {
            return Some(Action::Create(None));
        }
        let earlier = match self.earlier.get_or_init(|| self.find_earlier()) {
            Ok(Some(_)) if self.rendered > self.fleet.render_budget => return None,
            Ok(earlier) => {
                self.rendered += 2 * self.fleet.spec.size;
                earlier.clone().filter(|earlier| self.gives_other_pods(&earlier.release, site))
            }
            Err(revision) => {
                missing.insert(revision.clone());
                None
            }
        };
        let Some(Earlier { release, reached }) = earlier else { return Some(Action::Create(None)) };
        self.has_given_places = true;
        let was_reached = self.is_up(standing) && reached.is_some_and(|reached| reached > site.name);
        Some(if was_reached && self.is_open {
            Action::Create(Some(self.take_place(false)))
        } else if self.may_go(standing) && self.places.as_ref().is_some_and(Places::has_one_for_a_turn) {
            // A new pool may have no nodes yet, so it is excused. A pool whose workload was deleted takes a normal
            // turn.
            Action::Create(Some(self.take_place(site.is_new && self.fleet.spec.pace.policy().is_none())))
        } else {
            Action::CreateAt(release)
        })
    }

    /// Repairs use the places that the rollout leaves free. If there are none, one repair at a time may still run.
    fn repair(&mut self, standing: &Standing) -> Option<Restarts> {
        let has_place = self.is_in_flight(standing) || standing.is_repairing;
        let Some(places) = &mut self.places else { return Some(Restarts::Freely) };
        if !standing.needs_place {
            return Some(Restarts::Never);
        }
        if self.fleet.spec.lacks_policy() {
            return None;
        }
        if !has_place && !standing.is_down {
            (places.repairs < places.free.max(1)).then(|| places.repairs += 1)?;
        }
        self.has_given_places = true;
        Some(if standing.is_down && !has_place { Restarts::Freely } else { Restarts::InItsPlace })
    }

    fn take_place(&mut self, is_excused: bool) -> Turn {
        match &mut self.places {
            Some(places) if !is_excused => {
                places.free = places.free.saturating_sub(1);
                Turn::Rollout(self.number)
            }
            _ => Turn::Excused,
        }
    }

    /// The number of the last rollout, if every pool runs the newest recipe, is excused or is passed over.
    pub fn finished(&self) -> Option<u32> {
        let Fleet { stage, slots, .. } = self.fleet;
        let standings = || self.fleet.selected().map(|slot| &slot.standing);
        let is_through = |it: &Standing| {
            it.is_passed_over || (it.need == Need::Nothing && (it.is_done() || it.turn == Some(Turn::Excused)))
        };
        let number = |standing: &Standing| match standing.turn {
            Some(Turn::Rollout(number)) => number,
            _ => 0,
        };
        let is_over = stage.wave == stage.waves.len()
            && stage.phase != Phase::NoPolicy
            && self.fleet.rolled_back().is_none()
            // Pools whose deletion is held may be selected again, and would still need this release.
            && self.fleet.deletions.may_go()
            && self.fleet.overriding.hold().is_none()
            && standings().all(is_through)
            && standings().any(|it| it.need == Need::Nothing && it.is_done())
            && slots.iter().all(|slot| slot.standing.need != Need::Vanished);
        is_over.then(|| standings().map(number).max())?
    }

    /// Whether the pool is in the current wave.
    fn is_up(&self, standing: &Standing) -> bool {
        usize::from(standing.wave) == self.fleet.stage.wave
    }

    fn may_go(&self, standing: &Standing) -> bool {
        self.is_open && self.is_up(standing) && !standing.is_passed_over
    }

    fn is_in_flight(&self, standing: &Standing) -> bool {
        standing.had_turn(self.number) && !standing.is_done()
    }

    /// Finds the release being replaced. A deleted workload's `LastApplied` is lost with it, so the revision is taken
    /// from the last pool that is waiting for its turn.
    fn find_earlier(&self) -> Result<Option<Earlier>, String> {
        let Fleet { history, slots, target, .. } = self.fleet;
        let mut behind = slots.iter().rev().filter(|slot| slot.standing.need == Need::Restart);
        let of_a_peer = behind.find_map(|slot| history.find(&slot.site.state()?.revision));
        let last_good = history.marked().map(|(revision, _)| revision);
        let Some(revision) = last_good.filter(|it| it.name() == target.revision).or(of_a_peer).or(last_good) else {
            return Ok(None);
        };
        if revision.name() == target.revision && (self.fleet.marked_entries().is_none() || self.fleet.is_back) {
            return Ok(None);
        }
        if history.lacks_template(revision.name()) {
            return Err(revision.name().into());
        }
        let has_passed = |it: &Standing| self.is_up(it) && it.had_turn(self.number) && it.need != Need::Restart;
        let reached = slots.iter().rfind(|slot| has_passed(&slot.standing)).map(|slot| slot.site.name.clone());
        Ok(self.fleet.release_of(revision.name()).map(|release| Earlier { release: Rc::new(release), reached }))
    }

    fn gives_other_pods(&self, earlier: &Release, site: &Site) -> bool {
        let spec = &self.fleet.spec;
        let pods = |release: &Release| {
            let overrides = release.applied_to(site, spec).ok()?;
            let recipe = Recipe { taints: site.taints(), ..release.recipe(spec, &site.name, &overrides) };
            recipe.render(Placement::Kept).ok().map(|rendered| render::pods_digest(&rendered))
        };
        pods(earlier).is_some_and(|before| Some(before) != pods(&self.fleet.target))
    }
}

impl Fleet {
    /// How many pools of the present wave may restart at a time, if that is limited.
    pub fn limit(&self) -> Option<usize> {
        let all = self.counts.selected;
        match &self.spec.pace {
            Pace::AtOnce => None,
            Pace::Unknown(_) => Some(0),
            Pace::Limited(limit) => Some(limit.of(all)),
            Pace::Policy(policy) => {
                let wave = policy.waves.get(self.stage.wave).zip(self.stage.waves.get(self.stage.wave));
                let own = wave.and_then(|(wave, tally)| Some(wave.max_unavailable?.of(tally.pools)));
                Some(own.unwrap_or_else(|| policy.max_unavailable.of(all)))
            }
        }
    }
}
