//! Kubernetes Events.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{api::Patch, core::ObjectMeta};
use serde_json::json;

use crate::{
    Context,
    client::{Api, RequestError, Transport},
    informer::digest,
    key::Id,
    kind::Kind,
    monitor::{Happening, Monitor},
    rbac::Rule,
};

const LONGEST_MESSAGE: usize = 1024;
/// Leaves room for the digest within a name's 253 bytes.
const LONGEST_PREFIX: usize = 200;

/// Records Events, as `kubectl describe` shows them. From [`Setup::events`](crate::Setup::events).
///
/// A repeat raises the first one's count, and a message is cut to 1 KiB. An Event that cannot be
/// written is logged, and fails no reconcile.
#[derive(Clone)]
pub struct Recorder {
    component: String,
    monitor: Monitor,
}

impl Recorder {
    /// The namespace for Events about cluster-scoped objects.
    pub(crate) const CLUSTER_EVENTS: &str = "default";

    pub(crate) fn new(component: &str, monitor: Monitor) -> Self {
        Self { component: component.to_owned(), monitor }
    }

    pub(crate) fn rule() -> Rule {
        Rule::on(&Kind::of::<Event>(), &["create", "get", "patch"])
    }

    /// Records that something happened as it should.
    pub async fn normal(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        self.record(&cx.clients.transport, about, "Normal", reason, message).await;
    }

    /// Records that something needs attention.
    pub async fn warning(&self, cx: &Context, about: &ObjectReference, reason: &str, message: &str) {
        self.record(&cx.clients.transport, about, "Warning", reason, message).await;
    }

    pub(crate) async fn record(
        &self,
        transport: &Transport,
        about: &ObjectReference,
        severity: &str,
        reason: &str,
        message: &str,
    ) {
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        let subject = about.name.as_deref().unwrap_or_default();
        let prefix = subject[..subject.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches(['-', '.']);
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!(
                    "{prefix}.{:016x}",
                    digest((&about.uid, &self.component, severity, reason, message))
                )),
                namespace: Some(about.namespace.clone().unwrap_or_else(|| Self::CLUSTER_EVENTS.into())),
                ..ObjectMeta::default()
            },
            involved_object: about.clone(),
            type_: Some(severity.into()),
            reason: Some(reason.into()),
            message: Some(message.into()),
            source: Some(EventSource { component: Some(self.component.clone()), host: None }),
            reporting_component: Some(self.component.clone()),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Event::default()
        };
        if let Err(error) = write(Api { transport, kind: &Kind::of::<Event>() }, &event).await
            && transport.term().is_open()
        {
            self.monitor.record(Happening::EventLost(&error));
        }
    }
}

async fn write(api: Api<'_>, event: &Event) -> Result<(), RequestError> {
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
