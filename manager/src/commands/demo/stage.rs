//! Everything that the demo runs, and what it tells the user about it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use kube::CustomResourceExt;
use troupe_sandbox::{Jaeger, Node, Process, Sandbox};

use super::cluster::{Cluster, is_established, observe, text};
use super::narrator::{heading, quoted, saw, saw_after, say, suggest};
use super::props::{self, CRDS, DAEMON, SHOOT};
use super::replica::{LEASE, Replica};
use super::{REPLICA_COMMAND, bucket, kubelets, observing, policy};
use crate::api::{NodePool, RolloutPolicy, Seed, Shoot, YurtAppDaemon, YurtAppOverrider, YurtAppSet};

const LOG_LINES_SHOWN: usize = 8;
const WITHOUT_A_NODE: [&str; 6] =
    ["deployment", "garbagecollector", "namespace", "replicaset", "serviceaccount", "statefulset"];

pub(super) struct Stage {
    // Fields drop in this order: clients before their server.
    pub replicas: Vec<Replica>,
    pub cluster: Cluster,
    pub jaeger: Option<Jaeger>,
    _bucket: Option<Process>,
    sandbox: Sandbox,
    has_tour: bool,
}

impl Stage {
    pub async fn set(dir: Option<&PathBuf>, has_tour: bool, has_bucket: bool) -> Result<Self> {
        heading("Starting a Kubernetes control plane on loopback");
        let started = Instant::now();
        let builder = match Node::unsupported() {
            None => Sandbox::builder().node(),
            Some(_) => Sandbox::builder().controllers(WITHOUT_A_NODE),
        };
        let builder = builder.controllers(["resourcequota"]);
        let sandbox = match dir {
            Some(dir) => builder.dir(dir).start().await?,
            None => builder.start().await?,
        };
        let cluster = Cluster::connect(&sandbox.kubeconfig()).await?;
        let version = cluster.get("/version").await?;
        let (version, url) = (text(&version["gitVersion"]), sandbox.api_server().url());
        saw_after(started.elapsed(), &format!("Kubernetes {version} is up at {url}"));
        match Node::unsupported() {
            None => saw("a local node has registered, to run control planes as processes"),
            Some(reason) => say(&format!("   There is no local node: {reason}.")),
        }
        if let Some(node) = sandbox.node() {
            node.load_image(&std::env::current_exe()?).context("cannot give the local node the agent's image")?;
        }

        tokio::spawn(kubelets::simulate(cluster.clone()));
        say("   The kubelets of all other nodes are simulated: their Pods become Ready, and no container runs.");

        // An earlier run in this folder may have been killed. The folder's lock proves that its leader is gone.
        cluster.delete(LEASE).await?;
        policy::lift(&cluster).await?;
        if has_tour {
            props::clear(&cluster).await?;
        }
        let bucket = if has_bucket { Some(bucket::start(sandbox.dir()).await?) } else { None };
        let jaeger = observing::start_jaeger().await;
        let mut stage = Self { replicas: Vec::new(), cluster, jaeger, _bucket: bucket, sandbox, has_tour };
        stage.start_replicas().await.map_err(|error| stage.explain(&error))?;
        Ok(stage)
    }

    async fn start_replicas(&mut self) -> Result<()> {
        let started = Instant::now();
        let command = if self.has_tour { REPLICA_COMMAND } else { "run" };
        for number in 1..=2 {
            self.replicas.push(Replica::start(number, command, &self.sandbox, self.jaeger.as_ref())?);
        }
        let leader = self.leader().await?;
        for name in [
            NodePool::crd_name(),
            RolloutPolicy::crd_name(),
            Seed::crd_name(),
            Shoot::crd_name(),
            YurtAppDaemon::crd_name(),
            YurtAppOverrider::crd_name(),
            YurtAppSet::crd_name(),
        ] {
            self.cluster.wait_for(&format!("the CRD {name}"), &format!("{CRDS}/{name}"), is_established).await?;
        }
        let fact =
            format!("two replicas of Troupe are up: {} leads, and the CRDs are installed", self.replicas[leader]);
        saw_after(started.elapsed(), &fact);
        Ok(())
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.sandbox.kubeconfig()
    }

