//! Keeps what belongs within a running Shoot, and the admin kubeconfig beside it.

use super::{Halt, Reconciliation, refused};
use crate::controllers::shoot::{
    apply::{Cluster, ClusterError},
    blueprint::Blueprint,
    manifests::{Addresses, Program},
    object::{Inventory, Kind},
    pki::files_of,
    plan::{Action, Inside, Publication},
    report::Outcome,
};

impl Reconciliation<'_> {
    /// In the middle of an operation, nodes are not yet told of the new spec.
    pub(super) async fn ensure_resources(
        &self,
        blueprint: &Blueprint,
        seed: &Inventory,
        server: &Cluster<'_>,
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

    pub(in crate::controllers::shoot) async fn withdraw_kubeconfig(&self) -> Result<(), ClusterError> {
        let (garden, id) = (self.garden(), Inside::secret(self.shoot));
        let mut seen = garden.read_metadata(id.clone()).await?;
        let ours = seen.get(&id).is_some_and(|secret| Inside::is_ours(self.shoot, secret));
        garden.apply(Vec::from_iter(ours.then_some(Action::Delete(id))), &self.home, &mut seen).await
    }

    async fn publish_kubeconfig(
        &self,
        inside: &Inside<'_>,
        seen: &Inventory,
        server: &Cluster<'_>,
    ) -> Result<(), Halt> {
        let (garden, id, now) = (self.garden(), Inside::secret(self.shoot), self.report.now);
        let mut beside = garden.read_metadata(id.clone()).await.map_err(in_garden)?;
        match inside.publication(seen, beside.get(&id), now) {
            Publication::Current => Ok(()),
            Publication::Blocked(problem) => Err(Halt::With(Outcome::Failed(problem))),
            Publication::Due => {
                let token = server.token(&Inside::account(), Inside::TOKEN_LIFETIME).await.map_err(in_shoot)?;
                let publish = vec![Action::Put(inside.kubeconfig(seen, &token, now))];
                garden.apply(publish, &self.home, &mut beside).await.map_err(in_garden)
            }
        }
    }

    fn garden(&self) -> Cluster<'_> {
        Cluster { client: &self.controller.garden, cx: self.cx.home() }
    }
}

fn in_shoot(error: ClusterError) -> Halt {
    refused("ShootRefused", error)
}

fn in_garden(error: ClusterError) -> Halt {
    refused("KubeconfigRefused", error)
}
