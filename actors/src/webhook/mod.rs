//! Admission and conversion webhooks: what an author declares, and the two actors that serve it on every replica.
//!
//! **Guaranteed.** A panic or a hang in an author's code fails that request alone. Serving does not depend on the Lease
//! or on any controller, and a conversion does not wait for any cache. No request fails because the CA is being
//! renewed.
//!
//! **Not guaranteed.** That the API server calls a webhook only once for a write, or that a write which was allowed is
//! then stored.

mod admission;
mod certificates;
mod conversion;
mod dispatch;
mod hook;
mod manifests;
mod options;
mod partial;
mod patch;
mod server;

use std::{io, net::TcpListener, sync::Arc, time::Duration};

pub use self::{
    admission::{Admission, Verdict},
    hook::Webhook,
};
use self::{certificates::Keeper, dispatch::Dispatcher, server::Server};
pub(crate) use self::{
    certificates::Serving,
    conversion::Conversion,
    hook::Action,
    manifests::PORT_NAME,
    options::{BIND_ADDRESS, SETTINGS, WebhookOptions},
};
use crate::{
    cluster::{InformerThread, RunningCache},
    informer::Cache,
    supervisor::{Child, ChildGuard, Stage},
    telemetry::{CERTIFICATES_ACTOR, SERVER_ACTOR, Telemetry},
};

/// The webhooks of the controllers that are switched on. There is at least one.
pub(crate) struct Webhooks {
    pub(crate) options: WebhookOptions,
    pub(crate) hooks: Vec<Webhook>,
}

/// The actors stop when this is dropped.
pub(crate) struct RunningWebhooks {
    pub(crate) serving: Arc<Serving>,
    _actors: [ChildGuard; 2],
    _watches: Vec<Arc<RunningCache>>,
}

type Start = fn(&Webhooks, TcpListener, &InformerThread, &Telemetry) -> io::Result<RunningWebhooks>;

impl Webhooks {
    /// Whether listing this cache may need a conversion by this program.
    pub(crate) fn converts(&self, cache: &Cache) -> bool {
        self.of(Action::Convert).any(|hook| hook.kind.resource == cache.kind().resource)
    }

    pub(crate) fn start(
        &self,
        socket: TcpListener,
        host: &InformerThread,
        telemetry: &Telemetry,
    ) -> io::Result<RunningWebhooks> {
        (self.hooks[0].start)(self, socket, host, telemetry)
    }

    fn of(&self, action: Action) -> impl Iterator<Item = &Webhook> {
        self.hooks.iter().filter(move |hook| hook.action == action)
    }
}

fn start(
    webhooks: &Webhooks,
    socket: TcpListener,
    host: &InformerThread,
    telemetry: &Telemetry,
) -> io::Result<RunningWebhooks> {
    let stats = telemetry.add_webhooks(webhooks.hooks.iter().map(Webhook::name)).map_err(io::Error::other)?;
    let keeper = Keeper::new(webhooks, host.endpoint.clone(), stats.clone(), telemetry);
    let watch = |cache: &Arc<Cache>| host.run(cache.clone(), |_| format!("informer of {}", cache.kind().resource));
    let (watches, serving) = (keeper.watched().iter().map(watch).collect(), keeper.serving());
    let dispatcher = Dispatcher::new(&webhooks.hooks, &stats, telemetry.clone());
    let server = Server::new(socket, serving.clone(), dispatcher, webhooks.options.url.is_none())?;

    let (thread, stage) = (|| host.thread.clone(), Stage::Webhooks);
    let actors = [
        Child::new(CERTIFICATES_ACTOR.into(), stage, thread(), Duration::from_secs(1), || move || keeper.clone()),
        Child::new(SERVER_ACTOR.into(), stage, thread(), Server::ALLOWANCE, || move || server.afresh()),
    ];
    Ok(RunningWebhooks { serving, _actors: actors.map(|child| host.supervisor.add(child)), _watches: watches })
}
