//! Keeping one shard of a cache up to date: list, watch, and list again whenever in doubt.

use std::{collections::HashSet, rc::Rc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Cache, CacheWriter, watcher::Watcher, witness::Witness};
use crate::{
    client::{RequestError, RestClient, Transport},
    core::{Backoff, Id},
    telemetry::{InformerState, RuntimeEvent},
};

/// A watch that lasted this long shows that earlier failures are over.
const STEADY: Duration = Duration::from_secs(5);

pub(super) struct Reflector {
    pub(super) writer: Rc<CacheWriter>,
    pub(super) transport: Transport,
}

/// Kinds of failure. Each has its own backoff, and does not inherit the delay that another built up.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// The API server did not answer. Retry quickly: that costs it nothing, and work should resume as soon as it is
    /// back.
    Unreachable,
    Absent,
    Refused(u16),
    BrokenWatch,
    /// Retry slowly: each attempt costs a list, and RBAC seldom changes.
    ForbiddenWatch,
}

impl Trouble {
    fn backoff(self) -> Backoff {
        let (first, longest) = match self {
            Self::Unreachable => (100, 500),
            Self::Absent => (100, 5000),
            Self::Refused(_) | Self::BrokenWatch => (100, 10_000),
            Self::ForbiddenWatch => (5000, 10_000),
        };
        Backoff::new(Duration::from_millis(first), Duration::from_millis(longest))
    }
}

impl Reflector {
    pub(super) async fn run(self) {
        let mut pace: Option<(Trouble, Backoff)> = None;
        loop {
            let hurried = self.cache().hurry.notified();
            let trouble = match self.list().await {
                Ok(watcher) => {
                    let began = Instant::now();
                    let trouble = self.watch_failed(&watcher.follow().await);
                    pace.take_if(|_| began.elapsed() >= STEADY);
                    trouble
                }
                Err(error) => self.list_failed(error),
            };
            pace.take_if(|(last, _)| *last != trouble);
            let (_, backoff) = pace.get_or_insert_with(|| (trouble, trouble.backoff()));
            tokio::select! {
                () = sleep(backoff.next()) => {}
                () = hurried => {}
            }
        }
    }

    fn cache(&self) -> &Cache {
        &self.writer.cache
    }

    fn api(&self) -> RestClient<'_> {
        RestClient::new(&self.transport, self.cache().kind())
    }

    /// Lists the shard. Each item goes straight into the cache, so a relist needs no second copy of the cache.
    async fn list(&self) -> Result<Watcher<'_>, RequestError> {
        let (writer, cache, api) = (&*self.writer, self.cache(), self.api());
        let take = |(listed, witness): &mut (HashSet<Id>, Witness), json: &str| {
            let entry = writer.put(json)?;
            listed.insert(Id::of(entry.meta()));
            witness.consider(entry);
            writer.announce();
            Ok(())
        };
        let ((listed, witness), version) = api.list(writer.namespace(), &cache.spec.selector, take).await?;
        writer.retain(&listed);
        writer.advance(&version);
        writer.set_state(InformerState::Synced, None);
        cache.telemetry.record(RuntimeEvent::Listed { resource: &cache.kind().resource, objects: listed.len() });
        Ok(Watcher { writer, api, version, witness, fruitless: 0 })
    }

    fn list_failed(&self, error: RequestError) -> Trouble {
        if error.is_not_found() {
            if self.writer.set_state(InformerState::Absent, Some(error)) {
                self.cache().telemetry.record(RuntimeEvent::KindAbsent { resource: &self.cache().kind().resource });
            }
            return Trouble::Absent;
        }
        let trouble = match error.code() {
            None if error.is_unreachable() => Trouble::Unreachable,
            code => Trouble::Refused(code.unwrap_or(0)),
        };
        self.report(&error);
        self.writer.set_state(InformerState::Unsynced, Some(error));
        trouble
    }

    fn report(&self, error: &RequestError) {
        let Cache { stats, telemetry, .. } = self.cache();
        stats.failed(error.to_string());
        telemetry.record(RuntimeEvent::ReadFailed {
            verb: error.verb(),
            resource: error.resource(),
            namespace: self.writer.namespace(),
            cluster: stats.cluster.as_deref(),
            error: error.message(),
        });
    }

    fn watch_failed(&self, error: &RequestError) -> Trouble {
        let Cache { stats, telemetry, .. } = self.cache();
        telemetry.record(RuntimeEvent::Relisting {
            resource: error.resource(),
            namespace: self.writer.namespace(),
            cluster: stats.cluster.as_deref(),
            reason: error.message(),
        });
        if !matches!(error.code(), None | Some(404 | 410)) {
            self.report(error);
        }
        if matches!(error.code(), Some(401 | 403)) {
            self.writer.set_watch_refusal(Some(error.clone()));
        }
        if error.code() == Some(403) { Trouble::ForbiddenWatch } else { Trouble::BrokenWatch }
    }
}
