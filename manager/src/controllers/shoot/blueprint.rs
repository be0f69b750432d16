//! The combined settings of a Shoot and its Seed, validated once so that no text in a spec can inject a flag.

use std::{collections::BTreeMap, fmt, net::Ipv4Addr, str::FromStr};

use ipnet::{IpNet, Ipv4Net};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    configs::Configs,
    object::{Id, Kind, Manifest, annotation, digest},
};
use crate::{
    api::{
        ExposureType, ExtendedSeed, ExtendedShoot, Shoot,
        extended::{ControlPlanePods, FailureDomain, Requirements},
        syntax,
    },
    versions::{Release, Versions},
};

const LONGEST_NAMESPACE: usize = 63;
/// The name of the setting with the image of the [agent](crate::agent).
pub(super) const AGENT_IMAGE: &str = "shoot-agent-image";

/// The namespace of a Shoot's control plane on its Seed, and the Shoot's UID.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Home {
    pub(super) namespace: String,
    pub(super) uid: String,
}

impl Home {
    /// The namespace is derived from the Shoot's namespace and name, not its UID or status, so that it is found again
    /// after a restore.
    pub(super) fn of(shoot: &ExtendedShoot) -> Self {
        let mut namespace = format!("troupe--{}--{}", shoot.namespace().unwrap_or_default(), shoot.name_any());
        if namespace.len() > LONGEST_NAMESPACE {
            let hash = digest(&namespace);
            namespace = format!("{namespace:.46}-{hash:.16}");
        }
        Self { namespace, uid: shoot.uid().unwrap_or_default() }
    }

    pub(super) fn namespace_id(&self) -> Id {
        Kind::Namespace.named("", &self.namespace)
    }

    pub(super) fn id(&self, kind: Kind, name: &str) -> Id {
        kind.named(&self.namespace, name)
    }

    pub(super) fn owns(&self, object: &Value) -> bool {
        object["metadata"]["labels"][Shoot::UID] == self.uid
    }

    /// Whether the namespace is this Shoot's, or the Seed's administrator has annotated it for adoption by this Shoot.
    pub(super) fn may_use(&self, namespace: &Value) -> bool {
        self.owns(namespace) || annotation(namespace, Shoot::ADOPT) == Some(&self.uid)
    }
}

/// A release of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Version {
    pub(super) minor: u32,
    pub(super) patch: u32,
}

