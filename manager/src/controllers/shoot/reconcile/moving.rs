//! Takes a move from phase to phase, and deletes what it left behind.

use std::sync::Arc;

use kube::ResourceExt;
use troupe_actors::{Error, Key};

use super::{Halt, Reconciliation};
use crate::{
    api::{
        ExtendedSeed, TurnState,
        extended::{MovePhase, MoveStatus},
    },
    controllers::shoot::{
        blueprint::AGENT_IMAGE,
        object::is_deleting,
        plan::{
            Action, Stage,
            moving::{self, Turn},
        },
        report::Outcome,
    },
};

impl Reconciliation<'_> {
    /// Starts, advances or calls off a move. This needs no healthy Seed, so a Shoot can leave a lost Seed, or turn back
    /// from one.
    pub(super) async fn steer_move(&mut self) -> Result<(), Halt> {
        let (shoot, controller) = (self.shoot, self.controller);
        controller.scheduler.load_cache(self.cx).await?;
        let source = shoot.placed_on().and_then(|name| self.seed(name));
        let vet = |name: &str| {
            let (from, to) = source.as_ref().zip(self.seed(name)).ok_or("no such Seed exists")?;
            if let Some(seed) = controller.scheduler.serves_as(shoot) {
                return Err(format!("it serves as the Seed {seed}"));
            }
            controller.agent_image.as_ref().ok_or_else(|| format!("the manager has no --{AGENT_IMAGE}"))?;
            moving::obstacle(shoot, from, &to).map_or(Ok(()), Err)?;
            controller.scheduler.reserve(shoot, &to)
        };
        match moving::steer(shoot, source.as_ref().is_some_and(|seed| seed.is_lost()), vet, self.report.time()) {
            Ok(turn) => self.turn_to(turn).await,
            Err(why) => {
                let wanted = shoot.spec.seed_name.as_deref().unwrap_or_default();
                self.object("CannotMove", format!("The Shoot stays where it is, and cannot move to {wanted}: {why}"));
                Ok(())
            }
        }
    }

    pub(super) async fn turn_to(&mut self, turn: Option<Turn>) -> Result<(), Halt> {
        let Some(Turn { seed, status }) = turn else {
            return Ok(());
        };
        if self.shoot.placed_on() != Some(&seed) {
            // The new Seed may be hosted by other Shoots, so end the turn and ask the gate for a new one.
            self.report.status.end_turn(TurnState::Succeeded);
        }
        (self.report.status.seed_name, self.report.extended) = (Some(seed), status);
        self.save().await?;
        Err(Halt::Stale)
    }

    /// Finishes calling off a move. The old copy restarts only after the new one, which may have served, is deleted.
    pub(super) async fn turn_back(&mut self) -> Result<(), Halt> {
        let status = &self.report.extended;
        let Some(MoveStatus { phase: MovePhase::TurningBack, to, .. }) = &status.move_ else {
            return Ok(());
        };
        if status.left_on_seeds.contains(to) && !self.seed(to).is_some_and(|seed| seed.is_lost()) {
            return Err(Halt::With(Outcome::Working(Stage::new(2, format!("the copy on the Seed {to} to go")))));
        }
        self.report.extended.move_ = None;
        self.save().await?;
        Err(Halt::Stale)
    }

    /// Deletes the copies that moves left behind. An unreachable Seed stays listed, and is cleaned up when it returns.
    pub(super) async fn leave_old_seeds(&mut self) {
        let mut left = Vec::new();
        for name in &self.report.extended.left_on_seeds {
            if !self.is_gone_from(name).await {
                left.push(name.clone());
            }
        }
        self.report.extended.left_on_seeds = left;
    }

    /// Deletes the copy on a Seed that the Shoot is not placed on, and returns whether it is gone.
    pub(super) async fn is_gone_from(&self, name: &str) -> bool {
        let Some(seed) = self.seed(name) else {
            return true;
        };
        let present = self.shoot.placed_on().and_then(|name| self.seed(name));
        if !seed.is_ready() || present.is_some_and(|present| present.identity() == seed.identity()) {
            return false;
        }
        let delete = async {
            let (on_seed, id) = (self.connect(&seed).await?, self.home.namespace_id());
            if Some(on_seed.identity().await?.as_str()) != seed.identity() {
                return Err(Error::retry("its kubeconfig leads to another cluster than the one that was probed"));
            }
            let mut seen = on_seed.read([id.clone()]).await?;
            let Some(namespace) = seen.get(&id).filter(|namespace| self.home.owns(namespace)) else {
                return Ok(true);
            };
            if !is_deleting(namespace) && self.is_current().await? {
                on_seed.apply(vec![Action::Delete(id)], &self.home, &mut seen).await?;
            }
            Ok(false)
        };
        delete
            .await
            .inspect_err(|error| tracing::warn!(%error, seed = seed.name_any(), "cannot delete an old copy"))
            .unwrap_or(false)
    }

    pub(super) fn seed(&self, name: &str) -> Option<Arc<ExtendedSeed>> {
        self.controller.seeds.get(&Key::new(None, name))?.ok()
    }
}
