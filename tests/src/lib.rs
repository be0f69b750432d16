//! The harness for black-box tests and benchmarks: a real cluster, real manager processes, the audit
//! log as a witness, and a proxy that injects faults.
//!
//! ```no_run
//! use serde_json::json;
//! use troupe_tests::{Cluster, kinds::CONFIG_MAP};
//!
//! # async fn example() {
//! let cluster = Cluster::shared().await;
//! let manager = cluster.manager().controllers("yurtappdaemon").in_own_namespace().start();
//! cluster.apply(CONFIG_MAP.object("greeting", json!({ "data": { "text": "hello" } }))).await;
//! cluster.wait_for(CONFIG_MAP, "greeting", |map| map["data"]["text"] == "hello").await;
//! assert!(cluster.audit().await.by(manager.user()).writes().is_empty());
//! # }
//! ```
//!
//! Helpers panic when they fail, so a test reads as its scenario; those named `try_` return the error.

mod audit;
pub mod bench;
mod binary;
mod bucket;
mod cluster;
mod crash;
mod fleet;
mod https;
pub mod kinds;
mod manager;
mod objects;
mod proxy;
mod replica;
mod tail;
mod webhook;
mod writer;

pub use binary::{binary, compiler_errors};
pub use bucket::{BUCKET_SECRETS, Bucket};
pub use cluster::Cluster;
pub use crash::{Scenario, survives_faults};
pub use fleet::Fleet;
pub use https::{Issuer, JsonServer};
pub use kinds::Kind;
pub use manager::Manager;
pub use objects::Manifest;
pub use replica::{Lease, Replica};
pub use troupe_sandbox::proxy::{Fault, FaultRule, Match, Proxy, Request};
pub use troupe_sandbox::{
    Audit, AuditEvent, Credentials, Kubeconfig, Node, PATIENCE, Sandbox, Signal, eventually, eventually_within, pinned,
};
pub use webhook::{Admission, Webhook};
pub use writer::Writer;

#[cfg(doctest)]
#[doc = include_str!("../../docs/webhooks.md")]
struct WebhookGuide;

/// Compiles the guide's code. This crate is never packaged, so it may reach outside its folder.
#[cfg(doctest)]
#[doc = include_str!("../../docs/writing-a-controller.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing-an-operator.md")]
struct TestingGuide;
