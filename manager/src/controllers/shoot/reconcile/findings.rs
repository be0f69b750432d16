//! Looks up the inputs of a blueprint that are not in the two specs. An input that is invalid or unavailable is
//! reported as an *objection*, and the rest of the reconcile goes on.

use kube::ResourceExt;
use serde_json::{Value, json};
use troupe_actors::{Error, Key, config::text};

use super::{Halt, Reconciliation};
use crate::{
    api::{ExtendedSeed, ExtendedShoot, Reference, extended::MovePhase},
    controllers::shoot::{
        blueprint::Findings,
        configs::{Config, Configs},
        manifests::{self, resources::bytes},
        object::{Kind, Manifest, entries},
        pki::files_of,
        plan::Problem,
        schedule,
    },
};

impl Reconciliation<'_> {
    pub(super) async fn find(&mut self, seed: &ExtendedSeed, serves_as: Option<&str>) -> Result<Findings, Halt> {
        Ok(Findings {
            asleep: self.sleep(serves_as),
            domain: self.domain(seed).await?,
            configs: self.configs().await,
            pull_secret: self.pull_secret(seed).await,
            volume_size: self.volume_size(seed),
            node_port: self.node_port(),
            agent_image: self.controller.agent_image.clone(),
        })
    }

    fn volume_size(&mut self, seed: &ExtendedSeed) -> Option<String> {
        let (wanted, least) =
            (self.shoot.extensions.control_plane.etcd.volume_size.as_ref()?, &seed.spec.volume.minimum_size);
        let larger = |a: &String, b: &String| if bytes(a) < bytes(b) { b.clone() } else { a.clone() };
        let most = larger(seed.extensions.volume.maximum_size.as_ref().unwrap_or(least), least);
        if bytes(wanted) > bytes(&most) {
            self.object(
                "InvalidResources",
                format!("controlPlane.etcd.volumeSize is above the Seed's maximum of {most}"),
            );
            return Some(most);
        }
        Some(larger(wanted, least))
    }

    /// The node port to keep on a new Seed. Workers follow the Shoot's domain there, but cannot follow a change of
    /// port.
    fn node_port(&self) -> Option<u16> {
        let status = &self.shoot.status_extensions;
        let address = self
            .report
            .status
            .advertised_addresses
            .first()
            .filter(|_| status.domain.is_some() && status.restoring().is_some())?;
        address.url.rsplit(':').next()?.parse().ok().filter(|port| (30_000..32_768).contains(port))
    }

    pub(super) fn object(&mut self, reason: &'static str, message: impl ToString) {
        self.objection.get_or_insert_with(|| Problem::new(reason, message));
    }

    /// Whether the Shoot should be hibernated now. With an invalid schedule, it stays as it is.
    fn sleep(&mut self, serves_as: Option<&str>) -> bool {
        let status = &mut self.report.status;
        let asleep = match schedule::decide(&self.shoot.spec.hibernation, status.hibernation.as_ref(), self.report.now)
        {
            Ok(sleep) => {
                (status.hibernation, self.alarm) = (sleep.memory, sleep.next);
                sleep.asleep
            }
            Err(why) => {
                self.object("InvalidSchedule", why);
                self.report.status.hibernated
            }
        };
        self.report.keep_awake_for(serves_as.filter(|_| asleep));
        // Stay awake during a restore, which completes only when the API server answers.
        let status = &self.shoot.status_extensions;
        asleep
            && serves_as.is_none()
            && status.restoring().is_none()
            && status.move_phase() != Some(MovePhase::Stopping)
    }

    /// The domain to use. A new domain is checked once, and belongs to the Shoot as soon as its status has it. If it is
    /// refused, the Shoot keeps its previous domain.
    async fn domain(&mut self, seed: &ExtendedSeed) -> Result<Option<String>, Halt> {
        let (shoot, controller) = (self.shoot, self.controller);
        let (wanted, granted) = (&shoot.extensions.dns.domain, &shoot.status_extensions.domain);
        let Some(domain) = wanted.as_ref().filter(|_| wanted != granted) else {
            return Ok(wanted.clone());
        };
        if !seed.allows_domain(domain) {
            let allowed = seed.extensions.dns.allowed_suffixes.join(", ");
            let allowed = if allowed.is_empty() { "none".into() } else { format!("only those below {allowed}") };
            self.object(
                "DomainNotAllowed",
                format!("The Seed does not allow the domain {domain}. It allows {allowed}"),
            );
            return Ok(granted.clone());
        }
        if controller.by_domain.get(domain).is_empty() {
            // List live, because the cache may lack the latest claim by this leader or the previous one.
            let _claiming = controller.claiming.lock().await;
            let all = controller.shoots.live_list::<ExtendedShoot>(self.cx, None, None).await.map_err(Error::from)?;
            match all.iter().flatten().find(|other| other.status_extensions.domain.as_ref() == Some(domain)) {
                Some(holder) if Key::of(holder) == Key::of(&**shoot) => return Err(Halt::Stale),
                Some(_) => {}
                None => {
                    let claim = controller.status.patch(self.cx, &shoot.metadata, json!({ "domain": domain }));
                    claim.await.map_err(Error::from)?;
                    return Err(Halt::Stale);
                }
            }
        }
        self.object("DomainTaken", format!("Another Shoot has the domain {domain}"));
        Ok(granted.clone())
    }

    async fn configs(&self) -> Configs {
        let mut configs = Configs::new();
        for (config, name) in Config::ALL.into_iter().filter_map(|config| Some((config, config.source(self.shoot)?))) {
            let id = Kind::ConfigMap.named(&self.shoot.namespace().unwrap_or_default(), name);
            let file = match self.garden().read([id.clone()]).await {
                Ok(seen) => config.read(seen.get(&id)),
                Err(error) => Err(format!("cannot be read: {error}")),
            };
            configs.insert(config, file.map_err(|why| format!("The {id} {why}")));
        }
        configs
    }

    async fn pull_secret(&mut self, seed: &ExtendedSeed) -> Option<Manifest> {
        let mut auths = serde_json::Map::new();
        for source in &seed.extensions.image_pull_secrets {
            match self.credentials(source).await {
                Ok(file) => auths.extend(entries(&file["auths"]).map(|(name, auth)| (name.clone(), auth.clone()))),
                Err(error) => {
                    // The tenant must not see the Secret's name, so it is only logged.
                    tracing::warn!(secret = %source, error, "cannot use a pull secret of the seed");
                    self.object(
                        "InvalidPullSecret",
                        "A pull Secret of the Seed cannot be used. The manager's log says why",
                    );
                    return None;
                }
            }
        }
        (!auths.is_empty()).then(|| manifests::pull_secret(&self.home, &auths.into()))
    }

    async fn credentials(&self, source: &Reference) -> Result<Value, String> {
        let id = Kind::Secret.named(&source.namespace, &source.name);
        let seen = self.garden().read([id.clone()]).await.map_err(|error| error.to_string())?;
        let file = files_of(seen.get(&id).ok_or("it does not exist")?).remove(".dockerconfigjson");
        let file = file.ok_or("it has no key .dockerconfigjson")?;
        let file = text::decode(file.as_bytes()).ok().and_then(|text| serde_json::from_str::<Value>(&text).ok());
        file.filter(|file| entries(&file["auths"]).next().is_some())
            .ok_or_else(|| "its .dockerconfigjson is not JSON with an entry in auths".into())
    }
}
