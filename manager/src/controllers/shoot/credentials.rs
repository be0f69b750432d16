//! The Secrets on the Seed: which files each holds, when it is due for renewal, and how it is made.

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use rcgen::KeyPair;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    blueprint::{Blueprint, Home},
    manifests::{Addresses, KONNECTIVITY_USER, Program, SECRETS, SIGNER},
    object::{Id, Kind, Manifest, SOURCE, annotation, digest},
    pki::{
        Authority, CERTIFICATE_LIFETIME, Files, PkiError, RENEW_AFTER, Roots, Subject, TOKEN_KEY, files_of,
        renewal_time,
    },
};
use crate::api::Shoot;

/// The Secret with the root keys. No Pod mounts it.
pub(super) const ROOTS: &str = "roots";
/// The user name with which the API server authenticates to kubelets.
pub(super) const KUBELET_CLIENT: &str = "kube-apiserver-kubelet-client";
/// Annotation: a digest of the files that we put in a Secret.
const CONTENTS: &str = "troupe.dev/contents";

/// The recipe for one Secret.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bundle {
    pub(super) id: Id,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
enum Item {
    /// A copy of this file from the Secret `roots`. During a rotation, a CA file has both certificates.
    Root(&'static str),
    /// `<stem>.crt` and `<stem>.key`.
    Certificate(&'static str, Subject),
    Kubeconfig {
        server: String,
        user: Subject,
    },
    TokenPublicKey,
    EncryptionConfiguration,
    /// Sends the API server's calls to nodes and Pods through the tunnel at this URL.
    EgressConfiguration(String),
}

/// The recipes for every Secret except `roots`. Each program gets only what it needs.
pub(super) fn bundles(blueprint: &Blueprint, addresses: &Addresses) -> Vec<Bundle> {
    use {Authority::*, Item::*};
    let bundle = |name, items| Bundle { id: blueprint.home.id(Kind::Secret, name), items };
    let inside = |user| Kubeconfig { server: addresses.internal.url(), user: Cluster.client(user) };
    let etcd_hosts = ["etcd", "localhost", "127.0.0.1", &addresses.etcd.host].map(String::from);
    let etcd_hosts = etcd_hosts.into_iter().chain(addresses.members.values().skip(1).cloned());
    let troupe = Cluster.client("troupe").in_group("system:masters");
    // The tunnel uses the front proxy's CA, because nobody in the Shoot can get a certificate from it.
    let to_tunnel = addresses.tunnel.iter().flat_map(|tunnel| {
        [
            Certificate("tunnel-client", FrontProxy.client("tunnel-client")),
            EgressConfiguration(tunnel.for_api_server.url()),
        ]
    });
    let konnectivity = addresses.tunnel.iter().map(|tunnel| {
        let name = Program::Konnectivity.name();
        let items = vec![
            Root("front-proxy-ca.crt"),
            Certificate("tunnel", FrontProxy.server(name, vec![tunnel.for_api_server.host.clone()])),
            Certificate("server", Cluster.server(name, vec![tunnel.for_agents.host.clone()])),
            inside(KONNECTIVITY_USER),
        ];
        bundle(name, items)
    });
    let mut bundles = vec![
        bundle(
            Program::ETCD.name(),
            vec![
                Root("etcd-ca.crt"),
                // etcd's HTTP gateway calls etcd with the serving certificate.
                Certificate("server", Etcd.server("etcd", etcd_hosts.collect()).also_client()),
            ],
        ),
        bundle(
            Program::ApiServer.name(),
            [
                Root("ca.crt"),
                Root("etcd-ca.crt"),
                Root("front-proxy-ca.crt"),
                Root(TOKEN_KEY),
                TokenPublicKey,
                EncryptionConfiguration,
                Certificate("server", Cluster.server("kube-apiserver", api_hosts(blueprint, addresses))),
                Certificate("etcd-client", Etcd.client("kube-apiserver")),
                Certificate("kubelet-client", Cluster.client(KUBELET_CLIENT)),
                Certificate("front-proxy-client", FrontProxy.client("front-proxy-client")),
            ]
            .into_iter()
            .chain(to_tunnel)
            .collect(),
        ),
        bundle(
            Program::ControllerManager.name(),
            vec![Root("ca.crt"), Root("ca.key"), Root(TOKEN_KEY), inside("system:kube-controller-manager")],
        ),
        bundle(Program::Scheduler.name(), vec![Root("ca.crt"), inside("system:kube-scheduler")]),
        bundle(Shoot::ACCESS_SECRET, vec![Kubeconfig { server: addresses.external.url(), user: troupe }]),
    ];
    bundles.extend(konnectivity);
    bundles
}

fn api_hosts(blueprint: &Blueprint, addresses: &Addresses) -> Vec<String> {
    let services = [("kubernetes", "default"), (Program::ApiServer.name(), &blueprint.home.namespace)];
    let names = services.into_iter().flat_map(|(name, namespace)| {
        let qualified = ["", ".svc", ".svc.cluster.local"].map(|suffix| format!("{name}.{namespace}{suffix}"));
        qualified.into_iter().chain([name.to_owned()])
    });
    let hosts: BTreeSet<_> = names
        .chain(["localhost", "127.0.0.1", &addresses.internal.host, &addresses.external.host].map(String::from))
        .chain(blueprint.service_address(1).map(|ip| ip.to_string()))
        .chain(blueprint.certificate_names.iter().chain(&blueprint.host_name).cloned())
        .collect();
    hosts.into_iter().collect()
}

impl Bundle {
    /// Whether `live` was made from this recipe and these roots, and is neither edited nor due for renewal.
    pub(super) fn is_current(&self, live: &Value, home: &Home, roots: &Roots, now: Timestamp) -> bool {
        annotation(live, SOURCE) == Some(&self.source(roots))
            && (!self.names_its_shoot() || home.owns(live))
            && is_fresh(live, now)
    }

    pub(super) fn issue(&self, home: &Home, roots: &Roots, now: Timestamp) -> Result<Manifest, PkiError> {
        let mut files = Files::new();
        for item in &self.items {
            files.extend(item.files(roots, now)?);
        }
        let mut secret = secret(self.id.clone(), &files, now + CERTIFICATE_LIFETIME / 5 * 4);
        secret.body["metadata"]["annotations"][SOURCE] = json!(self.source(roots));
        if self.names_its_shoot() {
            secret.body["metadata"]["labels"][Shoot::UID] = json!(home.uid);
        }
        Ok(secret)
    }

    /// Whether the Secret is labelled with the Shoot's UID. Only the one that others look up is: an adoption changes
    /// the UID, and reissuing a mounted Secret would restart its program.
    fn names_its_shoot(&self) -> bool {
        self.id.name == Shoot::ACCESS_SECRET
    }

    fn source(&self, roots: &Roots) -> String {
        let is_outward = |item: &Item| matches!(item, Item::Certificate(_, subject) if subject.is_outward());
        let signer = if roots.outward().is_some() && self.items.iter().any(is_outward) { "old" } else { "" };
        digest(json!([self.items, roots.files()]).to_string() + signer)
    }
}

impl Item {
    fn files(&self, roots: &Roots, now: Timestamp) -> Result<Vec<(String, String)>, PkiError> {
        Ok(match self {
            Self::Root(name) if name.ends_with(".crt") => vec![((*name).into(), roots.trusted(name)?.concat())],
            Self::Root(name @ "ca.key") if roots.rotation().is_some() => {
                vec![((*name).into(), roots.file(name)?.into()), (SIGNER.into(), roots.file("ca.crt")?.into())]
            }
            Self::Root(name) => vec![((*name).into(), roots.file(name)?.into())],
            Self::Certificate(stem, subject) => {
                let old = roots.outward().filter(|_| subject.is_outward());
                let identity = old.as_ref().unwrap_or(roots).issue(subject, now)?;
                vec![(format!("{stem}.crt"), identity.certificate), (format!("{stem}.key"), identity.key)]
            }
            Self::Kubeconfig { server, user } => {
                let identity = roots.issue(user, now)?;
                let user = json!({
                    "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
                    "client-key-data": BASE64_STANDARD.encode(identity.key),
                });
                let file = kubeconfig("shoot", server, &roots.trusted("ca.crt")?.concat(), Some(user));
                vec![("kubeconfig".into(), format!("{file:#}\n"))]
            }
            Self::TokenPublicKey => {
                let public = |key| Ok::<_, PkiError>(KeyPair::from_pem(key)?.public_key_pem());
                vec![(
                    "service-account.pub".into(),
                    roots.trusted(TOKEN_KEY)?.into_iter().map(public).collect::<Result<_, _>>()?,
                )]
            }
            Self::EncryptionConfiguration => {
                // The API server tries each provider whose name fits, so the keys need no names of their own.
                let provider = |key| json!({ "secretbox": { "keys": [{ "name": "key", "secret": key }] } });
                let providers = Value::from_iter(roots.encryption_keys().into_iter().map(provider));
                let configuration = json!({
                    "apiVersion": "apiserver.config.k8s.io/v1",
                    "kind": "EncryptionConfiguration",
                    "resources": [{ "resources": ["secrets"], "providers": providers }],
                });
                vec![("encryption.json".into(), configuration.to_string())]
            }
            Self::EgressConfiguration(url) => {
                let tls = json!({
                    "caBundle": format!("{SECRETS}/front-proxy-ca.crt"),
                    "clientCert": format!("{SECRETS}/tunnel-client.crt"),
                    "clientKey": format!("{SECRETS}/tunnel-client.key"),
                });
                let connection =
                    json!({ "proxyProtocol": "HTTPConnect", "transport": { "tcp": { "url": url, "tlsConfig": tls } } });
                let configuration = json!({
                    "apiVersion": "apiserver.k8s.io/v1beta1",
                    "kind": "EgressSelectorConfiguration",
                    "egressSelections": [{ "name": "cluster", "connection": connection }],
                });
                vec![("egress.json".into(), configuration.to_string())]
            }
        })
    }
}

pub(super) fn roots_secret(home: &Home, roots: &Roots) -> Manifest {
    secret(home.id(Kind::Secret, ROOTS), &roots.stored(), roots.renew_after)
}

fn secret(id: Id, files: &Files, renew_after: Timestamp) -> Manifest {
    let data: Files = files.iter().map(|(name, text)| (name.clone(), BASE64_STANDARD.encode(text))).collect();
    let annotations = json!({ CONTENTS: digest(json!(files).to_string()), RENEW_AFTER: whole_seconds(renew_after) });
    id.with(json!({ "metadata": { "annotations": annotations }, "data": data }))
}

/// Whether a Secret holds what we put there, and is not due for renewal.
pub(super) fn is_fresh(secret: &Value, now: Timestamp) -> bool {
    annotation(secret, CONTENTS) == Some(&contents(secret)) && !is_due(secret, now)
}

pub(super) fn is_due(secret: &Value, now: Timestamp) -> bool {
    renewal_time(secret).is_none_or(|time| time <= now)
}

/// A digest that changes whenever a Secret's files do.
pub(super) fn contents(secret: &Value) -> String {
    digest(json!(files_of(secret)).to_string())
}

pub(super) fn whole_seconds(time: Timestamp) -> Timestamp {
    time - Duration::from_nanos(time.subsec_nanosecond().unsigned_abs().into())
}

/// A kubeconfig with everything inline. Without a user it only says where the cluster is.
pub(super) fn kubeconfig(name: &str, server: &str, ca: &str, user: Option<Value>) -> Value {
    let cluster = json!({ "server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca) });
    let mut file = json!({ "apiVersion": "v1", "kind": "Config", "clusters": [{ "name": name, "cluster": cluster }] });
    if let Some(user) = user {
        file["users"] = json!([{ "name": name, "user": user }]);
        file["contexts"] = json!([{ "name": name, "context": { "cluster": name, "user": name } }]);
        file["current-context"] = json!(name);
    }
    file
}
