//! Tracks a rollout's progress through the waves of its policy.
//!
//! Most of it is derived from the pools' standings and the owner's annotations. Three facts cannot be: when a wave
//! finished, since when a pool has been down again, and whether the release was rolled back. Those are stored on the
//! revision, as its [`Progress`].

use k8s_openapi::jiff::Timestamp;

use super::{Fleet, Need, Slot};
use crate::fleet::policy::{Pace, Policy};
use crate::fleet::view::Progress;

/// Limits the recorded waits to what fits in an annotation. If more pools are down, the recorded ones time out first.
const MOST_WAITS: usize = 500;

#[derive(Debug, Default, PartialEq)]
pub struct Stage {
    pub phase: Phase,
    /// The index of the first unfinished wave, or the number of waves if all have finished.
    pub wave: usize,
    /// One for each of the policy's waves.
    pub waves: Vec<Tally>,
    /// Progress that still has to be written to the revision.
    pub(super) record: Option<Progress>,
    /// When the next soak or deadline expires.
    pub changes_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Rolling,
    Soaking(Timestamp),
    AwaitingPromotion,
    /// A pool has missed its progress deadline. The text says which, and why.
    Halted(String),
    Paused,
    NoPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub pools: usize,
    /// How many pools the next wave is waiting for.
    pub unfinished: usize,
    /// How many pools have yet to restart their pods.
    behind: usize,
    /// Whether the rollout changes any of its pools. If not, there is nothing to soak or promote.
    is_touched: bool,
}

impl Fleet {
    pub(super) fn review_stage(&mut self, now: Timestamp) {
        let spec = self.spec.clone();
        let stage = match &spec.pace {
            Pace::Unknown(_) => Stage { phase: Phase::NoPolicy, ..Stage::default() },
            Pace::Policy(policy) => {
                self.pass_over(policy);
                self.stage_under(policy, now)
            }
            _ => {
                Stage { phase: if spec.orders.is_paused { Phase::Paused } else { Phase::Rolling }, ..Stage::default() }
            }
        };
        self.version += u64::from((&stage.phase, stage.wave) != (&self.stage.phase, self.stage.wave));
        self.stage = stage;
    }

    /// Marks the offline and skipped pools that the rollout does not wait for.
    fn pass_over(&mut self, policy: &Policy) {
        let (release, spec) = (self.release(), self.spec.clone());
        let allowed = policy.max_offline.of(self.counts.selected);
        let mut offline = Vec::new();
        for Slot { standing, .. } in self.slots.iter_mut().filter(|slot| slot.standing.is_selected) {
            standing.is_passed_over = false;
            standing.was_done |= standing.is_done();
            if standing.is_offline && !(standing.need == Need::Nothing && standing.is_done()) {
                offline.push(standing);
            }
        }
        offline.sort_by_key(|standing| standing.wave);
        offline.into_iter().take(allowed).for_each(|standing| standing.is_passed_over = true);
        for pool in spec.orders.skipped(&release) {
            if let Ok(index) = self.position(pool) {
                self.slots[index].standing.is_passed_over = true;
            }
        }
    }

    fn stage_under(&self, policy: &Policy, now: Timestamp) -> Stage {
        let (number, release) = (self.history.rollout(), self.release());
        let mut waves = vec![Tally::default(); policy.waves.len()];
        let stored = self.history.progress(&release);
        let mut progress = stored.cloned().unwrap_or(Progress { release: release.clone(), ..Progress::default() });
        let earlier_waits = std::mem::take(&mut progress.waits);
        let mut first_deadline: Option<(i64, &Slot)> = None;
        for slot in self.selected() {
            let standing = &slot.standing;
            let (has_target, had_turn) =
                (matches!(standing.need, Need::Nothing | Need::Update), standing.had_turn(number));
            let is_in_flight = has_target && had_turn && !standing.is_done() && !standing.is_passed_over;
            let Some(tally) = waves.get_mut(usize::from(standing.wave)) else { continue };
            tally.pools += 1;
            tally.unfinished += usize::from(is_in_flight || (!has_target && !standing.is_passed_over));
            tally.behind += usize::from(standing.need == Need::Restart);
            tally.is_touched |= had_turn || standing.need == Need::Restart;
            if !has_target || !had_turn || standing.is_done() {
                continue;
            }
            let since = is_in_flight.then(|| match (earlier_waits.get(&*slot.site.name), standing.turn_began) {
                (Some(Some(since)), began) => began.map_or(*since, |began| began.max(*since)),
                (None, Some(began)) if !standing.was_done => began,
                _ => now.as_second(),
            });
            if (since != standing.turn_began || standing.was_done) && progress.waits.len() < MOST_WAITS {
                progress.waits.insert(slot.site.name.to_string(), since);
            }
            if let Some(since) = since.filter(|since| first_deadline.is_none_or(|(first, _)| *since < first)) {
                first_deadline = Some((since, slot));
            }
        }

        let promoted =
            self.spec.orders.promoted(&release).and_then(|name| policy.waves.iter().position(|it| it.name == name));
        let is_gated = !self.is_known_good();
        let (mut phase, mut current) = (Phase::Rolling, waves.len());
        for (index, (wave, tally)) in policy.waves.iter().zip(&waves).enumerate() {
            let soaks_until = |done: &Timestamp| Some(done.checked_add(wave.soak).ok()?).filter(|until| *until > now);
            if tally.unfinished > 0 {
                // An interrupted soak starts again from zero.
                progress.waves.retain(|name, done| *name != wave.name || soaks_until(done).is_none());
            } else if !is_gated || !tally.is_touched {
                continue;
            } else if !wave.soak.is_zero()
                && let Some(until) = soaks_until(progress.waves.entry(wave.name.clone()).or_insert(now))
            {
                phase = Phase::Soaking(until);
            } else if wave.is_manual && promoted < Some(index) && waves[index + 1..].iter().any(|it| it.behind > 0) {
                phase = Phase::AwaitingPromotion;
            } else {
                continue;
            }
            current = index;
            break;
        }

        // `since` is rounded down to a second, so the deadline counts from the next one.
        let deadline = first_deadline.and_then(|(since, slot)| {
            Some((Timestamp::from_second(since + 1).ok()?.checked_add(policy.progress_deadline).ok()?, slot))
        });
        let mut changes_at = deadline.map(|(at, _)| at).filter(|at| *at > now);
        if let Phase::Soaking(until) = phase {
            changes_at = Some(changes_at.map_or(until, |at| at.min(until)));
        }
        if self.spec.orders.is_paused {
            phase = Phase::Paused;
        } else if let Some((_, slot)) = deadline.filter(|(at, _)| *at <= now) {
            let cause = self.cause(slot).map(|cause| format!(" ({})", cause.message)).unwrap_or_default();
            let failure =
                format!("the pool {} was not ready within {:?}{cause}", slot.site.name, policy.progress_deadline);
            if policy.rolls_back && is_gated && self.history.can_go_back(&self.spec) {
                progress.rolled_back.get_or_insert(failure.clone());
            }
            phase = Phase::Halted(failure);
        }
        let is_recorded = *stored.unwrap_or(&Progress { release, ..Progress::default() }) == progress;
        Stage { phase, wave: current, waves, record: (!is_recorded).then_some(progress), changes_at }
    }
}
