//! Starts the cluster of `tests/cluster`, and this same program inside it.

use std::env;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use tokio::process::Command;
use troupe_tests::{binary, pinned};

/// The folder of containerd and the other programs that `.ci/tools` unpacks.
const PROGRAMS: &str = "TROUPE_E2E_PROGRAMS";
/// An archive of the image `troupe:e2e`, to run in place of one that is packed from the debug build.
const ARCHIVE: &str = "TROUPE_E2E_ARCHIVE";

const KUBERNETES: &str = "1.34.3";
/// What Shoots are upgraded from.
const OLDER: &str = "1.33.4";
const PINNED: [(&str, &str); 12] = [
    ("coredns", "1.8.4"),
    ("etcd", "3.4.16"),
    ("etcdctl", "3.4.16"),
    ("helm", "4.2.0"),
    ("kube-apiserver", KUBERNETES),
    ("kube-controller-manager", KUBERNETES),
    ("kube-proxy", KUBERNETES),
    ("kube-scheduler", KUBERNETES),
    ("kubeadm", KUBERNETES),
    ("kubectl", KUBERNETES),
    ("kubelet", KUBERNETES),
    ("minio", "2025.01.20"),
];

/// How the tests ended, or why this machine cannot have a cluster. One that could start and does not is a failure.
pub async fn run_this_program() -> Result<ExitCode, String> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Err("needs Linux on x86-64, or a named cluster".into());
    }
    let programs = env::var_os(PROGRAMS).ok_or("needs .ci/e2e, with root and apt or with a named cluster")?;
    let check = as_root("cluster/check").output().await.map_err(|error| format!("needs root: sudo: {error}"))?;
    if !check.status.success() {
        return Err(format!(
            "needs root, and {}",
            String::from_utf8_lossy(&[check.stdout, check.stderr].concat()).trim()
        ));
    }

    let this = env::current_exe().expect("this program has a path");
    let mut files = vec![this.clone(), binary("troupe"), binary("cronjob")];
    files.extend(env::var_os(ARCHIVE).map(PathBuf::from));
    files.extend(std::fs::read_dir(programs).expect(PROGRAMS).map(|entry| entry.expect(PROGRAMS).path()));
    for (program, version) in PINNED {
        files.push(pinned(program, version).await.unwrap_or_else(|error| panic!("{error}")));
    }
    let older = tempfile::tempdir().expect("a folder");
    for program in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        let (path, link) = (pinned(program, OLDER).await, older.path().join(format!("{program}@{OLDER}")));
        std::os::unix::fs::symlink(path.unwrap_or_else(|error| panic!("{error}")), &link).expect("a link");
        files.push(link);
    }
    files.extend(konnectivity().into_iter().flatten());

    let mut start = as_root("cluster/start");
    start.args(files).arg("--").args(this.file_name()).args(env::args_os().skip(1));
    let mut cluster = start.stdin(Stdio::piped()).spawn().expect("tests/cluster/start runs");
    // The cluster ends when this pipe is closed, which the kernel does even if this process is killed.
    let _lifeline = cluster.stdin.take();
    let status = cluster.wait().await.expect("tests/cluster/start ends");
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Konnectivity's two programs, if both are on `PATH`. No package has them.
pub fn konnectivity() -> Option<[PathBuf; 2]> {
    let path = env::var_os("PATH")?;
    let find = |name| env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    Some([find("proxy-server")?, find("proxy-agent")?])
}

fn as_root(script: &str) -> Command {
    if rustix::process::geteuid().is_root() {
        return Command::new(script);
    }
    let mut sudo = Command::new("sudo");
    sudo.args(["--non-interactive", script]);
    sudo
}
