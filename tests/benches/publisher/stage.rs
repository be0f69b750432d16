//! The cluster that every contender runs on, and one run.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Namespace},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
    core::{ObjectMeta, PartialObjectMeta},
};
use tokio::time::timeout;
use troupe_sandbox::{Process, Sandbox, Signal};
use troupe_tests::bench::{Usage, quantile};

use super::{collector::Collector, contender::Contender};

const NAME: &str = "kube-root-ca.crt";
const AT_ONCE: usize = 16;

type Events = BoxStream<'static, kube::Result<WatchEvent<PartialObjectMeta<ConfigMap>>>>;

/// A contender, with its program unless the sandbox has that.
type Entrant = (Contender, Option<PathBuf>);

/// A contender at work.
struct Lane {
    contender: Contender,
    /// That of its ConfigMaps, and of its Lease.
    name: String,
    process: Process,
    events: Events,
    cpu_to_create: f64,
    repairs: Vec<Duration>,
}

pub(crate) struct Measured {
    pub(crate) cpu_to_create: f64,
    pub(crate) cpu: f64,
    pub(crate) peak_mib: f64,
    /// From sending each delete to seeing the replacement.
    repairs: Vec<Duration>,
}

impl Measured {
    pub(crate) fn repair_ms(&self, share: f64) -> f64 {
        quantile(self.repairs.iter().map(|time| time.as_secs_f64() * 1000.0), share)
    }
}

pub(crate) struct Stage {
    sandbox: Sandbox,
    client: Client,
    collector: Collector,
    namespaces: Vec<String>,
    /// What kube-controller-manager publishes, for the others to publish too.
    template: ConfigMap,
}

impl Stage {
    pub(crate) async fn set_up(namespaces: usize) -> anyhow::Result<Self> {
        let sandbox = Sandbox::start().await?;
        let mut config = kube::Config::try_from(kube::config::Kubeconfig::read_from(sandbox.kubeconfig())?)?;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        let mut stage = Self {
            sandbox,
            client: client.clone(),
            collector: Collector::start().await?,
            namespaces: Vec::new(),
            template: ConfigMap::default(),
        };

        let mut events = stage.watch(NAME).await?;
        let go = stage.start(Contender::Go, None, NAME).await?;
        let ConfigMap { metadata, data, .. } = stage.maps(&next_added(&mut events).await?).get(NAME).await?;
        let metadata = ObjectMeta { name: metadata.name, annotations: metadata.annotations, ..ObjectMeta::default() };
        stage.template = ConfigMap { metadata, data, ..ConfigMap::default() };
        drop(go);

        let api = Api::<Namespace>::all(client);
        let create = async |number| {
            let metadata = ObjectMeta { name: Some(format!("tenant-{number}")), ..ObjectMeta::default() };
            api.create(&Default::default(), &Namespace { metadata, ..Namespace::default() }).await.map(drop)
        };
        stream::iter(0..namespaces).map(Ok).try_for_each_concurrent(AT_ONCE, create).await?;
        stage.namespaces = api.list(&Default::default()).await?.iter().map(ResourceExt::name_any).collect();
        Ok(stage)
    }

    /// Runs these contenders at once, each with a ConfigMap of its own. Their repairs take turns.
    pub(crate) async fn measure(&self, heat: &[Entrant], repairs: usize) -> anyhow::Result<Vec<Measured>> {
        fs::write(self.log(), "")?;
        let mut lanes = Vec::new();
        for (place, (contender, program)) in heat.iter().enumerate() {
            let name = if place == 0 { NAME.into() } else { format!("kube-root-c{place}.crt") };
            self.clear(&name).await?;
            lanes.push((*contender, program.as_deref(), name));
        }
        let mut lanes =
            try_join_all(lanes.into_iter().map(|(who, program, name)| self.fill(who, program, name))).await?;

        for namespace in self.namespaces.iter().cycle().take(repairs) {
            // Or one would always share the machine with what is left of the same other's repair.
            let mut order: Vec<_> = lanes.iter_mut().collect();
            fastrand::shuffle(&mut order);
            for lane in order {
                let began = Instant::now();
                self.maps(namespace).delete(&lane.name, &Default::default()).await?;
                ensure!(next_added(&mut lane.events).await? == *namespace, "another namespace was repaired");
                lane.repairs.push(began.elapsed());
            }
        }
        try_join_all(lanes.into_iter().map(|lane| self.judge(lane))).await
    }

