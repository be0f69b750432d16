//! What the parts of a node share.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use parking_lot::Mutex;

use super::routes::Routes;
use super::{NodeBuilder, bootstrap};
use crate::block::Block;
use crate::folder::Folder;
use crate::https::Https;
use crate::process::{Process, Signal};

// How a node's block of addresses is divided.
pub(super) const NODE_ADDRESS: u8 = 1;
pub(super) const POD_ADDRESSES: RangeInclusive<u8> = 2..=159;
pub(super) const BALANCER_ADDRESSES: RangeInclusive<u8> = 160..=254;

/// The pause before a failed request or bind is tried again.
pub(super) const RETRY: Duration = Duration::from_millis(500);

pub(super) struct Site {
    pub(super) name: String,
    pub(super) block: Block,
    pub(super) layout: Layout,
    pub(super) journal: Journal,
    pub(super) processes: Arc<Processes>,
    pub(super) routes: Routes,
    /// For what a kubelet does.
    pub(super) kubelet: Client,
    /// For what a cluster's add-ons do.
    pub(super) admin: Client,
    /// For probes, which check no certificate.
    pub(super) prober: Https,
}

impl Site {
    pub(super) async fn connect(
        options: NodeBuilder,
        name: String,
        block: Block,
        layout: Layout,
        processes: Arc<Processes>,
    ) -> Result<Self> {
        let prober = Https::anonymous();
        // The parser's message may quote a key.
        let file = Kubeconfig::from_yaml(&options.kubeconfig).ok();
        let file = file.context("the text that it was given is not a kubeconfig")?;
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        let admin = Client::try_from(config.clone())?;
        let kubelet = match options.bootstrap_token {
            Some(token) => bootstrap::join(config, &name, token).await?,
            None => admin.clone(),
        };
        let journal = Journal(layout.logs.join("node.log"));
        let routes = Routes::watch(&admin, &journal);
        Ok(Self { name, block, layout, journal, processes, routes, kubelet, admin, prober })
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
    logs: PathBuf,
}

impl Layout {
    pub(super) fn of(folder: &Folder) -> Self {
        Self { pods: folder.node().join("pods"), volumes: folder.node().join("volumes"), logs: folder.logs() }
    }

    pub(super) fn pod_logs(&self, namespace: &str, pod: &str) -> PathBuf {
        self.logs.join("pods").join(namespace).join(pod)
    }
}

/// The node's own log, for failures that no object's status can show.
#[derive(Clone)]
pub(super) struct Journal(PathBuf);

impl Journal {
    pub(super) fn failed(&self, action: impl Display, error: impl Display) {
        let line = format!("{} cannot {action}: {error:#}\n", Timestamp::now());
        let file = File::options().create(true).append(true).open(&self.0);
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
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

pub(super) fn now() -> Time {
    Time(Timestamp::now())
}

/// The HTTP status with which the API server refused a request.
pub(super) fn refusal(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A number of seconds from an object, in which the API server allows no negative one.
pub(super) fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().unsigned_abs())
}
