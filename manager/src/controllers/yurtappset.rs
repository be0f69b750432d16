//! The `yurtappset` controller: one Deployment or StatefulSet in every NodePool that a set names or selects.

use std::sync::Arc;

use troupe_actors::{Context, Controller, Crd, Error, Key, Next, Setup};

use crate::api::YurtAppSet;
use crate::fleet::Engine;

pub(crate) struct Sets(Engine<YurtAppSet>);

impl Controller for Sets {
    type Object = YurtAppSet;
    const NAME: &str = "yurtappset";
    // Its settings are those that `yurtappdaemon` declares.
    const ONLY_WHEN_NAMED: bool = true;

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<YurtAppSet>);
        Self(Engine::new(s))
    }

    async fn reconcile(&self, set: Arc<YurtAppSet>, cx: &Context) -> Result<Next, Error> {
        self.0.reconcile(Key::of(&*set), cx).await
    }

    async fn paused(&self, set: Arc<YurtAppSet>, cx: &Context) -> Result<(), Error> {
        self.0.reconcile(Key::of(&*set), cx).await.map(drop)
    }

    async fn gone(&self, key: &Key<YurtAppSet>, _: &Context) -> Result<(), Error> {
        self.0.forget(key);
        Ok(())
    }
}
