//! The two programs, each with a control plane of its own and the same backlog: 600 objects that
//! lack a child, to be worked off at kube-controller-manager's default of 20 requests a second.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::json;
use troupe_sandbox::Process;
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, LEASE, NAMESPACE};
use troupe_tests::{Cluster, Fleet, Lease, Manager, Signal};

const DAEMONS: usize = 30;
const POOLS: usize = 20;
pub(crate) const BACKLOG: usize = DAEMONS * POOLS;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Name {
    /// Publishes a ConfigMap in each namespace.
    #[value(name = "kube-controller-manager")]
    ControllerManager,
    /// Creates a Deployment for each daemon and pool.
    Troupe,
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ControllerManager => "kube-controller-manager",
            Self::Troupe => "Troupe",
        })
    }
}

pub(crate) struct Contender {
    pub(crate) name: Name,
    troupe: PathBuf,
    pub(crate) cluster: Cluster,
    pub(crate) lease: Lease,
    limit: [String; 2],
}

impl Contender {
    pub(crate) async fn set_up(name: Name, troupe: &Path, lease: Lease, burst: u32) -> Self {
        let cluster = Cluster::start().await;
        match name {
            Name::ControllerManager => {
                for number in 0..BACKLOG {
                    cluster.create(NAMESPACE.object(&format!("backlog-{number}"), json!({}))).await;
                }
            }
            Name::Troupe => {
                let fleet = Fleet::with_installer(cluster.manager().program(troupe), cluster.clone(), POOLS).await;
                for number in 1..DAEMONS {
                    fleet.create(fleet.daemon(&format!("web-{number}"), "web:0")).await;
                }
            }
        }
        let limit = ["--kube-api-qps=20".into(), format!("--kube-api-burst={burst}")];
        Self { name, troupe: troupe.to_owned(), cluster, lease, limit }
    }

    /// The resource that it creates.
    pub(crate) fn children(&self) -> &'static str {
        match self.name {
            Name::ControllerManager => "configmaps",
            Name::Troupe => "deployments",
        }
    }

    /// Brings back the whole backlog, and frees the Lease.
    pub(crate) async fn reset(&self) {
        self.cluster.delete_all(LEASE).await;
        self.cluster.delete_all(DEPLOYMENT).await;
        let path = "/api/v1/configmaps?fieldSelector=metadata.name%3Dkube-root-ca.crt";
        let published = self.cluster.try_request(http::Method::GET, path, None).await.expect("a list");
        for map in published["items"].as_array().into_iter().flatten() {
            let namespace = map["metadata"]["namespace"].as_str().expect("a namespace");
            self.cluster.in_namespace(namespace).delete(CONFIG_MAP, "kube-root-ca.crt").await;
        }
    }

    /// Starts a replica, and waits until it reports that it is ready.
    pub(crate) async fn start(&self) -> Candidate {
        match self.name {
            Name::ControllerManager => {
                let (user, kubeconfig) = (self.cluster.new_admin(), self.cluster.scratch("kubeconfig"));
                user.write(&kubeconfig).expect("a kubeconfig");
                let mut flags = vec![format!("--kubeconfig={}", kubeconfig.display())];
                flags.push("--controllers=root-ca-certificate-publisher-controller".to_owned());
                flags.extend(self.lease.flags(self.cluster.namespace()));
                flags.extend(self.limit.clone());
                let process = self.cluster.sandbox().add_controller_manager(flags).await;
                Candidate::Go { user: user.user, process: process.unwrap_or_else(|error| panic!("{error}")) }
            }
            Name::Troupe => {
                let replica = self.cluster.manager().program(&self.troupe).controllers("yurtappdaemon");
                Candidate::Troupe(replica.elected(self.lease).flags(&self.limit).ready().await)
            }
        }
    }
}

pub(crate) enum Candidate {
    Go { user: String, process: Process },
    Troupe(Manager),
}

impl Candidate {
    pub(crate) fn user(&self) -> &str {
        match self {
            Self::Go { user, .. } => user,
            Self::Troupe(manager) => manager.user(),
        }
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        match self {
            Self::Go { process, .. } => process.signal(signal).expect("the signal is sent"),
            Self::Troupe(manager) => manager.signal(signal),
        }
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        match self {
            Self::Go { process, .. } => process.try_wait().expect("the process can be waited for").is_some(),
            Self::Troupe(manager) => manager.exit_status().is_some(),
        }
    }
}
