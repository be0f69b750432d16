//! A copy of some objects that a watch keeps current.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::log::NodeLog;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// By UID. There is no map until the first list has arrived.
type Objects<K> = Option<BTreeMap<String, Rc<K>>>;

/// The watch ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Reflector<K>(watch::Receiver<Objects<K>>);

impl<K> Reflector<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + 'static,
{
    /// Of the objects that a field selector picks; an empty one picks all.
    pub(super) fn start(api: Api<K>, fields: &str, log: &NodeLog) -> Self {
        let (sender, receiver) = watch::channel(None);
        let (fields, log) = (fields.to_owned(), log.clone());
        tokio::task::spawn_local(async move {
            let persist = async {
                let mut pause = SHORTEST_PAUSE;
                loop {
                    let started = Instant::now();
                    if let Err(error) = list_and_watch(&api, &fields, &sender).await {
                        log.failed(format_args!("watch {} {fields}", K::plural(&())), error);
                    }
                    if started.elapsed() > LONGEST_PAUSE {
                        pause = SHORTEST_PAUSE;
                    }
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            };
            tokio::select! {
                () = sender.closed() => {}
                () = persist => {}
            }
        });
        Self(receiver)
    }

    /// Nothing, until the first list has arrived.
    pub(super) fn list(&self) -> Vec<Rc<K>> {
        self.0.borrow().iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub(super) fn is_synced(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Waits for the first list, and from then on for a change that this clone has not waited for.
    pub(super) async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

/// Lists, and then watches until the server ends the watch.
async fn list_and_watch<K>(api: &Api<K>, fields: &str, sender: &watch::Sender<Objects<K>>) -> Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned + 'static,
{
    let uid = |object: &K| object.uid().unwrap_or_default();
    let list = api.list(&ListParams::default().fields(fields)).await?;
    let objects = list.items.into_iter().map(|object| (uid(&object), Rc::new(object)));
    sender.send_replace(Some(objects.collect()));

    let version = list.metadata.resource_version.unwrap_or_default();
    let mut events = pin!(api.watch(&WatchParams::default().fields(fields), &version).await?);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => sender.send_modify(|objects| {
                objects.get_or_insert_default().insert(uid(&object), Rc::new(object));
            }),
            WatchEvent::Deleted(object) => sender.send_modify(|objects| {
                objects.get_or_insert_default().remove(&uid(&object));
            }),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => bail!("{}", status.message),
        }
    }
    Ok(())
}
