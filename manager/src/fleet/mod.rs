//! A fleet: one Deployment or StatefulSet in every NodePool that its owner selects.
//!
//! [`plan`] keeps where each pool stands and decides what to write, [`render`] makes a pool's workload, and [`status`]
//! reports. None of them does any I/O. [`engine`] feeds them from the caches and carries out their tasks.

mod daemon;
mod digest;
mod engine;
mod json;
mod openyurt;
mod plan;
mod preview;
mod render;
mod spec;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use engine::{Engine, SETTINGS};
pub(crate) use preview::{Action, Change, Objects, preview};
