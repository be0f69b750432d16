//! What the parts of a node share.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use parking_lot::Mutex;

use super::bootstrap;
use super::log::NodeLog;
use super::routes::Routes;
use crate::host::block::Block;
use crate::host::folder::Folder;
use crate::host::process::{Process, Signal};
use crate::https::Https;

// How a node's block of addresses is divided.
pub(super) const NODE_ADDRESS: u8 = 1;
pub(super) const POD_ADDRESSES: RangeInclusive<u8> = 2..=159;
pub(super) const BALANCER_ADDRESSES: RangeInclusive<u8> = 160..=254;

pub(super) struct NodeContext {
    pub(super) name: String,
    pub(super) block: Block,
    pub(super) layout: Layout,
    pub(super) log: NodeLog,
    pub(super) processes: Arc<Processes>,
    pub(super) routes: Routes,
    /// For what a kubelet does.
    pub(super) kubelet: Client,
    /// For what a cluster's add-ons do.
    pub(super) admin: Client,
    /// For probes, which check no certificate.
    pub(super) prober: Https,
}

impl NodeContext {
    pub(super) async fn connect(
        kubeconfig: &str,
        bootstrap_token: Option<String>,
        name: String,
        block: Block,
        layout: Layout,
        processes: Arc<Processes>,
    ) -> Result<Self> {
        let prober = Https::anonymous();
        // The parser's message may quote a key.
        let file = Kubeconfig::from_yaml(kubeconfig).ok();
        let file = file.context("the text that it was given is not a kubeconfig")?;
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        let admin = Client::try_from(config.clone())?;
        let kubelet = match bootstrap_token {
            Some(token) => bootstrap::join(config, &name, token).await?,
            None => admin.clone(),
        };
        let log = NodeLog(layout.logs.join("node.log"));
        let routes = Routes::watch(&admin, &log);
        Ok(Self { name, block, layout, log, processes, routes, kubelet, admin, prober })
    }

    pub(super) fn address(&self) -> Ipv4Addr {
        self.block.address(NODE_ADDRESS)
    }
}

/// Where a node keeps its files.
#[derive(Clone)]
pub(super) struct Layout {
    /// A folder for each Pod, named by its UID.
    pub(super) pods: PathBuf,
    /// A folder for each PersistentVolume, named as it is.
    pub(super) volumes: PathBuf,
    /// A link to the program of each image that was loaded.
    pub(super) images: PathBuf,
    logs: PathBuf,
}

impl Layout {
    pub(super) fn of(folder: &Folder) -> Self {
        let [pods, volumes, images] = ["pods", "volumes", "images"].map(|name| folder.node().join(name));
        Self { pods, volumes, images, logs: folder.logs() }
    }

    pub(super) fn pod_logs(&self, namespace: &str, pod: &str) -> PathBuf {
        self.logs.join("pods").join(namespace).join(pod)
    }
}

/// The running containers, for the [`Node`](super::Node) on its owner's thread.
#[derive(Default)]
pub(super) struct Processes(Mutex<Vec<Listed>>);

struct Listed {
    namespace: String,
    pod: String,
    process: Weak<Mutex<Process>>,
}

impl Processes {
    pub(super) fn add(&self, namespace: String, pod: String, process: &Arc<Mutex<Process>>) {
        let mut list = self.0.lock();
        list.retain(|listed| listed.process.strong_count() > 0);
        list.push(Listed { namespace, pod, process: Arc::downgrade(process) });
    }

    pub(super) fn signal(&self, namespace: &str, pod: &str, signal: Signal) -> Vec<u32> {
        let list = self.0.lock();
        list.iter()
            .filter(|listed| listed.namespace == namespace && listed.pod == pod)
            .filter_map(|listed| {
                let process = listed.process.upgrade()?;
                let mut process = process.lock();
                process.signal(signal).ok().map(|()| process.id())
            })
            .collect()
    }
}
