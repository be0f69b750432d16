//! Troupe's kinds, controllers and commands.

pub mod api;
mod commands;
mod controllers;
mod seeds;

/// What the benchmarks time directly. It is no part of the API.
#[doc(hidden)]
pub mod benchmarked {
    pub use crate::controllers::shoot::gate::{Base, Gate, Request, Ticket};
    pub use crate::controllers::shoot::placement::{Ledger, Strategy, choose};
}

const NAME: &str = "troupe";

/// The `troupe` program: every controller and command.
pub fn program() -> troupe_actors::Program {
    let program = troupe_actors::Program::new(NAME, env!("CARGO_PKG_VERSION"))
        .about("Runs Kubernetes controllers as supervised actors")
        .controller::<controllers::establishing::Establishing>()
        .controller::<controllers::nodepool::Pools>()
        .controller::<controllers::yurtappdaemon::Daemons>()
        .controller::<controllers::seed::Seeds>()
        .controller::<controllers::shoot::Shoots>();
    commands::add_to(program)
}
