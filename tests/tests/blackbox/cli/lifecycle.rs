//! Probes, an absent API server, and signals.

use troupe_tests::{Cluster, Fault, Match, Signal};

use crate::clients::idle;

#[tokio::test]
async fn probes_answer_in_the_kubernetes_format() {
    let manager = idle(&Cluster::shared().await).ready().await;
    for probe in ["healthz", "readyz"] {
        assert_eq!(manager.probe(&format!("/{probe}")).await, (200, "ok".to_owned()));
        let (status, body) = manager.probe(&format!("/{probe}?verbose")).await;
        let (checks, verdict) = body.trim_end().rsplit_once('\n').unwrap();
        assert_eq!((status, verdict), (200, &*format!("{probe} check passed")));
        for line in checks.lines() {
            let check = line.strip_prefix("[+]").and_then(|line| line.strip_suffix(" ok")).unwrap();
            assert_eq!(manager.probe(&format!("/{probe}/{check}")).await, (200, "ok".to_owned()));
        }
        assert_eq!(manager.probe(&format!("/{probe}/no-such-check")).await.0, 404);
    }
}

#[tokio::test]
async fn an_unreachable_api_server_is_waited_for_with_a_message() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let outage = proxy.inject(Match::any(), Fault::Cut);
    let manager = idle(&cluster).through(&proxy).start();
    manager.wait_for_log("cannot read from the API server").await;
    outage.wait_for_hit(3).await;

    assert_eq!(manager.probe("/healthz").await.0, 200);
    let (status, body) = manager.probe("/readyz").await;
    assert_eq!(status, 500);
    assert!(body.trim_end().ends_with("readyz check failed"), "{body}");
    let failing = body.lines().filter_map(|line| line.strip_prefix("[-]")?.split_once(" failed"));
    let excluded: Vec<_> = failing.map(|(check, _)| format!("exclude={check}")).collect();
    assert_eq!(manager.probe(&format!("/readyz?{}", excluded.join("&"))).await.0, 200);

    outage.lift();
    manager.wait_until_ready().await;
    manager.wait_for_log("became leader").await;
}

#[tokio::test]
async fn a_signal_ends_the_process_with_status_0_even_if_the_api_server_is_silent() {
    let cluster = Cluster::shared().await;
    for signal in [Signal::Terminate, Signal::Interrupt] {
        let manager = idle(&cluster).flag("--leader-elect=false").ready().await;
        manager.signal(signal);
        assert_eq!(manager.wait_for_exit().await.code(), Some(0));
    }
    let proxy = cluster.proxy();
    let partition = proxy.partition();
    let manager = idle(&cluster).through(&proxy).start();
    partition.wait_for_hit(1).await;
    assert_eq!(manager.terminate().await.code(), Some(0));
}
