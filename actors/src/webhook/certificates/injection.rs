//! Injects the CA bundle into the webhook configurations and CRDs that point at this program.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::{
    api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Client,
    api::{GetParams, Patch, PatchParams, Request},
};
use serde_json::{Value, json};

use super::spec;
use crate::{
    core::{Rule, explain},
    informer::CacheSpec,
    webhook::{Action, WebhookOptions, Webhooks},
};

/// A webhook configuration or a CRD.
pub(super) struct Target {
    name: String,
    pub(super) watch: CacheSpec,
}

pub(super) enum Injection {
    Done,
    /// The object has changed since it was read, as when replicas race.
    Overtaken,
    /// The API server does not call this program, for the given reason.
    Unused(String),
}

impl Target {
    pub(super) fn all(webhooks: &Webhooks) -> Vec<Self> {
        let target =
            |name: &str, spec: fn(&str, &[String]) -> CacheSpec| Self { name: name.into(), watch: spec(name, &[]) };
        let (name, has) = (webhooks.options.name(), |action| webhooks.of(action).next().is_some());
        let mutating = has(Action::Default).then(|| target(&name, spec::<MutatingWebhookConfiguration>));
        let validates = has(Action::Validate) || has(Action::ValidateDelete);
        let validating = validates.then(|| target(&name, spec::<ValidatingWebhookConfiguration>));
        // CRDs come last, because a write to a CRD may itself be sent to a webhook.
        let crds =
            webhooks.of(Action::Convert).map(|hook| target(&hook.kind.resource, spec::<CustomResourceDefinition>));
        mutating.into_iter().chain(validating).chain(crds).collect()
    }

    pub(super) fn rule(&self) -> Rule {
        Rule::on(&self.watch.kind, &["get", "list", "watch", "patch"]).named(&self.name)
    }

    /// Reads the object as raw JSON, which keeps the fields of any Kubernetes version.
    pub(super) async fn read(&self, client: &Client) -> Result<Option<Value>, String> {
        match send(client, self.requests().get(&self.name, &GetParams::default())).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            found => found.map(Some).map_err(|error| format!("cannot read {self}: {}", explain(&error))),
        }
    }

    /// Writes `bundle` unless the object has changed since it was `found`.
    pub(super) async fn inject(
        &self,
        client: &Client,
        found: Option<Value>,
        options: &WebhookOptions,
        bundle: &str,
    ) -> Result<Injection, String> {
        let is_crd = self.watch.kind.name == "CustomResourceDefinition";
        let command = if is_crd { "crds" } else { "webhooks" };
        let unused = |what| Ok(Injection::Unused(format!("{self} {what}; `{} {command}` prints it", options.program)));
        // A missing CRD leaves nothing to convert, but a missing configuration means that writes go unchecked.
        let Some(found) = found else { return if is_crd { Ok(Injection::Done) } else { unused("does not exist") } };

        let hooks = 0..found["webhooks"].as_array().map_or(0, Vec::len);
        let places = hooks.map(|index| format!("/webhooks/{index}/clientConfig"));
        let places = places.chain(["/spec/conversion/webhook/clientConfig".to_owned()]);
        // Another installation of this program has an authority of its own, and the two must not fight.
        let ours = |place: String| found.pointer(&place).filter(|it| options.is_called_by(it)).map(|it| (place, it));
        let ours: Vec<_> = places.filter_map(ours).collect();
        if ours.is_empty() {
            return unused("does not point to this program");
        }

        let bundle = BASE64_STANDARD.encode(bundle);
        let set = |path: String, value: &Value| json!({ "op": "add", "path": path, "value": value });
        let stale = ours.iter().filter(|(_, client_config)| client_config["caBundle"] != bundle);
        let mut patch: Vec<_> = stale.map(|(place, _)| set(format!("{place}/caBundle"), &json!(bundle))).collect();
        if patch.is_empty() {
            return Ok(Injection::Done);
        }
        patch.push(set("/metadata/resourceVersion".into(), &found["metadata"]["resourceVersion"]));
        let patch = Patch::<()>::Json(serde_json::from_value(patch.into()).map_err(|error| error.to_string())?);
        match send(client, self.requests().patch(&self.name, &PatchParams::default(), &patch)).await {
            Ok(_) => Ok(Injection::Done),
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(Injection::Overtaken),
            Err(error) => Err(format!("cannot inject the CA bundle into {self}: {}", explain(&error))),
        }
    }

    fn requests(&self) -> Request {
        Request::new(self.watch.kind.path(None))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the {} {}", self.watch.kind.name, self.name)
    }
}

async fn send(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> kube::Result<Value> {
    client.request(request.map_err(kube::Error::BuildRequest)?).await
}
