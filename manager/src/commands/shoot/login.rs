//! Reads a Shoot's published kubeconfig. Others may be able to edit its Secret, so fields that name a file or a program
//! are ignored.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ApiResource;
use kube::config::KubeConfigOptions;
use serde_json::{Value, json};

use crate::api::{Condition, ExtendedShoot, Seed};
use crate::commands::cluster::Cluster;

const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Login<'a> {
    shoot: &'a ExtendedShoot,
    /// Where nodes and users reach the Shoot.
    pub advertised: http::Uri,
    /// The URL from `--server`, which is used instead of `advertised`.
    server: Option<&'a str>,
    /// The CA certificate, as PEM.
    pub authority: Vec<u8>,
    token: String,
    context: String,
    namespace: Option<String>,
}

pub(super) fn https_url(text: &str) -> Result<String, String> {
    let is_https = text.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https"));
    is_https.then(|| text.to_owned()).ok_or_else(|| "it must have the form https://host:port".into())
}

impl<'a> Login<'a> {
    pub async fn read(
        garden: &Cluster,
        shoot: &'a ExtendedShoot,
        entry: Option<&str>,
        server: Option<&'a str>,
    ) -> Result<Self> {
        let is_listed = |name| shoot.extensions.access.iter().any(|entry| entry.name == name);
        ensure!(entry.is_none_or(is_listed), "the Shoot has no entry {:?} in spec.access", entry.unwrap_or_default());
        let name = shoot.kubeconfig_secret(entry);
        let secret = garden.get(&ApiResource::erase::<Secret>(&()), shoot.namespace().as_deref(), &name).await?;
        let secret = secret.with_context(|| format!("the Secret {name} is not published yet. {}", state(shoot)))?;
        Self::of(shoot, &secret, server)
            .with_context(|| format!("the Secret {name} has no kubeconfig in Troupe's format"))
    }

    fn of(shoot: &'a ExtendedShoot, secret: &Value, server: Option<&'a str>) -> Option<Self> {
        let decode = |value: &Value| BASE64_STANDARD.decode(value.as_str()?).ok();
        let file: Value = serde_json::from_slice(&decode(&secret["data"][Seed::KUBECONFIG_KEY])?).ok()?;
        let (cluster, context) = (&file["clusters"][0]["cluster"], &file["contexts"][0]);
        Some(Self {
            shoot,
            advertised: shoot.status.as_ref()?.advertised_addresses.first()?.url.parse().ok()?,
            server,
            authority: decode(&cluster["certificate-authority-data"])?,
            token: file["users"][0]["user"]["token"].as_str()?.into(),
            context: context["name"].as_str()?.into(),
            namespace: context["context"]["namespace"].as_str().map(String::from),
        })
    }

    pub fn kubeconfig(&self) -> Value {
        let (name, authority) = (&self.context, BASE64_STANDARD.encode(&self.authority));
        let mut cluster = json!({"server": self.url(), "certificate-authority-data": authority});
        if self.server.is_some() {
            // Every Shoot's certificate has this name.
            cluster["tls-server-name"] = "kubernetes".into();
        }
        let mut context = json!({"cluster": name, "user": name});
        self.namespace.iter().for_each(|namespace| context["namespace"] = json!(namespace));
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "contexts": [{"name": name, "context": context}],
            "users": [{"name": name, "user": {"token": self.token}}],
        })
    }

    /// Connects to the Shoot. If it does not answer from this machine, the error suggests what to do.
    pub async fn connect(&self) -> Result<Cluster> {
        let file = serde_json::from_value(self.kubeconfig())?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        let is_forwarded = matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]"));
        config.proxy_url = config.proxy_url.filter(|_| !is_forwarded);
        let client = kube::Client::try_from(config)?;
        let cause = match tokio::time::timeout(PATIENCE, client.list_core_api_versions()).await {
            Ok(Ok(_)) => return Ok(Cluster::of(client)),
            Ok(Err(error)) => anyhow!(error).root_cause().to_string(),
            Err(_) => format!("no answer in {} s", PATIENCE.as_secs()),
        };
        Err(anyhow!("the Shoot cannot be used at {}: {cause}. {}", self.url(), self.advice()))
    }

    fn url(&self) -> String {
        self.server.map_or_else(|| self.advertised.to_string().trim_end_matches('/').into(), String::from)
    }

    fn advice(&self) -> String {
        let home = self.shoot.status.as_ref().and_then(|status| status.technical_id.as_ref());
        match home.filter(|_| self.server.is_none() && ready(self.shoot).is_some_and(|it| it.status == "True")) {
            Some(home) => format!(
                "If that address is internal to the Seed, run `kubectl -n {home} port-forward service/kube-apiserver \
                 6443` against the Seed, and add --server=https://127.0.0.1:6443"
            ),
            None => state(self.shoot),
        }
    }
}

fn ready(shoot: &ExtendedShoot) -> Option<&Condition> {
    shoot.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == Condition::READY)
}

fn state(shoot: &ExtendedShoot) -> String {
    ready(shoot).map_or("No controller has seen the Shoot".into(), |it| format!("The Shoot says: {}", it.message))
}
