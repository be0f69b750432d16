//! A fleet: one Deployment or StatefulSet in every NodePool that its owner selects. The owner is a YurtAppDaemon
//! ("daemon") or a YurtAppSet ("set").
//!
//! [`plan`] tracks the state of each pool and decides what to write, [`render`] builds a pool's workload, and
//! [`status`] computes the owner's status. None of them does any I/O. [`engine`] feeds them from the informer caches
//! and makes the writes.

mod causes;
mod convert;
mod digest;
mod engine;
mod flavor;
mod json;
mod mistakes;
mod offline;
mod openyurt;
mod overview;
mod owner;
mod plan;
mod policy;
mod preview;
mod render;
mod spec;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use convert::convert;
pub(crate) use engine::{Engine, SETTINGS};
pub(crate) use flavor::Flavor;
pub(crate) use offline::{Objects, Offline};
pub(crate) use overview::{Overview, RevisionRow, Verdict};
pub(crate) use owner::Daemon;
pub(crate) use preview::{Action, Change, preview};
