//! Signs that OpenYurt still manages daemons or sets. Two controllers would undo each other's writes, and restart pods.
//!
//! OpenYurt's Lease is not such a sign, because `yurt-manager` also runs controllers that Troupe does not replace.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::{Flavor, json};
use crate::api::view_of;

/// The name of OpenYurt's program, Deployment and field manager.
const MANAGER: &str = "yurt-manager";
const RENDER_PATH: &str = "/mutate-apps-v1-deployment";
/// How long OpenYurt counts as active after its last write.
const QUIET_PERIOD: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "MutatingWebhookConfiguration")]
pub struct Webhooks {
    metadata: ObjectMeta,
    /// The name of OpenYurt's render webhook, if that is among them.
    render: Option<String>,
}

view_of!(Webhooks, MutatingWebhookConfiguration, metadata);

impl From<MutatingWebhookConfiguration> for Webhooks {
    fn from(all: MutatingWebhookConfiguration) -> Self {
        let name = all.metadata.name.as_deref().unwrap_or_default();
        let render = all.webhooks.into_iter().flatten().find(|webhook| {
            let (service, url) = (webhook.client_config.service.as_ref(), &webhook.client_config.url);
            let path = service.and_then(|service| service.path.as_ref()).or(url.as_ref());
            // Kubebuilder gives every Deployment webhook this path, so the name must match too.
            path.is_some_and(|path| path.ends_with(RENDER_PATH))
                && (is_its_name(name) || service.is_some_and(|service| is_its_name(&service.name)))
        });
        Self {
            render: render.map(|webhook| webhook.name),
            metadata: ObjectMeta {
                name: all.metadata.name,
                uid: all.metadata.uid,
                resource_version: all.metadata.resource_version,
                ..ObjectMeta::default()
            },
        }
    }
}

impl Webhooks {
    pub fn complaint(&self) -> Option<String> {
        Some(format!(
            "OpenYurt's render webhook would rewrite every workload; remove the webhook {} from the \
             MutatingWebhookConfiguration {}",
            self.render.as_ref()?,
            self.metadata.name.as_ref()?
        ))
    }
}

pub fn is_its_name(name: &str) -> bool {
    name.contains(MANAGER)
}

/// Whether a Deployment with this spec and pod count runs OpenYurt's controller for `flavor`, judging by its image and
/// flags. For daemons, an image without a version is assumed not to. If it does, its writes reveal it.
pub fn runs(flavor: Flavor, spec: &Value, pods: i32) -> bool {
    let mut containers = json::items(&spec["template"]["spec"]["containers"]).iter();
    let has_it = |image: &str| flavor.pick(has_the_daemon_controller(image), image.contains(MANAGER));
    (pods > 0 || spec["replicas"] != 0) && containers.any(|it| has_it(json::text(&it["image"])) && is_on(flavor, it))
}

/// Whether the image is older than v1.7, which removed the YurtAppDaemon controller.
fn has_the_daemon_controller(image: &str) -> bool {
    let version = image.split_once(&format!("{MANAGER}:v1."));
    let minor = version.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
    matches!(minor.map(str::parse), Some(Ok(0..7u32)))
}

/// Whether the container's `--controllers` flag enables the controller. The first mention of a name wins.
fn is_on(flavor: Flavor, container: &Value) -> bool {
    let words = ["command", "args"].into_iter().flat_map(|list| json::items(&container[list]));
    let mut words = words.flat_map(|word| json::text(word).split(['=', ' ']));
    let Some(list) = words.find(|word| *word == "--controllers").and_then(|_| words.next()) else {
        return true;
    };
    let names = || list.split(',').map(|name| name.trim_matches(['"', '\'']));
    let is_ours = |name: &&str| [flavor.controller(), flavor.component()].contains(&name.trim_start_matches('-'));
    match names().find(is_ours) {
        Some(name) => !name.starts_with('-'),
        None => names().any(|name| name == "*"),
    }
}

pub fn complaint_about_deployment(flavor: Flavor, deployment: &ObjectMeta) -> Option<String> {
    let (objects, names) = flavor.pick(("daemons", "-yurtappdaemon and -yurtappoverrider"), ("sets", "-yurtappset"));
    Some(format!(
        "OpenYurt's controller for {objects} still runs in the Deployment {}/{}; add {names} to its --controllers",
        deployment.namespace.as_ref()?,
        deployment.name.as_ref()?
    ))
}

/// How much of the quiet period is left after a write at `wrote`. `None` once it is over.
pub fn rest_of_quiet_period(wrote: Timestamp, now: Timestamp) -> Option<std::time::Duration> {
    (QUIET_PERIOD - now.duration_since(wrote)).try_into().ok()
}

pub fn complaint_about_writes() -> String {
    format!(
        "OpenYurt's {MANAGER} still writes to this object or its workloads; Troupe resumes {} minutes after its \
         last write",
        QUIET_PERIOD.as_mins()
    )
}

/// When OpenYurt wrote to the object with this JSON, if that was after the field manager `us` last did.
pub fn wrote_after(us: &str, object: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        managed_fields: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        manager: Option<String>,
        time: Option<Time>,
    }

    let object: Object = serde_json::from_str(object.contains(MANAGER).then_some(object)?).ok()?;
    let last = |manager| {
        let entries = object.metadata.managed_fields.iter();
        let own = entries.filter(|entry| entry.manager.as_deref() == Some(manager));
        own.filter_map(|entry| Some(entry.time.as_ref()?.0)).max()
    };
    let (theirs, ours) = (last(MANAGER)?, last(us)?);
    (theirs > ours).then_some(theirs)
}
