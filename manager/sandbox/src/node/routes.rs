//! Finds the Pod behind a Service. Endpoints are not used, because they cannot hold loopback addresses.

use std::net::{Ipv4Addr, SocketAddrV4};

use k8s_openapi::api::core::v1::{Container, Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{Api, Client, ResourceExt};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;

use super::log::NodeLog;
use super::reflector::Reflector;

/// Knows the Pods of every node, since all local nodes share one loopback network.
#[derive(Clone)]
pub(super) struct Routes {
    pub(super) services: Reflector<Service>,
    pods: Reflector<Pod>,
}

/// A port of a Service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub(super) namespace: String,
    pub(super) service: String,
    /// Asks for one Pod of a headless Service.
    pub(super) hostname: Option<String>,
    pub(super) port: u16,
}

impl Routes {
    pub(super) fn watch(client: &Client, log: &NodeLog) -> Self {
        Self {
            services: Reflector::start(Api::all(client.clone()), "", log),
            pods: Reflector::start(Api::all(client.clone()), "", log),
        }
    }

    /// The port of the Service that has this cluster IP, which need not be on loopback.
    pub(super) fn at(&self, address: SocketAddrV4) -> Option<Target> {
        let cluster_ip = Some(address.ip().to_string());
        let has_it = |service: &Service| service.spec.as_ref().is_some_and(|spec| spec.cluster_ip == cluster_ip);
        let service = self.services.list().into_iter().find(|service| has_it(service))?;
        Some(Target {
            namespace: service.namespace()?,
            service: service.name_any(),
            hostname: None,
            port: address.port(),
        })
    }

    /// A connection to any of the Pods that serve the target.
    pub(super) async fn connect(&self, target: &Target) -> Option<TcpStream> {
        TcpStream::connect(fastrand::choice(self.backends(target))?).await.ok()
    }

    /// Waits until some Pod serves the target, or until none does.
    pub(super) async fn until_served(&self, target: &Target, served: bool) {
        let mut routes = self.clone();
        while routes.backends(target).is_empty() == served {
            tokio::select! {
                () = routes.services.changed() => {}
                () = routes.pods.changed() => {}
            }
        }
    }

    fn backends(&self, target: &Target) -> Vec<SocketAddrV4> {
        let service = self.services.list().into_iter().find(|service| {
            service.name_any() == target.service && service.metadata.namespace.as_ref() == Some(&target.namespace)
        });
        self.pods.list().iter().filter_map(|pod| backend(service.as_ref()?, pod, target)).collect()
    }
}

pub(super) async fn relay(mut client: TcpStream, mut server: TcpStream) {
    let _ = client.set_nodelay(true).and(server.set_nodelay(true));
    let _ = copy_bidirectional(&mut client, &mut server).await;
}

fn backend(service: &Service, pod: &Pod, target: &Target) -> Option<SocketAddrV4> {
    let (spec, pod_spec) = (service.spec.as_ref()?, pod.spec.as_ref()?);
    let selected = pod.metadata.namespace == service.metadata.namespace
        && spec.selector.as_ref()?.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
        && (target.hostname.is_none() || target.hostname == pod_spec.hostname);
    if !selected || !(is_ready(pod) || spec.publish_not_ready_addresses == Some(true)) {
        return None;
    }
    let port = if spec.cluster_ip.as_deref() == Some("None") {
        target.port
    } else {
        let port = spec.ports.iter().flatten().find(|port| port.port == i32::from(target.port))?;
        port_of(&pod_spec.containers, port.target_port.as_ref()?)?
    };
    Some(SocketAddrV4::new(address_of(pod)?, port))
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(super) fn address_of(pod: &Pod) -> Option<Ipv4Addr> {
    loopback(pod.status.as_ref()?.pod_ip.as_ref()?)
}

/// Parses an address if it is on loopback. A node neither listens on nor connects to any other.
pub(super) fn loopback(address: &str) -> Option<Ipv4Addr> {
    address.parse().ok().filter(Ipv4Addr::is_loopback)
}

pub(super) fn port_of(containers: &[Container], port: &IntOrString) -> Option<u16> {
    let number = match port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = containers.iter().flat_map(|container| container.ports.iter().flatten());
            ports.find(|port| port.name.as_ref() == Some(name))?.container_port
        }
    };
    number.try_into().ok()
}
