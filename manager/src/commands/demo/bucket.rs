//! `--bucket`: an S3 server on loopback, for the backups of Shoots.

use std::fs::{self, DirBuilder, File};
use std::net::TcpListener;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use troupe_sandbox::{Process, pinned};

use super::cluster::observe;
use super::narrator::{quoted, saw_after};

const NAME: &str = "backups";
const ENDPOINT: &str = "S3_ENDPOINT";
const ACCESS_KEY: &str = "S3_ACCESS_KEY";
const SECRET_KEY: &str = "S3_SECRET_KEY";

/// Starts MinIO, which stops when the result is dropped. Its address and credentials are in `bucket/env`, for a shell.
pub(super) async fn start(dir: &Path) -> Result<Process> {
    let (started, folder, log) = (Instant::now(), dir.join("bucket"), dir.join("logs/minio.log"));
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder.join("data").join(NAME));
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    // Reuse the file: with `--dir`, a Seed from an earlier run still has that address and those credentials.
    let file = folder.join("env");
    if !file.exists() {
        fs::write(&file, new_variables()?).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let variables = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let value = |name: &str| {
        let found = variables.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        found.with_context(|| format!("{} has no {name}", file.display()))
    };
    let (endpoint, user, password) = (value(ENDPOINT)?, value(ACCESS_KEY)?, value(SECRET_KEY)?);
    let address = endpoint.trim_start_matches("http://");
    TcpListener::bind(address).with_context(|| format!("the bucket cannot listen on {address}"))?;

    let output = File::create(&log).with_context(|| format!("cannot create {}", log.display()))?;
    let errors = output.try_clone()?;
    let mut server = Process::spawn(pinned("minio", "2025.01.20").await?, |command| {
        command.args(["server", "--address", address]).arg(folder.join("data")).stdout(output).stderr(errors);
        command.env_clear().env("HOME", &folder).envs([("MINIO_ROOT_USER", user), ("MINIO_ROOT_PASSWORD", password)]);
        // It would otherwise look for updates on the internet, and serve a console on every address.
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off"), ("MINIO_CI_CD", "on")]);
    })?;
    observe("the bucket", async || {
        ensure!(server.try_wait()?.is_none(), "MinIO ended: {}", fs::read_to_string(&log).unwrap_or_default());
        Ok(TcpStream::connect(address).await.ok())
    })
    .await?;
    let fact = format!("the S3 bucket {NAME} is up at {endpoint}; its credentials are in {}", quoted(&file));
    saw_after(started.elapsed(), &fact);
    Ok(server)
}

fn new_variables() -> Result<String> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut random = [0; 16];
    getrandom::fill(&mut random).ok().context("the system gives no random numbers")?;
    let password = u128::from_le_bytes(random);
    Ok(format!("{ENDPOINT}=http://{address}\n{ACCESS_KEY}=demo\n{SECRET_KEY}={password:032x}\n"))
}
