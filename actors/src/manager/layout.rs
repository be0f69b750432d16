//! Which actor runs on which thread.

use std::{any::TypeId, cell::RefCell, io, net::TcpListener, rc::Rc, sync::Arc, time::Duration};

use actix::ArbiterHandle;
use troupe_config::Election;

use super::ControllerSet;
use crate::{
    client::{ClusterConfig, Endpoint, Keyring, Rate},
    cluster::{Clusters, InformerThread, RunningCache},
    controller::{ControllerEnv, Inputs},
    core::Id,
    election::{Elector, Leadership, LeaseLock},
    informer::Cache,
    mailbox::Inbox,
    supervisor::{Child, ChildGuard, Stage, Supervisor, Threads},
    telemetry::{Listener, RuntimeEvent},
    webhook::{RunningWebhooks, Serving, Webhooks},
};

/// The shutdown allowance under leader election. It is short because the end of the term has already cancelled the
/// controllers' work.
const MOMENT: Duration = Duration::from_secs(1);

/// Each controller has a thread, and so have the elector and the webhooks. A cache that only one controller uses, and no
/// webhook, is filled on that controller's thread, which saves a wake-up for each event. All other informers share one.
pub(super) struct Layout {
    pub(super) supervisor: Supervisor,
    pub(super) threads: Rc<RefCell<Threads>>,
    inputs: Arc<Inputs>,
    keyring: Arc<Keyring>,
    children: Vec<ChildGuard>,
    caches: Vec<Arc<RunningCache>>,
    webhooks: Option<RunningWebhooks>,
}

/// What can be reached from any thread.
pub(crate) struct Handles {
    pub(super) inputs: Arc<Inputs>,
    pub(super) leadership: Leadership,
    pub(super) controllers: Vec<ControllerHandle>,
    pub(super) webhooks: Option<Arc<Serving>>,
}

pub(super) struct ControllerHandle {
    pub(super) id: TypeId,
    pub(super) inbox: Arc<Inbox>,
    pub(super) caches: Vec<Arc<Cache>>,
}

impl Layout {
    pub(super) async fn start(
        ControllerSet { inputs, members, webhooks }: ControllerSet,
        cluster: ClusterConfig,
        lease: Option<(Id, Election)>,
        webhook_socket: Option<TcpListener>,
    ) -> io::Result<(Self, Handles)> {
        // Renewing the Lease takes credentials, so they are refreshed on a thread that does nothing else.
        let (mut threads, (made, keyring)) = (Threads::default(), tokio::sync::oneshot::channel());
        threads.spawn("credentials")?.spawn_fn(|| _ = made.send(cluster.into_keyring()));
        let mut layout = Self {
            supervisor: Supervisor::start(inputs.telemetry.clone()),
            threads: Rc::new(threads.into()),
            inputs: inputs.clone(),
            keyring: keyring.await.map_err(io::Error::other)?,
            children: Vec::new(),
            caches: Vec::new(),
            webhooks: None,
        };
        let hooks = webhooks.iter().flat_map(|webhooks| &webhooks.hooks);
        let read_by_webhooks: Vec<_> = hooks.flat_map(|hook| &hook.caches).cloned().collect();
        let webhooks = webhooks.zip(webhook_socket).map(|(webhooks, socket)| layout.start_webhooks(&webhooks, socket));
        let webhooks = webhooks.transpose()?;
        let (leadership, allowance) = match lease {
            Some((lease, election)) => (layout.start_elector(lease, election)?, MOMENT),
            None => (Leadership::uncontested(), inputs.options.graceful_shutdown_timeout),
        };
        let shared = layout.informers_on(layout.spawn("informers")?);
        let clusters = Clusters::new(shared.clone(), inputs.telemetry.clone());

        let (mut controllers, mut own_threads) = (Vec::new(), Vec::new());
        for (spec, declared) in members {
            let (thread, endpoint) = (layout.spawn(spec.name)?, layout.endpoint(spec.name, layout.rate()));
            let env =
                ControllerEnv::new(spec, &declared, inputs.clone(), endpoint, clusters.clone(), leadership.clone());
            controllers.push(ControllerHandle { id: spec.id, inbox: env.inbox.clone(), caches: env.caches.clone() });
            own_threads.push((spec.name, layout.informers_on(thread.clone())));
            let child = Child::new(spec.name.into(), Stage::Controllers, thread, allowance, || env.into_factory());
            layout.children.push(layout.supervisor.add(child));
        }
        for cache in inputs.caches.all() {
            let is_among = |caches: &[Arc<Cache>]| caches.iter().any(|other| Arc::ptr_eq(other, &cache));
            let mut users = controllers.iter().zip(&own_threads).filter(|(controller, _)| is_among(&controller.caches));
            let (owner, thread) = match (users.next(), users.next()) {
                (Some((_, (name, thread))), None) if !is_among(&read_by_webhooks) => (Some(*name), thread),
                _ => (None, &shared),
            };
            clusters.home.share(layout.run(thread, &cache), owner);
        }
        Ok((layout, Handles { inputs, leadership, controllers, webhooks }))
    }

