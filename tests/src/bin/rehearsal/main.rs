//! Controllers that misbehave on cue, for the black-box tests of the runtime.

mod archivist;
mod copier;
mod embedder;
mod follower;
mod heckler;
mod innkeeper;
mod janitor;
mod prompter;
mod provider;
mod script;
mod usher;

use std::process::ExitCode;

use troupe_actors::{Program, clap::Command};

use self::{
    archivist::Archivist, copier::Copier, follower::Follower, heckler::Heckler, innkeeper::Innkeeper, janitor::Janitor,
    prompter::Prompter, usher::Usher,
};

fn main() -> anyhow::Result<ExitCode> {
    match std::env::var("OWN_MAIN").as_deref() {
        Ok("manager") => embedder::run(std::env::args().skip(1).collect()),
        Ok("program") => Ok(tokio::runtime::Runtime::new()?.block_on(async { program() })),
        _ => Ok(program()),
    }
}

fn program() -> ExitCode {
    if std::env::var_os("OWN_PROVIDER").is_some() {
        provider::install_own();
    }
    Program::new("rehearsal", "1.0.0")
        .controller::<Copier<true>>()
        .controller::<Copier<false>>()
        .controller::<Janitor>()
        .controller::<Heckler>()
        .controller::<Prompter>()
        .controller::<Follower>()
        .controller::<Archivist<true>>()
        .controller::<Archivist<false>>()
        .controller::<Innkeeper>()
        .controller::<Usher>()
        .command(Command::new("provider"), |_| provider::is_chosen())
        .main()
}
