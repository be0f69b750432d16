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

/// A Pod's name. Each slot has one task at a time.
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

/// What an agent's Pod is made from.
#[derive(Clone, Copy)]
pub(crate) struct Agent<'a> {
    pub(in crate::controllers::shoot) blueprint: &'a Blueprint,
    pub(crate) addresses: &'a Addresses,
    pub(crate) members: &'a Members,
    pub(crate) image: &'a str,
    pub(crate) slot: Slot,
}

impl Agent<'_> {
    /// For a task on the running etcd. The Pod comes last.
    pub(in crate::controllers::shoot) fn on_etcd(self, name: &str, task: Task) -> Vec<Manifest> {
        let items = ["etcd-ca.crt", "etcd-client.crt", "etcd-client.key"].map(|it| json!({ "key": it, "path": it }));
        let secret = json!({ "secretName": Program::ApiServer.name(), "items": items, "defaultMode": 0o440 });
        let container =
            self.container(name, json!({ "name": "secrets", "mountPath": SECRETS, "readOnly": true }), None);
        self.objects(name, task, vec![container], vec![json!({ "name": "secrets", "secret": secret })])
    }

    /// Fills a new claim from a backup. etcd's own tool sees the snapshot only once all of it has proved authentic.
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

    /// The containers run one after the other.
    fn objects(self, name: &str, task: Task, mut containers: Vec<Value>, mut volumes: Vec<Value>) -> Vec<Manifest> {
        let Self { blueprint, addresses, members, slot, .. } = self;
        let endpoints = members.voters().into_iter().map(|member| addresses.client_url(member)).collect();
        // As a container's first process, the agent does not die of SIGTERM. With no grace at all, a Pod on a dead node
        // frees its slot too. One that writes to a volume must be seen to end.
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

/// The agent may call anything, since a bucket has no fixed address. Nothing of a tenant's runs in it.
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