    /// Starts the webhooks. Their client has no rate limit, so that a certificate never waits behind other requests.
    fn start_webhooks(&mut self, webhooks: &Webhooks, socket: TcpListener) -> io::Result<Arc<Serving>> {
        let (supervisor, thread, telemetry) =
            (self.supervisor.clone(), self.spawn("webhooks")?, &self.inputs.telemetry);
        let host = InformerThread { supervisor, thread, endpoint: self.endpoint("webhooks", None) };
        telemetry
            .record(RuntimeEvent::Serving { what: Listener::Webhooks, address: &socket.local_addr()?.to_string() });
        Ok(self.webhooks.insert(webhooks.start(socket, &host, telemetry)?).serving.clone())
    }

    fn start_elector(&mut self, lease: Id, election: Election) -> io::Result<Leadership> {
        let ((announcer, leadership), thread) = (Leadership::elected(), self.spawn("elector")?);
        let lock = Arc::new(LeaseLock {
            program: self.inputs.owner.program.clone(),
            identity: LeaseLock::new_identity(),
            lease,
            election,
            endpoint: self.endpoint("elector", None),
            announcer,
            telemetry: self.inputs.telemetry.clone(),
        });
        let (watched, supervisor, endpoint) = (lock.cache(), self.supervisor.clone(), lock.endpoint.clone());
        self.run(&InformerThread { supervisor, thread: thread.clone(), endpoint }, &watched);
        let build = || move || Elector::new(lock.clone(), watched.clone());
        self.children.push(self.supervisor.add(Child::new(
            "elector".into(),
            Stage::Elector,
            thread,
            Elector::ALLOWANCE,
            build,
        )));
        Ok(leadership)
    }

    /// Informers of different views of one resource go by one name.
    fn run(&mut self, thread: &InformerThread, cache: &Arc<Cache>) -> &Arc<RunningCache> {
        self.caches.push_mut(thread.run(cache.clone(), |namespace| {
            let scope = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            format!("informer of {}{scope}", cache.kind().resource)
        }))
    }

    fn spawn(&self, name: &str) -> io::Result<ArbiterHandle> {
        self.threads.borrow_mut().spawn(name)
    }

    fn informers_on(&self, thread: ArbiterHandle) -> InformerThread {
        InformerThread {
            supervisor: self.supervisor.clone(),
            thread,
            endpoint: self.endpoint("informers", self.rate()),
        }
    }

    pub(super) fn endpoint(&self, actor: &str, rate: Option<Rate>) -> Arc<Endpoint> {
        // The server takes the part before the slash as the field manager.
        let user_agent = format!("{}/{} ({actor})", self.inputs.owner.program, self.inputs.owner.version);
        Endpoint::new(self.keyring.clone(), &user_agent, rate, self.inputs.telemetry.clone())
    }

    fn rate(&self) -> Option<Rate> {
        Rate::new(self.inputs.options.qps, self.inputs.options.burst)
    }
}
