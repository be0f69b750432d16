//! Adapts a command line that was written for a container to a machine that is shared.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Container;

use super::environment::{Variables, expand};
use super::files::Root;
use super::image::Image;

/// A flag with such an ending names a file, which must not be one of this machine's.
const FILE_FLAGS: [&str; 4] = ["dir", "file", "config", "log-path"];

pub(super) struct Invocation {
    pub(super) program: String,
    pub(super) arguments: Vec<String>,
    pub(super) variables: Variables,
}

impl Invocation {
    /// What a container runtime would run.
    pub(super) fn new(image: &Image, container: &Container, variables: Variables) -> Result<Self> {
        let words = container.command.iter().chain(&container.args).flatten();
        let mut words = words.map(|word| expand(word, &variables));
        let program = image.executable(&words.next().context("the container has no command")?)?.into();
        Ok(Self { program, arguments: words.collect(), variables })
    }

    /// Makes the program listen on `address` alone, and find its files in `root`.
    pub(super) fn localize(mut self, address: Ipv4Addr, root: &Root) -> Result<Self> {
        match self.program.as_str() {
            // Every tag runs as an etcd that is too old for these.
            "etcdctl" => drop(["bump-revision", "mark-compacted"].map(|flag| self.take(flag))),
            "etcd" => self.confine_etcd(address)?,
            name if name.starts_with("kube-") => self.confine_kubernetes(address),
            // Go programs bypass the proxy for loopback on their own. Others need `NO_PROXY`.
            _ => drop(self.variables.insert("NO_PROXY".into(), "127.0.0.0/8".into())),
        }
        for argument in &mut self.arguments {
            *argument = root.rewrite(argument);
            if let Some((flag, path)) = argument.split_once('=')
                && FILE_FLAGS.iter().any(|ending| flag.ends_with(ending))
                && path.starts_with('/')
                && !path.starts_with(&*root.path().to_string_lossy())
            {
                *argument = format!("{flag}={}", root.locate(path)?.display());
            }
        }
        self.variables.values_mut().for_each(|value| *value = root.rewrite(value));
        Ok(self)
    }

    fn confine_etcd(&mut self, address: Ipv4Addr) -> Result<()> {
        // Such a file overrides every flag.
        ensure!(self.take("config-file").is_none(), "a local node does not support etcd's --config-file");
        self.default("listen-client-urls", "http://localhost:2379");
        self.default("advertise-client-urls", "http://localhost:2379");
        self.default("listen-peer-urls", "http://localhost:2380");
        for flag in ["listen-client-urls", "listen-peer-urls", "listen-metrics-urls"] {
            let Some(urls) = self.take(flag) else {
                continue;
            };
            let mut moved = Vec::new();
            for url in urls.split(',') {
                let parts = url.split_once("://").zip(url.rsplit_once(':'));
                let ((scheme, _), (_, port)) = parts.with_context(|| format!("--{flag} has no URL in {url:?}"))?;
                moved.push(format!("{scheme}://{address}:{port}"));
            }
            moved.sort();
            moved.dedup();
            self.set(flag, &moved.join(","));
        }
        Ok(())
    }

    fn confine_kubernetes(&mut self, address: Ipv4Addr) {
        self.take("bind-address");
        self.set("bind-address", &address.to_string());
        // The defaults of these would be this machine's address and folders.
        match self.program.as_str() {
            "kube-apiserver" => {
                self.default("advertise-address", &address.to_string());
                self.default("cert-dir", "/var/run/kubernetes");
            }
            "kube-controller-manager" => self.default("flex-volume-plugin-dir", "/volume-plugins"),
            _ => {}
        }
    }

    fn default(&mut self, flag: &str, value: &str) {
        let given = self.take(flag);
        self.set(flag, given.as_deref().unwrap_or(value));
    }

    fn set(&mut self, flag: &str, value: &str) {
        self.arguments.insert(0, format!("--{flag}={value}"));
    }

    /// Removes a flag in all its spellings, and returns the value that would have counted.
    fn take(&mut self, flag: &str) -> Option<String> {
        let mut value = None;
        if self.program == "etcd" {
            value = self.variables.remove(&format!("ETCD_{}", flag.to_uppercase().replace('-', "_")));
        }
        let mut arguments = std::mem::take(&mut self.arguments).into_iter();
        while let Some(argument) = arguments.next() {
            let named = argument.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
            match named.split_once('=') {
                Some((name, given)) if name == flag => value = Some(given.to_owned()),
                None if named == flag => value = arguments.next(),
                _ => self.arguments.push(argument),
            }
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn localized(image: &str, command: &str, variables: &[(&str, &str)]) -> Result<Vec<String>> {
        let container =
            Container { command: Some(command.split(' ').map(String::from).collect()), ..Container::default() };
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let root = Root { folder: "/r".into(), mounts: vec!["/pki".into()] };
        let invocation = Invocation::new(&Image::parse(image, "/none".as_ref())?, &container, variables.collect())?;
        let mut arguments = invocation.localize(Ipv4Addr::new(127, 9, 9, 9), &root)?.arguments;
        arguments.sort();
        Ok(arguments)
    }

    #[test]
    fn etcd_listens_on_the_pods_address_however_it_was_told_to_listen() {
        let arguments = localized(
            "etcd:3.6.5-0",
            "etcd --listen-client-urls https://[::]:2379,https://127.0.0.1:2379 --name=$(POD)",
            &[("POD", "etcd-0"), ("ETCD_LISTEN_METRICS_URLS", "http://0.0.0.0:2381")],
        );
        let expected = [
            "--advertise-client-urls=http://localhost:2379",
            "--listen-client-urls=https://127.9.9.9:2379",
            "--listen-metrics-urls=http://127.9.9.9:2381",
            "--listen-peer-urls=http://127.9.9.9:2380",
            "--name=etcd-0",
        ];
        assert_eq!(arguments.unwrap(), expected);
        assert!(localized("etcd:3.6.5-0", "etcd --config-file=/pki/etcd.yaml", &[]).is_err());
    }

    #[test]
    fn an_api_server_gets_the_pods_address_and_none_of_this_machines_files() {
        let arguments = localized(
            "kube-apiserver:v1.34.3",
            "kube-apiserver --bind-address=0.0.0.0 --client-ca-file=/pki/ca.crt \
             --audit-log-path=/var/log/audit --etcd-prefix=/registry",
            &[],
        );
        let expected = [
            "--advertise-address=127.9.9.9",
            "--audit-log-path=/r/var/log/audit",
            "--bind-address=127.9.9.9",
            "--cert-dir=/r/var/run/kubernetes",
            "--client-ca-file=/r/pki/ca.crt",
            "--etcd-prefix=/registry",
        ];
        assert_eq!(arguments.unwrap(), expected);
    }
}
