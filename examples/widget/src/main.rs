use std::process::ExitCode;

use troupe_actors::Program;

fn main() -> ExitCode {
    Program::new("widget", env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .controller::<widget::controller::Reconciler>()
        .main()
}
