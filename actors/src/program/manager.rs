//! The `run` command: laying out the actors, and stopping them on a signal.

use std::{fs, io, sync::Arc, time::Duration};

use actix::System;
use http::StatusCode;
use troupe_config::{Election, settings};

use super::{
    Cast, Failure,
    listener::{answer, bind, not_found, serve},
    logging,
    probes::Probes,
    traces::Traces,
};
use crate::{
    client::{Cluster, Endpoint, Keyring, Rate, Term, Transport},
    controller::{Inputs, Post},
    elector::{Elector, Leadership, Seat},
    informer::{Feed, Informer},
    key::Id,
    monitor::{Happening, Listener, informer_name},
    status::Status,
    supervisor::{Child, Stop, Supervisor, Threads},
};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// For actors with nothing to finish.
const MOMENT: Duration = Duration::from_secs(1);

pub(super) fn run(cast: Cast) -> Result<(), Failure> {
    let inputs = cast.inputs.clone();
    let Inputs { options, config, monitor, .. } = &*inputs;
    let cluster = match Cluster::find(options.kubeconfig.as_deref(), options.context.as_deref()) {
        Err(error) if options.kubeconfig.is_some() => Err(config.invalid(&settings::KUBECONFIG, error))?,
        found => found?,
    };
    let lease = options.election.as_ref().map(|election| lease(election, &inputs)).transpose()?;
    let probes = bind(&settings::HEALTH_PROBE_BIND_ADDRESS, config)?;
    let metrics = bind(&settings::METRICS_BIND_ADDRESS, config)?;
    let status = bind(&settings::STATUS_BIND_ADDRESS, config)?;

    System::new().block_on(async {
        let stop_signal = stop_signal().map_err(Failure::other)?;
        let traces = Traces::from_env(&inputs.owner.program, monitor)?;
        logging::start(options, traces.as_ref())?;
        monitor.record(Happening::Connecting { context: &cluster.context, server: &cluster.server() });

        let no_thread = |error| Failure::other(format!("cannot start a thread: {error}"));
        let mut layout = Layout::new(inputs.clone(), cluster).await.map_err(no_thread)?;
        let stages = layout.stages(cast, lease).map_err(no_thread)?;
        let supervisor = Supervisor::start(stages, monitor.clone());
        if let Some(socket) = metrics {
            let shared = monitor.clone();
            serve(Listener::Metrics, socket, monitor, async move |request| match request.uri.path() {
                "/metrics" => answer(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", shared.metrics()),
                _ => not_found(),
            })?;
        }
        if let Some(socket) = status {
            let on_loopback = socket.local_addr().is_ok_and(|address| address.ip().to_canonical().is_loopback());
            let status = Status { inputs: inputs.clone(), on_loopback };
            serve(Listener::Status, socket, monitor, async move |request| status.respond(&request))?;
            actix::spawn(monitor.clone().sample());
        }
        if let Some(socket) = probes {
            let probes =
                Probes { threads: layout.threads, caches: inputs.caches.all(), supervisor: supervisor.clone() };
            serve(Listener::Probes, socket, monitor, async move |request| probes.answer(&request.uri).await)?;
        }

        monitor.record(Happening::ShuttingDown { signal: stop_signal.await });
        supervisor.send(Stop).await.map_err(Failure::other)?;
        if let Some(traces) = traces {
            traces.flush().await;
        }
        Ok(())
    })
}

fn lease(election: &Election, inputs: &Inputs) -> Result<(Id, Election), Failure> {
    let of_pod = || fs::read_to_string(POD_NAMESPACE).ok().map(|name| name.trim().to_owned());
    let namespace = election.namespace.clone().or_else(of_pod).filter(|name| !name.is_empty()).ok_or_else(|| {
        let why =
            "it must be given outside a Pod, since a guess could make a second leader; or use --leader-elect=false";
        inputs.config.invalid(&settings::LEADER_ELECT_RESOURCE_NAMESPACE, why)
    })?;
    Ok((Id::new(Some(&namespace), &election.name), election.clone()))
}

/// Informers share a thread and connections. Each controller has its own, and so has the elector.
struct Layout {
    inputs: Arc<Inputs>,
    keyring: Arc<Keyring>,
    threads: Threads,
}

impl Layout {
    /// Renewing the Lease takes credentials, so they are refreshed on a thread that does nothing else.
    async fn new(inputs: Arc<Inputs>, cluster: Cluster) -> io::Result<Self> {
        let (mut threads, (made, keyring)) = (Threads::default(), tokio::sync::oneshot::channel());
        threads.spawn("credentials")?.spawn_fn(|| _ = made.send(cluster.into_keyring()));
        Ok(Self { inputs, keyring: keyring.await.map_err(io::Error::other)?, threads })
    }

    /// In the order of starting. The elector stops first, so the fence is shut before anything else ends.
    fn stages(&mut self, cast: Cast, lease: Option<(Id, Election)>) -> io::Result<Vec<Vec<Child>>> {
        let (elector, leadership, allowance) = match lease {
            Some((lease, election)) => {
                let (elector, leadership) = self.elector(lease, election)?;
                (vec![elector], leadership, MOMENT)
            }
            None => (Vec::new(), Leadership::uncontested(), self.inputs.options.graceful_shutdown_timeout),
        };
        let mut controllers = Vec::new();
        for (role, declared) in cast.members {
            let endpoint = self.endpoint(role.name, self.rate());
            let post = Post::new(role, &declared, self.inputs.clone(), endpoint, leadership.clone());
            controllers
                .push(Child::new(role.name.into(), self.threads.spawn(role.name)?, allowance, || post.into_factory()));
        }
        Ok(vec![self.informers()?, controllers, elector])
    }

    fn informers(&mut self) -> io::Result<Vec<Child>> {
        let thread = self.threads.spawn("informers")?;
        let transport = Transport::new(self.endpoint("informers", self.rate()), Term::endless());
        let mut informers = Vec::new();
        for cache in self.inputs.caches.all() {
            for namespace in cache.namespaces() {
                let name = informer_name(&cache.kind.resource, namespace.as_deref());
                let monitor = self.inputs.monitor.clone();
                let feed = Feed { cache: cache.clone(), namespace, transport: transport.clone(), monitor };
                informers.push(Child::new(name, thread.clone(), MOMENT, || move || Informer::new(feed.clone())));
            }
        }
        Ok(informers)
    }

    fn elector(&mut self, lease: Id, election: Election) -> io::Result<(Child, Leadership)> {
        let (announcer, leadership) = Leadership::elected();
        let seat = Arc::new(Seat {
            program: self.inputs.owner.program.clone(),
            identity: Seat::new_identity(),
            lease,
            election,
            endpoint: self.endpoint("elector", None),
            announcer,
            monitor: self.inputs.monitor.clone(),
        });
        let thread = self.threads.spawn("elector")?;
        Ok((
            Child::new("elector".into(), thread, Elector::ALLOWANCE, || move || Elector::new(seat.clone())),
            leadership,
        ))
    }

    fn endpoint(&self, actor: &str, rate: Option<Rate>) -> Arc<Endpoint> {
        // The server takes the part before the slash as the field manager.
        let user_agent = format!("{}/{} ({actor})", self.inputs.owner.program, self.inputs.owner.version);
        Endpoint::new(self.keyring.clone(), &user_agent, rate, self.inputs.monitor.clone())
    }

    fn rate(&self) -> Option<Rate> {
        Rate::new(self.inputs.options.qps, self.inputs.options.burst)
    }
}

/// Starts listening at once. The future gives the name of the signal that came.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    Ok(async { tokio::signal::ctrl_c().await.map_or("an error", |()| "Ctrl-C") })
}
