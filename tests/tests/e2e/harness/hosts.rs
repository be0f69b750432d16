//! The hosts of the suite's own cluster, and the faults that its router can put between them.

use std::path::PathBuf;

use tokio::process::Command;

use super::programs::output;

/// They have containerd, and start a kubelet once `kubeadm join` has configured one. Each can join once in a run.
pub const BARE_HOSTS: [&str; 2] = ["bare-1", "bare-2"];
/// Two more of those, which are there if Konnectivity's programs are.
pub const TUNNEL_HOSTS: [&str; 2] = ["bare-3", "bare-4"];

/// `control-plane`, the nodes by their names, and [`BARE_HOSTS`]. The tests run on the router, and no fault affects them.
pub struct Hosts(PathBuf);

impl Hosts {
    pub(super) fn find() -> Option<Self> {
        std::env::var_os("TROUPE_E2E_HOSTS").map(|folder| Self(folder.into()))
    }

    pub fn address(&self, host: &str) -> String {
        self.fact(host, "address")
    }

    fn fact(&self, host: &str, file: &str) -> String {
        let fact = std::fs::read_to_string(self.0.join(host).join(file));
        fact.unwrap_or_else(|error| panic!("the host {host}: {error}")).trim().to_owned()
    }

    /// Runs a command on a host, as its root.
    pub async fn run(&self, host: &str, command: &[&str]) -> anyhow::Result<String> {
        let mut nsenter = Command::new("nsenter");
        output(nsenter.args(["--target", &self.fact(host, "pid"), "--net", "--mount", "--uts", "--ipc"]).args(command))
            .await
    }

    /// Silently drops all that a host and its Pods exchange with any other host, on open connections too.
    pub fn cut_off(&self, host: &str) -> Fault {
        Fault::inject("cut", format!("{host:?}"))
    }

    /// Silently drops the calls from one host and its Pods to another and its Pods. Calls the other way still work.
    pub fn forbid(&self, from: &str, to: &str) -> Fault {
        Fault::inject("forbidden", format!("{from:?} . {to:?}"))
    }
}

/// An element of one of the router's nftables sets. The fault lasts until this is dropped.
#[must_use]
pub struct Fault {
    set: &'static str,
    element: String,
}

impl Fault {
    fn inject(set: &'static str, element: String) -> Self {
        let fault = Self { set, element };
        fault.nft("create");
        fault
    }

    fn nft(&self, verb: &str) {
        let rule = format!("{verb} element ip faults {} {{ {} }}", self.set, self.element);
        let status = std::process::Command::new("nft").arg(&rule).status();
        assert!(status.is_ok_and(|status| status.success()) || std::thread::panicking(), "nft {rule}");
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.nft("delete");
    }
}
