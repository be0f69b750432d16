//! The Dockerfile, against the workspace and the chart. Building it takes long, so `.ci/prerelease` does that.

use std::process::Command;

use troupe_tests::Manifest;

use super::*;

fn instruction<'a>(dockerfile: &'a str, name: &str) -> &'a str {
    dockerfile.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap()
}

#[test]
fn the_dockerfile_builds_troupe_without_the_demo_on_the_workspaces_rust() {
    let dockerfile = read("Dockerfile");
    assert!(instruction(&dockerfile, "ARG").contains(&format!("/rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
    assert!(dockerfile.contains("\nCOPY --from=build /troupe /usr/local/bin/troupe\n"));
    assert!(dockerfile.contains(concat!("\nARG VERSION=", env!("CARGO_PKG_VERSION"), "\n")));
    assert_eq!(instruction(&dockerfile, "ENTRYPOINT"), r#"["/usr/local/bin/troupe"]"#);

    // `cargo tree` selects packages and features as `cargo build` does.
    let selection = instruction(&dockerfile, "RUN cargo build --profile dist");
    let builds = dockerfile.matches(&format!("cargo build --profile dist {selection}")).count();
    assert_eq!(builds, 2, "the dependencies' layer serves only a build with the same flags");
    let selection = selection.split(' ');
    let mut cargo = Command::new(env!("CARGO"));
    let tree = cargo.current_dir(path("")).args(["tree", "--edges=normal", "--prefix=none"]).args(selection);
    let output = tree.output().unwrap();
    let crates = String::from_utf8(output.stdout).unwrap();
    assert!(crates.starts_with("troupe-manager "), "{crates}{}", String::from_utf8_lossy(&output.stderr));
    assert!(crates.contains("troupe-actors") && !crates.contains("troupe-sandbox"), "{crates}");
}

#[test]
fn the_chart_has_the_workspaces_version_and_the_images_user() {
    let chart = read("deploy/helm/troupe/Chart.yaml").into_json();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    let oldest = text(&chart["kubeVersion"]).trim_start_matches(">=").trim_end_matches(".0-0");
    assert!(crate::cli::stdout(&["--version"]).contains(&format!("(Kubernetes {oldest} to ")));

    let pod = &read("deploy/helm/troupe/values.yaml").into_json()["podSecurityContext"];
    assert_eq!(instruction(&read("Dockerfile"), "USER"), format!("{}:{}", pod["runAsUser"], pod["runAsGroup"]));
}
