//! Watches, while it runs, the object that a ServiceAccount's annotations name, and notes there what it sees.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::{ResourceExt, core::DynamicObject};
use serde_json::json;
use troupe_actors::{Context, Controller, Editor, Error, Key, Metadata, Next, RawClient, Rule, Selector, Setup};

type Account = Metadata<ServiceAccount>;

pub struct Follower {
    client: RawClient,
    accounts: Editor<Account>,
}

impl Controller for Follower {
    type Object = Account;
    const NAME: &str = "follower";

    fn setup(s: &mut Setup<Self>) -> Self {
        let rules = [
            Rule::namespaced("", "configmaps", &["list", "watch"]),
            Rule::on_other_clusters("", "secrets", &["list", "watch"]),
        ];
        Self { client: s.client(&rules), accounts: s.edits() }
    }

    async fn reconcile(&self, account: Arc<Account>, cx: &Context) -> Result<Next, Error> {
        let Some(name) = account.annotations().get("follow") else { return Ok(Next::Done) };
        let seen = self.look(&account, name, cx).await.unwrap_or_else(|error| error.to_string());
        if account.annotations().get("seen") != Some(&seen) {
            self.accounts
                .patch(cx, &account.metadata, json!({ "metadata": { "annotations": { "seen": seen } } }))
                .await?;
        }
        Ok(Next::Done)
    }
}

impl Follower {
    /// The label `value` of a ConfigMap, or of the `kind` that is discovered, at home or where `kubeconfig` leads.
    async fn look(&self, account: &Account, name: &str, cx: &Context) -> Result<String, Error> {
        let (asked, namespace) = (account.annotations(), account.metadata.namespace.as_deref());
        let cluster = match asked.get("kubeconfig") {
            Some(kubeconfig) => cx.cluster_from_kubeconfig("far", kubeconfig.as_bytes()).await?,
            None => cx.home(),
        };
        let value = match asked.get("kind") {
            Some(kind) => {
                let kind = self.client.discover(&cluster, "v1", kind).await?.ok_or(Error::terminal("no such kind"))?;
                let api = self.client.dynamic_api::<DynamicObject>(&kind);
                let found = api.watch(&cluster, namespace, Selector::default()).await?.get(&Key::new(namespace, name));
                found.and_then(|found| found.ok()?.labels().get("value").cloned())
            }
            None => {
                let api = self.client.api::<ConfigMap>();
                let found = api.watch(&cluster, namespace, Selector::default()).await?.get(&Key::new(namespace, name));
                found.and_then(|found| found.ok()?.labels().get("value").cloned())
            }
        };
        if asked.contains_key("close") {
            cx.close_cluster("far");
        }
        Ok(value.unwrap_or("nothing".into()))
    }
}
