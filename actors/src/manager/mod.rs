//! The manager: it starts and stops all the actors, inside anybody's `main`.

mod controllers;
mod descriptors;
mod error;
mod handles;
mod layout;
mod listener;
mod metrics;
mod probes;
mod run;
mod status;
mod traces;

use std::{any::TypeId, ffi::OsString, iter, sync::Arc, thread};

use actix::System;
use tokio::sync::oneshot;

use self::layout::{ControllerHandle, Handles};
pub(crate) use self::{
    controllers::{Catalog, ControllerSet},
    metrics::rules as metrics_rules,
    run::Prepared,
    traces::Traces,
};
pub use self::{error::ManagerError, handles::SharedWaker};
use crate::{
    client::crypto,
    controller::{Controller, ControllerSpec},
    core::View,
    informer::{Cache, SharedReader},
};

/// Runs controllers inside a program that has its own `main`. [`Program`](crate::Program) is built on the same runtime.
///
/// A manager runs on its own threads, so its futures work on any executor. It handles no signals, and installs no
/// logger or panic hook: it logs through `tracing`. Dropping it stops it, without waiting.
///
/// ```no_run
/// # use troupe_actors::{Controller, Manager, ManagerError};
/// # async fn example<Greeter: Controller>() -> Result<(), ManagerError> {
/// let manager = Manager::builder("shop", "1.0.0").controller::<Greeter>().flags(["--leader-elect=false"]);
/// let manager = manager.start().await?;
/// manager.ready().await;
/// let greetings = manager.reader::<Greeter, Greeter::Object>().expect("a controller caches its own kind");
/// println!("{} greetings", greetings.list().len());
/// manager.stop().await
/// # }
/// ```
pub struct Manager {
    handles: Handles,
    alive: oneshot::Sender<()>,
    stopped: oneshot::Receiver<Result<(), ManagerError>>,
    thread: thread::JoinHandle<()>,
}

/// Configures and starts a [`Manager`].
#[must_use]
pub struct ManagerBuilder {
    catalog: Catalog,
    flags: Vec<OsString>,
    client: Option<kube::Config>,
}

impl Manager {
    /// Returns a builder with no controllers. `name` and `version` mean what they do for
    /// [`Program::new`](crate::Program::new).
    pub fn builder(name: &'static str, version: &'static str) -> ManagerBuilder {
        ManagerBuilder { catalog: Catalog { name, version, controllers: Vec::new() }, flags: Vec::new(), client: None }
    }

    /// Waits until every cache that `setup` declared has been filled, or its kind found absent, and until any webhooks
    /// have a certificate.
    pub async fn ready(&self) {
        if let Some(serving) = &self.handles.webhooks {
            serving.ready().await;
        }
        for cache in self.handles.inputs.caches.all() {
            cache.until(Cache::is_warm).await;
        }
    }

    /// Whether this replica is the leader right now. Always true without leader election.
    pub fn is_leader(&self) -> bool {
        self.handles.leadership.current().is_some()
    }

    /// What `/metrics` serves, in Prometheus' text format.
    pub fn metrics(&self) -> String {
        self.handles.inputs.telemetry.metrics()
    }

    /// The cache of the view `K` that the controller `C` declared. `None` if it declared none, or is switched off.
    ///
    /// It is as fresh as that controller's own reads. If a dynamic view is used for several kinds, this is the cache of
    /// the first.
    pub fn reader<C: Controller, K: View>(&self) -> Option<SharedReader<K>> {
        let cache = self.controller::<C>()?.caches.iter().find(|cache| cache.spec.view == TypeId::of::<K>());
        cache.cloned().map(SharedReader::new)
    }

    /// Returns a waker that queues keys for the controller `C`. `None` if that controller is switched off.
    pub fn waker<C: Controller>(&self) -> Option<SharedWaker<C::Object>> {
        Some(SharedWaker::new(Arc::clone(&self.controller::<C>()?.inbox)))
    }

    /// Stops as `run` does on SIGTERM, and returns when every thread has been joined.
    ///
    /// Fails if a controller's code keeps a thread blocked. That thread is left running.
    pub async fn stop(self) -> Result<(), ManagerError> {
        drop(self.alive);
        let stopped = self.stopped.await;
        _ = self.thread.join();
        stopped.map_err(|_| supervisor_panicked())?
    }

    fn controller<C: Controller>(&self) -> Option<&ControllerHandle> {
        self.handles.controllers.iter().find(|controller| controller.id == TypeId::of::<C>())
    }
}

impl ManagerBuilder {
    /// Adds a controller, and its settings.
    pub fn controller<C: Controller>(mut self) -> Self {
        self.catalog.controllers.push(ControllerSpec::of::<C>());
        self
    }

    /// Adds flags of the `run` command, such as `--namespaces=shop` or `--config=FILE`.
    ///
    /// The defaults are those of `run`, so it elects a leader and listens on three ports unless told otherwise.
    /// Environment variables for flags are not read, and the logging flags have no effect.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Reaches the home cluster with this configuration, instead of looking for a kubeconfig.
    pub fn client_config(self, config: kube::Config) -> Self {
        Self { client: Some(config), ..self }
    }

    /// Checks the configuration and starts the actors. It does not wait for the cluster.
    pub async fn start(self) -> Result<Manager, ManagerError> {
        let ((started, handles), (alive, dropped)) = (oneshot::channel(), oneshot::channel());
        let (ended, stopped) = oneshot::channel();
        let supervise = move || _ = ended.send(self.run(started, dropped));
        let thread = thread::Builder::new().name("supervisor".into()).spawn(supervise).map_err(ManagerError::other)?;
        match handles.await {
            Ok(handles) => Ok(Manager { handles, alive, stopped, thread }),
            Err(_) => Err(stopped.await.ok().and_then(Result::err).unwrap_or_else(supervisor_panicked)),
        }
    }

    /// The controllers that the flags switch on.
    pub(crate) fn select(&self) -> Result<ControllerSet, ManagerError> {
        let Self { catalog, flags, .. } = self;
        crypto::provider();
        catalog.check_names()?;
        let schema = catalog.schema()?;
        let command = clap::Command::new(catalog.name).args(schema.args()).disable_help_flag(true);
        let flags = command.try_get_matches_from(iter::once(catalog.name.into()).chain(flags.clone()));
        catalog.select(schema.load(&flags.map_err(|error| ManagerError::of_flags(&error))?, [])?)
    }

    fn run(self, started: oneshot::Sender<Handles>, dropped: oneshot::Receiver<()>) -> Result<(), ManagerError> {
        let (set, Self { catalog, client, .. }) = (self.select()?, self);
        let inputs = set.inputs.clone();
        for warning in &inputs.options.warnings {
            tracing::warn!(warning, "possible mistake in the configuration");
        }
        let prepared = Prepared::new(set, client)?;
        System::new().block_on(async {
            let (running, handles) = prepared.start(Traces::from_env(catalog.name, &inputs.telemetry)?).await?;
            _ = started.send(handles);
            _ = dropped.await;
            match running.stop().await.join(", ") {
                blocked if blocked.is_empty() => Ok(()),
                blocked => {
                    Err(ManagerError::other(format!("these threads are blocked, and were left behind: {blocked}")))
                }
            }
        })
    }
}

fn supervisor_panicked() -> ManagerError {
    ManagerError::other("the supervisor's thread panicked")
}
