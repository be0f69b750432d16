//! Kubernetes controllers as supervised actors.
//!
//! Write a [`Controller`] and hand it to a [`Program`]. It gets shared caches, a mailbox with backoff,
//! a restart after any panic, leader election that fences its writes, probes, flags and RBAC rules.
//!
//! [`Setup`] lists all that a controller can declare. The guide is `docs/writing-a-controller.md` in the repository.
//!
//! This one keeps a ConfigMap in every namespace:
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

pub mod changed;
mod client;
mod conditions;
mod controller;
mod crd;
mod dynamic;
mod elector;
mod informer;
mod key;
mod kind;
mod mailbox;
mod monitor;
mod panics;
mod program;
mod rbac;
mod retry;
mod shear;
mod status;
mod supervisor;
mod text;
mod view;

// Their types are in this crate's signatures, or they are how a controller logs.
pub use clap;
pub use futures;
pub use http;
pub use k8s_openapi;
pub use kube;
pub use prometheus;
pub use tracing;
pub use troupe_config as config;

pub use self::{
    client::{ConnectError, Fenced, RequestError, connect_unfenced},
    conditions::Conditions,
    controller::{
        Context, Controller, Editor, Error, Index, Next, PAUSED_ANNOTATION, RawClient, Reader, Recorder, Setup,
        StatusWriter, TermId, Waker, Writer, is_paused,
    },
    crd::{Crd, CrdBuilder},
    dynamic::DynamicKind,
    informer::{Event, Selector},
    key::Key,
    program::Program,
    rbac::Rule,
    text::printable,
    view::{Cached, Metadata, Unreadable, View},
};
