//! Copies each script's value to a Secret that it owns. `victim` performs the tricks, `bystander` does not.

use std::{cell::RefCell, collections::HashSet, rc::Rc, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use serde_json::json;
use troupe_actors::{Context, Controller, Editor, Error, Event, Key, Metadata, Next, Reader, Setup, Writer};

use crate::script::{Script, Trick};

pub struct Copier<const VICTIM: bool> {
    scripts: Reader<Script>,
    editor: Editor<Script>,
    copies: Reader<Metadata<Secret>>,
    writer: Writer<Metadata<Secret>>,
    performed: Rc<RefCell<HashSet<Key<Script>>>>,
}

impl<const VICTIM: bool> Controller for Copier<VICTIM> {
    type Object = Script;
    const NAME: &str = if VICTIM { "victim" } else { "bystander" };

    fn setup(s: &mut Setup<Self>) -> Self {
        if VICTIM {
            s.time_limit(Duration::from_secs(8));
        }
        let scripts = s.watches(|event: &Event<Script>, _| {
            let on_cue = matches!(event, Event::Updated { new, .. } if new.data.trick == Some(Trick::PanicInMapping));
            assert!(!(VICTIM && on_cue), "on cue, in a mapping");
            Vec::new()
        });
        Self { scripts, editor: s.edits(), copies: s.owns(), writer: s.writes(), performed: s.shared() }
    }

    async fn reconcile(&self, script: Arc<Script>, cx: &Context) -> Result<Next, Error> {
        if let Some(trick) = script.data.trick.filter(|_| VICTIM) {
            self.perform(trick, &script, cx).await?;
        }
        let (namespace, name) = (script.namespace(), format!("{}-{}", Self::NAME, script.name_any()));
        let labels = json!({ "value": script.data.value });
        let owners = [script.controller_owner_ref(&())];
        let metadata = json!({ "namespace": namespace, "name": name, "labels": labels, "ownerReferences": owners });
        let wanted = json!({ "metadata": metadata });
        match self.copies.get(&Key::new(namespace.as_deref(), &name)).transpose()? {
            _ if script.data.trick == Some(Trick::Apply) => _ = self.writer.apply(cx, &wanted).await?,
            Some(copy) if copy.labels().get("value") == Some(&script.data.value) => {}
            Some(copy) => _ = self.writer.patch(cx, copy.meta(), json!({ "metadata": { "labels": labels } })).await?,
            None => _ = self.writer.create(cx, &wanted).await?,
        }
        Ok(Next::Done)
    }

    async fn gone(&self, key: &Key<Script>, _: &Context) -> Result<(), Error> {
        tracing::info!(controller = Self::NAME, name = key.name(), "gone");
        Ok(())
    }
}

impl<const VICTIM: bool> Copier<VICTIM> {
    async fn perform(&self, trick: Trick, script: &Script, cx: &Context) -> Result<(), Error> {
        let first_time = self.performed.borrow_mut().insert(Key::of(script));
        tracing::info!(name = script.name_any(), "performing");
        match trick {
            Trick::Panic => panic!("on cue, in reconcile"),
            Trick::HangOnce if first_time => std::future::pending().await,
            Trick::BlockOnce if first_time => {
                std::thread::sleep(Duration::from_secs(10));
                tracing::info!("unblocked");
            }
            Trick::Thrash => {
                let scribble = json!({ "metadata": { "annotations": { "scribble": fastrand::u64(..).to_string() } } });
                self.editor.patch(cx, script.meta(), scribble).await?;
                return Err(Error::retry("on cue"));
            }
            Trick::Blink => {
                let state = |state| json!({ "metadata": { "annotations": { "state": state } } });
                let on = self.editor.patch(cx, script.meta(), state("on")).await?;
                self.editor.patch(cx, on.meta(), state("off")).await?;
                return Err(Error::retry("on cue"));
            }
            Trick::Misspell => {
                self.editor.patch(cx, script.meta(), json!({ "dta": "typo" })).await?;
                tracing::info!(warnings = cx.take_warnings().join("; "), "misspelled");
            }
            Trick::GiveUp => return Err(Error::terminal("on cue")),
            Trick::AwaitCue => {
                let cue = Key::new(script.namespace().as_deref(), "cue");
                while self.scripts.get(&cue).is_none() {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
