//! The `manifests` command: all that it takes to run the program in a cluster.

mod checks;
mod embedded;

use std::iter;

use clap::{Arg, ArgMatches, Command, builder::NonEmptyStringValueParser, value_parser};
use serde_json::{Value, json};
use troupe_config::{Address, Schema, settings};

use super::roles::{self, Account};
use crate::{
    core::is_dns_label,
    manager::{Catalog, ControllerSet, ManagerError},
    webhook,
};

/// Distroless images call this user `nonroot`.
const USER: u32 = 65532;
/// Seconds that shutdown may take after the reconciles have ended, mostly for the last webhook calls.
const REST_OF_A_STOP: u64 = 20;

pub(super) fn command(program: &str) -> Command {
    let namespace = |name: &str| is_dns_label(name).then(|| name.to_owned()).ok_or("it is not a namespace name");
    Command::new("manifests").about("Print all that `kubectl apply` needs to run the program in a cluster").args([
        Arg::new("image")
            .long("image")
            .value_name("IMAGE")
            .required(true)
            .value_parser(NonEmptyStringValueParser::new())
            .help("The image whose entry point is this program"),
        Arg::new("namespace")
            .long("namespace")
            .short('n')
            .value_name("NAME")
            .value_parser(namespace)
            .help(format!("An existing namespace to run in. Without it: {program}-system, which is printed too")),
        Arg::new("replicas")
            .long("replicas")
            .value_name("N")
            .value_parser(value_parser!(u16).range(1..))
            .help("How many Pods run. Without it: 2, or 1 if election is off"),
        // Behind `--`, a controller's own flag cannot clash with those above.
        Arg::new("flags").value_name("FLAGS").num_args(0..).last(true).help("Flags of `run`, for the Pods"),
    ])
}

/// How the program is to be deployed.
pub(super) struct Installation {
    pub(super) set: ControllerSet,
    account: Account,
    creates_namespace: bool,
    image: String,
    replicas: u16,
    flags: Vec<String>,
}

impl Installation {
    /// `image_flag` is a flag of `run` that is to name the image.
    pub(super) fn new(
        catalog: &Catalog,
        schema: &Schema,
        image_flag: Option<&str>,
        args: &ArgMatches,
    ) -> Result<Self, ManagerError> {
        let (name, given) = (catalog.name, args.get_one::<String>("namespace"));
        let namespace = given.cloned().unwrap_or_else(|| format!("{name}-system"));
        if !is_dns_label(&format!("{name}-system")) {
            return Err(ManagerError::other(format!("the program's name, {name:?}, is not a valid object name")));
        }
        let mut flags: Vec<String> = args.get_many("flags").into_iter().flatten().cloned().collect();
        if catalog.has_webhooks() {
            flags.push(format!("--webhook-namespace={namespace}"));
        }
        // The Pods will not have this machine's variables and files, so none is read.
        let parse = |flags: &[String]| {
            let run = Command::new("run").args(schema.args()).disable_help_flag(true).no_binary_name(true);
            run.try_get_matches_from(flags).map_err(|error| ManagerError::of_flags(&error))
        };
        let (chosen, image) = (parse(&flags)?, args.get_one::<String>("image").cloned().unwrap_or_default());
        checks::needs_no_file(&chosen)?;
        let image_flag = image_flag.filter(|flag| !chosen.try_contains_id(flag).unwrap_or_default());
        flags.extend(image_flag.map(|flag| format!("--{flag}={image}")));
        let set = catalog.select(schema.load(&parse(&flags)?, [])?)?;
        checks::works_in_a_pod(&set)?;

        let elects = set.inputs.options.election.is_some();
        let replicas = args.get_one("replicas").copied().unwrap_or(if elects { 2 } else { 1 });
        if replicas > 1 && !elects {
            return Err(ManagerError::usage(
                "flag --replicas: without election, every replica would write; use --replicas=1",
            ));
        }
        let account = Account { namespace, name: name.into() };
        Ok(Self { set, account, creates_namespace: given.is_none(), image, replicas, flags })
    }

    /// The webhook configurations come last, so that they cannot block the creation of the other objects.
    pub(super) fn objects(&self) -> Vec<Value> {
        let (set, webhooks) = (&self.set, self.set.webhooks.as_ref());
        let namespace =
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": self.account.namespace } });
        let mut objects = Vec::from_iter(self.creates_namespace.then_some(namespace));
        objects.extend(set.crds().into_values().map(|crd| json!(crd.stamped(&set.inputs.owner))));
        objects.push(self.header("v1", "ServiceAccount"));
        objects.extend(roles::objects(set, Some(&self.account)));
        objects.extend(webhooks.and_then(|webhooks| webhooks.service()));
        objects.push(self.deployment());
        if webhooks.is_some() && self.replicas > 1 {
            let mut budget = self.header("policy/v1", "PodDisruptionBudget");
            budget["spec"] = json!({ "selector": self.selector(), "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow" });
            objects.push(budget);
        }
        objects.extend(webhooks.into_iter().flat_map(|webhooks| webhooks.configurations()));
        objects
    }