impl Version {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (minor, patch) = text.strip_prefix("1.")?.split_once('.')?;
        Some(Self { minor: minor.parse().ok()?, patch: patch.parse().ok()? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}.{}", self.minor, self.patch)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Exposure {
    ClusterIp,
    NodePort { address: String },
    LoadBalancer { annotations: BTreeMap<String, String>, class: Option<String>, source_ranges: Vec<String> },
}

/// Inputs to a [`Blueprint`] that a reconcile has to look up, because the two specs do not give them.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) asleep: bool,
    /// The domain that the Shoot was granted, which may differ from the one in its spec.
    pub(super) domain: Option<String>,
    pub(super) configs: Configs,
    /// `None` if the Seed names none, or one that cannot be read.
    pub(super) pull_secret: Option<Manifest>,
    /// The Shoot's `volumeSize`, clamped to the Seed's bounds.
    pub(super) volume_size: Option<String>,
    pub(super) node_port: Option<u16>,
    pub(super) agent_image: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Blueprint {
    pub(super) home: Home,
    pub(super) asleep: bool,
    /// As the spec has it, perhaps without a patch number.
    pub(super) asked_version: String,
    pub(super) version: Version,
    /// The tags of the other images.
    pub(super) release: Release,
    pub(super) api_server_gates: Gates,
    pub(super) controller_manager_gates: Gates,
    pub(super) scheduler_gates: Gates,
    pub(super) certificate_names: Vec<String>,
    /// `api.<domain>`.
    pub(super) host_name: Option<String>,
    pub(super) configs: Configs,
    pub(super) konnectivity: bool,
    pub(super) tolerance: Option<FailureDomain>,
    pub(super) resources: BTreeMap<String, Requirements>,
    pub(super) services: Ipv4Net,
    pub(super) pods: Ipv4Net,
    /// The value of [`Shoot::START_AFRESH`].
    pub(super) abandon: Option<String>,
    pub(super) exposure: Exposure,
    /// The node port to keep when the Shoot moves, because its workers already use it.
    pub(super) node_port: Option<u16>,
    pub(super) agent_image: Option<String>,
    pub(super) image_repository: String,
    pub(super) uses_pull_secret: bool,
    pub(super) pull_secret: Option<Manifest>,
    pub(super) pod_settings: ControlPlanePods,
    /// The Seed's Kubernetes minor version, if it has been probed.
    pub(super) seed_minor: Option<u32>,
    pub(super) storage_class: Option<String>,
    pub(super) storage_size: String,
    pub(super) grows_volumes: bool,
    pub(super) allowed_egress: Vec<IpNet>,
    pub(super) blocked_egress: Vec<IpNet>,
}

pub(super) type Gates = BTreeMap<String, bool>;

impl Blueprint {
    /// Validates and combines the specs. The schema checks most of this too, but the CRD may have been replaced.
    pub(super) fn new(
        shoot: &ExtendedShoot,
        seed: &ExtendedSeed,
        versions: &Versions,
        Findings { asleep, domain, configs, pull_secret, volume_size, node_port, agent_image }: Findings,
    ) -> Result<Self, String> {
        let (kubernetes, networking, host) = (&shoot.spec.kubernetes, &shoot.spec.networking, &seed.spec);
        let (api_server, more) = (&kubernetes.kube_api_server, &shoot.extensions);
        let release = versions.find(&kubernetes.version);
        let release = release.ok_or_else(|| format!("Kubernetes {:?} is not offered", kubernetes.version))?;
        if let Some(domain) = domain.as_ref().filter(|domain| !syntax::is_subdomain(domain)) {
            return Err(format!("{domain:?} is not a domain"));
        }
        let ranges = |texts: &[String]| {
            texts.iter().map(|text| range(text).map(|range: IpNet| range.trunc())).collect::<Result<_, _>>()
        };
        let balancers = &host.settings.load_balancer_services;
        let seed_version = seed.status.as_ref().and_then(|status| status.kubernetes_version.as_deref());
        Ok(Self {
            home: Home::of(shoot),
            asleep,
            asked_version: kubernetes.version.clone(),
            version: Version { minor: release.minor, patch: release.patch },
            release,
            api_server_gates: gates(&api_server.feature_gates)?,
            controller_manager_gates: gates(&more.kubernetes.kube_controller_manager.feature_gates)?,
            scheduler_gates: gates(&more.kubernetes.kube_scheduler.feature_gates)?,
            certificate_names: api_server.cert_sans.clone(),
            host_name: domain.map(|domain| format!("api.{domain}")),
            configs,
            konnectivity: more.system_components.konnectivity.enabled,
            tolerance: more.control_plane.high_availability.as_ref().map(|it| it.failure_tolerance.type_),
            resources: more.control_plane.resources.clone(),
            services: range::<Ipv4Net>(&networking.services)?.trunc(),
            pods: range::<Ipv4Net>(&networking.pods)?.trunc(),
            abandon: shoot.annotations().get(Shoot::START_AFRESH).cloned(),
            exposure: match host.exposure.type_ {
                ExposureType::ClusterIP => Exposure::ClusterIp,
                ExposureType::NodePort => Exposure::NodePort {
                    address: host.exposure.address.clone().ok_or("the Seed gives no address for its node ports")?,
                },
                ExposureType::LoadBalancer => Exposure::LoadBalancer {
                    annotations: balancers.annotations.clone(),
                    class: balancers.class.clone(),
                    source_ranges: balancers.source_ranges.clone(),
                },
            },
            node_port,
            agent_image,
            image_repository: host.image_repository.clone(),
            uses_pull_secret: !seed.extensions.image_pull_secrets.is_empty(),
            pull_secret,
            pod_settings: seed.extensions.control_planes.clone(),
            seed_minor: seed_version.and_then(|version| version.split('.').nth(1)?.parse().ok()),
            storage_class: host.volume.storage_class_name.clone(),
            grows_volumes: volume_size.is_some(),
            storage_size: volume_size.unwrap_or_else(|| host.volume.minimum_size.clone()),
            allowed_egress: ranges(&host.networks.allow_cidrs)?,
            blocked_egress: ranges(&host.networks.block_cidrs)?,
        })
    }