    /// Starts a contender, and waits until every namespace has its ConfigMap.
    async fn fill(&self, contender: Contender, program: Option<&Path>, name: String) -> anyhow::Result<Lane> {
        let mut events = self.watch(&name).await?;
        let process = self.start(contender, program, &name).await?;
        let mut published = HashSet::new();
        while published.len() < self.namespaces.len() {
            published.insert(next_added(&mut events).await?);
        }
        let cpu_to_create = Usage::of(process.id()).cpu_seconds()?;
        Ok(Lane { contender, name, process, events, cpu_to_create, repairs: Vec::new() })
    }

    async fn judge(&self, lane: Lane) -> anyhow::Result<Measured> {
        let Lane { contender, name, mut process, cpu_to_create, repairs, .. } = lane;
        let (usage, writes) = (Usage::of(process.id()), self.namespaces.len() + repairs.len());
        let measured = Measured { cpu_to_create, cpu: usage.cpu_seconds()?, peak_mib: usage.peak_mib()?, repairs };

        let maps = self.published(&name).await?;
        let right = maps
            .iter()
            .filter(|map| map.data == self.template.data && map.annotations() == self.template.annotations());
        ensure!(right.count() == self.namespaces.len(), "{} did not do the job", contender.title());
        if contender == Contender::Traced {
            process.signal(Signal::Terminate)?;
            process.wait().await?;
            let traced = self.collector.take_reconciles();
            ensure!(traced >= writes, "only {traced} reconciles were traced, for {writes} writes");
        }
        Ok(measured)
    }

    async fn start(&self, contender: Contender, program: Option<&Path>, name: &str) -> anyhow::Result<Process> {
        let Some(program) = program else {
            let flags = ["--controllers=root-ca-certificate-publisher-controller", "--kube-api-qps=-1"];
            return Ok(self.sandbox.add_controller_manager(flags).await?);
        };
        let mut template = self.template.clone();
        template.metadata.name = Some(name.into());
        let (template, log) = (serde_json::to_string(&template)?, File::options().append(true).open(self.log())?);
        Ok(Process::spawn(program, |command| {
            command.env_clear().env("KUBECONFIG", self.sandbox.kubeconfig()).env("CONFIG_MAP", template).stderr(log);
            command.args(["run", "--leader-elect-resource-namespace=default", "--leader-elect-resource-name", name]);
            command
                .args(["health-probe", "metrics", "status"].map(|what| format!("--{what}-bind-address=127.0.0.1:0")));
            if contender == Contender::Traced {
                command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.collector.url);
            }
        })?)
    }

    fn log(&self) -> PathBuf {
        self.sandbox.dir().join("contender.log")
    }

    /// The end of what the last Rust contenders logged.
    pub(crate) fn last_words(&self) -> String {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        log[log.ceil_char_boundary(log.len().saturating_sub(2000))..].to_owned()
    }

    async fn clear(&self, name: &str) -> anyhow::Result<()> {
        Api::<Lease>::namespaced(self.client.clone(), "default")
            .delete_collection(&Default::default(), &Default::default())
            .await?;
        let delete = async |map: ConfigMap| {
            self.maps(&map.namespace().unwrap_or_default()).delete(name, &Default::default()).await.map(drop)
        };
        Ok(stream::iter(self.published(name).await?).map(Ok).try_for_each_concurrent(AT_ONCE, delete).await?)
    }

    async fn published(&self, name: &str) -> kube::Result<Vec<ConfigMap>> {
        Ok(Api::all(self.client.clone())
            .list(&ListParams::default().fields(&format!("metadata.name={name}")))
            .await?
            .items)
    }

    async fn watch(&self, name: &str) -> anyhow::Result<Events> {
        let maps = Api::<PartialObjectMeta<ConfigMap>>::all(self.client.clone());
        let version =
            maps.list(&ListParams::default().limit(1)).await?.metadata.resource_version.context("no version")?;
        Ok(maps.watch(&WatchParams::default().fields(&format!("metadata.name={name}")), &version).await?.boxed())
    }

    fn maps(&self, namespace: &str) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), namespace)
    }
}

/// The namespace of the next ConfigMap that is created.
async fn next_added(events: &mut Events) -> anyhow::Result<String> {
    loop {
        match timeout(Duration::from_secs(60), events.try_next()).await.context("the contender does nothing")?? {
            Some(WatchEvent::Added(map)) => return map.namespace().context("no namespace"),
            Some(WatchEvent::Error(status)) => bail!("the watch failed: {status}"),
            Some(_) => {}
            None => bail!("the watch ended"),
        }
    }
}
