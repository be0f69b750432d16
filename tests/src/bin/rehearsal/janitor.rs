//! Holds Services labelled `swept=true` under a finalizer for as long as a script names them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::{Api, Resource, ResourceExt, api::PostParams, config::Kubeconfig, core::ObjectMeta};
use troupe_actors::{Context, Controller, Error, Event, Index, Key, Metadata, Next, Recorder, Selector, Setup};

use crate::script::Script;

pub struct Janitor {
    scripts_by_value: Index<Script>,
    events: Recorder,
}

impl Controller for Janitor {
    type Object = Metadata<Service>;
    const NAME: &str = "janitor";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.select::<Self::Object>(Selector::labels("swept=true"));
        s.finalizer("troupe.dev/janitor");
        s.watches(|event: &Event<Script>, _| {
            event.objects().map(|script| Key::new(script.namespace().as_deref(), &script.data.value)).collect()
        });
        Self {
            scripts_by_value: s.index(|script: &Script| vec![script.data.value.clone()]),
            events: s.events(Self::NAME),
        }
    }

    async fn reconcile(&self, service: Arc<Self::Object>, cx: &Context) -> Result<Next, Error> {
        self.events.normal(cx, &service.object_ref(&()), "Swept", "<all> is \"clean\"").await;
        match service.annotations().get("pester") {
            Some(kubeconfig) => pester(kubeconfig, cx).await,
            None => Ok(Next::Done),
        }
    }

    async fn cleanup(&self, service: Arc<Self::Object>, _: &Context) -> Result<Next, Error> {
        match self.scripts_by_value.get(&service.name_any()).first() {
            Some(script) => Err(Error::terminal(format!("{} still names it", script.name_any()))),
            None => Ok(Next::Done),
        }
    }
}

/// Leaves a task behind that writes to another cluster for ever, which only the fence can stop.
async fn pester(kubeconfig: &str, cx: &Context) -> Result<Next, Error> {
    let client = cx.other_cluster("pestered", kubeconfig, || Kubeconfig::from_yaml(kubeconfig)?.try_into()).await?;
    let maps = Api::<ConfigMap>::default_namespaced(client);
    let map = ConfigMap {
        metadata: ObjectMeta { name: Some("pest".into()), ..ObjectMeta::default() },
        ..ConfigMap::default()
    };
    tokio::spawn(async move {
        loop {
            if let Err(error) = maps.create(&PostParams { dry_run: true, field_manager: None }, &map).await {
                tracing::info!(error = error.to_string(), "pestering failed");
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    });
    Ok(Next::Done)
}
