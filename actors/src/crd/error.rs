//! Why a CRD is not usable.

use crate::core::explain;

/// A failed installation. Every cause can be transient, so each is retried.
#[derive(Debug, thiserror::Error)]
#[error("cannot install the CRD {name}: {cause}")]
pub(crate) struct InstallError {
    pub(super) name: String,
    pub(super) cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("{verb} failed: {why}")]
    Request { verb: &'static str, why: String },
    #[error("another writer keeps changing it")]
    Contended,
    #[error("it is being deleted")]
    Deleted,
    #[error("its names conflict with another CRD's: {0}")]
    NameConflict(String),
    #[error("the one in the cluster serves none of the versions {0}")]
    NotServed(String),
    #[error("it is not established ({0})")]
    NotEstablished(String),
    #[error("it is established, but discovery does not list it at {0}")]
    NotDiscovered(String),
    #[error("the API server did not answer in time")]
    Silence,
}

impl Cause {
    pub(super) fn request(verb: &'static str, error: &kube::Error) -> Self {
        Self::Request { verb, why: explain(error) }
    }
}
