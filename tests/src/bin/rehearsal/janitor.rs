//! Holds Services labelled `swept=true` under a finalizer for as long as a script names them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::{Api, Resource, ResourceExt, api::PostParams, config::Kubeconfig, core::ObjectMeta};
use serde_json::json;
use troupe_actors::{
    Context, Controller, Error, Event, Index, Key, Metadata, Next, Recorder, Selector, Setup, StatusWriter,
};

use crate::script::Script;

pub struct Janitor {
    scripts_by_value: Index<Script>,
    events: Recorder,
    status: StatusWriter<Metadata<Service>>,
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
            status: s.status(),
        }
    }

    async fn reconcile(&self, service: Arc<Self::Object>, cx: &Context) -> Result<Next, Error> {
        self.events.normal(cx, &service.object_ref(&()), "Swept", "<all> is \"clean\"").await;
        for number in 0..service.annotations().get("chatter").map_or(Ok(0), |count| count.parse())? {
            self.events.normal(cx, &service.object_ref(&()), "Chatter", &format!("remark {number}")).await;
        }
        if service.annotations().contains_key("report") {
            self.report(&service.metadata, cx).await?;
        }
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

impl Janitor {
    /// Writes the status in each way, each time on top of the last.
    async fn report(&self, of: &ObjectMeta, cx: &Context) -> Result<(), Error> {
        let step = |reason| {
            let time = "2020-01-01T00:00:00Z";
            json!({ "conditions": [{ "type": "Swept", "status": "True", "reason": reason, "message": "", "lastTransitionTime": time }] })
        };
        let of = self.status.apply(cx, of, step("Applied")).await?;
        let of = self.status.patch(cx, &of, step("Patched")).await?;
        let of = self.status.replace(cx, &of, step("Replaced")).await?;
        self.status.patch(cx, &of, step("Done")).await?;
        Ok(())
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
