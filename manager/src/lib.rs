//! Troupe's kinds, controllers and commands.

mod agent;
pub mod api;
mod backup;
mod census;
mod commands;
mod controllers;
mod fleet;
mod pools;
mod seeds;
mod updates;
mod versions;
mod yaml;

/// Internals that the benchmarks call directly. They are not part of the public API.
#[doc(hidden)]
pub mod benchmarked {
    pub use crate::api::extended::{ExtendedSeed, ExtendedShoot};
    pub use crate::controllers::shoot::gate::{Base, Gate, Request, Ticket};
    pub use crate::controllers::shoot::placement::{CapacityTracker, Strategy, choose};
}

const NAME: &str = "troupe";

/// The `troupe` program: every controller and command.
pub fn program() -> troupe_actors::Program {
    let program = troupe_actors::Program::new(NAME, env!("CARGO_PKG_VERSION"))
        .about("Runs Kubernetes controllers as supervised actors")
        .kubernetes("1.29 to 1.34")
        .image_flag("shoot-agent-image")
        .example(
            "Run one controller from your own machine",
            "troupe run --controllers=yurtappdaemon --leader-elect=false",
        )
        .example("See what a file would change, and which pods would restart", "troupe plan -f daemon.yaml")
        .example("Follow a release through the fleet", "troupe rollout status -n shop till --watch")
        .example("Log in to a Shoot", "troupe shoot kubeconfig dev > dev.kubeconfig")
        .example("Ask a running manager why the objects in a namespace are stuck", "troupe status shop/")
        .example("Install the CRDs yourself", "troupe crds | kubectl apply --server-side -f -")
        .example(
            "Print the roles and bindings for one namespace",
            "troupe rbac --controllers=yurtappdaemon --namespaces=shop --service-account=ops:troupe",
        )
        .controller::<controllers::establishing::Establishing>()
        .controller::<controllers::nodepool::Pools>()
        .controller::<controllers::yurtappdaemon::Daemons>()
        .controller::<controllers::yurtappset::Sets>()
        .controller::<controllers::seed::Seeds>()
        .controller::<controllers::shoot::Shoots>();
    commands::add_to(program)
}
