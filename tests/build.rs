//! Tells the tests which optional tools are on `PATH`, so that a test without its tool is reported
//! as ignored instead of passing or failing.

use std::env;
use std::path::PathBuf;

const TOOLS: [(&str, &[&str]); 2] =
    [("chromium", &["chromium", "chromium-browser", "google-chrome"]), ("promtool", &["promtool"])];

fn main() {
    println!("cargo::rerun-if-env-changed=PATH");
    let path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<PathBuf> = env::split_paths(&path).collect();
    for (tool, names) in TOOLS {
        println!("cargo::rustc-check-cfg=cfg({tool})");
        let mut candidates = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        let found = candidates.find(|candidate| candidate.is_file());
        if let Some(found) = &found {
            println!("cargo::rustc-cfg={tool}");
            println!("cargo::rerun-if-changed={}", found.display());
        }
        println!("cargo::rustc-env=FOUND_{}={}", tool.to_uppercase(), found.unwrap_or_default().display());
    }
}
