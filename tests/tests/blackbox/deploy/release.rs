//! An installed release. No image runs here, so a process with the Pod's arguments and token stands in for it.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde_json::json;
use troupe_sandbox::Builder;
use troupe_tests::kinds::NAMESPACE;
use troupe_tests::{AuditEvent, Cluster, Kind, Manager, Sandbox, eventually};

use super::helm::{CHART, Helm};
use super::rights::{self, Holder};
use super::*;

/// A control plane that also checks the right to set an owner.
pub fn strict() -> Builder {
    Sandbox::builder().api_server_flags(["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"])
}

/// A new namespace that enforces the `restricted` Pod Security profile.
pub async fn restricted(cluster: &Cluster) -> Cluster {
    let cluster = cluster.in_new_namespace().await;
    let labels = json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
    cluster.patch(NAMESPACE, cluster.namespace(), labels).await;
    cluster
}

pub async fn may(cluster: &Cluster, user: &str, attributes: &Value) -> bool {
    let review = json!({ "spec": { "user": user, "resourceAttributes": attributes } });
    let review = Kind::new("authorization.k8s.io/v1", "SubjectAccessReview").object("", review);
    cluster.create(review).await["status"]["allowed"] == true
}

pub struct Release<'a> {
    helm: &'a Helm,
    name: &'a str,
    /// The cluster, in the release's namespace.
    pub home: Cluster,
    pub objects: Vec<Value>,
}

impl<'a> Release<'a> {
    pub async fn install(helm: &'a Helm, cluster: &Cluster, name: &'a str, values: &[&str]) -> Self {
        let mut release = Self { helm, name, home: restricted(cluster).await, objects: Vec::new() };
        release.deploy("install", values).await;
        release
    }

    pub async fn upgrade(&mut self, values: &[&str]) {
        self.deploy("upgrade", values).await;
    }

    pub async fn uninstall(self) {
        self.helm.run(&["uninstall", self.name, "--namespace", self.home.namespace()]).await;
    }

    async fn deploy(&mut self, verb: &str, values: &[&str]) {
        let command = [verb, self.name, CHART, "--namespace", self.home.namespace(), "--output=json"];
        let release: Value = serde_json::from_str(&self.helm.run(&[&command, values].concat()).await).unwrap();
        self.objects = documents(text(&release["manifest"]));
    }

    pub fn account(&self) -> &str {
        text(&first(&self.objects, "Deployment")["spec"]["template"]["spec"]["serviceAccountName"])
    }

    /// Its listeners are on loopback, and all else is as in the Pod.
    pub async fn start(&self) -> Manager {
        let user = self.home.sandbox().service_account(self.home.namespace(), self.account()).await.unwrap();
        self.wait_for_rights(&user.user).await;
        let flags = flags(&self.objects).into_iter().filter(|flag| !flag.contains("-bind-address="));
        self.home.manager().flags(flags).user(&user).ready().await
    }

    /// The API server takes a moment to learn of a role, and would answer 403 meanwhile.
    async fn wait_for_rights(&self, user: &str) {
        let rights = rights::granted(&self.objects, self.home.namespace(), self.account());
        let one_of_each: BTreeMap<_, _> = rights.iter().map(|right| (&right.holder, right)).collect();
        for (holder, right) in one_of_each {
            let Holder::Account(namespace) = holder else { continue };
            let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
            let attributes = json!({
                "namespace": namespace, "group": right.group, "resource": resource, "subresource": subresource,
                "name": right.name, "verb": right.verb,
            });
            eventually("the release's rights", async || {
                ensure!(may(&self.home, user, &attributes).await, "{attributes}");
                Ok(())
            })
            .await;
        }
    }

    /// Stops a manager, and checks that it did its work, and resigned, with nothing refused.
    pub async fn finish(&self, manager: Manager) {
        self.finish_excusing(manager, |_| false).await;
    }

    /// [`finish`](Self::finish), where some requests are refused for another reason than a lack of rights.
    pub async fn finish_excusing(&self, manager: Manager, is_excused: impl Fn(&AuditEvent) -> bool) {
        assert!(manager.terminate().await.success());
        let requests = self.home.audit().await.by(manager.user());
        let refused = requests.filter(|request| request.code == 403 && !is_excused(request));
        assert!(refused.is_empty(), "{refused:?}");
        assert!(!requests.writes().succeeded().is_empty() && !requests.resource("leases").verb("update").is_empty());
    }
}
