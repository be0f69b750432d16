//! Keeps each ConfigMap's copy on the second cluster.

use std::{path::PathBuf, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::kube::{Resource, ResourceExt};
use troupe_actors::{Api, ClusterContext, Context, Controller, Error, Key, Next, Rule, Selector, Setup};

const SYNC: &str = "example.com/sync";
const COPY: &str = "example.com/copy";

static TARGET: Setting<PathBuf> = Setting::new("target", "target.kubeconfig", "The second cluster's kubeconfig");

pub struct Syncer {
    kubeconfig: PathBuf,
    copies: Api<ConfigMap>,
}

impl Controller for Syncer {
    type Object = ConfigMap;
    const NAME: &str = "syncer";
    const SETTINGS: &[&dyn AnySetting] = &[&TARGET];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.select::<ConfigMap>(Selector::labels(SYNC));
        // Use a finalizer, because owner references do not work across clusters.
        s.finalizer("example.com/delete-copy");
        let verbs = ["get", "list", "watch", "create", "update", "delete"];
        let copies = s.client(&[Rule::on_other_clusters("", "configmaps", &verbs)]).api();
        Self { kubeconfig: s.setting(&TARGET), copies }
    }

    async fn reconcile(&self, source: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        let (target, key) = (self.target(cx).await?, Key::of(&*source));
        // The key is reconciled again when anything that it reads from this watch changes.
        let watch = self.copies.watch(&target, None, Selector::labels(COPY)).await?;
        let metadata = json!({ "namespace": key.namespace(), "name": key.name(), "labels": { COPY: "true" } });
        let mut wanted = json!({ "metadata": metadata, "data": source.data, "binaryData": source.binary_data });
        match watch.get(&key).transpose()? {
            // Create, not apply: a create fails if someone else's object has the name, but an apply would take it over.
            None => _ = self.copies.create(&target, &wanted).await?,
            Some(copy) if (&copy.data, &copy.binary_data) != (&source.data, &source.binary_data) => {
                wanted["metadata"] = json!(copy.metadata);
                self.copies.replace(&target, copy.meta(), wanted).await?;
            }
            Some(_) => {}
        }
        Ok(Next::Done)
    }

    async fn cleanup(&self, source: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        let target = self.target(cx).await?;
        // Ask the API server, because a watch may not have seen the copy yet.
        let found: Option<ConfigMap> = self.copies.get(&target, &Key::of(&*source)).await?;
        if let Some(copy) = found.filter(|found| found.labels().contains_key(COPY)) {
            self.copies.delete(&target, copy.meta()).await?;
        }
        Ok(Next::Done)
    }
}

impl Syncer {
    /// The connections are kept until the file changes, as when a mounted Secret is renewed.
    async fn target<'a>(&self, cx: &'a Context) -> Result<ClusterContext<'a>, Error> {
        let kubeconfig = tokio::fs::read(&self.kubeconfig).await;
        let kubeconfig = kubeconfig.map_err(|error| format!("cannot read {}: {error}", self.kubeconfig.display()))?;
        Ok(cx.cluster_from_kubeconfig("target", &kubeconfig).await?)
    }
}
