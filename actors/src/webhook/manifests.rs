//! The objects that tell the API server of the webhooks.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceConversion, CustomResourceDefinition, ServiceReference, WebhookClientConfig, WebhookConversion,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Action, Webhook, WebhookOptions, Webhooks, hook::conversion_name};
use crate::crd::Crd;

/// The Service finds the port by name, so a Pod of an earlier release that has none gets no call.
pub(crate) const PORT_NAME: &str = "webhooks";
const SERVICE_PORT: i32 = 443;
const INJECT_FROM: &str = "cert-manager.io/inject-ca-from";
/// Namespaces that are exempt from webhooks on built-in kinds. Their Pods and Leases must work before this program's
/// Pods can start.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

impl Webhooks {
    /// `None` if the API server calls a URL.
    pub(crate) fn service(&self) -> Option<Value> {
        let options = &self.options;
        options.url.is_none().then(|| {
            json!({
                "apiVersion": "v1", "kind": "Service",
                "metadata": { "name": options.name(), "namespace": options.namespace },
                "spec": {
                    "selector": { "app.kubernetes.io/name": options.program },
                    "ports": [{ "name": "https", "port": SERVICE_PORT, "targetPort": PORT_NAME }],
                },
            })
        })
    }

    /// The mutating and validating webhook configurations, each only if it has a webhook. They have no `caBundle`, so
    /// that applying them again keeps the injected one.
    pub(crate) fn configurations(&self) -> Vec<Value> {
        let configuration = |(kind, actions): (&str, &[Action])| {
            let hooks = actions.iter().flat_map(|action| self.of(*action));
            let hooks: Vec<_> = hooks.map(|hook| self.options.entry(hook)).collect();
            let mut metadata = json!({ "name": self.options.name() });
            if let Some(certificate) = self.options.certificate() {
                metadata["annotations"] = json!({ INJECT_FROM: certificate });
            }
            let api_version = "admissionregistration.k8s.io/v1";
            let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "webhooks": hooks });
            (!hooks.is_empty()).then_some(object)
        };
        let kinds: [(_, &[_]); 2] = [
            ("MutatingWebhookConfiguration", &[Action::Default]),
            ("ValidatingWebhookConfiguration", &[Action::Validate, Action::ValidateDelete]),
        ];
        kinds.into_iter().filter_map(configuration).collect()
    }
}

impl WebhookOptions {
    /// Sets this program as the CRD's conversion webhook.
    pub(crate) fn with_conversion(&self, crd: Crd) -> Crd {
        let client_config = Some(self.client_config(&conversion_name(crd.name())));
        let webhook = Some(WebhookConversion { client_config, conversion_review_versions: vec!["v1".into()] });
        let mut crd = CustomResourceDefinition::from(crd);
        crd.spec.conversion = Some(CustomResourceConversion { strategy: "Webhook".into(), webhook });
        crd.annotations_mut().extend(self.certificate().map(|certificate| (INJECT_FROM.to_owned(), certificate)));
        crd.into()
    }

    /// Whether a `clientConfig` leads to this installation of the program.
    pub(super) fn is_called_by(&self, client: &Value) -> bool {
        match &self.url {
            Some(url) => client["url"].as_str().is_some_and(|called| called.starts_with(&format!("{url}/"))),
            None => client["service"]["name"] == self.name() && client["service"]["namespace"] == self.namespace,
        }
    }

    fn client_config(&self, hook: &str) -> WebhookClientConfig {
        let service = self.url.is_none().then(|| ServiceReference {
            name: self.name(),
            namespace: self.namespace.clone(),
            path: Some(format!("/{hook}")),
            port: Some(SERVICE_PORT),
        });
        WebhookClientConfig { ca_bundle: None, service, url: self.url.as_ref().map(|url| format!("{url}/{hook}")) }
    }

    /// The cert-manager Certificate that the files come from.
    fn certificate(&self) -> Option<String> {
        self.cert_dir.as_ref().map(|_| format!("{}/{}", self.namespace, self.name()))
    }

    fn entry(&self, hook: &Webhook) -> Value {
        let (kind, name) = (&hook.kind, hook.name());
        let operations: &[_] = match hook.action {
            Action::ValidateDelete => &["DELETE"],
            _ if hook.only_on_create => &["CREATE"],
            _ => &["CREATE", "UPDATE"],
        };
        let version = kind.api_version.rsplit('/').next();
        let mut entry = json!({
            "name": name,
            "clientConfig": self.client_config(&name),
            "rules": [{
                "operations": operations, "apiGroups": [kind.group], "apiVersions": [version], "resources": [kind.plural],
            }],
            // A write in another version is converted to this one first.
            "matchPolicy": "Equivalent",
            "failurePolicy": if hook.ignores_failures { "Ignore" } else { "Fail" },
            "timeoutSeconds": hook.timeout.as_secs(),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        let selectors =
            [("objectSelector", hook.object_selector.clone()), ("namespaceSelector", self.namespaces(hook))];
        for (field, selector) in selectors.into_iter().filter(|(_, selector)| *selector != LabelSelector::default()) {
            entry[field] = json!(selector);
        }
        entry
    }

    fn namespaces(&self, hook: &Webhook) -> LabelSelector {
        let mut selector = hook.namespace_selector.clone();
        let mut require = |operator: &str, names| {
            let (key, operator) = ("kubernetes.io/metadata.name".to_owned(), operator.to_owned());
            let requirement = LabelSelectorRequirement { key, operator, values: Some(names) };
            selector.match_expressions.get_or_insert_default().push(requirement);
        };
        if hook.kind.namespaced && !self.watched.is_empty() {
            require("In", self.watched.clone());
        }
        // Exempt what a replica needs in order to start, or the program could not recover with every replica down.
        let group = &hook.kind.group;
        if !group.contains('.') || group.ends_with(".k8s.io") {
            let exempt = [self.namespace.as_str()].into_iter().chain(SYSTEM_NAMESPACES);
            require("NotIn", exempt.map(str::to_owned).collect());
        }
        selector
    }
}
