//! The command line: what it prints, what it refuses, and how the process lives and ends.

mod errors;
mod lifecycle;
mod new;
mod printing;

use std::process::{Command, Output};

use troupe_tests::binary;

/// Runs `troupe` to its end, with `env`, an empty home, backtraces on and its servers off.
pub(crate) fn troupe(args: &[&str], env: &[(&str, &str)]) -> Output {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(binary("troupe"));
    command.env_clear().env("HOME", home.path()).env("RUST_BACKTRACE", "1");
    command.envs(env.iter().copied()).args(args).output().unwrap()
}

/// What a command that must succeed prints.
pub(crate) fn stdout(args: &[&str]) -> String {
    let output = troupe(args, &[]);
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A folder for a test's files.
struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Writes a file, and returns its path.
    fn add(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }
}
