//! Times a Shoot's backup and restore, against `etcdctl snapshot` and a plain copy to and from the same bucket.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tempfile::TempDir;
use troupe_tests::bench::{Progress, Setup, Spread, Table, Usage};
use troupe_tests::kinds::{CONFIG_MAP, POD, SECRET, SEED, SHOOT};
use troupe_tests::{Bucket, Cluster, Node, Sandbox, eventually_within, pinned};

const NAME: &str = "large";
const MIB: usize = 1 << 20;
const LIMIT: Duration = Duration::from_secs(600);

pub(crate) async fn run(setup: &Setup) -> Result<()> {
    if let Some(reason) = Node::unsupported() {
        eprintln!("skipped: {reason}");
        return Ok(());
    }
    let (troupe, mebibytes) = (setup.binary("troupe"), setup.size(1024, 4));
    let (garden, bucket) = tokio::join!(Cluster::start_with(Sandbox::builder().node()), Bucket::start());
    garden.node().load_image(&troupe)?;
    let replica = garden.manager().program(troupe).controllers("seed,shoot");
    let manager = replica.flag("--shoot-agent-image=troupe:benchmark").start();
    let (provider, backup) = (json!({ "type": "local", "region": "local" }), bucket.for_seed(&garden).await);
    garden.create(SEED.object("local", json!({ "spec": { "provider": provider, "backup": backup } }))).await;
    // Only the backups that are timed are taken.
    let backup = json!({ "enabled": false, "keep": 1 });
    let spec = json!({ "provider": { "type": "local" }, "region": "local", "backup": backup });
    garden.create(SHOOT.object(NAME, json!({ "spec": spec }))).await;
    let status = status_once(&garden, |status| status["lastOperation"]["state"] == "Succeeded").await;
    let home = garden.in_namespace(status["technicalID"].as_str().context("no namespace")?);

    let progress = Progress::new("backup", setup.runs() + 1);
    progress.step("filling etcd");
    let etcdctl = Etcdctl::new(&home).await?;
    etcdctl.fill(mebibytes)?;
    let (usage, mut runs) = (Usage::of(manager.id()), Vec::new());
    usage.reset_peak()?;
    for run in 1..=setup.runs() {
        progress.step(format!("run {run}"));
        let [bare_backup, bare_restore] = etcdctl.back_up_and_restore(&bucket).await?;
        let backup = back_up(&garden).await;
        let [filled, serving] = restore(&garden, &home).await;
        ensure!(etcdctl.count()? == mebibytes, "the restored etcd lacks keys");
        runs.push([(backup, bare_backup), (filled, bare_restore), (serving, bare_restore)]);
    }
    drop(progress);

    let mut table = Table::new(["From the request until", "Troupe, s", "Bare, s", "Ratio"]);
    let titles = ["the status names the backup", "a new volume is filled", "the Shoot serves from that volume"];
    for (row, title) in titles.iter().enumerate() {
        let times = || runs.iter().map(|run| (run[row].0.as_secs_f64(), run[row].1.as_secs_f64()));
        let ratio = Spread::of(times().map(|(ours, bare)| ours / bare));
        table.row(title, [Spread::of(times().map(|it| it.0)), Spread::of(times().map(|it| it.1)), ratio]);
    }
    println!("{mebibytes} MiB in etcd. Median (range) of {} runs\n\n{table}", setup.runs());
    println!("The manager's peak RSS: {:.1} MiB\n", usage.peak_mib()?);
    Ok(())
}

async fn back_up(garden: &Cluster) -> Duration {
    let before = status_once(garden, |_| true).await;
    let started = request(garden, "backup").await;
    status_once(garden, |status| status["backup"]["last"] != before["backup"]["last"]).await;
    started.elapsed()
}

/// The times until the new volume is filled, and until the restore has ended.
async fn restore(garden: &Cluster, home: &Cluster) -> [Duration; 2] {
    let before = status_once(garden, |_| true).await;
    let started = request(garden, "restore=latest").await;
    home.wait_for(POD, "agent-step", |pod| pod["status"]["phase"] == "Succeeded").await;
    let filled = started.elapsed();
    let has_ended = |restore: &Value| restore["id"] != before["restore"]["id"] && restore["state"] == "Succeeded";
    status_once(garden, |status| has_ended(&status["restore"])).await;
    [filled, started.elapsed()]
}

async fn request(garden: &Cluster, operation: &str) -> Instant {
    let started = Instant::now();
    garden.patch(SHOOT, NAME, json!({ "metadata": { "annotations": { "troupe.dev/operation": operation } } })).await;
    started
}

async fn status_once(garden: &Cluster, test: impl Fn(&Value) -> bool) -> Value {
    eventually_within(LIMIT, "the Shoot's status", async || {
        let status = garden.try_get(SHOOT, NAME).await?.context("no Shoot")?["status"].take();
        ensure!(test(&status), "{status:#}");
        Ok(status)
    })
    .await
}

/// etcd's own tool, with the API server's credentials.
struct Etcdctl {
    program: PathBuf,
    endpoint: String,
    folder: TempDir,
}

impl Etcdctl {
    async fn new(home: &Cluster) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut secret = home.get(SECRET, "kube-apiserver").await.context("no Secret")?;
        for file in ["etcd-ca.crt", "etcd-client.crt", "etcd-client.key"] {
            fs::write(folder.path().join(file), serde_json::from_value::<ByteString>(secret["data"][file].take())?.0)?;
        }
        let record = home.get(CONFIG_MAP, "record").await.context("no record")?;
        let endpoint = record["data"]["etcd-url"].as_str().context("no address")?.into();
        Ok(Self { program: pinned("etcdctl", "3.4.16").await?, endpoint, folder })
    }

    /// The keys are none of the API server's, whose caches would otherwise take the machine's time and memory.
    fn fill(&self, mebibytes: usize) -> Result<()> {
        let value = self.folder.path().join("value");
        // One value serves for all, since nothing on the way compresses.
        fs::write(&value, String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(MIB)))?;
        for key in 0..mebibytes {
            output(self.command(&["put", &format!("/filling/{key}")]).stdin(File::open(&value)?))?;
        }
        Ok(())
    }

    fn count(&self) -> Result<usize> {
        Ok(output(&mut self.command(&["get", "/filling/", "--prefix", "--keys-only"]))?.split_whitespace().count())
    }

    /// With no encryption, and no Pod to start.
    async fn back_up_and_restore(&self, bucket: &Bucket) -> Result<[Duration; 2]> {
        let (put, get) = tokio::join!(bucket.signed_url(Method::PUT, "bare"), bucket.signed_url(Method::GET, "bare"));
        let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let scratch = tempfile::tempdir()?;
        let [saved, fetched, data] = ["saved", "fetched", "data"].map(|name| scratch.path().join(name));

        let started = Instant::now();
        output(self.command(&["snapshot", "save"]).arg(&saved))?;
        client.put(put).send(File::open(saved)?)?;
        let backup = started.elapsed();

        let started = Instant::now();
        std::io::copy(&mut client.get(get).call()?.into_body().into_reader(), &mut File::create(&fetched)?)?;
        output(self.command(&["snapshot", "restore"]).arg(fetched).arg("--data-dir").arg(data))?;
        Ok([backup, started.elapsed()])
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.folder).env_clear().args(["--endpoints", &self.endpoint, "--command-timeout=10m"]);
        command.args(["--cacert=etcd-ca.crt", "--cert=etcd-client.crt", "--key=etcd-client.key"]).args(arguments);
        command
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