    /// The index of the replica that leads.
    pub async fn leader(&mut self) -> Result<usize> {
        let found = observe("a leader", async || {
            for (index, replica) in self.replicas.iter_mut().enumerate() {
                replica.ensure_running()?;
                if replica.leads()? {
                    return Ok(Some(index));
                }
            }
            Ok(None)
        });
        Ok(found.await?.0)
    }

    /// Adds the end of each replica's log to the error, since logs in a temporary folder are deleted on exit.
    pub fn explain(&self, error: &anyhow::Error) -> anyhow::Error {
        let tail = |replica: &Replica| {
            let log = replica.log().unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            format!(
                "\nThe log of {replica} ends with:\n{}",
                lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
            )
        };
        anyhow!("{error:#}{}", self.replicas.iter().map(tail).collect::<String>())
    }

    pub fn suggest_commands(&self) {
        heading("The cluster is yours. In another terminal, try");
        suggest(&format!("export KUBECONFIG={}", quoted(&self.sandbox.kubeconfig())), "");
        suggest("kubectl get nodepools,yurtappdaemons,deployments,seeds,shoots", "");
        if self.has_tour {
            suggest(&format!("kubectl describe yurtappdaemon {DAEMON}"), "conditions and events");
            suggest(&format!("kubectl delete deployments -l app={DAEMON}"), "they come back");
            suggest("kubectl label node lisbon-1 region-", "so does the label");
            if self.sandbox.node().is_some() {
                let file = quoted(&self.sandbox.dir().join(format!("{SHOOT}.kubeconfig")));
                let field = "-o go-template='{{.data.kubeconfig | base64decode}}'";
                suggest(&format!("(umask 077; kubectl get secret {SHOOT}.kubeconfig {field} > {file})"), "");
                suggest(&format!("kubectl --kubeconfig {file} get configmaps"), "inside the Shoot");
            }
        } else {
            suggest("kubectl apply -f deploy/samples", "from Troupe's source folder");
        }
        suggest("kubectl -n kube-system get lease troupe", "who leads");
        if let Some(leader) = self.replicas.iter().find(|replica| replica.leads().unwrap_or(false)) {
            suggest(&format!("kill {}", leader.id()), "the standby takes over");
        }
        if let Ok(troupe) = std::env::current_exe() {
            suggest(&format!("{} plan", quoted(&troupe)), "what Troupe would change");
            if self.has_tour {
                suggest(&format!("{} rollout status {DAEMON}", quoted(&troupe)), "where each pool stands");
            }
        }
        say(&format!("\nOn a simulated node, an image with the tag `{}` cannot be pulled.", kubelets::MISSING));
        say(&format!("The label {}=true takes such a node offline.", kubelets::OFFLINE));
        say(&format!("Logs are in {}. Press Ctrl-C to stop.", quoted(&self.sandbox.dir().join("logs"))));
    }

    /// For `--once`, whose cluster is gone before a command could be tried.
    pub fn suggest_staying(&self, dir: Option<&PathBuf>) {
        heading("To keep the cluster up and try kubectl on it");
        let troupe = std::env::current_exe().unwrap_or_else(|_| "troupe".into());
        let dir = dir.map(|_| format!(" --dir {}", quoted(self.sandbox.dir()))).unwrap_or_default();
        suggest(&format!("{} demo{dir}", quoted(&troupe)), "");
    }

    /// Tells of replicas that end, until none is left.
    pub async fn watch_replicas(&mut self) -> Result<()> {
        loop {
            for index in (0..self.replicas.len()).rev() {
                if let Some(status) = self.replicas[index].exit_status()? {
                    say(&format!("{} ended with {status}.", self.replicas.remove(index)));
                }
            }
            ensure!(!self.replicas.is_empty(), "no replica is left");
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}
