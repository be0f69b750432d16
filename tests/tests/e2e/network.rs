//! The faults that other tests rely on.

use troupe_tests::eventually;

use crate::harness::{BARE_HOSTS, Suite};

const API_SERVER: &str = "6443";
const KUBELET: &str = "10250";

pub async fn a_host_can_be_cut_off_and_a_route_forbidden(suite: &Suite) {
    let (hosts, [node, _], [bare, _]) = (suite.hosts(), suite.two_nodes().await, BARE_HOSTS);
    let call = async |from: &str, to: &str, port: &str| {
        hosts.run(from, &["busybox", "nc", "-w", "2", &hosts.address(to), port, "-e", "true"]).await
    };
    let connects = async |from: &str, to: &str, port: &str| {
        eventually(&format!("a call from {from} to {to}"), async || call(from, to, port).await).await;
    };
    let times_out = async |from: &str, to: &str, port: &str| {
        let outcome = call(from, to, port).await;
        assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains("timed out")), "{outcome:?}");
    };

    let forbidden = hosts.forbid("control-plane", &node);
    times_out("control-plane", &node, KUBELET).await;
    connects(&node, "control-plane", API_SERVER).await;
    connects(bare, &node, KUBELET).await;
    drop(forbidden);
    connects("control-plane", &node, KUBELET).await;

    let cut = hosts.cut_off(&node);
    tokio::join!(times_out(&node, "control-plane", API_SERVER), times_out(bare, &node, KUBELET));
    connects(bare, "control-plane", API_SERVER).await;
    drop(cut);
    connects(&node, "control-plane", API_SERVER).await;
}
