//! The `troupe` binary.

fn main() -> std::process::ExitCode {
    troupe_manager::program().main()
}
