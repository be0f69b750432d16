//! Builds the programs under test.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use escargot::CargoBuild;
use parking_lot::Mutex;

/// The path of one of the workspace's binaries, built once for this process.
pub fn binary(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    // Selecting a test brings in the dev-dependencies, and so the very features that
    // `cargo test --workspace` has already compiled everything with.
    let build = || executable(cargo().arg("--workspace").bin(name).test("blackbox"), name);
    BUILT.lock().entry(name.to_owned()).or_insert_with(build).clone()
}

/// What rustc says of each source, as a library that depends on `troupe_actors` alone.
pub fn compiler_errors<const N: usize>(sources: [String; N]) -> [String; N] {
    let mut flags = Vec::new();
    for message in cargo().arg("--workspace").test("blackbox").exec().expect("cargo runs") {
        let message: serde_json::Value = message.expect("cargo builds").decode_custom().expect("cargo prints JSON");
        if let Some(file) = message["filenames"][0].as_str().filter(|_| message["target"]["name"] == "troupe_actors") {
            let folder = Path::new(file).parent().expect("a file is in a folder").display();
            flags.extend([format!("--extern=troupe_actors={file}"), format!("-Ldependency={folder}")]);
        }
    }
    let folder = tempfile::tempdir().expect("a folder");
    sources.map(|source| {
        std::fs::write(folder.path().join("lib.rs"), source).expect("a file");
        let mut rustc = Command::new("rustc");
        // As under Cargo, so that it finds the library's sources to quote them.
        rustc.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        rustc.args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--out-dir"]).arg(folder.path());
        let output = rustc.args(&flags).arg(folder.path().join("lib.rs")).output().expect("rustc runs");
        String::from_utf8_lossy(&output.stderr).into_owned()
    })
}

/// The path of `troupe` as it ships, optimised and without the demo, or of an optimised contender.
pub(crate) fn optimised_binary(name: &str) -> PathBuf {
    // One package at a time, so that a contender's dependencies have none of the features that only `troupe` needs.
    let package = if name == "troupe" { "troupe-manager" } else { "troupe-contenders" };
    executable(cargo().package(package).no_default_features().arg("--profile=dist").bin(name), name)
}

fn cargo() -> CargoBuild {
    // Cargo describes the running package in these. Build scripts that watch them would run again.
    let inherited = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "OUT_DIR"];
    std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| inherited.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)))
        .fold(CargoBuild::new(), CargoBuild::env_remove)
        .manifest_path(concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.toml"))
}

fn executable(build: CargoBuild, name: &str) -> PathBuf {
    let mut found = None;
    for message in build.exec().expect("cargo runs") {
        let message = message.unwrap_or_else(|error| panic!("cannot build {name}: {error}"));
        let message: serde_json::Value = message.decode_custom().expect("cargo prints JSON");
        if message["message"]["level"] == "error" {
            eprintln!("{}", message["message"]["rendered"].as_str().unwrap_or_default());
        }
        if message["target"]["name"] == name && message["target"]["kind"][0] == "bin" {
            found = message["executable"].as_str().map(PathBuf::from).or(found);
        }
    }
    found.unwrap_or_else(|| panic!("cargo built no binary named {name}"))
}
