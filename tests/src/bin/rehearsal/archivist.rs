//! Deletes the Secret that a ConfigMap is named after from the namespace `--vault`, and sets its checks as the
//! ConfigMap says. There are two of it, which share the setting.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{ResourceExt, api::DeleteParams};
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::{Context, Controller, Error, Key, Metadata, Next, ProbeCheck, Reader, Setup, Writer};

static VAULT: Setting<String> = Setting::new("vault", "default", "The namespace of the Secrets");

pub struct Archivist<const FIRST: bool> {
    vault: String,
    secrets: Reader<Metadata<Secret>>,
    shredder: Writer<Secret>,
    ready: ProbeCheck,
    alive: ProbeCheck,
}

impl<const FIRST: bool> Controller for Archivist<FIRST> {
    type Object = Metadata<ConfigMap>;
    const NAME: &str = if FIRST { "archivist" } else { "deputy" };
    const SETTINGS: &[&dyn AnySetting] = &[&VAULT];
    const ONLY_WHEN_NAMED: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        let vault = s.setting(&VAULT);
        s.in_namespace::<Secret>(&vault);
        let (ready, alive) = (s.readiness_check("index"), s.liveness_check("pulse"));
        Self { vault, secrets: s.watches(|_, orders| orders.keys()), shredder: s.writes(), ready, alive }
    }

    async fn reconcile(&self, order: Arc<Self::Object>, cx: &Context) -> Result<Next, Error> {
        for (check, annotation) in [(&self.ready, "unready"), (&self.alive, "dead")] {
            order.annotations().get(annotation).map_or_else(|| check.pass(), |reason| check.fail(reason));
        }
        let secret = self.secrets.get(&Key::new(Some(&self.vault), &order.name_any())).transpose()?;
        if let Some(secret) = secret.filter(|secret| secret.metadata.deletion_timestamp.is_none()) {
            self.shredder.delete_with(cx, &secret.metadata, DeleteParams::foreground()).await?;
        }
        Ok(Next::Done)
    }
}
