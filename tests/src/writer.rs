//! A client that writes all the time, and remembers what was acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until, timeout};

use crate::{Cluster, eventually};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);
const LABEL: &str = "written-all-the-time";

/// Creates a ConfigMap ten times a second. One that fails or has no answer is given up 1 s after it was sent, and the
/// next has a new connection.
pub struct Writer {
    log: Arc<Mutex<Log>>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Log {
    acknowledged: Vec<String>,
    last: Option<Instant>,
    longest_gap: Duration,
    refusals: Vec<String>,
}

impl Writer {
    /// In the namespace `default` of this kubeconfig's cluster.
    pub async fn start(kubeconfig: &str) -> Self {
        let file = kube::config::Kubeconfig::from_yaml(kubeconfig).expect("a kubeconfig");
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a usable one");
        (config.proxy_url, config.default_retry) = (None, false);
        let (log, mut task) = (Arc::<Mutex<Log>>::default(), JoinSet::new());
        task.spawn_on(write(config, log.clone()), crate::proxy::RUNTIME.handle());
        let writer = Self { log, _task: task };
        writer.longest_gap().await;
        writer
    }

    /// Waits for ten more writes. Returns the longest time between two since the last call.
    pub async fn longest_gap(&self) -> Duration {
        let wanted = self.log.lock().acknowledged.len() + 10;
        eventually("the client to write", async || {
            let log = self.log.lock();
            anyhow::ensure!(log.acknowledged.len() >= wanted, "{:?}", log.refusals.last());
            Ok(())
        })
        .await;
        std::mem::take(&mut self.log.lock().longest_gap)
    }

    /// The writes that the server took for those of a stranger, or whose server the client took for one.
    pub fn distrusted(&self) -> Vec<String> {
        let is_distrust = |why: &&String| ["Unauthorized", "ertificate"].iter().any(|word| why.contains(word));
        self.log.lock().refusals.iter().filter(is_distrust).cloned().collect()
    }

    /// Checks that the cluster has every write that was acknowledged, and returns their number.
    pub async fn assert_nothing_lost(&self, cluster: &Cluster) -> usize {
        let acknowledged = self.log.lock().acknowledged.clone();
        let (maps, ours) =
            (Api::<ConfigMap>::namespaced(cluster.client(), "default"), ListParams::default().labels(LABEL));
        let stored =
            eventually("a list", async || Ok(timeout(RETRY_AFTER * 10, maps.list_metadata(&ours)).await??)).await;
        let stored = BTreeSet::from_iter(stored.iter().map(ResourceExt::name_any));
        let lost = Vec::from_iter(acknowledged.iter().filter(|name| !stored.contains(*name)));
        assert!(lost.is_empty(), "acknowledged and lost: {lost:?}");
        acknowledged.len()
    }
}

async fn write(config: kube::Config, log: Arc<Mutex<Log>>) {
    let connect = || Api::<ConfigMap>::namespaced(config.clone().try_into().expect("a client"), "default");
    let mut maps = connect();
    loop {
        let name = format!("write-{:016x}", fastrand::u64(..));
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: Some([(LABEL.into(), String::new())].into()),
            ..Default::default()
        };
        let (map, retry) = (ConfigMap { metadata, ..Default::default() }, Instant::now() + RETRY_AFTER);
        match timeout(RETRY_AFTER, maps.create(&Default::default(), &map)).await {
            Ok(Ok(_)) => {
                log.lock().acknowledge(name);
                sleep(PAUSE).await;
            }
            failure => {
                log.lock().refusals.push(format!("{failure:?}"));
                sleep_until(retry.into()).await;
                maps = connect();
            }
        }
    }
}

impl Log {
    fn acknowledge(&mut self, name: String) {
        let gap = self.last.replace(Instant::now()).map(|last| last.elapsed());
        self.longest_gap = self.longest_gap.max(gap.unwrap_or_default());
        self.acknowledged.push(name);
    }
}
