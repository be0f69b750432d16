//! Keeps what belongs within a running Shoot, and the admin kubeconfig beside it.

use super::{Halt, Visit, refused};
use crate::controllers::shoot::{
    blueprint::Blueprint,
    manifests::{Addresses, Program},
    object::{Inventory, Kind},
    pki::files_of,
    plan::{Action, Inside, Publication},
    remote::{Remote, RemoteError},
    report::Outcome,
};

impl Visit<'_> {
    /// In the middle of an operation, nodes are not yet told of the new spec.
    pub(super) async fn furnish(
        &self,
        blueprint: &Blueprint,
        seed: &Inventory,
        server: &Remote,
        is_midway: bool,
    ) -> Result<(), Halt> {
        // Not from the roots: the kubeconfig should stay fresh while someone looks for those.
        let files = seed.get(&self.home.id(Kind::Secret, Program::ApiServer.name())).map(files_of);
        let ca = files.and_then(|mut files| files.remove("ca.crt"));
        let (Some(ca), Some(addresses)) = (ca, Addresses::read(blueprint, seed)) else {
            return Ok(());
        };
        let inside = Inside { shoot: self.shoot, blueprint, address: &addresses.external, ca: &ca };
        let mut seen = server.read(inside.ids()).await.map_err(in_shoot)?;
        // None stops the next: whoever is to remove a webhook that refuses our writes needs a kubeconfig.
        let admin = server.apply(inside.admin(&seen), &self.home, &mut seen).await.map_err(in_shoot);
        let published = self.publish_kubeconfig(&inside, &seen, server).await;
        let joining = if is_midway { Vec::new() } else { inside.joining(&seen) };
        let joining = server.apply(joining, &self.home, &mut seen).await.map_err(in_shoot);
        admin.and(published).and(joining)
    }

    pub(in crate::controllers::shoot) async fn withdraw_kubeconfig(&self) -> Result<(), RemoteError> {
        let (garden, id) = (self.garden(), Inside::secret(self.shoot));
        let mut seen = garden.read_metadata(id.clone()).await?;
        let ours = seen.get(&id).is_some_and(|secret| Inside::is_ours(self.shoot, secret));
        garden.apply(Vec::from_iter(ours.then_some(Action::Delete(id))), &self.home, &mut seen).await
    }

    async fn publish_kubeconfig(&self, inside: &Inside<'_>, seen: &Inventory, server: &Remote) -> Result<(), Halt> {
        let (garden, id, now) = (self.garden(), Inside::secret(self.shoot), self.report.now);
        let mut beside = garden.read_metadata(id.clone()).await.map_err(in_garden)?;
        match inside.publication(seen, beside.get(&id), now) {
            Publication::Current => Ok(()),
            Publication::Blocked(problem) => Err(Halt::With(Outcome::Failed(problem))),
            Publication::Due => {
                let token =
                    server.token(&Inside::account(), Inside::TOKEN_LIFETIME.as_secs()).await.map_err(in_shoot)?;
                let publish = vec![Action::Put(inside.kubeconfig(seen, &token, now))];
                garden.apply(publish, &self.home, &mut beside).await.map_err(in_garden)
            }
        }
    }

    fn garden(&self) -> Remote {
        Remote(self.controller.garden.get(self.cx))
    }
}

fn in_shoot(error: RemoteError) -> Halt {
    refused("ShootRefused", error)
}

fn in_garden(error: RemoteError) -> Halt {
    refused("KubeconfigRefused", error)
}
