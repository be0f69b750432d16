//! The sandbox's fault tests, for scenarios that are written with a [`Cluster`].

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;
use troupe_sandbox::Signal;
use troupe_sandbox::faults::{self, FaultTest, Run};

use crate::cluster::Cluster;
use crate::kinds::Kind;
use crate::manager::Manager;
use crate::replica::Replica;

/// A story that [`survives_faults`] tells many times, each time in a new namespace.
#[allow(async_fn_in_trait, reason = "scenarios run on their test's thread")]
pub trait Scenario {
    /// The kinds that make up the end state. Include the owners of all of them.
    const KINDS: &[Kind<'static>];

    /// At how many writes each fault is tried, unless `TROUPE_FAULTS` is set.
    const SAMPLE: usize = 2;

    /// The manager under test, such as `cluster.manager().controllers("x").in_own_namespace()`.
    fn manager(&self, cluster: &Cluster) -> Replica;

    /// Creates what exists before the manager starts.
    async fn arrange(&self, _cluster: &Cluster) {}

    /// Makes edits while the manager runs. Wait for the full effect of each before the next, so that
    /// every run takes the same path, and for the last one's too.
    async fn play(&self, cluster: &Cluster);

    /// The end state.
    async fn observe(&self, cluster: &Cluster) -> Value {
        cluster.snapshot(Self::KINDS).await
    }

    /// Removes cluster-scoped objects, once the manager is gone.
    async fn clean_up(&self, _cluster: &Cluster) {}
}

/// Runs a [`FaultTest`], under which a new manager must also write nothing to a settled cluster. Returns the number of
/// the scenario's writes.
pub async fn survives_faults<S: Scenario>(cluster: &Cluster, scenario: &S) -> usize {
    let adapter = Adapter { cluster, scenario, managers: RefCell::default() };
    let test = FaultTest::new(cluster.sandbox()).sample(S::SAMPLE).forbid_writes_on_restart();
    let report = test.run(&adapter).await.unwrap_or_else(|failure| panic!("{failure}"));
    eprintln!("{} cases passed, on {} writes; skipped: {:?}", report.cases.len(), report.writes, report.skipped);
    report.writes
}

impl Cluster {
    /// The [`faults::cluster_state`] of this namespace.
    pub async fn snapshot(&self, kinds: &[Kind<'_>]) -> Value {
        let kinds: Vec<_> = kinds.iter().map(|kind| (kind.api_version, kind.name)).collect();
        faults::cluster_state(&self.client(), self.namespace(), &kinds).await.expect("the objects can be listed")
    }
}

struct Adapter<'a, S> {
    cluster: &'a Cluster,
    scenario: &'a S,
    /// Those of the latest run. They are kept so that they print their logs if it failed.
    managers: RefCell<Vec<Rc<Manager>>>,
}

struct KillOnDrop(Rc<Manager>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.signal(Signal::Kill);
    }
}

impl<S> Adapter<'_, S> {
    fn cluster(&self, run: &Run) -> Cluster {
        self.cluster.in_namespace(&run.namespace)
    }
}

impl<S: Scenario> faults::Scenario for Adapter<'_, S> {
    type Operator = KillOnDrop;

    fn start(&self, run: &Run, kubeconfig: &Path) -> Result<KillOnDrop> {
        let replica = self.scenario.manager(&self.cluster(run)).flag(format!("--kubeconfig={}", kubeconfig.display()));
        Ok(KillOnDrop(self.managers.borrow_mut().push_mut(replica.start().into()).clone()))
    }

    async fn arrange(&self, run: &Run) -> Result<()> {
        self.managers.take();
        self.scenario.arrange(&self.cluster(run)).await;
        Ok(())
    }

    async fn play(&self, run: &Run) -> Result<()> {
        self.scenario.play(&self.cluster(run)).await;
        Ok(())
    }

    async fn observe(&self, run: &Run) -> Result<Value> {
        Ok(self.scenario.observe(&self.cluster(run)).await)
    }

    async fn clean_up(&self, run: &Run) -> Result<()> {
        self.scenario.clean_up(&self.cluster(run)).await;
        Ok(())
    }
}
