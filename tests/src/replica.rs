//! How to start a manager.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use troupe_sandbox::Kubeconfig;
use troupe_sandbox::proxy::Proxy;

use crate::binary::binary;
use crate::cluster::Cluster;
use crate::manager::Manager;

/// The Lease that replicas compete for, in their cluster handle's namespace, and their timings.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    /// The Lease's name.
    pub name: &'static str,
    /// `--leader-elect-lease-duration`.
    pub duration: Duration,
    /// `--leader-elect-renew-deadline`.
    pub renew_deadline: Duration,
    /// `--leader-elect-retry-period`.
    pub retry_period: Duration,
}

impl Lease {
    /// For tests that wait for it to expire. A busy machine can cost a leader its term.
    pub const SHORT: Self = Self {
        name: "troupe",
        duration: Duration::from_secs(3),
        renew_deadline: Duration::from_secs(2),
        retry_period: Duration::from_millis(250),
    };

    /// Outlasts every wait, so a test that sees a new leader has seen a release.
    pub const LONG: Self =
        Self { duration: Duration::from_secs(600), renew_deadline: Duration::from_secs(400), ..Self::SHORT };

    /// The flags for it, which kube-controller-manager takes too.
    pub fn flags(&self, namespace: &str) -> [String; 6] {
        [
            "--leader-elect=true".to_owned(),
            format!("--leader-elect-resource-name={}", self.name),
            format!("--leader-elect-resource-namespace={namespace}"),
            format!("--leader-elect-lease-duration={}ms", self.duration.as_millis()),
            format!("--leader-elect-renew-deadline={}ms", self.renew_deadline.as_millis()),
            format!("--leader-elect-retry-period={}ms", self.retry_period.as_millis()),
        ]
    }
}

/// The recipe for a [`Manager`]: by default `troupe run` as a new admin, with election off, JSON
/// logs, probes on a free loopback port and an empty environment. It can be started many times.
#[derive(Clone)]
#[must_use]
pub struct Replica {
    cluster: Cluster,
    program: Option<PathBuf>,
    prelude: Option<String>,
    flags: Vec<String>,
    environment: Vec<(String, OsString)>,
    user: Option<Kubeconfig>,
    server: Option<String>,
}

impl Cluster {
    /// The recipe for a manager on this cluster.
    pub fn manager(&self) -> Replica {
        let flags = [
            "--leader-elect=false",
            "--log-format=json",
            "--health-probe-bind-address=127.0.0.1:0",
            "--metrics-bind-address=127.0.0.1:0",
            "--status-bind-address=127.0.0.1:0",
        ];
        let flags = flags.map(String::from).to_vec();
        Replica {
            cluster: self.clone(),
            program: None,
            prelude: None,
            flags,
            environment: Vec::new(),
            user: None,
            server: None,
        }
    }
}

impl Replica {
    /// Adds a flag of the form `--name=value`, replacing any of that name.
    pub fn flag(self, flag: impl Into<String>) -> Self {
        let flag = flag.into();
        let mut replica = self.without(flag_name(&flag));
        replica.flags.push(flag);
        replica
    }

    /// Adds several [flags](Self::flag).
    pub fn flags(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Removes a flag, such as `--log-format`.
    pub fn without(mut self, name: &str) -> Self {
        self.flags.retain(|flag| flag_name(flag) != name);
        self
    }

    /// Sets `--controllers`.
    pub fn controllers(self, list: &str) -> Self {
        self.flag(format!("--controllers={list}"))
    }

    /// Sets `--namespaces` to the cluster handle's.
    pub fn in_own_namespace(self) -> Self {
        let flag = format!("--namespaces={}", self.cluster.namespace());
        self.flag(flag)
    }

    /// Turns election on.
    pub fn elected(self, lease: Lease) -> Self {
        let flags = lease.flags(self.cluster.namespace());
        self.flags(flags)
    }

    /// Sets a variable. With `KUBECONFIG`, no `--kubeconfig` is passed.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    /// Runs as this user instead of a new admin.
    pub fn user(mut self, user: &Kubeconfig) -> Self {
        self.user = Some(user.clone());
        self
    }

    /// Sends every request through a proxy.
    pub fn through(mut self, proxy: &Proxy) -> Self {
        self.server = Some(proxy.url());
        self
    }

    /// Runs another program that has the `run` command, such as one from [`binary`].
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = Some(path.into());
        self
    }

    /// Has a shell run this first, and then become the manager: `ulimit -n 64`.
    pub fn after_shell(mut self, commands: impl Into<String>) -> Self {
        self.prelude = Some(commands.into());
        self
    }

    /// Starts a process, and waits for nothing.
    pub fn start(&self) -> Manager {
        let mut user = self.user.clone().unwrap_or_else(|| self.cluster.new_admin());
        user.server = self.server.clone().unwrap_or(user.server);
        let home = self.cluster.scratch("manager");
        std::fs::create_dir(&home).expect("a folder for the manager");

        let mut flags = self.flags.clone();
        let has_own = flags.iter().any(|flag| flag_name(flag) == "--kubeconfig")
            || self.environment.iter().any(|(name, _)| name == "KUBECONFIG");
        if !has_own {
            let path = home.join("kubeconfig");
            user.write(&path).expect("a kubeconfig");
            flags.push(format!("--kubeconfig={}", path.display()));
        }
        let program = self.program.clone().unwrap_or_else(|| binary("troupe"));
        let first = if self.prelude.is_some() { Path::new("/bin/sh") } else { &program };
        let mut manager = Manager::spawn(first, user.user, &home.join("log"), |command| {
            if let Some(prelude) = &self.prelude {
                command.args(["-c", &format!(r#"{prelude} && exec "$@""#), "sh"]).arg(&program);
            }
            command.env_clear().env("HOME", &home).env("PATH", "/usr/bin:/bin");
            command.envs(self.environment.iter().cloned()).arg("run").args(flags);
        });
        manager.plane = Some(self.cluster.plane.clone());
        manager
    }

    /// Starts a process, and waits until it is ready.
    pub async fn ready(&self) -> Manager {
        let manager = self.start();
        manager.wait_until_ready().await;
        manager
    }
}

fn flag_name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}
