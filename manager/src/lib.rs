//! Troupe's kinds, controllers and commands.

pub mod api;
mod controllers;

/// The `troupe` program: every controller and command.
pub fn program() -> troupe_actors::Program {
    troupe_actors::Program::new("troupe", env!("CARGO_PKG_VERSION"))
        .about("Runs Kubernetes controllers as supervised actors")
        .controller::<controllers::establishing::Establishing>()
        .controller::<controllers::nodepool::Pools>()
        .controller::<controllers::yurtappdaemon::Daemons>()
}
