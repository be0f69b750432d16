//! Waiting on the audit log.

use std::time::Duration;

use anyhow::ensure;
use troupe_sandbox::Audit;

use crate::cluster::Cluster;
use crate::eventually;

impl Cluster {
    /// Every request that was answered before this call, and every watch that was opened.
    pub async fn audit(&self) -> Audit {
        self.sandbox().audit().await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// Lets `window` pass, and returns the [writes](Audit::writes) that a user began in it.
    pub async fn writes_within(&self, user: &str, window: Duration) -> Audit {
        let start = Audit::now();
        tokio::time::sleep(window).await;
        self.audit().await.since(start).by(user).writes()
    }

    /// Waits until a user has gone `window` without a [write](Audit::writes).
    pub async fn wait_until_quiet(&self, user: &str, window: Duration) {
        eventually(&format!("{user} to stop writing"), async || {
            let writes = self.writes_within(user, window).await;
            ensure!(writes.is_empty(), "{writes:?}");
            Ok(())
        })
        .await;
    }
}
