//! The trait that a fault test's author implements.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

/// The steps of a test. A [`FaultTest`](super::FaultTest) runs them many times, each time in a new namespace.
///
/// An error or a panic in any method fails the test, with the fault that was being tried.
#[allow(async_fn_in_trait, reason = "scenarios run on their test's thread")]
pub trait Scenario {
    /// A running operator, such as a [`Process`](crate::Process). Dropping it must kill it at once.
    type Operator;

    /// Starts the operator with this kubeconfig, which has admin rights and points to the fault proxy.
    ///
    /// Turn leader election off, or each successor waits for a Lease to expire. Confine the operator to the run's
    /// namespace, or else remove the run's objects in [`clean_up`](Self::clean_up).
    fn start(&self, run: &Run, kubeconfig: &Path) -> Result<Self::Operator>;

    /// Creates what exists before the operator starts.
    async fn arrange(&self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Makes edits while the operator runs. Wait for the full effect of each before the next, so that every run takes
    /// the same path.
    async fn play(&self, run: &Run) -> Result<()>;

    /// The state by which runs are compared, usually a [`cluster_state`](super::cluster_state). It may include the world outside
    /// Kubernetes, and must leave out whatever is random.
    async fn observe(&self, run: &Run) -> Result<Value>;

    /// Removes objects that would affect a later run, such as cluster-scoped ones. The operator has already stopped.
    async fn clean_up(&self, _run: &Run) -> Result<()> {
        Ok(())
    }
}

/// One run of a [`Scenario`].
#[non_exhaustive]
pub struct Run {
    /// An admin client that bypasses the fault proxy.
    pub client: kube::Client,
    /// A namespace that was created for this run.
    pub namespace: String,
}
