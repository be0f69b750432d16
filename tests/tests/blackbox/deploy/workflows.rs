//! What GitHub would run, as far as it can be checked without GitHub.

use tokio::process::Command;
use troupe_tests::pinned;

use super::helm::{Helm, NEW};
use super::*;

/// With ShellCheck on `PATH`, this checks their scripts too.
#[tokio::test]
async fn actionlint_finds_no_fault_with_the_github_workflows() {
    let workflows = std::fs::read_dir(path(".github/workflows")).unwrap().map(|entry| entry.unwrap().path());
    let mut actionlint = Command::new(pinned("actionlint", "1.7.12").await.unwrap());
    let output = actionlint.current_dir(path("")).args(workflows).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[tokio::test]
async fn a_published_chart_names_the_published_image_and_only_its_own_version_can_be_tagged() {
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    let (helm, folder) = (pinned("helm", NEW).await.unwrap(), tempfile::tempdir().unwrap());
    let package = async |version: &str| {
        let mut script = Command::new(path(".ci/chart"));
        script.env("PATH", format!("{}:/usr/bin:/bin", helm.parent().unwrap().display()));
        script.args([version, "registry.example/us/troupe"]).arg(folder.path()).output().await.unwrap()
    };
    assert!(String::from_utf8_lossy(&package("9.9.9").await.stderr).contains("9.9.9 is not the version"));
    assert!(package(VERSION).await.status.success());

    let chart = folder.path().join(format!("troupe-{VERSION}.tgz"));
    let arguments = ["template", "troupe", chart.to_str().unwrap(), "--kube-version=1.34.3"];
    let objects = documents(&Helm::new(NEW).await.run(&arguments).await);
    assert_eq!(container(&objects)["image"], format!("registry.example/us/troupe:{VERSION}"));
}
