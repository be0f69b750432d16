use std::path::Path;

use serde_json::json;
use tokio::sync::Mutex;

use super::server::{Flags, Server, url};
use crate::auth::pki::lasting_key;
use crate::error::Result;
use crate::host::folder::{Folder, write_private};
use crate::host::process::Process;
use crate::host::programs::Program;
use crate::https::Https;

/// A kube-apiserver, which can be stopped and started again at the same address.
#[derive(Debug)]
pub struct ApiServer {
    server: Server,
    port: u16,
    process: Mutex<Option<Process>>,
}

impl ApiServer {
    pub(crate) async fn launch(
        folder: &Folder,
        version: Option<String>,
        flags: Flags,
        client: Https,
        port: Option<u16>,
    ) -> Result<Self> {
        let server = Server {
            program: Program::ApiServer,
            version,
            flags,
            listen: |flags, port| flags.set("secure-port", port.to_string()),
            logs: folder.logs(),
            client,
            // The server reports ready before it has made its own namespaces.
            probes: &["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"],
        };
        let (process, port) = server.start_anywhere(port).await?;
        Ok(Self { server, port, process: Mutex::new(Some(process)) })
    }

    /// The server's URL, such as `https://127.0.0.1:16443`.
    pub fn url(&self) -> String {
        url(self.port)
    }

    /// The port on `127.0.0.1`.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The server's process id, unless it is stopped.
    pub async fn id(&self) -> Option<u32> {
        self.process.lock().await.as_ref().map(Process::id)
    }

    /// Kills the server, as a crash would.
    pub async fn stop(&self) {
        *self.process.lock().await = None;
    }

    /// Starts the server if it is stopped, and waits until it is ready.
    pub async fn start(&self) -> Result<()> {
        let mut process = self.process.lock().await;
        if process.is_none() {
            *process = Some(self.server.start(self.port).await?);
        }
        Ok(())
    }
}

/// The flags that all API servers of a sandbox share. Writes the key that signs tokens.
pub(crate) fn flags(folder: &Folder, etcd_url: &str) -> Result<Flags> {
    let keys = folder.keys();
    let token_key = lasting_key(&keys.join("tokens.key"))?;
    write_private(&keys.join("tokens.pub"), &token_key.public_key_pem())?;
    Ok(Flags::default()
        .set("bind-address", "127.0.0.1")
        .set("advertise-address", "127.0.0.1")
        // Endpoints may not hold a loopback address.
        .set("endpoint-reconciler-type", "none")
        .set("service-cluster-ip-range", "127.96.0.0/16")
        .set("tls-cert-file", keys.join("serving.crt"))
        .set("tls-private-key-file", keys.join("serving.key"))
        .set("client-ca-file", keys.join("ca.crt"))
        .set("authorization-mode", "RBAC")
        .set("etcd-servers", etcd_url)
        .set("etcd-cafile", keys.join("etcd-ca.crt"))
        .set("etcd-certfile", keys.join("etcd.crt"))
        .set("etcd-keyfile", keys.join("etcd.key"))
        .set("service-account-issuer", "https://localhost")
        .set("service-account-key-file", keys.join("tokens.pub"))
        .set("service-account-signing-key-file", keys.join("tokens.key"))
        // This plugin rejects every Pod until a controller has created the namespace's default ServiceAccount.
        .set("disable-admission-plugins", "ServiceAccount")
        .set("allow-privileged", "true"))
}

/// Adds the flags for an audit log in one file that is never rotated.
pub(crate) fn audited(flags: Flags, log: &Path) -> Result<Flags> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "omitManagedFields": true,
        "rules": [
            { "level": "None", "users": ["system:apiserver"], "verbs": ["get", "list", "watch"] },
            { "level": "None", "nonResourceURLs": ["/readyz*", "/healthz*", "/livez*"] },
            { "level": "Metadata", "users": ["system:apiserver"] },
            { "level": "Metadata", "resources": [
                { "group": "", "resources": ["secrets"] },
                { "group": "authentication.k8s.io" },
            ] },
            { "level": "Request" },
        ],
    });
    let policy_file = log.with_file_name("audit-policy.json");
    write_private(&policy_file, &policy.to_string())?;
    // Servers append to a file that exists, so several can share it.
    write_private(log, "")?;
    Ok(flags.set("audit-policy-file", policy_file).set("audit-log-path", log).set("audit-log-maxsize", "1000000"))
}