    /// A digest of the owner's settings that restart programs. It is stored on the Seed, so the same settings must give
    /// the same digest in every Troupe release.
    pub(super) fn asked(&self) -> String {
        let gates = [&self.api_server_gates, &self.controller_manager_gates, &self.scheduler_gates];
        let files = Vec::from_iter(self.configs.iter().map(|(config, file)| (config.name(), file.as_ref().ok())));
        let resources = Vec::from_iter(self.resources.iter().map(|(name, it)| (name, &it.requests, &it.limits)));
        digest(json!([self.asked_version, gates, files, resources, self.konnectivity, self.tolerance]).to_string())
    }

    /// The nth address of the Service range. By convention the first is the API server's, and the tenth is for DNS.
    pub(super) fn service_address(&self, ordinal: usize) -> Option<Ipv4Addr> {
        self.services.hosts().nth(ordinal - 1)
    }
}

fn gates(gates: &Gates) -> Result<Gates, String> {
    let is_word = |gate: &&String| !gate.is_empty() && gate.chars().all(|c| c.is_ascii_alphanumeric());
    match gates.keys().find(|gate| !is_word(gate)) {
        Some(gate) => Err(format!("{gate:?} is not the name of a feature gate")),
        None => Ok(gates.clone()),
    }
}

fn range<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not an address range"))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::versions::tests::built_in;

    pub(crate) fn shoot(change: Value) -> ExtendedShoot {
        let mut shoot = json!({
            "metadata": { "namespace": "team", "name": "dev", "uid": "shoot-uid", "generation": 1 },
            "spec": { "kubernetes": { "version": "1.33" }, "networking": { "services": "10.96.0.0/16", "pods": "10.244.0.0/16" } },
        });
        json_patch::merge(&mut shoot, &change);
        serde_json::from_value(shoot).unwrap()
    }

    pub(crate) fn on_seed(change: Value) -> Blueprint {
        blueprint(json!({}), change)
    }

    /// With these changes to the specs of a Shoot and its Seed.
    pub(crate) fn blueprint(of_shoot: Value, change: Value) -> Blueprint {
        let mut spec = json!({ "imageRepository": "registry.k8s.io", "volume": { "minimumSize": "1Gi" } });
        json_patch::merge(&mut spec, &change);
        let (shoot, seed) =
            (shoot(json!({ "spec": of_shoot })), serde_json::from_value(json!({ "spec": spec })).unwrap());
        let findings = Findings { domain: shoot.extensions.dns.domain.clone(), ..Findings::default() };
        Blueprint::new(&shoot, &seed, &built_in(), findings).unwrap()
    }

    #[test]
    fn text_that_could_become_a_flag_or_an_image_is_refused() {
        for spec in [
            json!({ "kubernetes": { "version": "1.34.3@sha256:0" } }),
            json!({ "kubernetes": { "kubeAPIServer": { "featureGates": { "A=true --anonymous-auth": true } } } }),
            json!({ "kubernetes": { "kubeAPIServer": { "featureGates": { "$(POD_IP)": true } } } }),
            json!({ "kubernetes": { "kubeScheduler": { "featureGates": { "A=true,B": true } } } }),
            json!({ "networking": { "pods": "10.0.0.0/8 --v=9" } }),
        ] {
            let (shoot, seed) = (shoot(json!({ "spec": spec })), ExtendedSeed::default());
            assert!(Blueprint::new(&shoot, &seed, &built_in(), Findings::default()).is_err(), "{spec}");
        }
    }

    #[test]
    fn the_digest_of_an_owners_wishes_is_fixed_and_ignores_the_seed() {
        let wishes = json!({ "kubernetes": { "kubeScheduler": { "featureGates": { "A": true } } } });
        assert_eq!(
            blueprint(wishes.clone(), json!({ "imageRepository": "mirror.example" })).asked(),
            "13aecdeecbd4319553a53dbf5cae4bf9"
        );
        assert_ne!(blueprint(wishes, json!({})).asked(), on_seed(json!({})).asked());
    }

    #[test]
    fn long_names_give_short_namespaces_that_still_differ() {
        let home = |name: String| Home::of(&shoot(json!({ "metadata": { "name": name } }))).namespace;
        assert_eq!(home("dev".into()), "troupe--team--dev");
        let (a, b) = (home("x".repeat(62) + "a"), home("x".repeat(62) + "b"));
        assert_eq!((a.len(), b.len()), (63, 63));
        assert_ne!(a, b);
    }
}
