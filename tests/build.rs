//! Tells the tests what this machine has, so that a test that cannot run here is reported as ignored instead of
//! passing or failing.

use std::env;
use std::path::PathBuf;

const TOOLS: [(&str, &[&str]); 2] =
    [("chromium", &["chromium", "chromium-browser", "google-chrome"]), ("promtool", &["promtool"])];

fn main() {
    println!("cargo::rustc-check-cfg=cfg(local_node)");
    let target = |part| env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    if target("OS") == "linux" && target("ARCH") == "x86_64" {
        println!("cargo::rustc-cfg=local_node");
    }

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
