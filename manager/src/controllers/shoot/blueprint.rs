//! What a Shoot and its Seed ask for together, checked once so that no text of theirs can become a flag.

use std::{collections::BTreeMap, fmt, net::Ipv4Addr, str::FromStr};

use ipnet::{IpNet, Ipv4Net};
use kube::ResourceExt;
use serde_json::Value;

use super::object::{Id, Kind, annotation, digest};
use crate::api::{ExposureType, Seed, Shoot};

const LONGEST_NAMESPACE: usize = 63;

/// Where on its Seed a Shoot lives.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Home {
    pub(super) namespace: String,
    pub(super) uid: String,
}

impl Home {
    /// The name comes from the Shoot's own, not its UID or status, so it is found again after a restore.
    pub(super) fn of(shoot: &Shoot) -> Self {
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

    /// Whether the namespace is this Shoot's, or the Seed's administrator has offered it.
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

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Exposure {
    ClusterIp,
    NodePort { address: String },
    LoadBalancer { annotations: BTreeMap<String, String>, class: Option<String>, source_ranges: Vec<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Blueprint {
    pub(super) home: Home,
    pub(super) asleep: bool,
    pub(super) version: Version,
    pub(super) feature_gates: BTreeMap<String, bool>,
    pub(super) certificate_names: Vec<String>,
    pub(super) services: Ipv4Net,
    pub(super) pods: Ipv4Net,
    /// The value of [`Shoot::START_AFRESH`].
    pub(super) abandon: Option<String>,
    pub(super) exposure: Exposure,
    pub(super) image_repository: String,
    pub(super) storage_class: Option<String>,
    pub(super) storage_size: String,
    pub(super) allowed_egress: Vec<IpNet>,
    pub(super) blocked_egress: Vec<IpNet>,
}

impl Blueprint {
    /// The schema checks most of this too, but a CRD can be replaced.
    pub(super) fn new(shoot: &Shoot, seed: &Seed, asleep: bool) -> Result<Self, String> {
        let (kubernetes, networking, host) = (&shoot.spec.kubernetes, &shoot.spec.networking, &seed.spec);
        let (minor, patch) =
            kubernetes.release().ok_or_else(|| format!("Kubernetes {:?} is not supported", kubernetes.version))?;
        let api_server = &kubernetes.kube_api_server;
        let is_word = |gate: &&String| !gate.is_empty() && gate.chars().all(|c| c.is_ascii_alphanumeric());
        if let Some(gate) = api_server.feature_gates.keys().find(|gate| !is_word(gate)) {
            return Err(format!("{gate:?} is not the name of a feature gate"));
        }
        let ranges = |texts: &[String]| {
            texts.iter().map(|text| range(text).map(|range: IpNet| range.trunc())).collect::<Result<_, _>>()
        };
        let balancers = &host.settings.load_balancer_services;
        Ok(Self {
            home: Home::of(shoot),
            asleep,
            version: Version { minor, patch },
            feature_gates: api_server.feature_gates.clone(),
            certificate_names: api_server.cert_sans.clone(),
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
            image_repository: host.image_repository.clone(),
            storage_class: host.volume.storage_class_name.clone(),
            storage_size: host.volume.minimum_size.clone(),
            allowed_egress: ranges(&host.networks.allow_cidrs)?,
            blocked_egress: ranges(&host.networks.block_cidrs)?,
        })
    }

    /// By convention the first is the API server's, and the tenth is for DNS.
    pub(super) fn service_address(&self, ordinal: usize) -> Option<Ipv4Addr> {
        self.services.hosts().nth(ordinal - 1)
    }
}

fn range<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not an address range"))
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn shoot(change: Value) -> Shoot {
        let mut shoot = json!({
            "metadata": { "namespace": "team", "name": "dev", "uid": "shoot-uid", "generation": 1 },
            "spec": { "kubernetes": { "version": "1.33" }, "networking": { "services": "10.96.0.0/16", "pods": "10.244.0.0/16" } },
        });
        json_patch::merge(&mut shoot, &change);
        serde_json::from_value(shoot).unwrap()
    }

    pub(crate) fn on_seed(change: Value) -> Blueprint {
        let mut spec = json!({ "imageRepository": "registry.k8s.io", "volume": { "minimumSize": "1Gi" } });
        json_patch::merge(&mut spec, &change);
        Blueprint::new(&shoot(json!({})), &serde_json::from_value(json!({ "spec": spec })).unwrap(), false).unwrap()
    }

    #[test]
    fn text_that_could_become_a_flag_or_an_image_is_refused() {
        for spec in [
            json!({ "kubernetes": { "version": "1.34.3@sha256:0" } }),
            json!({ "kubernetes": { "kubeAPIServer": { "featureGates": { "A=true --anonymous-auth": true } } } }),
            json!({ "kubernetes": { "kubeAPIServer": { "featureGates": { "$(POD_IP)": true } } } }),
            json!({ "networking": { "pods": "10.0.0.0/8 --v=9" } }),
        ] {
            assert!(Blueprint::new(&shoot(json!({ "spec": spec })), &Seed::default(), false).is_err(), "{spec}");
        }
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