    fn deployment(&self) -> Value {
        let mut pod = json!({
            "serviceAccountName": self.account.name,
            // Service link variables would share the prefix of the program's own environment variables.
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "seccompProfile": { "type": "RuntimeDefault" },
            },
            "topologySpreadConstraints": [{
                "topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": self.selector(), "matchLabelKeys": ["pod-template-hash"],
            }],
            "containers": [self.container()],
        });
        let (volumes, mounts) = self.certificates();
        if !volumes.is_empty() {
            (pod["volumes"], pod["containers"][0]["volumeMounts"]) = (volumes.into(), mounts.into());
        }
        // Only without election does shutdown wait for running reconciles.
        let options = &self.set.inputs.options;
        if options.election.is_none() {
            pod["terminationGracePeriodSeconds"] =
                (options.graceful_shutdown_timeout.as_secs() + REST_OF_A_STOP).into();
        }
        let strategy = match options.election {
            Some(_) => json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": 0 } }),
            None => json!({ "type": "Recreate" }),
        };
        let mut deployment = self.header("apps/v1", "Deployment");
        deployment["spec"] = json!({
            "replicas": self.replicas, "selector": self.selector(), "strategy": strategy,
            "template": { "metadata": { "labels": self.labels() }, "spec": pod },
        });
        deployment
    }

    /// The volumes of the Secrets `<program>-webhooks-tls` and `<program>-metrics-tls`, and their mounts.
    fn certificates(&self) -> (Vec<Value>, Vec<Value>) {
        let of_webhooks = self.set.webhooks.as_ref().and_then(|webhooks| webhooks.options.cert_dir.as_ref());
        let folders = [("webhooks", of_webhooks), ("metrics", self.set.inputs.options.metrics_cert_dir.as_ref())];
        let mounted = folders.into_iter().filter_map(|(server, folder)| {
            let (name, secret) = (format!("{server}-certificate"), format!("{}-{server}-tls", self.account.name));
            let mount = json!({ "name": name, "mountPath": folder?.to_string_lossy(), "readOnly": true });
            Some((json!({ "name": name, "secret": { "secretName": secret } }), mount))
        });
        mounted.unzip()
    }

    fn container(&self) -> Value {
        let config = &self.set.inputs.config;
        let probes = port(config.get(&settings::HEALTH_PROBE_BIND_ADDRESS));
        let ports = [
            ("metrics", port(config.get(&settings::METRICS_BIND_ADDRESS))),
            ("probes", probes),
            (webhook::PORT_NAME, self.set.webhooks.as_ref().and_then(|webhooks| port(webhooks.options.address))),
        ];
        let ports = ports.into_iter().filter_map(|(name, port)| Some(json!({ "name": name, "containerPort": port? })));
        // The kubelet would expand `$(NAME)`.
        let args = iter::once("run".to_owned()).chain(self.flags.iter().map(|flag| flag.replace('$', "$$")));
        let mut container = json!({
            "name": self.account.name, "image": self.image, "args": Vec::from_iter(args), "ports": Vec::from_iter(ports),
            "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": { "drop": ["ALL"] },
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        if probes.is_some() {
            let probe = |path| json!({ "httpGet": { "path": path, "port": "probes" }, "periodSeconds": 5, "timeoutSeconds": 5 });
            (container["livenessProbe"], container["readinessProbe"]) = (probe("/healthz"), probe("/readyz"));
        }
        container
    }

    fn header(&self, api_version: &str, kind: &str) -> Value {
        let metadata =
            json!({ "name": self.account.name, "namespace": self.account.namespace, "labels": self.labels() });
        json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata })
    }

    fn labels(&self) -> Value {
        json!({ "app.kubernetes.io/name": self.account.name })
    }

    fn selector(&self) -> Value {
        json!({ "matchLabels": self.labels() })
    }
}

/// The port, if it can be reached from outside the Pod.
fn port(address: Address) -> Option<u16> {
    let port = match address {
        Address::Port(port) => port,
        Address::Socket(socket) if socket.ip().is_unspecified() => socket.port(),
        Address::Socket(_) | Address::Off => 0,
    };
    (port != 0).then_some(port)
}
