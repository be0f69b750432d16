//! Starting and stopping a manager's actors and listeners.

use std::{fs, net::TcpListener, time::Duration};

use troupe_config::{Election, settings};

use super::{
    ControllerSet, ManagerError, Traces, descriptors,
    layout::{Handles, Layout},
    listener::{bind, serve},
    metrics::MetricsServer,
    probes::Probes,
    status::Status,
};
use crate::{
    client::ClusterConfig,
    controller::Inputs,
    core::Id,
    telemetry::{Listener, RuntimeEvent},
    webhook,
};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// How long a thread whose actors have stopped may take to end.
const JOIN_LIMIT: Duration = Duration::from_secs(2);

/// A manager whose configuration has been found usable. Nothing runs yet.
pub(crate) struct Prepared {
    set: ControllerSet,
    cluster: ClusterConfig,
    lease: Option<(Id, Election)>,
    probes: Option<TcpListener>,
    metrics: Option<MetricsServer>,
    status: Option<TcpListener>,
    webhooks: Option<TcpListener>,
}

pub(crate) struct Running {
    layout: Layout,
    traces: Option<Traces>,
}

impl Prepared {
    /// Without `client`, it finds the cluster as kubectl does. It may run an exec plugin.
    pub(crate) fn new(set: ControllerSet, client: Option<kube::Config>) -> Result<Self, ManagerError> {
        let Inputs { options, config, caches, .. } = &*set.inputs;
        let watches = caches.all().iter().map(|cache| cache.spec.namespaces.len()).sum();
        descriptors::make_room(watches).map_err(ManagerError::usage)?;
        let given = client.map(|client| Ok(ClusterConfig::new("given by the program".into(), client)));
        let cluster = match given
            .unwrap_or_else(|| ClusterConfig::find(options.kubeconfig.as_deref(), options.context.as_deref()))
        {
            Err(error) if options.kubeconfig.is_some() => Err(config.invalid(&settings::KUBECONFIG, error))?,
            found => found?,
        };
        Ok(Self {
            cluster,
            lease: options.election.as_ref().map(|election| lease(election, &set.inputs)).transpose()?,
            probes: bind(&settings::HEALTH_PROBE_BIND_ADDRESS, config)?,
            metrics: MetricsServer::bind(&set.inputs)?,
            status: bind(&settings::STATUS_BIND_ADDRESS, config)?,
            webhooks: set.webhooks.as_ref().map(|_| bind(&webhook::BIND_ADDRESS, config)).transpose()?.flatten(),
            set,
        })
    }

    /// Call this within an actix system. Its thread becomes that of the supervisor and the listeners.
    pub(crate) async fn start(self, traces: Option<Traces>) -> Result<(Running, Handles), ManagerError> {
        let Self { set, cluster, lease, probes, metrics, status, webhooks } = self;
        let inputs = set.inputs.clone();
        let telemetry = &inputs.telemetry;
        telemetry.record(RuntimeEvent::Connecting { context: &cluster.context, server: &cluster.server() });
        // A Pod gets no call until it is ready, so readiness cannot wait for a list that needs its own conversion.
        let caches = inputs.caches.all().into_iter();
        let (converted, awaited) = caches.partition(|cache| set.webhooks.as_ref().is_some_and(|it| it.converts(cache)));
        if let Some(crd) = set.unserved_conversion() {
            tracing::warn!(crd, "webhooks are off, so another process must serve the conversion of this CRD");
        }
        let started = Layout::start(set, cluster, lease, webhooks).await;
        let (layout, handles) =
            started.map_err(|error| ManagerError::other(format!("cannot start a thread: {error}")))?;
        if let Some(server) = metrics {
            server.start(&layout, telemetry)?;
        }
        if let Some(socket) = status {
            let on_loopback = socket.local_addr().is_ok_and(|address| address.ip().to_canonical().is_loopback());
            let status = Status::new(&inputs, on_loopback);
            serve(Listener::Status, socket, telemetry, async move |request| status.respond(&request))?;
            actix::spawn(telemetry.clone().sample());
        }
        if let Some(socket) = probes {
            let (threads, supervisor) = (layout.threads.clone(), layout.supervisor.clone());
            let webhooks = handles.webhooks.clone();
            let probes = Probes { inputs: inputs.clone(), threads, caches: awaited, converted, webhooks, supervisor };
            serve(Listener::Probes, socket, telemetry, async move |request| probes.answer(&request.uri).await)?;
        }
        Ok((Running { layout, traces }, handles))
    }
}

impl Running {
    /// Returns the names of the threads that are blocked, and so could not be joined.
    pub(crate) async fn stop(self) -> Vec<String> {
        self.layout.supervisor.stop().await;
        if let Some(traces) = self.traces {
            traces.flush().await;
        }
        self.layout.threads.take().join(JOIN_LIMIT).await
    }
}

fn lease(election: &Election, inputs: &Inputs) -> Result<(Id, Election), ManagerError> {
    let of_pod = || fs::read_to_string(POD_NAMESPACE).ok().map(|name| name.trim().to_owned());
    let namespace = election.namespace.clone().or_else(of_pod).filter(|name| !name.is_empty()).ok_or_else(|| {
        let why = "it must be given outside a Pod, since a guess could elect two leaders; or use --leader-elect=false";
        inputs.config.invalid(&settings::LEADER_ELECT_RESOURCE_NAMESPACE, why)
    })?;
    Ok((Id::new(Some(&namespace), &election.name), election.clone()))
}
