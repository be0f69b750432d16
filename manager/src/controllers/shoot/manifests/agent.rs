//! The Pods in which the [agent](crate::agent) runs.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Addresses, Program,
    commands::{SECRETS, VOLUME, restore},
    network::ETCD_PORT,
    program::NAME_LABEL,
    workloads::{image, pod_spec, restricted},
};
use crate::{
    agent::{self, Download, Instructions, Task},
    controllers::shoot::{
        blueprint::{Blueprint, Home},
        members::Members,
        object::{Id, Kind, Manifest},
    },
};

/// Annotation: the name of the task that a Pod is for.
pub(crate) const TASK: &str = "troupe.dev/task";
const INSTRUCTIONS: &str = "/etc/task";
const SCRATCH: &str = "/var/lib/scratch";

/// One of the two agent Pods that a control plane can have. Each slot runs one task at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slot {
    /// A step of an operation.
    Step,
    /// A backup or a defragmentation, which must not overlap.
    Chore,
}

impl Slot {
    pub(super) const ALL: [Self; 2] = [Self::Step, Self::Chore];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Step => "agent-step",
            Self::Chore => "agent-chore",
        }
    }

    pub(in crate::controllers::shoot) fn id(self, kind: Kind, home: &Home) -> Id {
        home.id(kind, self.name())
    }
}

/// The inputs from which an agent's Pod is built.
#[derive(Clone, Copy)]
pub(crate) struct Agent<'a> {
    pub(in crate::controllers::shoot) blueprint: &'a Blueprint,
    pub(crate) addresses: &'a Addresses,
    pub(crate) members: &'a Members,
    pub(crate) image: &'a str,
    pub(crate) slot: Slot,
}

impl Agent<'_> {
    /// The objects for a task on the running etcd, with the Pod last.
    pub(in crate::controllers::shoot) fn on_etcd(self, name: &str, task: Task) -> Vec<Manifest> {
        let items = ["etcd-ca.crt", "etcd-client.crt", "etcd-client.key"].map(|it| json!({ "key": it, "path": it }));
        let secret = json!({ "secretName": Program::ApiServer.name(), "items": items, "defaultMode": 0o440 });
        let container =
            self.container(name, json!({ "name": "secrets", "mountPath": SECRETS, "readOnly": true }), None);
        self.objects(name, task, vec![container], vec![json!({ "name": "secrets", "secret": secret })])
    }

    /// The objects for restoring a backup to a new claim. etcd's restore tool runs only after the whole snapshot has
    /// been downloaded and authenticated.
    pub(in crate::controllers::shoot) fn restoring(
        self,
        name: &str,
        from: Download,
        claim: &str,
        bump: u64,
    ) -> Vec<Manifest> {
        let (file, data) = (format!("{SCRATCH}/snapshot.db"), format!("{VOLUME}/data"));
        let mounts =
            [("scratch", SCRATCH), ("data", VOLUME)].map(|(name, at)| json!({ "name": name, "mountPath": at }));
        let tool = json!({
            "name": "restore",
            "image": image(Program::ETCD, self.blueprint),
            "command": restore(&self.blueprint.release.etcd, &file, bump),
            "volumeMounts": mounts,
        });
        let [scratch, volume] = mounts;
        let volumes = vec![
            json!({ "name": "scratch", "emptyDir": {} }),
            json!({ "name": "data", "persistentVolumeClaim": { "claimName": claim } }),
        ];
        let task = Task::Download { from, file: file.into(), data: data.into() };
        self.objects(name, task, vec![self.container(name, scratch, Some(volume)), tool], volumes)
    }

    fn container(self, name: &str, mount: Value, another: Option<Value>) -> Value {
        let instructions = json!({ "name": "task", "mountPath": INSTRUCTIONS, "readOnly": true });
        json!({
            "name": "agent",
            "image": self.image,
            "command": [crate::NAME, agent::COMMAND, format!("{INSTRUCTIONS}/task.json"), name],
            "volumeMounts": Vec::from_iter([instructions, mount].into_iter().chain(another)),
        })
    }

    /// The NetworkPolicies, Secret and Pod for a task. All but the last of `containers` become init containers.
    fn objects(self, name: &str, task: Task, mut containers: Vec<Value>, mut volumes: Vec<Value>) -> Vec<Manifest> {
        let Self { blueprint, addresses, members, slot, .. } = self;
        let endpoints = members.voters().into_iter().map(|member| addresses.client_url(member)).collect();
        // As PID 1, the agent ignores SIGTERM. With no grace period, even a Pod on a dead node is deleted and frees its
        // slot. A Pod that writes to a volume needs one, so that the kubelet confirms that it has stopped.
        let grace = u8::from(matches!(task, Task::Download { .. }));
        let instructions = json!(Instructions { name: name.into(), endpoints, credentials: SECRETS.into(), task });
        let data = json!({ "task.json": BASE64_STANDARD.encode(instructions.to_string()) });

        for container in &mut containers {
            container["securityContext"] = restricted(&[]);
            container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
            container["resources"] = super::resources::of(Program::Preflight, blueprint);
        }
        volumes.push(json!({ "name": "task", "secret": { "secretName": slot.name(), "defaultMode": 0o440 } }));
        let last = containers.pop();
        let mut pod = pod_spec(blueprint, json!([last]), json!(volumes));
        (pod["initContainers"], pod["restartPolicy"]) = (json!(containers), json!("Never"));
        pod["terminationGracePeriodSeconds"] = json!(grace);
        let metadata = json!({ "labels": { NAME_LABEL: slot.name() }, "annotations": { TASK: name } });

        let mut objects = policies(&blueprint.home);
        objects.push(slot.id(Kind::Secret, &blueprint.home).with(json!({ "data": data })));
        objects.push(slot.id(Kind::Pod, &blueprint.home).with(json!({ "metadata": metadata, "spec": pod })));
        objects
    }
}

/// Allows the agent all egress, since a bucket has no fixed address, and access to etcd. It runs no tenant code.
fn policies(home: &Home) -> Vec<Manifest> {
    let agents =
        json!({ "matchExpressions": [{ "key": NAME_LABEL, "operator": "In", "values": Slot::ALL.map(Slot::name) }] });
    let ingress = json!([{ "from": [{ "podSelector": agents }], "ports": [{ "protocol": "TCP", "port": ETCD_PORT }] }]);
    let policies = [
        ("agent", json!({ "podSelector": agents, "policyTypes": ["Egress"], "egress": [{}] })),
        (
            "agent-to-etcd",
            json!({ "podSelector": Program::ETCD.replicas(), "policyTypes": ["Ingress"], "ingress": ingress }),
        ),
    ];
    policies.map(|(name, spec)| home.id(Kind::NetworkPolicy, name).with(json!({ "spec": spec })).stamped()).into()
}
