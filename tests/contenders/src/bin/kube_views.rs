//! The job on kube's `Controller`, tuned as `publisher-kube` is, and given Troupe's views and metadata-only replies.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::ready};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::PostParams};
use kube_runtime::{
    Controller, WatchStreamExt,
    controller::{Action, Config},
    reflector::{self, ObjectRef, Store},
    watcher,
};
use troupe_contenders::{Published, Tenant, WORKERS, map_name, publish, selector, wanted};

async fn reconcile(namespace: Arc<Tenant>, shared: Arc<(Client, Store<Published>)>) -> kube::Result<Action> {
    let ((client, cached), name) = (&*shared, namespace.name_any());
    match cached.get(&ObjectRef::new(map_name()).within(&name)) {
        Some(map) if map.is_right => {}
        Some(_) => {
            let maps = Api::<ConfigMap>::namespaced(client.clone(), &name);
            maps.replace(map_name(), &PostParams::default(), &wanted(&name)).await?;
        }
        None => publish(client, &name).await?,
    }
    Ok(Action::await_change())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let (namespaces, writer) = reflector::store();
    let namespace_events = watcher(Api::<Tenant>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .reflect(writer)
        .applied_objects();
    let (maps, writer) = reflector::store();
    let map_events = watcher(Api::<Published>::all(client.clone()), watcher::Config::default().fields(&selector()))
        .default_backoff()
        .reflect(writer)
        .try_filter(|event| ready(!matches!(event, watcher::Event::Apply(map) if map.is_right)))
        .touched_objects();

    Controller::for_stream(namespace_events, namespaces)
        .with_config(Config::default().concurrency(WORKERS))
        .watches_stream(map_events, |map| map.namespace().map(|name| ObjectRef::new(&name)))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_millis(100)), Arc::new((client, maps)))
        .for_each(async |_| {})
        .await;
    Ok(())
}
