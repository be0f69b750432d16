//! The commands that `troupe` adds to those of the runtime.

mod cluster;
mod convert;
#[cfg(feature = "demo")]
mod demo;
mod new;
mod plan;
mod rollout;
mod shoot;
mod terminal;
mod world;

use troupe_actors::Program;

pub(crate) fn add_to(program: Program) -> Program {
    #[cfg(feature = "demo")]
    let program = program
        .command(demo::command(), demo::run)
        .command(demo::replica_command(), demo::run_replica)
        .example("Take a tour on a real control plane, with no cluster, Docker or root", "troupe demo");
    // An invalid settings schema is reported by `main`, before any command runs.
    let flags_of_run = program.schema().map(|schema| schema.args()).unwrap_or_default();
    let shared = |names: &[&str]| {
        Vec::from_iter(flags_of_run.iter().filter(|it| names.contains(&it.get_id().as_str())).cloned())
    };
    // These decide what the controllers see.
    let (to_connect, to_watch) = (shared(&["config", "kubeconfig", "context"]), shared(&["controllers", "namespaces"]));
    let everywhere = || to_connect.iter().map(|flag| flag.clone().global(true));
    program
        .command(plan::command().args(&to_connect).args(to_watch), plan::run)
        .command(rollout::command().args(everywhere()), rollout::run)
        .command(shoot::command().args(everywhere()), shoot::run)
        .command(convert::command().args(&to_connect), convert::run)
        .command(crate::agent::command(), crate::agent::run)
        .command(new::command(), new::run)
}
