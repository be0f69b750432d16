//! The manager's process, as its node's kernel sees it.

use crate::harness::{Release, Suite, text};

pub async fn troupe_runs_unprivileged_on_a_read_only_root(suite: &Suite) {
    let release = Release::install(suite, &[]).await;
    let [leader, _] = release.leader_and_standby().await;
    let id = text(&leader["status"]["containerStatuses"][0]["containerID"]).trim_start_matches("containerd://");
    let script = format!("cd /proc/$(cat /run/containerd/*/k8s.io/{id}/init.pid) && cat status mounts");
    let node = text(&leader["spec"]["nodeName"]);
    let process = suite.hosts().run(node, &["sh", "-c", &script]).await.expect("the process is there");
    for fact in ["Name:\ttroupe", "Uid:\t65532", "CapEff:\t0000000000000000", "Seccomp:\t2", " / overlay ro,"] {
        assert!(process.contains(fact), "{fact:?} is not in\n{process}");
    }
}
