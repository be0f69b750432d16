//! From the chart of the last release to the present one, and back. Both run the present image.

use serde_json::{Value, json};
use troupe_tests::Kind;

use crate::fleet::Fleet;
use crate::harness::{CHART, Release, Suite, name};

const RELEASED_CHART: &str = "fixtures/release-0.1.0/chart.tgz";
const FLOW_SCHEMA: Kind = Kind::new("flowcontrol.apiserver.k8s.io/v1", "FlowSchema");

pub async fn the_released_chart_upgrades_and_rolls_back_without_restarting_a_daemon(suite: &Suite) {
    let values = ["--values=fixtures/release-0.1.0/values-leaving-openyurt.yaml", "--set=settings.log-level=debug"];
    let release = Release::install_chart(suite, RELEASED_CHART, &values).await;
    let fleet = Fleet::create(suite, &release).await;
    let identities = |pods: Vec<Value>| -> Vec<_> {
        pods.iter().map(|pod| json!([name(pod), pod["status"]["containerStatuses"][0]["containerID"]])).collect()
    };
    let before = identities(fleet.wait_until_serving("one").await);

    let runs = async |version: &str| {
        release.wait_until_rolled_out().await;
        for pod in release.leader_and_standby().await {
            assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/version"], version);
            assert!(pod["spec"]["containers"][0]["args"].to_string().contains("--log-level=debug"), "{pod}");
        }
        release.assert_no_restart().await;
    };
    let has_flow_schema = async || suite.cluster.get(FLOW_SCHEMA, "troupe-e2e-leader-election").await.is_some();

    // With --reuse-values, the new chart sees the old chart's defaults in place of its own.
    release.helm("upgrade", &[CHART, "--reuse-values"]).await;
    runs(env!("CARGO_PKG_VERSION")).await;
    assert!(has_flow_schema().await);
    assert_eq!(identities(fleet.wait_until_serving("one").await), before);

    release.helm("rollback", &[]).await;
    runs("0.1.0").await;
    assert!(!has_flow_schema().await);
    assert_eq!(identities(fleet.wait_until_serving("one").await), before);
    fleet.roll_out("two").await;
}
