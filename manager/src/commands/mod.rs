//! The commands that `troupe` adds to those of the runtime.

#[cfg(feature = "demo")]
mod demo;
mod plan;
mod terminal;

use troupe_actors::Program;

pub(crate) fn add_to(program: Program) -> Program {
    #[cfg(feature = "demo")]
    let program = program
        .command(demo::command(), demo::run)
        .command(demo::replica_command(), demo::run_replica)
        .example("Take a tour on a real control plane, with no cluster, Docker or root", "troupe demo");
    // A schema that is wrong is reported by `main`, before any command runs.
    let flags_of_run = program.schema().map(|schema| schema.args()).unwrap_or_default();
    program.command(plan::command(flags_of_run), plan::run)
}
