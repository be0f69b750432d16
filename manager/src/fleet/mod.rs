//! A fleet: one Deployment or StatefulSet in every NodePool that its owner selects.
//!
//! [`plan`] keeps where each pool stands and decides what to write, [`render`] makes a pool's workload, and [`status`]
//! reports. None of them does any I/O. [`engine`] feeds them from the caches and carries out their tasks.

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
