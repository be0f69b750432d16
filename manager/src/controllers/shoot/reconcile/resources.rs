//! Keeps what belongs within a running Shoot, and the kubeconfigs beside it.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use kube::ResourceExt;
use tokio::{net::lookup_host, time::timeout};

use super::{Halt, Reconciliation, refused};
use crate::{
    api::Shoot,
    controllers::shoot::{
        addons::{AddOn, Setting, endpoints},
        apply::{Cluster, ClusterError},
        blueprint::Blueprint,
        credentials::ROOTS,
        manifests::{Address, Addresses, Program, Record, may_be_endpoint},
        object::{COMPONENT, Inventory, Kind, Manifest},
        pki::{Roots, Rotation, files_of},
        plan::{self, Action, Inside, Login, Publication, Server},
        report::Outcome,
    },
};

const LOOKUP_LIMIT: Duration = Duration::from_secs(5);

impl Reconciliation<'_> {
    /// With `is_midway`, an operation is under way, and nodes that join are not told of its new spec yet.
    pub(super) async fn ensure_resources(
        &mut self,
        blueprint: &Blueprint,
        seed: &mut Inventory,
        server: &Cluster<'_>,
        is_midway: bool,
    ) -> Result<(), Halt> {
        // Not from the roots: the kubeconfig should stay fresh while someone looks for those.
        let files = seed.get(&self.home.id(Kind::Secret, Program::ApiServer.name())).map(files_of);
        let ca = files.and_then(|mut files| files.remove("ca.crt"));
        let (Some(ca), Some(addresses)) = (ca, Addresses::read(blueprint, seed)) else {
            return Ok(());
        };
        let running = Record::read(&self.home, seed).version.filter(|ran| *ran != blueprint.version.to_string());
        let running = running.and_then(|ran| self.controller.versions.find(&ran));
        let roots = seed.get(&self.home.id(Kind::Secret, ROOTS)).and_then(|secret| Roots::read(secret).ok());
        let has_new_keys = roots.and_then(|roots| roots.rotation()) >= Some(Rotation::Prepared);
        let release = running.as_ref().unwrap_or(&blueprint.release);
        let setting = Setting { shoot: self.shoot, blueprint, addresses: &addresses, release, has_new_keys };
        let keeps_endpoints = plan::leaves_endpoints(&self.home, seed);
        let endpoints = if keeps_endpoints { endpoints_at(&addresses.external).await } else { Vec::new() };
        let inside = Inside { setting, ca: &ca, endpoints };
        let mut seen = server.read(inside.ids()).await.map_err(in_shoot)?;
        seen.rewrites = std::mem::take(&mut seed.rewrites);

        // One failure does not stop the other writes. To remove a webhook that refuses them, somebody needs a kubeconfig.
        let mut results = vec![self.remove_surplus(&inside, server).await];
        for login in Login::all(self.shoot) {
            results.push(server.apply(login.identity(&seen), &self.home, &mut seen).await.map_err(in_shoot));
            results.push(
                self.publish(login, Server { address: &addresses.advertised, ca: &ca, has_new_keys }, &seen, server)
                    .await,
            );
        }
        let joining = if is_midway { Vec::new() } else { inside.joining(&seen) };
        let add_ons = AddOn::enabled_in(self.shoot).map(|add_on| inside.add_on(add_on, &seen));
        for actions in Vec::from_iter([Ok(inside.endpoints(&seen)), Ok(joining)].into_iter().chain(add_ons)) {
            results.push(match actions {
                Ok(actions) => server.apply(actions, &self.home, &mut seen).await.map_err(in_shoot),
                Err(problem) => Err(Halt::With(Outcome::Failed(problem))),
            });
        }
        let awaited = Login::all(self.shoot).find_map(|login| login.awaited_role(&seen, self.report.now));
        results.extend(awaited.map(|stage| Err(Halt::With(Outcome::Working(stage)))));
        self.check_workers(setting, &seen, seed, server).await;
        seed.rewrites = seen.rewrites;
        results.into_iter().collect()
    }

    /// Deletes what the spec no longer asks for. Only an edit can cause that, so a settled Shoot skips the lists.
    async fn remove_surplus(&self, inside: &Inside<'_>, server: &Cluster<'_>) -> Result<(), Halt> {
        if self.report.was_running() {
            return Ok(());
        }
        let mut parts = server.list_metadata(&Inside::REMOVABLE, None, COMPONENT).await.map_err(in_shoot)?;
        server.apply(inside.surplus(&parts), &self.home, &mut parts).await.map_err(in_shoot)?;
        self.withdraw_kubeconfigs(Login::all(self.shoot).collect()).await.map_err(in_garden)
    }

    /// Deletes the Secret of every kubeconfig but these.
    pub(in crate::controllers::shoot) async fn withdraw_kubeconfigs(
        &self,
        kept: Vec<Login<'_>>,
    ) -> Result<(), ClusterError> {
        let (garden, namespace) = (self.garden(), self.shoot.namespace());
        let label = format!("{}={}", Shoot::UID, self.home.uid);
        let mut seen = garden.list_metadata(&[Kind::Secret], namespace.as_deref(), &label).await?;
        // The first release put no label on the administrator's.
        for id in Login::all(self.shoot).take(1).map(Login::secret).filter(|_| kept.is_empty()) {
            seen.note(id.clone(), garden.read_metadata(id.clone()).await?.get(&id).cloned());
        }
        let ours = seen.iter().filter(|(_, secret)| Login::is_ours(self.shoot, secret)).map(|(id, _)| id.clone());
        let surplus = ours.filter(|id| kept.iter().all(|login| login.secret() != *id)).map(Action::Delete).collect();
        garden.apply(surplus, &self.home, &mut seen).await
    }

    async fn publish(
        &self,
        login: Login<'_>,
        at: Server<'_>,
        seen: &Inventory,
        server: &Cluster<'_>,
    ) -> Result<(), Halt> {
        let (garden, id, now) = (self.garden(), login.secret(), self.report.now);
        let mut beside = garden.read_metadata(id.clone()).await.map_err(in_garden)?;
        match login.publication(at, seen, beside.get(&id), now) {
            Publication::Current => Ok(()),
            Publication::Blocked(problem) => Err(Halt::With(Outcome::Failed(problem))),
            Publication::Due => {
                let token = server.token(&login.account(), Login::TOKEN_LIFETIME).await.map_err(in_shoot)?;
                let publish = vec![Action::Put(login.kubeconfig(at, seen, &token, now))];
                garden.apply(publish, &self.home, &mut beside).await.map_err(in_garden)
            }
        }
    }

    pub(super) fn garden(&self) -> Cluster<'_> {
        Cluster { client: &self.controller.garden, cx: self.cx.home() }
    }
}

/// A name is looked up at each check, since a load balancer's addresses change. Without an answer the last ones stay.
async fn endpoints_at(address: &Address) -> Vec<Manifest> {
    let found = timeout(LOOKUP_LIMIT, lookup_host((address.host.as_str(), address.port))).await;
    let ips = found.into_iter().flatten().flatten().filter_map(|found| match found.ip() {
        IpAddr::V4(ip) => Some(ip).filter(may_be_endpoint),
        IpAddr::V6(_) => None,
    });
    let ips = BTreeSet::from_iter(ips);
    if ips.is_empty() { Vec::new() } else { endpoints::objects(&ips, address.port).into() }
}

pub(super) fn in_shoot(error: ClusterError) -> Halt {
    refused("ShootRefused", error)
}

fn in_garden(error: ClusterError) -> Halt {
    refused("KubeconfigRefused", error)
}
