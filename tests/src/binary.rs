//! Builds the programs under test.

use std::collections::BTreeMap;
use std::path::PathBuf;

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

/// The path of `troupe` as it ships, optimised and without the demo, or of an optimised contender.
pub(crate) fn optimised_binary(name: &str) -> PathBuf {
    // Selected together, the two packages share one build of their dependencies.
    let packages = cargo().package("troupe-manager").package("troupe-contenders");
    executable(packages.no_default_features().arg("--profile=dist").bin(name), name)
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
