//! Keeps a Secret, its room, for each ConfigMap, its guest. `--bug` plants a fault that a plain test does not show.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use serde_json::json;
use troupe_actors::config::{AnySetting, Setting};
use troupe_actors::{Context, Controller, Editor, Error, Key, Next, Reader, Setup, Writer};

static BUG: Setting<String> = Setting::new("bug", "none", "generated-name, no-finalizer or stale-delete");

pub struct Innkeeper {
    bug: String,
    guests: Reader<ConfigMap>,
    register: Editor<ConfigMap>,
    rooms: Reader<Secret>,
    builder: Writer<Secret>,
}

impl Controller for Innkeeper {
    type Object = ConfigMap;
    const NAME: &str = "innkeeper";
    const SETTINGS: &[&dyn AnySetting] = &[&BUG];
    const ONLY_WHEN_NAMED: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        let bug = s.setting(&BUG);
        if bug != "no-finalizer" {
            s.finalizer("troupe.dev/innkeeper");
        }
        Self { bug, guests: s.objects(), register: s.edits(), rooms: s.reads(), builder: s.writes() }
    }

    async fn reconcile(&self, guest: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        if guest.annotations().contains_key("room") || !self.is_current(&guest, cx).await? {
            return Ok(Next::Done);
        }
        let naming = if self.bug == "generated-name" { "generateName" } else { "name" };
        let room = json!({ "metadata": { "namespace": guest.namespace(), naming: guest.name_any() } });
        let room = match self.builder.create(cx, &room).await {
            Err(error) if error.is_already_exists() => guest.name_any(),
            created => created?.name_any(),
        };
        self.register.patch(cx, &guest.metadata, json!({ "metadata": { "annotations": { "room": room } } })).await?;
        Ok(Next::Done)
    }

    async fn cleanup(&self, guest: Arc<ConfigMap>, cx: &Context) -> Result<Next, Error> {
        if self.bug == "stale-delete" || self.is_current(&guest, cx).await? {
            let room = guest.annotations().get("room").cloned().unwrap_or(guest.name_any());
            self.vacate(&Key::new(guest.namespace().as_deref(), &room), cx).await?;
        }
        Ok(Next::Done)
    }

    async fn gone(&self, guest: &Key<ConfigMap>, cx: &Context) -> Result<(), Error> {
        match self.bug.as_str() {
            "no-finalizer" => self.vacate(&Key::new(guest.namespace(), guest.name()), cx).await,
            _ => Ok(()),
        }
    }
}

impl Innkeeper {
    async fn is_current(&self, guest: &Arc<ConfigMap>, cx: &Context) -> Result<bool, Error> {
        let live: Option<ConfigMap> = self.guests.live(cx, &Key::from(guest)).await?;
        Ok(live.is_some_and(|live| live.resource_version() == guest.resource_version()))
    }

    async fn vacate(&self, room: &Key<Secret>, cx: &Context) -> Result<(), Error> {
        if let Some(room) = self.rooms.live::<Secret>(cx, room).await? {
            self.builder.delete(cx, &room.metadata).await?;
        }
        Ok(())
    }
}
