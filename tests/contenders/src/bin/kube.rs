//! The job on kube's `Controller`, tuned: one thread, bounded concurrency, a metadata-only watch on
//! namespaces, one watch for both the store and the triggers, no `managedFields`, and no reconcile for
//! a ConfigMap that is right.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::ready};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, Client, ResourceExt, api::PostParams, core::PartialObjectMeta};
use kube_runtime::{
    Controller, WatchStreamExt,
    controller::{Action, Config},
    reflector::{self, ObjectRef, Store},
    watcher,
};
use troupe_contenders::{WORKERS, is_right, map_name, selector, wanted};

type Name = PartialObjectMeta<Namespace>;

async fn reconcile(namespace: Arc<Name>, shared: Arc<(Client, Store<ConfigMap>)>) -> kube::Result<Action> {
    let ((client, cached), name) = (&*shared, namespace.name_any());
    let maps = Api::<ConfigMap>::namespaced(client.clone(), &name);
    match cached.get(&ObjectRef::new(map_name()).within(&name)) {
        Some(map) if is_right(&map.data) => {}
        Some(_) => _ = maps.replace(map_name(), &PostParams::default(), &wanted(&name)).await?,
        None => _ = maps.create(&PostParams::default(), &wanted(&name)).await?,
    }
    Ok(Action::await_change())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let (namespaces, writer) = reflector::store();
    let namespace_events = watcher(Api::<Name>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .modify(|namespace| namespace.metadata.managed_fields = None)
        .reflect(writer)
        .applied_objects();
    let (maps, writer) = reflector::store();
    let map_events = watcher(Api::<ConfigMap>::all(client.clone()), watcher::Config::default().fields(&selector()))
        .default_backoff()
        .modify(|map| map.metadata.managed_fields = None)
        .reflect(writer)
        .try_filter(|event| ready(!matches!(event, watcher::Event::Apply(map) if is_right(&map.data))))
        .touched_objects();

    Controller::for_stream(namespace_events, namespaces)
        .with_config(Config::default().concurrency(WORKERS))
        .watches_stream(map_events, |map| map.namespace().map(|name| ObjectRef::new(&name)))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_millis(100)), Arc::new((client, maps)))
        .for_each(async |_| {})
        .await;
    Ok(())
}
