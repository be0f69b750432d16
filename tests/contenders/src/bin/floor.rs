//! The least that the job can cost with kube's client: one thread, views, no queue, and no recovery
//! from any error. It is a yardstick, not a controller.

use std::{collections::HashMap, pin::pin};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use troupe_contenders::{Published, Tenant, WORKERS, publish, selector};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let (mut namespaces, mut page) = (Vec::new(), ListParams::default().limit(250));
    loop {
        let list = Api::<Tenant>::all(client.clone()).list(&page).await?;
        namespaces.extend(list.items.iter().map(ResourceExt::name_any));
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            break;
        }
    }

    let maps = Api::<Published>::all(client.clone());
    let version =
        maps.list(&ListParams::default().fields(&selector())).await?.metadata.resource_version.unwrap_or_default();
    let fill =
        stream::iter(&namespaces).map(Ok).try_for_each_concurrent(usize::from(WORKERS), |name| publish(&client, name));
    let repair = async {
        let mut cached = HashMap::new();
        let mut events = pin!(maps.watch(&WatchParams::default().fields(&selector()), &version).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(map) => _ = cached.insert(map.namespace(), map),
                WatchEvent::Deleted(map) => publish(&client, &map.namespace().unwrap_or_default()).await?,
                _ => {}
            }
        }
        Ok(())
    };
    Ok(tokio::try_join!(fill, repair).map(drop)?)
}
