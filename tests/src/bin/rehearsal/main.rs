//! Controllers that misbehave on cue, for the black-box tests of the runtime.

mod copier;
mod heckler;
mod janitor;
mod prompter;
mod provider;
mod script;

use std::process::ExitCode;

use troupe_actors::{Program, clap::Command};

use self::{copier::Copier, heckler::Heckler, janitor::Janitor, prompter::Prompter};

fn main() -> ExitCode {
    if std::env::var_os("OWN_PROVIDER").is_some() {
        provider::install_own();
    }
    Program::new("rehearsal", "1.0.0")
        .controller::<Copier<true>>()
        .controller::<Copier<false>>()
        .controller::<Janitor>()
        .controller::<Heckler>()
        .controller::<Prompter>()
        .command(Command::new("provider"), |_| provider::is_chosen())
        .main()
}
