//! Gives each Pod that is bound to the node an address and a worker.

mod container;
mod dns;
mod pod;
mod sources;
mod status;
mod worker;

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use self::pod::PodContext;
use super::api::seconds;
use super::context::{NodeContext, POD_ADDRESSES};
use super::reflector::Reflector;
use super::routes::address_of;

struct Worker {
    address: Ipv4Addr,
    grace: watch::Sender<Option<Duration>>,
    task: JoinHandle<()>,
}

pub(super) async fn run(node: &Rc<NodeContext>) {
    let fields = format!("spec.nodeName={}", node.name);
    let mut reflector = Reflector::<Pod>::start(Api::all(node.kubelet.clone()), &fields, &node.log);
    let mut workers = BTreeMap::<String, Worker>::new();
    let addresses = || POD_ADDRESSES.map(|index| node.block.address(index));
    // Going round keeps a departed Pod's address unused for as long as possible.
    let mut round_robin = addresses().cycle();
    loop {
        reflector.changed().await;
        let pods = reflector.list();
        let is_bound = |uid: &str| pods.iter().any(|pod| pod.metadata.uid.as_deref() == Some(uid));
        for (_, worker) in workers.extract_if(.., |uid, _| !is_bound(uid)) {
            worker.task.abort();
            let _ = worker.task.await;
        }
        for folder in fs::read_dir(&node.layout.pods).into_iter().flatten().flatten() {
            if !is_bound(&folder.file_name().to_string_lossy())
                && let Err(error) = fs::remove_dir_all(folder.path())
            {
                node.log.failed(format_args!("remove {}", folder.path().display()), error);
            }
        }

        for pod in &pods {
            let uid = pod.uid().unwrap_or_default();
            if !workers.contains_key(&uid) {
                let is_free = |address: &Ipv4Addr| {
                    workers.values().all(|worker| worker.address != *address)
                        && pods.iter().all(|pod| address_of(pod) != Some(*address))
                };
                let kept = address_of(pod).filter(|kept| addresses().any(|ours| ours == *kept));
                let next = || round_robin.by_ref().take(POD_ADDRESSES.len()).find(is_free);
                let Some(address) = kept.or_else(next) else {
                    node.log.failed(format_args!("run {}", pod.name_any()), "no address is free");
                    continue;
                };
                let (grace, stop) = watch::channel(None);
                let task = spawn_local(worker::run(PodContext::new(node.clone(), pod.clone(), address, stop)));
                workers.insert(uid.clone(), Worker { address, grace, task });
            }
            if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
                workers[&uid].grace.send_replace(Some(seconds(grace)));
            }
        }
    }
}
