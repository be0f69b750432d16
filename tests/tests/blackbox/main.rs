//! Black-box tests against a real API server. They are one binary, so that they link once and can
//! share control planes.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod chaos;
mod cli;
mod clients;
mod crds;
mod daemon;
mod definitions;
mod demo;
mod deploy;
mod election;
mod faults;
mod layers;
mod node;
mod nodepool;
mod observing;
mod openyurt;
mod plan;
mod proxy;
mod released;
mod runtime;
mod sandbox;
mod seed;
mod shoot;
