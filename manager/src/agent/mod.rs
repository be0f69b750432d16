//! `troupe shoot-agent`: runs one task on a Shoot's etcd, in a Pod in the control plane's namespace.
//!
//! The manager has no route to etcd, and backup data should not pass through the manager. So it writes [`Instructions`]
//! to a Secret and starts a Pod with its own image. The exit status is the result, and every task is safe to repeat.
//! The last line of a failure is shown to the Shoot's owner, so errors must never contain a signed URL.

mod etcd;
mod members;
mod transfer;
mod upkeep;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, Command, value_parser};
use serde::{Deserialize, Serialize};

use self::etcd::Etcd;
pub(crate) use self::transfer::{Download, PARTS, Upload};

pub(crate) const COMMAND: &str = "shoot-agent";
/// The prefix of the log line that reports a failure.
pub(crate) const FAILED: &str = "failed: ";

/// What the agent is to do. Not `Debug`, because it holds keys.
#[derive(Serialize, Deserialize)]
pub(crate) struct Instructions {
    /// Identifies the task. Tasks reuse one Secret, and a kubelet may still have the previous contents cached.
    pub name: String,
    /// The client URLs of the voting members.
    pub endpoints: Vec<String>,
    /// The folder with `etcd-ca.crt`, `etcd-client.crt` and `etcd-client.key`.
    pub credentials: PathBuf,
    pub task: Task,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Task {
    /// Makes `peer` a new learner. `voters` has the name and peer URL of each member that stays.
    Admit {
        peer: String,
        voters: Vec<(String, String)>,
    },
    Promote {
        peer: String,
    },
    /// Defragments every member. Also clears a full etcd's NOSPACE alarm, if the data then fits in `quota`.
    Defragment {
        quota: u64,
    },
    /// Deletes the keys with these prefixes.
    Delete {
        prefixes: Vec<String>,
    },
    Upload(Upload),
    /// Saves a snapshot as `file`, and removes what an earlier attempt restored to `data`.
    Download {
        from: Download,
        file: PathBuf,
        data: PathBuf,
    },
}

pub(crate) fn command() -> Command {
    Command::new(COMMAND)
        .hide(true)
        .about("Do one task on a Shoot's etcd. The shoot controller runs this in Pods on the Seed")
        .arg(Arg::new("instructions").required(true).value_parser(value_parser!(PathBuf)))
        .arg(Arg::new("name").required(true))
}

pub(crate) fn run(flags: &ArgMatches) -> ExitCode {
    let run = || {
        let (file, name) = flags.get_one::<PathBuf>("instructions").zip(flags.get_one("name")).context("no task")?;
        let instructions = read(file, name)?;
        choose_cryptography();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(carry_out(instructions))
    };
    run().inspect_err(|error| eprintln!("{FAILED}{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Installs the process-wide rustls provider, which the HTTP client needs.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is kube's default")]
pub(crate) fn choose_cryptography() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

fn read(file: &Path, name: &String) -> Result<Instructions> {
    let text = fs::read(file).context("cannot read the instructions")?;
    // The parser's own message could quote a key.
    let instructions = serde_json::from_slice::<Instructions>(&text).ok();
    let instructions = instructions
        .context("cannot parse the instructions: the agent's image must be of the same version as the manager")?;
    ensure!(instructions.name == *name, "the kubelet mounted the instructions of an earlier task");
    Ok(instructions)
}

async fn carry_out(Instructions { endpoints, credentials, task, .. }: Instructions) -> Result<()> {
    let etcd = || Etcd::connect(&endpoints, &credentials);
    match task {
        Task::Admit { peer, voters } => members::admit(&etcd()?, &peer, &voters).await,
        Task::Promote { peer } => members::promote(&etcd()?, &peer).await,
        Task::Defragment { quota } => upkeep::defragment(&etcd()?, quota).await,
        Task::Delete { prefixes } => upkeep::delete(&etcd()?, &prefixes).await,
        Task::Upload(upload) => upload.run(&etcd()?).await,
        Task::Download { from, file, data } => {
            if data.exists() {
                fs::remove_dir_all(data).context("cannot clear the new volume")?;
            }
            from.run(&mut fs::File::create(file).context("cannot save the snapshot")?).await
        }
    }
}
