use super::server::{Flags, Server};
use crate::error::Result;
use crate::host::folder::Folder;
use crate::host::process::Process;
use crate::host::programs::Program;
use crate::https::Https;

pub(crate) const USER: &str = "kube-controller-manager";
/// Among the keys.
pub(crate) const KUBECONFIG: &str = "controller-manager.kubeconfig";

pub(crate) async fn start(
    folder: &Folder,
    version: Option<String>,
    client: Https,
    overrides: &[String],
) -> Result<Process> {
    let keys = folder.keys();
    let flags = Flags::default()
        .set("kubeconfig", keys.join(KUBECONFIG))
        .set("controllers", "garbagecollector")
        .set("leader-elect", "false")
        .set("bind-address", "127.0.0.1")
        .set("tls-cert-file", keys.join("serving.crt"))
        .set("tls-private-key-file", keys.join("serving.key"))
        .set("root-ca-file", keys.join("ca.crt"))
        // The default is a system folder, which it would try to create.
        .set("flex-volume-plugin-dir", folder.logs().join("volume-plugins"));
    let server = Server {
        program: Program::ControllerManager,
        version,
        flags: flags.overridden_by(overrides),
        listen: |flags, port| flags.set("secure-port", port.to_string()),
        logs: folder.logs(),
        client,
        probes: &["/healthz"],
    };
    Ok(server.start_anywhere(None).await?.0)
}
