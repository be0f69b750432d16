//! Stands in for the Deployment controller and the sites, and follows the Deployments by a watch alone, so that every
//! read that the API server counts is the manager's.

use std::collections::BTreeMap;

use anyhow::Context;
use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, WatchEvent, WatchParams};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;
use troupe_tests::kinds::DEPLOYMENT;

use crate::testbed::{LONGEST_JOB, Testbed};

pub(super) struct Kubelets<'a> {
    testbed: &'a Testbed,
    /// The last state of each, by name.
    pub(super) deployments: BTreeMap<String, Value>,
    events: UnboundedReceiver<Value>,
    watch: JoinHandle<()>,
}

impl<'a> Kubelets<'a> {
    pub(super) async fn start(testbed: &'a Testbed) -> anyhow::Result<Self> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", "Deployment"));
        let api = Api::<DynamicObject>::namespaced_with(testbed.client(), testbed.namespace(), &kind);
        let mut version =
            api.list(&ListParams::default().limit(1)).await?.metadata.resource_version.unwrap_or_default();
        let (sender, events) = unbounded_channel();
        let watch = tokio::spawn(async move {
            while let Ok(stream) = api.watch(&WatchParams::default(), &version).await {
                let mut stream = std::pin::pin!(stream);
                while let Some(Ok(event)) = stream.next().await {
                    if let WatchEvent::Added(object) | WatchEvent::Modified(object) = event {
                        version = object.metadata.resource_version.clone().unwrap_or_default();
                        _ = sender.send(json!(object));
                    }
                }
            }
        });
        Ok(Self { testbed, deployments: BTreeMap::new(), events, watch })
    }

    /// Waits for so many Deployments that are `wanted` and have yet to be observed. With `finishes` it reports their
    /// pods as available.
    pub(super) async fn serve(
        &mut self,
        count: usize,
        finishes: bool,
        wanted: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<String> {
        let mut last = String::new();
        for _ in 0..count {
            let mut deployment = loop {
                let event = tokio::time::timeout(LONGEST_JOB, self.events.recv()).await?.context("the watch ended")?;
                if event["status"]["observedGeneration"] != event["metadata"]["generation"] && wanted(&event) {
                    break event;
                }
            };
            last = deployment["metadata"]["name"].as_str().context("a Deployment without a name")?.into();
            deployment["metadata"]["managedFields"].take();
            self.deployments.insert(last.clone(), deployment);
            if finishes {
                self.report(&last, 1).await;
            }
        }
        Ok(last)
    }

    pub(super) async fn report(&mut self, name: &str, available: u8) {
        self.write_status(name, 1, available).await;
    }

    /// Reports that its one pod is available, and is still the old one.
    pub(super) async fn report_as_behind(&mut self, name: &str) {
        self.write_status(name, 0, 1).await;
    }

    async fn write_status(&mut self, name: &str, updated: u8, available: u8) {
        let status = json!({
            "observedGeneration": self.deployments[name]["metadata"]["generation"],
            "replicas": 1, "updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available,
        });
        let mut stored = self.testbed.patch_status(DEPLOYMENT, name, status).await;
        stored["metadata"]["managedFields"].take();
        self.deployments.insert(name.into(), stored);
    }
}

impl Drop for Kubelets<'_> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
