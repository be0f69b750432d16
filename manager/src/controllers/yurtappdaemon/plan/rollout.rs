//! Whose turn it is to restart.
//!
//! All progress is in the cluster: a workload's stamp says in which rollout it had a turn, and the mark on the last
//! fully rolled-out revision says which rollouts are over.

use super::super::desired::Pool;
use super::super::overrides::{self, Override};
use super::super::render::Recipe;
use super::super::stamp::Turn;
use super::super::template::Template;
use super::site::{Need, Site};
use super::{Facts, Stop};

pub enum Verdict {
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

/// A verdict for each site.
pub fn decide(facts: &Facts, sites: &[Site]) -> Result<Vec<Verdict>, Stop> {
    let mut verdicts: Vec<_> = sites.iter().map(|_| Verdict::Go(None)).collect();
    let Some(limit) = facts.desired.max_unavailable else {
        return Ok(verdicts);
    };
    let marked = facts.history.marked();
    let rollout = marked.map_or(0, |(_, mark)| mark.rollout).saturating_add(1);
    let is_going_back = marked.is_some_and(|(revision, _)| revision.name() == facts.history.name);
    let had_turn = |site: &Site| matches!(turn(site), Some(Turn::Rollout(n)) if n >= rollout);
    let is_in_flight = |site: &Site| had_turn(site) && !is_done(site);
    let go = || Verdict::Go(Some(Turn::Rollout(rollout)));
    let mut free = limit.saturating_sub(sites.iter().filter(|site| is_in_flight(site)).count());
    // Pools that had finished and then lost a replica count as in flight too, so these can outnumber the limit.
    let is_underway = |site: &&Site| is_in_flight(site) && site.need != Need::Restart;
    let mut places_to_keep = limit.saturating_sub(sites.iter().filter(is_underway).count());

    // A pool that the server refuses would take the free place for ever, so it goes to the back each time.
    let mut queue: Vec<_> =
        (0..sites.len()).filter(|&i| matches!(sites[i].need, Need::Restart | Need::Create)).collect();
    queue.sort_by_cached_key(|&i| {
        let refusal = facts.memory.refusal(&facts.recipe(sites[i].pool));
        refusal.map(|refusal| refusal.number)
    });
    for i in queue {
        let site = &sites[i];
        let (is_down, otherwise) = match site.workload.zip(site.state()) {
            Some((_, state)) if is_going_back && state.revision != facts.history.name => {
                verdicts[i] = Verdict::Go(state.turn.filter(|turn| *turn == Turn::Excused));
                continue;
            }
            // It keeps its place, or each new bad image would take another site down.
            Some(_) if is_in_flight(site) && places_to_keep > 0 => {
                places_to_keep -= 1;
                verdicts[i] = go();
                continue;
            }
            Some((workload, _)) => (workload.health.is_down(), Some(Verdict::Wait)),
            None => {
                facts.observed.confirm()?;
                let Some(earlier) = Earlier::find(facts, sites, i) else {
                    continue;
                };
                let was_passed = sites[i..].iter().any(|s| had_turn(s) && s.need != Need::Restart);
                (is_new(facts, site.pool), (!was_passed).then(|| Verdict::CreateAt(earlier.into())))
            }
        };
        verdicts[i] = match otherwise {
            Some(verdict) if free == 0 => verdict,
            _ if is_down => Verdict::Go(Some(Turn::Excused)),
            _ => {
                free = free.saturating_sub(1);
                go()
            }
        };
    }
    Ok(verdicts)
}

/// The number of the last rollout, if every pool runs the newest recipe or was down when its turn came.
pub fn finished(sites: &[Site]) -> Option<u32> {
    let is_through = |site: &Site| site.need == Need::Nothing && (is_done(site) || turn(site) == Some(Turn::Excused));
    let number = |site: &Site| match turn(site) {
        Some(Turn::Rollout(number)) => number,
        _ => 0,
    };
    let is_over = sites.iter().all(is_through) && sites.iter().any(is_done);
    sites.iter().map(number).max().filter(|_| is_over)
}

fn turn(site: &Site) -> Option<Turn> {
    site.workload?.stamped.as_ref()?.state.turn
}

fn is_done(site: &Site) -> bool {
    site.workload.is_some_and(|workload| workload.health.is_done())
}

/// A new pool may have no nodes yet. One whose workload was deleted must prove the new pods like any other.
fn is_new(facts: &Facts, pool: &Pool) -> bool {
    let mut known = facts.desired.daemon.status.iter().flat_map(|status| &status.nodepools);
    !known.any(|name| name == pool.name)
}

impl Earlier {
    /// A deleted workload takes its stamp along, so its revision is taken from the last pool in the queue.
    fn find(facts: &Facts, sites: &[Site], index: usize) -> Option<Self> {
        let pool = sites[index].pool;
        let marked = facts.history.marked();
        let mut behind = sites.iter().rev().filter(|site| site.need == Need::Restart);
        let of_a_peer = behind.find_map(|site| facts.history.find(&site.state()?.revision));
        let is_going_back = marked.filter(|(revision, _)| revision.name() == facts.history.name);
        let revision = is_going_back.map(|m| m.0).or(of_a_peer).or(marked.map(|m| m.0))?;
        let entries = marked.and_then(|(_, mark)| mark.entries.as_deref());
        let earlier = Self {
            revision: revision.name().into(),
            template: facts.history.template_of(revision.name())?.into_owned(),
            overrides: overrides::for_pool(entries.unwrap_or(facts.desired.entries()), pool.name),
        };
        let pods = facts.memory.pods(&earlier.recipe(pool)).ok()?;
        (Ok(pods) != facts.memory.pods(&facts.recipe(pool))).then_some(earlier)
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
