//! Waiting for another cluster's workers.

use super::*;

/// With one worker, visits each cluster that its object's value names, and stays there for ten seconds.
struct Traveller;

impl Controller for Traveller {
    type Object = ConfigMap;
    const NAME: &str = "test";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.workers(1);
        s.time_limit(SECOND * 25);
        Self
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        for cluster in value(&map).split_whitespace() {
            cx.cluster(cluster, "1", || Ok::<_, Error>(kube::Config::new("http://127.0.0.1:1".parse()?))).await?;
            sleep(SECOND * 10).await;
        }
        note(map.name_any());
        Ok(Next::Done)
    }
}

/// Has these keys in the cache when the controller starts, so that they are its backlog.
fn with_backlog(keys: &[(&str, &str)], test: impl AsyncFnOnce(&CacheWriter, &Inputs)) {
    with_running::<Traveller>(Leadership::uncontested(), async |cache, inputs| {
        keys.iter().for_each(|(name, clusters)| put(cache, name, clusters));
        test(cache, inputs).await;
    });
}

const FIVE_TO_ONE_CLUSTER: [(&str, &str); 5] = [("1", "a"), ("2", "a"), ("3", "a"), ("4", "a"), ("5", "a")];

#[test]
fn a_busy_cluster_holds_only_its_own_workers() {
    with_backlog(&FIVE_TO_ONE_CLUSTER, async |cache, _| {
        assert_eq!(notes().await, [""; 0]);
        put(cache, "home", "");
        put(cache, "elsewhere", "b");
        assert_eq!(notes().await, ["home"]);
        sleep(SECOND * 10).await;
        assert_eq!(notes().await[1..], ["elsewhere"]);
    });
}

#[test]
fn a_fresh_edit_goes_ahead_of_the_backlog_that_waits_for_a_cluster() {
    with_backlog(&FIVE_TO_ONE_CLUSTER, async |cache, _| {
        notes().await;
        put(cache, "fresh", "a");
        sleep(SECOND * 20).await;
        assert_eq!(notes().await[1..], ["fresh"]);
    });
}

#[test]
fn keys_that_wait_for_a_cluster_count_as_depth_and_spend_none_of_their_time_limit() {
    with_backlog(&FIVE_TO_ONE_CLUSTER, async |_, inputs| {
        let figures = || inputs.telemetry.snapshot(&ProgramInfo::default(), "").controllers.remove(0);
        notes().await;
        assert_eq!((figures().running, figures().backlog), (1, 4));
        assert!(
            inputs.telemetry.metrics().lines().any(|line| line.starts_with("workqueue_depth") && line.ends_with(" 4"))
        );
        sleep(SECOND * 50).await;
        assert_eq!(notes().await.len(), 5);
        assert_eq!((figures().reconciles, figures().errors), (5, 0));
    });
}

#[test]
fn keys_that_cross_between_two_busy_clusters_all_finish() {
    with_backlog(&[("1", "a b"), ("2", "b a"), ("3", "a b"), ("4", "b a")], async |_, _| {
        sleep(SECOND * 200).await;
        let mut finished = notes().await;
        finished.sort();
        assert_eq!(finished, ["1", "2", "3", "4"]);
    });
}
