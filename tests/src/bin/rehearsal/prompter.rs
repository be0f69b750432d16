//! Follows the labels of objects whose kind is a flag, by server-side apply, and keeps a task going.

use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, core::DynamicObject};
use serde_json::json;
use troupe_actors::{
    Context, Controller, DynamicKind, Editor, Error, Key, Metadata, Next, Reader, Setup, Writer, changed,
    config::{AnySetting, Setting},
};

static KIND: Setting<DynamicKind> = Setting::new("prompter-kind", "v1:ConfigMap:configmaps", "What to follow");
static STAGE: Setting<String> = Setting::new("prompter-stage", "default", "The namespace that the task writes to");

pub struct Prompter {
    editor: Editor<DynamicObject>,
    secrets: Writer<Secret>,
}

impl Controller for Prompter {
    type Object = DynamicObject;
    const NAME: &str = "prompter";
    const SETTINGS: &[&dyn AnySetting] = &[&KIND, &STAGE];

    fn setup(s: &mut Setup<Self>) -> Self {
        s.object_kind(&s.setting(&KIND));
        s.finalizer("troupe.dev/prompter");
        s.wakes_if::<DynamicObject>(changed::labels);

        let namespaces = DynamicKind::cluster_scoped("", "v1", "Namespace", "namespaces");
        let (namespaces, stage) = (s.with_kind(&namespaces, Setup::reads), Key::new(None, &s.setting(&STAGE)));
        let pacer = Pacer { namespaces, stage, secrets: s.writes(), runs: s.shared() };
        s.task("pace", async move |cx| pacer.pace(cx).await);
        Self { editor: s.edits(), secrets: s.writes() }
    }

    async fn reconcile(&self, object: Arc<DynamicObject>, cx: &Context) -> Result<Next, Error> {
        tracing::info!(name = object.name_any(), "prompting");
        let metadata = json!({ "namespace": object.namespace(), "name": object.name_any(), "labels": object.labels() });
        self.secrets.apply(cx, &json!({ "metadata": metadata })).await?;
        let annotations = json!({ "metadata": { "annotations": object.labels() } });
        self.editor.apply_to(cx, &object.metadata, annotations).await?;
        Ok(Next::Done)
    }
}

struct Pacer {
    namespaces: Reader<Metadata<DynamicObject>>,
    stage: Key<Metadata<DynamicObject>>,
    secrets: Writer<Secret>,
    runs: Rc<Cell<u32>>,
}

impl Pacer {
    /// Panics, fails, asks for another run, and from then on writes once and never returns.
    async fn pace(&self, cx: &Context) -> Result<Next, Error> {
        self.runs.update(|runs| runs + 1);
        match self.runs.get() {
            1 => panic!("on cue, in a task"),
            2 => return Err(Error::terminal("on cue")),
            3 => return Ok(Next::After(Duration::from_millis(10))),
            _ => {}
        }
        let _farewell = Farewell;
        let stage = self.namespaces.get(&self.stage).ok_or("the cache lacks the stage")??;
        let labels = json!({ "run": self.runs.get().to_string() });
        let metadata = json!({ "namespace": stage.name_any(), "name": "pace", "labels": labels });
        self.secrets.apply(cx, &json!({ "metadata": metadata })).await?;
        std::future::pending().await
    }
}

struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        tracing::info!("stopped pacing");
    }
}
