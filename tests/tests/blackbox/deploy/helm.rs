use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use troupe_tests::{Cluster, pinned};

use super::{documents, path};

pub const CHART: &str = "deploy/helm/troupe";
pub const LEAVING_OPENYURT: &str = "--values=deploy/helm/troupe/values-leaving-openyurt.yaml";
pub const HOSTING_SHOOTS: &str = "--values=deploy/helm/troupe/values-hosting-shoots.yaml";

pub const NEW: &str = "4.2.0";
pub const OLD: &str = "3.19.0";

/// Runs at the repository's root, with an empty home.
pub struct Helm {
    program: PathBuf,
    home: TempDir,
    kubeconfig: PathBuf,
}

impl Helm {
    pub async fn new(version: &str) -> Self {
        let (program, home) = (pinned("helm", version).await.unwrap(), TempDir::new().unwrap());
        Self { program, kubeconfig: home.path().join("no-cluster"), home }
    }

    pub fn on(self, cluster: &Cluster) -> Self {
        Self { kubeconfig: cluster.sandbox().kubeconfig(), ..self }
    }

    /// What it prints, or its complaint.
    pub async fn try_run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.home.path()).env("KUBECONFIG", &self.kubeconfig);
        let output = command.current_dir(path("")).args(arguments).kill_on_drop(true).output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
    }

    pub async fn run(&self, arguments: &[&str]) -> String {
        self.try_run(arguments).await.unwrap_or_else(|complaint| panic!("helm {arguments:?}: {complaint}"))
    }

    /// The release `troupe` in `troupe-system`, for Kubernetes 1.34.
    pub async fn try_template(&self, values: &[&str]) -> Result<String, String> {
        let command = ["template", "troupe", CHART, "--namespace=troupe-system", "--kube-version=1.34.3"];
        self.try_run(&[&command, values].concat()).await
    }

    pub async fn render(&self, values: &[&str]) -> Vec<Value> {
        documents(&self.try_template(values).await.unwrap_or_else(|complaint| panic!("{values:?}: {complaint}")))
    }
}

/// The names of the binary's controllers.
pub fn controllers() -> Vec<String> {
    let help = crate::cli::stdout(&["--help"]);
    let names = help.lines().find_map(|line| line.strip_prefix("Controllers: ")).unwrap();
    names.split(", ").map(String::from).collect()
}

/// The argument that switches on these controllers and no other.
pub fn only(wanted: &[&str]) -> String {
    let switch = |name: &String| format!("controllers.{name}.enabled={}", wanted.contains(&name.as_str()));
    format!("--set={}", controllers().iter().map(switch).collect::<Vec<_>>().join(","))
}
