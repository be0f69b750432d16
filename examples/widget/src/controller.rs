//! Keeps a ConfigMap for each Widget.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use troupe_actors::kube::Resource;
use troupe_actors::{Context, Controller, Crd, Error, Next, Setup, StatusWriter, Writer};

use crate::api;

pub struct Reconciler {
    maps: Writer<ConfigMap>,
    status: StatusWriter<api::Widget>,
}

impl Controller for Reconciler {
    type Object = api::Widget;
    const NAME: &str = "widget";

    /// The watches, the CRD and the RBAC rules all follow from this.
    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<api::Widget>);
        s.owns::<ConfigMap>();
        Self { maps: s.writes(), status: s.status() }
    }

    /// Runs when the object or its ConfigMap changes, and again after an error.
    async fn reconcile(&self, object: Arc<api::Widget>, cx: &Context) -> Result<Next, Error> {
        let (meta, owner) = (object.meta(), object.controller_owner_ref(&()));
        // An apply takes over whatever has the name, so choose one that nothing else can have.
        let name = format!("widget-{}", meta.uid.as_deref().unwrap_or_default());
        let map = json!({
            "metadata": { "namespace": meta.namespace, "name": name, "ownerReferences": [owner] },
            "data": { "message": object.spec.message },
        });
        self.maps.apply(cx, &map).await?;

        let mut status = object.status.clone().unwrap_or_default();
        if status.conditions.set(meta, "Ready", true, "Published", "The ConfigMap has the message") {
            self.status.apply(cx, meta, json!({ "conditions": [status.conditions.get("Ready")] })).await?;
        }
        Ok(Next::Done)
    }
}
