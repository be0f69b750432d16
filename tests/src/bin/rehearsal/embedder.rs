//! A program with a `main` and a runtime of its own, which embeds a manager and reports what that did to the process.

use std::{
    collections::BTreeMap,
    fs,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use anyhow::Context as _;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use troupe_actors::{Context, Controller, Error, Key, Manager, Next, Setup};

static RUNS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
static HAS_RUN: Notify = Notify::const_new();
static TERM_ENDED: AtomicBool = AtomicBool::new(false);
static OWN_HOOK_RAN: AtomicBool = AtomicBool::new(false);

struct Counter;

impl Controller for Counter {
    type Object = ConfigMap;
    const NAME: &str = "counter";

    fn setup(s: &mut Setup<Self>) -> Self {
        s.on_term_end(|_| TERM_ENDED.store(true, SeqCst));
        Self
    }

    async fn reconcile(&self, map: Arc<ConfigMap>, _: &Context) -> Result<Next, Error> {
        *RUNS.lock().entry(map.name_any()).or_default() += 1;
        HAS_RUN.notify_one();
        Ok(Next::Done)
    }
}

/// Twice starts a manager with these flags, wakes the ConfigMap `guest` from another task, and stops it.
#[tokio::main]
pub async fn run(flags: Vec<String>) -> anyhow::Result<ExitCode> {
    std::panic::set_hook(Box::new(|_| OWN_HOOK_RAN.store(true, SeqCst)));
    let before = process()?;
    let mut rounds = Vec::new();
    for _ in 0..2 {
        // Spawned, so that it compiles only if the manager and its handles may cross threads.
        rounds.push(tokio::spawn(round(flags.clone())).await??);
    }
    _ = std::panic::catch_unwind(|| panic!("whose hook is this?"));
    let own = json!({ "hook": OWN_HOOK_RAN.load(SeqCst), "logger": !tracing::dispatcher::has_been_set() });
    println!("{}", json!({ "before": before, "rounds": rounds, "own": own }));
    Ok(ExitCode::SUCCESS)
}

async fn round(flags: Vec<String>) -> anyhow::Result<Value> {
    RUNS.lock().clear();
    let manager = Manager::builder("embedder", "1.0.0").controller::<Counter>().flags(flags).start().await?;
    manager.ready().await;
    let reader = Arc::new(manager.reader::<Counter, ConfigMap>().context("no reader")?);
    let waker = Arc::new(manager.waker::<Counter>().context("no waker")?);
    let guest = reader.list().into_iter().flatten().find(|map| map.name_any() == "guest").context("no guest")?;
    runs(1).await;
    tokio::spawn(async move { waker.wake(Key::of(&*guest)) }).await?;
    runs(2).await;
    let (running, led) = (process()?, manager.is_leader());
    manager.stop().await?;
    let (after, term_ended) = (process()?, TERM_ENDED.swap(false, SeqCst));
    Ok(
        json!({ "running": running, "after": after, "led": led, "termEnded": term_ended, "cached": reader.list().len() }),
    )
}

async fn runs(count: usize) {
    while RUNS.lock().get("guest") < Some(&count) {
        HAS_RUN.notified().await;
    }
}

fn process() -> anyhow::Result<Value> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim).context("no such field");
    let sockets = fs::read_dir("/proc/self/fd")?.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    let sockets = sockets.filter(|target| target.to_string_lossy().starts_with("socket:")).count();
    Ok(json!({ "threads": field("Threads:")?.parse::<u32>()?, "caught": field("SigCgt:")?, "sockets": sockets }))
}
