use super::server::{Flags, Server};
use crate::auth::kubeconfig::Kubeconfig;
use crate::error::Result;
use crate::host::folder::Folder;
use crate::host::process::Process;
use crate::host::programs::Program;
use crate::https::Https;

pub(crate) const USER: &str = "kube-scheduler";

pub(crate) async fn start(
    folder: &Folder,
    version: Option<String>,
    client: Https,
    access: &Kubeconfig,
) -> Result<Process> {
    let keys = folder.keys();
    let kubeconfig = keys.join("scheduler.kubeconfig");
    access.write(&kubeconfig)?;
    let server = Server {
        program: Program::Scheduler,
        version,
        flags: Flags::default()
            .set("kubeconfig", kubeconfig)
            .set("leader-elect", "false")
            .set("bind-address", "127.0.0.1")
            .set("tls-cert-file", keys.join("serving.crt"))
            .set("tls-private-key-file", keys.join("serving.key")),
        listen: |flags, port| flags.set("secure-port", port.to_string()),
        logs: folder.logs(),
        client,
        // 1.29 has no `/readyz`.
        probes: &["/healthz"],
    };
    Ok(server.start_anywhere(None).await?.0)
}
