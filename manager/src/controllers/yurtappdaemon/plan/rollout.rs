//! Whose turn it is to restart.
//!
//! All progress is in the cluster: a workload's `LastApplied` says in which rollout it had a turn, and the mark on
//! the last fully rolled-out revision says which rollouts are over.

use super::super::desired::Pool;
use super::super::render::Recipe;
use super::super::render::last_applied::Turn;
use super::super::render::overrides::{self, Override};
use super::super::template::Template;
use super::pool::{Need, SelectedPool};
use super::{PlanContext, Stop};

pub enum Decision {
    /// The pool gets the newest recipe.
    Go(Option<Turn>),
    Wait,
    /// The pool waits, and has no workload to wait with.
    CreateAt(Box<Earlier>),
}

/// The recipe that the rollout is leaving behind.
pub struct Earlier {
    revision: String,
    template: Template,
    overrides: Vec<Override>,
}

/// A decision for each pool.
pub fn decide(cx: &PlanContext, selected_pools: &[SelectedPool]) -> Result<Vec<Decision>, Stop> {
    let mut decisions: Vec<_> = selected_pools.iter().map(|_| Decision::Go(None)).collect();
    let Some(limit) = cx.desired.max_unavailable else {
        return Ok(decisions);
    };
    let marked = cx.history.marked();
    let rollout = marked.map_or(0, |(_, mark)| mark.rollout).saturating_add(1);
    let is_going_back = marked.is_some_and(|(revision, _)| revision.name() == cx.history.name);
    let had_turn = |selected: &SelectedPool| matches!(turn(selected), Some(Turn::Rollout(n)) if n >= rollout);
    let is_in_flight = |selected: &SelectedPool| had_turn(selected) && !is_done(selected);
    let go = || Decision::Go(Some(Turn::Rollout(rollout)));
    let mut free = limit.saturating_sub(selected_pools.iter().filter(|selected| is_in_flight(selected)).count());
    // Pools that had finished and then lost a replica count as in flight too, so these can outnumber the limit.
    let is_underway = |selected: &&SelectedPool| is_in_flight(selected) && selected.need != Need::Restart;
    let mut places_to_keep = limit.saturating_sub(selected_pools.iter().filter(is_underway).count());

    // A pool that the server refuses would take the free place for ever, so it goes to the back each time.
    let mut queue: Vec<_> =
        (0..selected_pools.len()).filter(|&i| matches!(selected_pools[i].need, Need::Restart | Need::Create)).collect();
    queue.sort_by_cached_key(|&i| {
        let refusal = cx.memory.refusal(&cx.recipe(selected_pools[i].pool));
        refusal.map(|refusal| refusal.number)
    });
    for i in queue {
        let selected = &selected_pools[i];
        let (is_down, otherwise) = match selected.workload.zip(selected.state()) {
            Some((_, state)) if is_going_back && state.revision != cx.history.name => {
                decisions[i] = Decision::Go(state.turn.filter(|turn| *turn == Turn::Excused));
                continue;
            }
            // It keeps its place, or each new bad image would take another site down.
            Some(_) if is_in_flight(selected) && places_to_keep > 0 => {
                places_to_keep -= 1;
                decisions[i] = go();
                continue;
            }
            Some((workload, _)) => (workload.health.is_down(), Some(Decision::Wait)),
            None => {
                cx.observed.confirm()?;
                let Some(earlier) = Earlier::find(cx, selected_pools, i) else {
                    continue;
                };
                let was_passed = selected_pools[i..].iter().any(|s| had_turn(s) && s.need != Need::Restart);
                (is_new(cx, selected.pool), (!was_passed).then(|| Decision::CreateAt(earlier.into())))
            }
        };
        decisions[i] = match otherwise {
            Some(decision) if free == 0 => decision,
            _ if is_down => Decision::Go(Some(Turn::Excused)),
            _ => {
                free = free.saturating_sub(1);
                go()
            }
        };
    }
    Ok(decisions)
}

/// The number of the last rollout, if every pool runs the newest recipe or was down when its turn came.
pub fn finished(selected_pools: &[SelectedPool]) -> Option<u32> {
    let is_through = |selected: &SelectedPool| {
        selected.need == Need::Nothing && (is_done(selected) || turn(selected) == Some(Turn::Excused))
    };
    let number = |selected: &SelectedPool| match turn(selected) {
        Some(Turn::Rollout(number)) => number,
        _ => 0,
    };
    let is_over = selected_pools.iter().all(is_through) && selected_pools.iter().any(is_done);
    selected_pools.iter().map(number).max().filter(|_| is_over)
}

fn turn(selected: &SelectedPool) -> Option<Turn> {
    selected.workload?.last_applied.as_ref()?.state.turn
}

fn is_done(selected: &SelectedPool) -> bool {
    selected.workload.is_some_and(|workload| workload.health.is_done())
}

/// A new pool may have no nodes yet. One whose workload was deleted must prove the new pods like any other.
fn is_new(cx: &PlanContext, pool: &Pool) -> bool {
    let mut known = cx.desired.daemon.status.iter().flat_map(|status| &status.nodepools);
    !known.any(|name| name == pool.name)
}

impl Earlier {
    /// A deleted workload takes its `LastApplied` along, so its revision is taken from the last pool in the queue.
    fn find(cx: &PlanContext, selected_pools: &[SelectedPool], index: usize) -> Option<Self> {
        let pool = selected_pools[index].pool;
        let marked = cx.history.marked();
        let mut behind = selected_pools.iter().rev().filter(|selected| selected.need == Need::Restart);
        let of_a_peer = behind.find_map(|selected| cx.history.find(&selected.state()?.revision));
        let is_going_back = marked.filter(|(revision, _)| revision.name() == cx.history.name);
        let revision = is_going_back.map(|m| m.0).or(of_a_peer).or(marked.map(|m| m.0))?;
        let entries = marked.and_then(|(_, mark)| mark.entries.as_deref());
        let earlier = Self {
            revision: revision.name().into(),
            template: cx.history.template_of(revision.name())?.into_owned(),
            overrides: overrides::for_pool(entries.unwrap_or(cx.desired.entries()), pool.name),
        };
        let pods = cx.memory.pods(&earlier.recipe(pool)).ok()?;
        (Ok(pods) != cx.memory.pods(&cx.recipe(pool))).then_some(earlier)
    }

    pub fn recipe<'r>(&'r self, pool: &'r Pool) -> Recipe<'r> {
        Recipe {
            revision: &self.revision,
            template: &self.template,
            pool: pool.name,
            taints: &pool.taints,
            overrides: &self.overrides,
        }
    }
}
