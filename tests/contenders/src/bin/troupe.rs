//! The job on `troupe-actors`, through its public API.

use std::{process::ExitCode, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use troupe_actors::{Context, Controller, Error, Event, Key, Next, Program, Reader, Selector, Setup, Writer};
use troupe_contenders::{Named, Published, Tenant, WORKERS, map_name, selector, wanted};

struct Publisher {
    cached: Reader<Published>,
    maps: Writer<Named<ConfigMap>>,
}

impl Controller for Publisher {
    type Object = Tenant;
    const NAME: &str = "publisher";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.workers(WORKERS.into());
        s.select::<Published>(Selector::fields(selector()));
        let cached = s.watches(|event: &Event<Published>, _| match event {
            Event::Added(map) | Event::Updated { new: map, .. } if map.is_right => Vec::new(),
            Event::Added(map) | Event::Updated { new: map, .. } | Event::Deleted(map) => {
                vec![Key::new(None, &map.namespace().unwrap_or_default())]
            }
        });
        Self { cached, maps: s.writes() }
    }

    async fn reconcile(&self, namespace: Arc<Tenant>, cx: &Context) -> Result<Next, Error> {
        let name = namespace.name_any();
        match self.cached.get(&Key::new(Some(&name), map_name())).transpose()? {
            Some(map) if map.is_right => {}
            Some(map) => _ = self.maps.replace(cx, &map.metadata, serde_json::to_value(wanted(&name))?).await?,
            None => _ = self.maps.create(cx, &wanted(&name)).await?,
        }
        Ok(Next::Done)
    }
}

fn main() -> ExitCode {
    Program::new("publisher", "1.0.0").controller::<Publisher>().main()
}
