//! Reads a control plane from its Seed, calls its API server, and notes both in the status.

use serde_json::json;
use tracing::{Instrument, info_span};
use troupe_actors::{Error, Key};

use super::{Answer, Halt, Reconciliation, cluster_name, failed};
use crate::{
    api::{AdvertisedAddress, ExtendedSeed, Seed, Shoot},
    controllers::shoot::{
        Shoots,
        apply::Cluster,
        blueprint::Blueprint,
        manifests::{Addresses, Program, Record},
        object::{Inventory, Kind},
        pki::files_of,
        plan,
        report::{Health, Rest},
        watch,
    },
    seeds,
};

impl<'a> Reconciliation<'a> {
    pub(super) async fn connect(&self, seed: &ExtendedSeed) -> Result<Cluster<'a>, seeds::Error> {
        let Shoots { connector, client, .. } = self.controller;
        Ok(Cluster { client, cx: connector.connect(seed, self.cx).await? })
    }

    /// Watches the control plane, and then reads it as it is now.
    pub(super) async fn observe(&mut self, seed: &ExtendedSeed) -> Result<(Cluster<'a>, Inventory), Halt> {
        let permit = self.permit.as_ref().ok_or(Halt::Stale)?;
        let observe = async {
            let on_seed = permit.keeping_place(self.connect(seed)).await?;
            let watched = watch::control_plane(&on_seed, &self.home).await;
            if let Some(conditions) = watch::seed_conditions(seed, &watched) {
                // If this fails or conflicts with another Shoot's write, the next reconcile tries again.
                _ = self.controller.seed_status.patch(self.cx, &seed.metadata, json!({"conditions": conditions})).await;
            }
            let mut seen = on_seed.read_home(&self.home).await?;
            if plan::lacks_etcd_pod(&self.home, &seen) {
                // Ignore errors: Troupe 0.1.0's RBAC roles do not allow listing Events.
                _ = on_seed.read_refusals(&self.home, &mut seen).await;
            }
            if !Record::read(&self.home, &seen).members.is_lone() {
                on_seed.read_budgets(&self.home, &mut seen).await?;
            }
            // A changed kubeconfig is used before it is probed, so a missing namespace may just mean the wrong cluster.
            if !seen.get(&self.home.namespace_id()).is_some_and(|namespace| self.home.owns(namespace))
                && let Some(probed) = seed.status.as_ref().and_then(|status| status.cluster_identity.as_ref())
                && on_seed.identity().await? != *probed
            {
                return Err(Error::retry("its kubeconfig leads to another cluster than the one that was probed"));
            }
            Ok((on_seed, seen, watched.is_ok()))
        };
        let (on_seed, seen, is_watched) = observe.instrument(info_span!("observe")).await.map_err(|error: Error| {
            // The cause may name the Seed's Secret or address, which the tenant must not see, so it is only logged.
            tracing::warn!(%error, "cannot read from the seed");
            self.report.health = Health::Unknown;
            failed("SeedUnreachable", "The Seed cannot be read. Its status and the manager's log say why")
        })?;
        self.is_watched = is_watched;
        Ok((on_seed, seen))
    }

    /// Calls the API server at the address that users are given.
    pub(super) async fn probe(&self, seen: &Inventory) -> Result<Answer<'a>, String> {
        let access = seen.get(&self.home.id(Kind::Secret, Shoot::ACCESS_SECRET));
        let access = access
            .filter(|_| plan::is_serving(Program::ApiServer, &self.home, seen))
            .ok_or("no API server is ready")?;
        let kubeconfig = files_of(access).remove(Seed::KUBECONFIG_KEY).unwrap_or_default();
        let name = cluster_name(&Key::of(&**self.shoot));
        let cx = self.cx.cluster_from_kubeconfig(&name, kubeconfig.as_bytes()).await;
        let cx = cx.map_err(|error| format!("Troupe's kubeconfig {}", error.problem()))?;
        let server = Cluster { client: &self.controller.client, cx };
        let identity = server.identity().await.map_err(|error| error.to_string())?;
        Ok(Answer { server, identity })
    }

    /// Puts in the status what the Seed shows, and returns the troubles whose cause is known.
    pub(super) fn note(&mut self, blueprint: &Blueprint, seen: &Inventory, silence: Option<&String>) -> Vec<String> {
        let (status, Record { cluster, version, members, .. }) =
            (&mut self.report.status, Record::read(&self.home, seen));
        let count = &mut self.report.extended.etcd.members;
        if !members.is_lone() || count.is_some() && cluster.is_some() {
            *count = Some(members.voters().len());
        }
        status.cluster_identity = cluster.or(status.cluster_identity.take());
        status.kubernetes_version = version.or(status.kubernetes_version.take());
        self.report.is_upgrade =
            status.kubernetes_version.as_ref().is_some_and(|ran| *ran != blueprint.version.to_string());
        if let Some(Addresses { advertised, external, .. }) = Addresses::read(blueprint, seen) {
            let addresses = [("external", &advertised), ("direct", &external)].into_iter();
            let addresses = addresses.take(if advertised == external { 1 } else { 2 });
            status.advertised_addresses =
                addresses.map(|(name, at)| AdvertisedAddress { name: name.into(), url: at.url() }).collect();
        }
        self.report.rest = Some(Rest { is_wanted: blueprint.asleep, is_reached: plan::is_stopped(&self.home, seen) });
        let troubles = plan::troubles(&self.home, seen);
        let workloads =
            (!troubles.is_empty()).then(|| Vec::from_iter(troubles.iter().map(ToString::to_string)).join("; "));
        self.report.health = Health::Checked { api_server: silence.cloned(), workloads };
        troubles
            .iter()
            .filter(|trouble| trouble.cause.is_some() && !blueprint.asleep)
            .map(ToString::to_string)
            .collect()
    }
}
