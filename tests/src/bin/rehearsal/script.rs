//! A ConfigMap that tells a controller what to do.

use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;
use serde::Deserialize;

#[derive(kube::Resource, Deserialize)]
#[resource(inherit = ConfigMap)]
pub struct Script {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub data: Data,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Data {
    pub value: String,
    pub trick: Option<Trick>,
}

/// Any other word makes the object unreadable.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Trick {
    Panic,
    PanicInMapping,
    PanicInInformer,
    HangOnce,
    BlockOnce,
    /// Writes to its own object, and fails.
    Thrash,
    /// Writes one thing to its own object, then another, and fails.
    Blink,
    GiveUp,
    /// Waits until the ConfigMap `cue` exists.
    AwaitCue,
    /// Writes a field that ConfigMaps do not have.
    Misspell,
    /// Keeps its copy by server-side apply.
    Apply,
}

/// Comparing views is the only code of ours that an informer runs outside decoding.
impl PartialEq for Script {
    fn eq(&self, other: &Self) -> bool {
        static PANICKED: AtomicBool = AtomicBool::new(false);
        let on_cue = [self.data.trick, other.data.trick].contains(&Some(Trick::PanicInInformer));
        assert!(!on_cue || PANICKED.swap(true, Ordering::Relaxed), "on cue, in the informer");
        (&self.metadata, &self.data) == (&other.metadata, &other.data)
    }
}
