//! Removes a Shoot from its Seed, and from any that a move left it on.

use troupe_actors::Key;

use super::{Halt, Reconciliation};
use crate::controllers::shoot::{
    plan::{self, Action, Stage},
    report::{Health, Outcome},
};

impl Reconciliation<'_> {
    pub(in crate::controllers::shoot) async fn tear_down(&mut self) -> Result<(), Halt> {
        if self.report.status.turn.is_some() {
            let seed = self.admit().await?;
            let (on_seed, mut seen) = self.observe(&seed).await?;
            let home = self.home.clone();
            let gone = self.follow(|seen| plan::teardown(&home, seen), &on_seed, &mut seen).await;
            let api_server = Some("the Shoot is being deleted".to_owned());
            self.report.health = Health::Checked { workloads: api_server.clone(), api_server };
            gone?;
        }
        for name in self.other_seeds() {
            if !(self.seed(name).is_some_and(|seed| seed.is_lost()) || self.is_gone_from(name).await) {
                return Err(Halt::With(Outcome::Working(Stage::new(90, format!("the copy on the Seed {name} to go")))));
            }
        }
        self.release_backups().await;
        Ok(())
    }

    /// Forced deletion: asks each Seed once to delete the namespace, and does not wait for the result.
    pub(in crate::controllers::shoot) async fn walk_away(&self) {
        let delete = async {
            let seed = self.controller.seeds.get(&Key::new(None, self.shoot.placed_on()?))?.ok()?;
            let on_seed = self.connect(&seed).await.ok()?;
            let id = self.home.namespace_id();
            let mut seen = on_seed.read([id.clone()]).await.ok()?;
            let ours = seen.get(&id).is_some_and(|namespace| self.home.owns(namespace));
            on_seed.apply(Vec::from_iter(ours.then_some(Action::Delete(id))), &self.home, &mut seen).await.ok()
        };
        if self.report.status.turn.is_some() && delete.await.is_none() {
            tracing::warn!(
                technical_id = self.home.namespace,
                "deletion was forced, and may leave a namespace on the seed"
            );
        } else {
            self.release_backups().await;
        }
        for name in self.other_seeds() {
            self.is_gone_from(name).await;
        }
    }

    fn other_seeds(&self) -> impl Iterator<Item = &String> {
        let status = &self.shoot.status_extensions;
        let seeds = status.left_on_seeds.iter().chain(status.move_.as_ref().map(|moving| &moving.from));
        seeds.filter(|name| Some(name.as_str()) != self.shoot.placed_on())
    }
}
