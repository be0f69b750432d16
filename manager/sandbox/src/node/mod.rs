//! A node without a container runtime.
//!
//! It plays three parts of a real cluster, each in a module of its own: the [`kubelet`], with
//! cluster DNS for its Pods, the Service [`proxy`] with its load balancer, and a [`storage`] provisioner.
//! All run on one thread, which the [`Node`] owns.

mod api;
mod bootstrap;
mod context;
mod kubelet;
mod log;
mod proxy;
mod reflector;
mod registration;
mod routes;
mod storage;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::{fmt, fs, thread};

use tokio::sync::oneshot;
use tokio::task::LocalSet;

use self::context::{Layout, NodeContext, Processes};
use crate::error::{Error, Result};
use crate::host::block::{self, Block};
use crate::host::folder::Folder;
use crate::host::process::Signal;

/// A Kubernetes node that runs Pods as local processes. Dropping it ends them.
///
/// | It has | With these limits |
/// |---|---|
/// | Images | `etcd:3.*`, which all run as 3.4.16; `kube-apiserver`, `kube-controller-manager` and `kube-scheduler` at `v1.33.4` and `v1.34.3`; from any repository. Also those of [`load_image`](Self::load_image). The command must name the program. |
/// | An address for each Pod | It is in `127.0.0.0/8`, and the programs are told to listen on it alone. Containers of one Pod cannot reach each other as `localhost`. |
/// | Volumes | Secrets, ConfigMaps, projections of those, `emptyDir`, and claims of the default class `standard`. Mount paths are rewritten in arguments, variables and mounted files. |
/// | Variables | Values, fields of the Pod, keys of Secrets and ConfigMaps, and `$(NAME)`. |
/// | Probes | HTTP and TCP. |
/// | Services | TCP, by DNS name or cluster IP from a Pod; and from anywhere on this machine by load balancer, by node port, and by cluster IP if that is a loopback address. Ports below 1024 work only by name or for root. |
///
/// It isolates nothing: security contexts, resource limits and network policies have no effect, and
/// whoever may create a Pod runs these programs as the user who runs the node.
pub struct Node {
    name: String,
    address: Ipv4Addr,
    layout: Layout,
    processes: Arc<Processes>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    /// A sandbox's node uses the sandbox's folder instead.
    folder: Option<Folder>,
}

/// How a [`Node`] joins its cluster.
#[must_use]
pub struct NodeBuilder {
    kubeconfig: String,
    bootstrap_token: Option<String>,
}

impl Node {
    /// A builder for a node that joins the cluster of this kubeconfig, given as text. The kubeconfig's user must be an
    /// administrator, so that the node can provide volumes and load balancers.
    pub fn builder(kubeconfig: impl Into<String>) -> NodeBuilder {
        NodeBuilder { kubeconfig: kubeconfig.into(), bootstrap_token: None }
    }

    /// Why this machine cannot run a local node, or `None` if it can.
    pub fn unsupported() -> Option<&'static str> {
        block::unsupported()
    }

    /// The name of its Node object.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its node ports listen.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// Makes a local program available to Pods, as the image with its file name and any repository and tag.
    ///
    /// Its paths are rewritten, but it is not told where to listen, so it suits a client better than a server.
    pub fn load_image(&self, program: &Path) -> std::io::Result<()> {
        let link = self.layout.images.join(program.file_name().unwrap_or_default());
        fs::create_dir_all(&self.layout.images)?;
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(std::path::absolute(program)?, link)
    }

    /// Signals the running containers of a Pod, and returns their process ids.
    pub fn signal(&self, namespace: &str, pod: &str, signal: Signal) -> Vec<u32> {
        self.processes.signal(namespace, pod, signal)
    }

    /// All that the containers of a Pod, and of earlier Pods of that name, have printed.
    pub fn log(&self, namespace: &str, pod: &str) -> String {
        let files = fs::read_dir(self.layout.pod_logs(namespace, pod));
        let mut files: Vec<PathBuf> = files.into_iter().flatten().flatten().map(|file| file.path()).collect();
        files.sort();
        let bytes: Vec<u8> = files.iter().flat_map(fs::read).flatten().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl NodeBuilder {
    /// Joins as a kubelet does: trades this token for a certificate, and registers and runs Pods with
    /// the rights of a node alone.
    pub fn bootstrap_token(mut self, token: impl Into<String>) -> Self {
        self.bootstrap_token = Some(token.into());
        self
    }

    /// Starts the node in a temporary folder, and waits until it has registered.
    pub async fn start(self) -> Result<Node> {
        let folder = Folder::temporary()?;
        let name = format!("local-{:06x}", fastrand::u32(..1 << 24));
        let mut node = self.launch(name, &folder).await?;
        node.folder = Some(folder);
        Ok(node)
    }

    pub(crate) async fn start_in(self, folder: &Folder) -> Result<Node> {
        self.launch("local".into(), folder).await
    }

    async fn launch(self, name: String, folder: &Folder) -> Result<Node> {
        let block = Block::claim(&folder.node(), "node-addresses").await?;
        let mut node = Node {
            name: name.clone(),
            address: block.address(context::NODE_ADDRESS),
            layout: Layout::of(folder),
            processes: Arc::default(),
            running: None,
            folder: None,
        };
        let (layout, processes) = (node.layout.clone(), node.processes.clone());
        let (stop, stopped) = oneshot::channel();
        let (report, outcome) = oneshot::channel();
        let life = async move || {
            let joined = async {
                let cx = NodeContext::connect(&self.kubeconfig, self.bootstrap_token, name, block, layout, processes)
                    .await?;
                registration::register(&cx).await?;
                storage::offer_class(&cx).await?;
                anyhow::Ok(Rc::new(cx))
            };
            match joined.await {
                Ok(cx) => {
                    let _ = report.send(Ok(()));
                    serve(cx).await;
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };

        let failed = |error| Error::Node(format!("cannot start its thread: {error}"));
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().map_err(failed)?;
        let thread = thread::Builder::new().name("local-node".into()).spawn(move || {
            LocalSet::new().block_on(&runtime, async {
                tokio::select! {
                    () = life() => {}
                    _ = stopped => {}
                }
            });
            // A fetch may be waiting for another process's lock.
            runtime.shutdown_background();
        });
        node.running = Some((stop, thread.map_err(failed)?));
        match outcome.await {
            Ok(Ok(())) => Ok(node),
            Ok(Err(error)) => Err(Error::Node(format!("{error:#}"))),
            Err(_) => Err(Error::Node("its thread ended".into())),
        }
    }
}

async fn serve(cx: Rc<NodeContext>) {
    tokio::join!(registration::keep_alive(&cx), kubelet::run(&cx), proxy::run(&cx), storage::run(&cx));
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Node").field("name", &self.name).field("address", &self.address).finish_non_exhaustive()
    }
}
