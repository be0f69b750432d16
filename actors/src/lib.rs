//! Kubernetes controllers as supervised actors.
//!
//! Write a [`Controller`] and hand it to a [`Program`]. It gets shared caches, a mailbox with backoff,
//! a restart after any panic, leader election that fences its writes, probes, flags and RBAC rules.
//!
//! This one keeps a ConfigMap in every namespace:
//!
//! ```no_run
//! use std::{process::ExitCode, sync::Arc};
//!
//! use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
//! use kube::{Resource, ResourceExt};
//! use serde_json::json;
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

mod client;
mod controller;
mod crd;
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
mod status;
mod supervisor;
mod text;
mod view;

pub use troupe_config as config;

pub use self::{
    client::{ConnectError, Fenced, RequestError, connect},
    controller::{
        Context, Controller, Editor, Error, Index, Next, PAUSED_ANNOTATION, RawClient, Reader, Recorder, Setup,
        StatusWriter, TermId, Waker, Writer, is_paused,
    },
    crd::{Crd, CrdBuilder},
    informer::{Event, Selector},
    key::Key,
    program::Program,
    rbac::Rule,
    view::{Cached, Metadata, Unreadable, View},
};
