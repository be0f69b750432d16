//! The `yurtappdaemon` controller: one Deployment or StatefulSet in every NodePool that a daemon selects.

use std::sync::Arc;

use troupe_actors::config::AnySetting;
use troupe_actors::{Context, Controller, Crd, Error, Key, Next, Setup};

use crate::api::{YurtAppDaemon, YurtAppOverrider};
use crate::fleet::{self, Daemon, Engine};

pub(crate) struct Daemons(Engine<Daemon>);

impl Controller for Daemons {
    type Object = Daemon;
    const NAME: &str = "yurtappdaemon";
    const SETTINGS: &[&dyn AnySetting] = fleet::SETTINGS;

    fn setup(s: &mut Setup<Self>) -> Self {
        s.installs(Crd::of::<YurtAppDaemon>);
        s.installs(Crd::of::<YurtAppOverrider>);
        Self(Engine::new(s))
    }

    async fn reconcile(&self, daemon: Arc<Daemon>, cx: &Context) -> Result<Next, Error> {
        self.0.reconcile(Key::of(&*daemon), cx).await
    }

    async fn paused(&self, daemon: Arc<Daemon>, cx: &Context) -> Result<(), Error> {
        self.0.reconcile(Key::of(&*daemon), cx).await.map(drop)
    }

    async fn gone(&self, key: &Key<Daemon>, _: &Context) -> Result<(), Error> {
        self.0.forget(key);
        Ok(())
    }
}
