//! Listens on the addresses of Services, and gives load balancers theirs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::rc::Rc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Service;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::RETRY;
use super::context::{BALANCER_ADDRESSES, NodeContext};
use super::routes::{Target, loopback, relay};

pub(super) async fn run(node: &Rc<NodeContext>) {
    let mut reflector = node.routes.services.clone();
    let mut listeners = BTreeMap::new();
    // Assign addresses round-robin, because the cache may not yet show one that was just assigned.
    let mut round_robin = BALANCER_ADDRESSES.map(|index| node.block.address(index)).cycle();
    loop {
        let services = reflector.list();
        let wanted: BTreeSet<_> = services.iter().flat_map(|service| frontends(service, node.address())).collect();
        listeners.retain(|frontend, _| wanted.contains(frontend));
        for frontend in wanted {
            listeners.entry(frontend.clone()).or_insert_with(|| {
                let mut task = JoinSet::new();
                task.spawn_local(listen(node.clone(), frontend));
                task
            });
        }

        let is_free = |address: &Ipv4Addr| services.iter().all(|other| balancer(other) != Some(*address));
        let mut settled = true;
        for service in services.iter().filter(|service| lacks_balancer(service)) {
            let address = round_robin.by_ref().take(BALANCER_ADDRESSES.len()).find(is_free);
            if let Err(error) = publish(node, service, address).await {
                node.log.failed(format_args!("give {} a load balancer", service.name_any()), error);
                settled = false;
            }
        }
        match settled {
            true => reflector.changed().await,
            false => drop(timeout(RETRY, reflector.changed()).await),
        }
    }
}

/// The sockets at which a Service is reached, and where each leads.
fn frontends(service: &Service, node: Ipv4Addr) -> Vec<(SocketAddrV4, Target)> {
    let Some(spec) = service.spec.as_ref().filter(|spec| spec.selector.is_some()) else {
        return Vec::new();
    };
    let cluster_ip = spec.cluster_ip.as_deref().and_then(loopback);
    let ports = spec.ports.iter().flatten().filter(|port| port.protocol.as_deref() == Some("TCP"));
    ports
        .flat_map(|port| {
            let number = Some(port.port);
            [cluster_ip.zip(number), balancer(service).zip(number), Some(node).zip(port.node_port)]
                .into_iter()
                .flatten()
                .filter_map(|(address, outer)| {
                    let target = Target {
                        namespace: service.namespace()?,
                        service: service.name_any(),
                        hostname: None,
                        port: port.port.try_into().ok()?,
                    };
                    Some((SocketAddrV4::new(address, outer.try_into().ok()?), target))
                })
        })
        .collect()
}

fn balancer(service: &Service) -> Option<Ipv4Addr> {
    let ingress = service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?;
    loopback(ingress.first()?.ip.as_ref()?)
}

/// A Service that names a class waits for that class's controller.
fn lacks_balancer(service: &Service) -> bool {
    let balancer = service.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    balancer.is_none_or(|balancer| balancer.ingress.is_none())
        && service
            .spec
            .as_ref()
            .is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer") && spec.load_balancer_class.is_none())
}

async fn publish(node: &NodeContext, service: &Service, address: Option<Ipv4Addr>) -> Result<()> {
    let patch = Patch::Merge(json!({
        "metadata": { "resourceVersion": service.resource_version() },
        "status": { "loadBalancer": { "ingress": [{ "ip": address.context("no address is free")? }] } },
    }));
    let services = Api::<Service>::namespaced(node.admin.clone(), &service.namespace().unwrap_or_default());
    services.patch_status(&service.name_any(), &Default::default(), &patch).await?;
    Ok(())
}

/// As under kube-proxy, a Service without a Pod refuses new connections and keeps existing ones. If it accepted and
/// then closed them, Go clients would retry for ten seconds, which would delay kube-scheduler's start.
async fn listen(node: Rc<NodeContext>, (address, target): (SocketAddrV4, Target)) {
    let forward = |client| {
        let (node, target) = (node.clone(), target.clone());
        async move {
            relay(client, node.routes.connect(&target).await?).await;
            Some(())
        }
    };
    let mut connections = JoinSet::new();
    loop {
        node.routes.until_served(&target, true).await;
        tokio::select! {
            () = node.routes.until_served(&target, false) => {}
            () = async { accept(bind(&node, address, &target).await, &mut connections, forward).await } => {}
        }
    }
}

/// Of the nodes in one cluster, the first to bind an address serves it, and the others stand by.
async fn bind(node: &NodeContext, address: SocketAddrV4, target: &Target) -> TcpListener {
    let mut bound = TcpListener::bind(address).await;
    if let Err(error) = &bound {
        node.log.failed(format_args!("listen on {address} for {}", target.service), error);
    }
    loop {
        match bound {
            Ok(listener) => return listener,
            Err(_) => sleep(RETRY).await,
        }
        bound = TcpListener::bind(address).await;
    }
}

/// Serves each connection in a task of its own.
pub(super) async fn accept<F>(
    listener: TcpListener,
    connections: &mut JoinSet<Option<()>>,
    serve: impl Fn(TcpStream) -> F,
) where
    F: Future<Output = Option<()>> + 'static,
{
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn_local(serve(client))),
            Err(_) => sleep(RETRY).await,
        }
        while connections.try_join_next().is_some() {}
    }
}
