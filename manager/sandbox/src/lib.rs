//! A real Kubernetes control plane on loopback, for demos and tests.
//!
//! ```no_run
//! # async fn example() -> Result<(), troupe_sandbox::Error> {
//! let sandbox = troupe_sandbox::Sandbox::builder()
//!     .controllers(["garbagecollector"])
//!     .start()
//!     .await?;
//! println!("kubectl --kubeconfig {} get namespaces", sandbox.kubeconfig().display());
//! # Ok(())
//! # }
//! ```
//!
//! The programs come from the folder that `KUBEBUILDER_ASSETS` names, else from `PATH`, else from
//! pinned conda-forge packages, which are fetched once into the user's cache folder (Linux on
//! x86-64 only). They listen on loopback alone, behind TLS and RBAC, and end when the
//! [`Sandbox`] is dropped or this process dies, even by `SIGKILL`.
//!
//! With [`Builder::node`] the sandbox also runs Pods of the control plane's own programs.
//!
//! [`faults`] tests an operator against crashes, lost replies and stale caches. For faults of your own choosing there
//! is a [`proxy`], and [`Sandbox::audit`] shows who did what.
//!
//! Nothing here is tied to the Tokio runtime that started it, so tests with a runtime each can
//! share one sandbox.

mod audit;
mod auth;
mod builder;
mod control_plane;
mod error;
pub mod faults;
mod host;
mod https;
mod jaeger;
mod manifests;
mod node;
pub mod proxy;
mod sandbox;
mod wait;

pub use audit::{Audit, AuditEvent};
pub use auth::kubeconfig::{Credentials, Kubeconfig};
pub use auth::pki::Identity;
pub use builder::Builder;
pub use control_plane::api_server::ApiServer;
pub use control_plane::etcd::Snapshot;
pub use error::Error;
pub use host::process::{Process, Signal};
pub use host::programs::pinned;
pub use jaeger::Jaeger;
pub use kube;
pub use node::{Node, NodeBuilder};
pub use sandbox::Sandbox;
pub use wait::{PATIENCE, eventually, eventually_within};
