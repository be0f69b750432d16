//! kube-controller-manager and kube-scheduler, which start alike.

use std::path::PathBuf;

use super::server::{Flags, Server};
use crate::error::Result;
use crate::host::folder::Folder;
use crate::host::process::Process;
use crate::host::programs::Program;
use crate::https::Https;

/// Where the program expects its credentials.
pub(crate) fn kubeconfig(folder: &Folder, program: Program) -> PathBuf {
    folder.keys().join(format!("{}.kubeconfig", program.name().trim_start_matches("kube-")))
}

pub(crate) async fn start(
    program: Program,
    folder: &Folder,
    version: Option<String>,
    client: Https,
    overrides: &[String],
) -> Result<Process> {
    let keys = folder.keys();
    let mut flags = Flags::default()
        .set("kubeconfig", kubeconfig(folder, program))
        .set("leader-elect", "false")
        .set("bind-address", "127.0.0.1")
        .set("tls-cert-file", keys.join("serving.crt"))
        .set("tls-private-key-file", keys.join("serving.key"));
    if program == Program::ControllerManager {
        flags = flags
            .set("controllers", "garbagecollector")
            .set("root-ca-file", keys.join("ca.crt"))
            // The default is a system folder, which it would try to create.
            .set("flex-volume-plugin-dir", folder.logs().join("volume-plugins"));
    }
    let server = Server {
        program,
        version,
        flags: flags.overridden_by(overrides),
        listen: |flags, port| flags.set("secure-port", port.to_string()),
        logs: folder.logs(),
        client,
        // The scheduler of 1.29 has no `/readyz`.
        probes: &["/healthz"],
    };
    Ok(server.start_anywhere(None).await?.0)
}
