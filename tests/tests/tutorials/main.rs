//! Follows the tutorials in `docs/` as a reader would, and compares what their commands print with the page.
//!
//! [`page`] says how a page marks its commands, and [`output`] what may differ.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod output;
mod page;
mod terminal;

use std::fs;

use troupe_tests::binary;

use self::terminal::Terminal;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

async fn follow(tutorial: &str, mut terminal: Terminal) {
    let steps = page::steps(&fs::read_to_string(format!("{ROOT}/docs/{tutorial}")).unwrap());
    assert!(!steps.is_empty(), "{tutorial} has no commands");
    for step in &steps {
        println!("{tutorial}:{}: {}", step.line, step.command);
        terminal.run(step).await;
    }
    terminal.close().await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "kubectl is pinned only for Linux on x86-64")]
async fn a_release_reaches_the_fleet() {
    follow("tutorial-fleet.md", Terminal::open().await).await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "kubectl is pinned only for Linux on x86-64")]
async fn troupe_takes_over_from_openyurt() {
    follow("tutorial-openyurt.md", Terminal::open().await).await;
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "a local node needs Linux on x86-64")]
async fn a_team_gets_a_cluster_and_its_data_back() {
    follow("tutorial-shoot.md", Terminal::open().await).await;
}

/// Building the new crate takes minutes, so `.ci/new` does that. Here `cargo run` starts `examples/widget`, which
/// another test keeps equal to what `troupe new` writes.
#[tokio::test]
#[cfg_attr(not(local_node), ignore = "kubectl is pinned only for Linux on x86-64")]
async fn a_new_operator_runs_and_prints_its_manifests() {
    // Its default ports may be taken on this machine.
    const CARGO: &str = r#"#!/bin/sh
        [ "$1 $2 $3" = "run -q --" ] && [ -f Cargo.toml ] && shift 3 || exit 2
        [ "$1" = run ] && set -- "$@" --health-probe-bind-address=0 --metrics-bind-address=0 --status-bind-address=0
        exec widget "$@""#;
    let terminal = Terminal::open().await;
    terminal.install("widget", &binary("widget"));
    terminal.install_script("cargo", CARGO);
    follow("tutorial-operator.md", terminal).await;
}
