//! Writing Kubernetes Events.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{api::Patch, core::ObjectMeta};
use serde_json::json;

use super::{RequestError, RestClient, Transport};
use crate::{
    core::{Id, Kind, Rule, clock, digest},
    telemetry::RuntimeEvent,
};

/// The namespace for Events about cluster-scoped objects.
pub(crate) const CLUSTER_NAMESPACE: &str = "default";
const LONGEST_MESSAGE: usize = 1024;
/// Leaves room for the digest within a name's 253 bytes.
const LONGEST_PREFIX: usize = 200;

pub(crate) fn rule() -> Rule {
    Rule::on(&Kind::of::<Event>(), &["create", "get", "patch"])
}

/// Builds an Event. Its name is a digest of its content, so that a repeat finds the first one.
pub(crate) fn new(component: &str, about: &ObjectReference, severity: &str, reason: &str, message: &str) -> Event {
    let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
    let subject = about.name.as_deref().unwrap_or_default();
    let prefix = subject[..subject.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches(['-', '.']);
    let now = Some(Time(clock::now()));
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{prefix}.{:016x}", digest((&about.uid, component, severity, reason, message)))),
            namespace: Some(about.namespace.clone().unwrap_or_else(|| CLUSTER_NAMESPACE.into())),
            ..ObjectMeta::default()
        },
        involved_object: about.clone(),
        type_: Some(severity.into()),
        reason: Some(reason.into()),
        message: Some(message.into()),
        source: Some(EventSource { component: Some(component.into()), host: None }),
        reporting_component: Some(component.into()),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}

/// A repeat raises the first one's count. A failure is only logged.
pub(crate) async fn record(transport: &Transport, event: &Event) {
    if let Err(error) = write(RestClient::new(transport, &Kind::of::<Event>()), event).await
        && transport.term().is_open()
    {
        transport.telemetry().record(RuntimeEvent::EventLost { code: error.code(), error: &error.to_string() });
    }
}

async fn write(api: RestClient<'_>, event: &Event) -> Result<(), RequestError> {
    let id = Id::of(&event.metadata);
    match api.create(&id, event).await {
        Err(error) if error.is_already_exists() => {
            let count = api.get::<Event>(&id).await?.and_then(|earlier| earlier.count).unwrap_or(1);
            let patch = json!({ "count": count.saturating_add(1), "lastTimestamp": event.last_timestamp });
            api.patch(&id, None, &Patch::Merge(patch)).await.map(drop)
        }
        created => created.map(drop),
    }
}
