use std::path::{Path, PathBuf};
use std::{fs, io};

use rcgen::ExtendedKeyUsagePurpose;
use serde_json::json;
use tokio::sync::Mutex;

use super::server::{Flags, Server, url};
use crate::auth::pki::Authority;
use crate::error::{Result, cannot};
use crate::host::folder::Folder;
use crate::host::process::{Process, Signal};
use crate::host::programs::Program;
use crate::https::Https;

/// A lone member must still listen for peers, but nobody needs to know on which port.
const PEER_URL: &str = "https://127.0.0.1:0";

/// Everything that a sandbox stored at one moment. See [`Sandbox::snapshot`](crate::Sandbox::snapshot).
pub struct Snapshot(Folder);

pub(crate) struct Etcd {
    server: Server,
    port: u16,
    data: PathBuf,
    process: Mutex<Process>,
}

impl Etcd {
    pub(crate) async fn start(folder: &Folder) -> Result<Self> {
        // etcd has its own CA, so that a Kubernetes user's certificate cannot bypass RBAC by connecting to it.
        let keys = folder.keys();
        let authority = Authority::open(&keys, "etcd-ca")?;
        // etcd's HTTP gateway calls etcd with the serving certificate.
        let identity = authority.server(&[ExtendedKeyUsagePurpose::ClientAuth])?;
        identity.write(&keys, "etcd")?;

        let mut flags = Flags::default()
            .set("name", "sandbox")
            .set("data-dir", folder.etcd())
            .set("listen-peer-urls", PEER_URL)
            .set("initial-advertise-peer-urls", PEER_URL)
            .set("initial-cluster", format!("sandbox={PEER_URL}"))
            // A restarted member waits out one election before it serves. Each heartbeat costs CPU, so there are only
            // the five to an election that etcd demands.
            .set("heartbeat-interval", "40")
            .set("election-timeout", "200")
            .set("logger", "zap");
        for prefix in ["", "peer-"] {
            flags = flags
                .set(&format!("{prefix}cert-file"), keys.join("etcd.crt"))
                .set(&format!("{prefix}key-file"), keys.join("etcd.key"))
                .set(&format!("{prefix}trusted-ca-file"), keys.join("etcd-ca.crt"))
                .set(&format!("{prefix}client-cert-auth"), "true");
        }
        if folder.is_temporary() {
            flags = flags.set("unsafe-no-fsync", "true");
        }
        let server = Server {
            program: Program::Etcd,
            version: None,
            flags,
            listen: |flags, port| flags.set("listen-client-urls", url(port)).set("advertise-client-urls", url(port)),
            logs: folder.logs(),
            client: Https::new(&authority.certificate, &identity)?,
            probes: &["/health"],
        };
        let (process, port) = server.start_anywhere(None).await?;
        Ok(Self { server, port, data: folder.etcd(), process: Mutex::new(process) })
    }

    pub(crate) fn url(&self) -> String {
        url(self.port)
    }

    pub(crate) async fn compact(&self) -> Result<()> {
        let call = async |method, body| self.server.client.post(&format!("{}/v3/kv/{method}", self.url()), body).await;
        // etcd refuses to compact one revision twice, so make a new one. The key is "sandbox".
        let written = call("put", json!({ "key": "c2FuZGJveA==" })).await?;
        call("compaction", json!({ "revision": written["header"]["revision"], "physical": true })).await?;
        Ok(())
    }

    /// Copies the data while etcd is stopped by SIGSTOP. The copy is what a crash would leave, which etcd recovers
    /// from.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = Folder::temporary()?;
        let mut process = self.process.lock().await;
        let copied = process.signal(Signal::Stop).and_then(|()| copy_tree(&self.data, &snapshot.etcd()));
        process.signal(Signal::Continue).and(copied).map_err(cannot("take a snapshot of", &self.data))?;
        Ok(Snapshot(snapshot))
    }

    pub(crate) async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        let mut process = self.process.lock().await;
        let replace = async {
            process.signal(Signal::Kill)?;
            process.wait().await?;
            fs::remove_dir_all(self.data.join("member"))?;
            copy_tree(&snapshot.0.etcd(), &self.data)
        };
        replace.await.map_err(cannot("restore", &self.data))?;
        *process = self.server.start(self.port).await?;
        Ok(())
    }
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            fs::create_dir(&target)?;
            fs::set_permissions(&target, entry.metadata()?.permissions())?;
            copy_tree(&source, &target)?;
        } else if source.extension().is_none_or(|extension| extension != "tmp") {
            fs::copy(source, target)?;
        }
    }
    Ok(())
}
