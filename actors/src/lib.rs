//! Kubernetes controllers as supervised actors.
//!
//! Write a [`Controller`] and hand it to a [`Program`]. The controller gets shared caches, a work queue with backoff
//! (its mailbox), a restart after any panic, probes, flags and RBAC rules. It also gets leader election with fencing: a
//! replica that is no longer the leader cannot send writes.
//!
//! [`Setup`] lists all that a controller can declare, and [`Manager`] runs controllers inside a `main` of your own.
//! The guide is `docs/writing-a-controller.md` in the repository.
//!
//! This controller keeps a ConfigMap in every namespace:
//!
//! ```no_run
//! use std::{process::ExitCode, sync::Arc};
//!
//! use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
//! use serde_json::json;
//! use troupe_actors::kube::{Resource, ResourceExt};
//! use troupe_actors::{Context, Controller, Error, Key, Metadata, Next, Program, Reader, Setup, Writer};
//!
//! struct Greeter {
//!     cached: Reader<Metadata<ConfigMap>>,
//!     config_maps: Writer<ConfigMap>,
//! }
//!
//! impl Controller for Greeter {
//!     type Object = Metadata<Namespace>;
//!     const NAME: &str = "greeter";
//!
//!     fn setup(s: &mut Setup<Self>) -> Self {
//!         Self { cached: s.owns(), config_maps: s.writes() }
//!     }
//!
//!     async fn reconcile(&self, namespace: Arc<Self::Object>, cx: &Context) -> Result<Next, Error> {
//!         let name = namespace.name_any();
//!         if self.cached.get(&Key::new(Some(&name), "greeting")).is_none() {
//!             let owner = namespace.controller_owner_ref(&());
//!             let metadata = json!({ "namespace": name, "name": "greeting", "ownerReferences": [owner] });
//!             self.config_maps.create(cx, &json!({ "metadata": metadata, "data": { "hello": name } })).await?;
//!         }
//!         Ok(Next::Done)
//!     }
//! }
//!
//! fn main() -> ExitCode {
//!     Program::new("greeter", "1.0.0").controller::<Greeter>().main()
//! }
//! ```

#[cfg(panic = "abort")]
compile_error!("troupe-actors restarts what panics, which `panic = \"abort\"` makes impossible");

// From the bottom up, the layers are: core, telemetry, supervisor, client, informer, election, crd, mailbox, cluster,
// webhook, controller, manager, cli and testing. Each imports only those beneath it.
mod cli;
mod client;
mod cluster;
mod controller;
mod core;
mod crd;
mod election;
mod informer;
mod mailbox;
mod manager;
mod supervisor;
mod telemetry;
pub mod testing;
mod webhook;

// Re-exported because their types appear in this crate's API. `tracing` is for a controller's logs.
pub use clap;
pub use futures;
pub use http;
pub use k8s_openapi;
pub use kube;
pub use prometheus;
pub use tracing;
pub use troupe_config as config;

pub use self::{
    cli::Program,
    client::{ConnectError, Fenced, KubeconfigError, RequestError, connect_unfenced},
    controller::{
        Api, ClusterContext, Context, Controller, Editor, Error, Index, PAUSED_ANNOTATION, ProbeCheck, RawClient,
        Reader, Recorder, Setup, StatusWriter, TermId, Waker, Watch, Writer, is_paused,
    },
    core::{
        Cached, Conditions, DynamicKind, EveryWrite, Key, Metadata, Next, Rule, Selector, Unreadable, View, changed,
        printable,
    },
    crd::{Crd, CrdBuilder},
    informer::{Event, SharedReader},
    manager::{Manager, ManagerBuilder, ManagerError, SharedWaker},
    webhook::{Admission, Verdict, Webhook},
};

/// Extension traits. They are not at the root, where `use troupe_actors::*` would bring their methods into scope.
pub mod ext {
    pub use crate::controller::ErrorContext;
}
