//! The baseline: a Shoot's own command lines and keys, with no cluster beneath them.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use serde_json::Value;
use tempfile::TempDir;
use troupe_sandbox::Process;
use troupe_tests::kinds::{CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE, STATEFUL_SET};
use troupe_tests::{Cluster, pinned};

const LIMIT: Duration = Duration::from_secs(600);

/// Each stage starts when the one before it is ready.
type Stages = &'static [&'static [&'static str]];

pub(super) const IN_ORDER: Stages = &[&["etcd"], &["kube-apiserver"], &["kube-controller-manager", "kube-scheduler"]];
pub(super) const AT_ONCE: Stages = &[&["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]];

pub(super) struct Recipe {
    programs: BTreeMap<&'static str, Program>,
    _folder: TempDir,
}

struct Program {
    path: PathBuf,
    arguments: Vec<String>,
    probe: String,
}

impl Recipe {
    /// etcd and the API server will listen on the addresses of their Services, for which the
    /// certificates were made, so the Shoot must be gone before the start.
    pub(super) async fn copy(garden: &Cluster, shoot: &Value) -> Self {
        let home = garden.in_namespace(text(&shoot["status"]["technicalID"]));
        let folder = tempfile::tempdir().expect("a folder");
        let mut programs = BTreeMap::new();
        let mut address = Ipv4Addr::LOCALHOST.to_string();
        for name in IN_ORDER.concat() {
            if let Some(service) = home.get(SERVICE, name).await {
                address = text(&service["spec"]["clusterIP"]).into();
            }
            let kind = if name == "etcd" { STATEFUL_SET } else { DEPLOYMENT };
            let workload = home.get(kind, name).await.expect("a workload");
            let container = &workload["spec"]["template"]["spec"]["containers"][0];
            let mut arguments: Vec<String> = serde_json::from_value(container["command"].clone()).expect("a command");
            arguments.remove(0);
            let mut replace = |from: &str, to: &str| {
                arguments.iter_mut().for_each(|argument| *argument = argument.replace(from, to));
            };
            for own in ["0.0.0.0", "127.0.0.1", "$(POD_IP)"] {
                replace(own, &address);
            }
            for mount in container["volumeMounts"].as_array().expect("mounts") {
                let local = folder.path().join(name).join(text(&mount["name"]));
                fs::create_dir_all(&local).expect("a folder");
                replace(text(&mount["mountPath"]), &local.to_string_lossy());
            }
            let mut secret = home.get(SECRET, name).await.expect("a Secret");
            let files: BTreeMap<String, ByteString> = serde_json::from_value(secret["data"].take()).expect("files");
            for (file, contents) in files {
                fs::write(folder.path().join(name).join("secrets").join(file), contents.0).expect("a file");
            }
            if name == "kube-apiserver" {
                let probes = home.get(CONFIG_MAP, "probes").await.expect("a ConfigMap");
                let file = folder.path().join(name).join("probes/config.json");
                fs::write(file, text(&probes["data"]["config.json"])).expect("a file");
            }

            let get = &container["readinessProbe"]["httpGet"];
            let probe = format!("{}://{address}:{}{}", text(&get["scheme"]), get["port"], text(&get["path"]));
            let version = text(&shoot["spec"]["kubernetes"]["version"]);
            let path = pinned(name, version).await.expect("the program");
            programs.insert(name, Program { path, arguments, probe });
        }
        Self { programs, _folder: folder }
    }

    /// The time until all four pass their readiness probes.
    pub(super) async fn start(self, stages: Stages) -> Duration {
        let tls = ureq::tls::TlsConfig::builder().disable_verification(true).build();
        let client = ureq::Agent::config_builder().tls_config(tls).proxy(None).timeout_global(Some(LIMIT));
        let client = client.build().new_agent();
        let mut running = Vec::new();
        let started = Instant::now();
        for &stage in stages {
            for Program { path, arguments, .. } in stage.iter().map(|name| &self.programs[name]) {
                let process = Process::spawn(path, |command| {
                    command.args(arguments).env_clear().stdout(Stdio::null()).stderr(Stdio::null());
                });
                running.push(process.expect("the program starts"));
            }
            for name in stage {
                closely(name, async || {
                    let request = client.get(&self.programs[name].probe);
                    tokio::task::spawn_blocking(|| request.call()).await??;
                    Ok(())
                })
                .await;
            }
        }
        started.elapsed()
    }
}

/// Looks every 25 ms. The tests' waits slow down to 200 ms, which would blur the times.
async fn closely(what: &str, mut check: impl AsyncFnMut() -> anyhow::Result<()>) {
    let started = Instant::now();
    while let Err(seen) = check().await {
        assert!(started.elapsed() < LIMIT, "waited {LIMIT:?} for {what}; last seen: {seen:#}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
