//! Controllers that misbehave on cue, for the black-box tests of the runtime.

mod copier;
mod heckler;
mod janitor;
mod script;

use std::process::ExitCode;

use troupe_actors::Program;

use self::{copier::Copier, heckler::Heckler, janitor::Janitor};

fn main() -> ExitCode {
    Program::new("rehearsal", "1.0.0")
        .controller::<Copier<true>>()
        .controller::<Copier<false>>()
        .controller::<Janitor>()
        .controller::<Heckler>()
        .main()
}
