//! Plans played against a Seed of plain data, on which every workload starts and stops at once.

mod life;
mod members;
mod operations;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::Shoot,
    controllers::shoot::{
        apply::{Write, resolve},
        blueprint::{Blueprint, Exposure, Version, tests::on_seed},
        configs::Config,
        manifests::{Slot, TASK},
        object::{Kind, annotation},
        pki::renewal_time,
    },
};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const CLUSTER: &str = "cluster-uid";
const RESTART_ALL: [&str; 4] = ["put etcd", "put kube-apiserver", "put kube-controller-manager", "put kube-scheduler"];

#[derive(Clone)]
struct World {
    blueprint: Blueprint,
    objects: std::collections::BTreeMap<Id, Value>,
    identity: Option<&'static str>,
    answer: Option<&'static str>,
    serves_as: Option<&'static str>,
    may_update: bool,
    takes_backups: bool,
    last_backup: Option<String>,
    restore: Option<std::rc::Rc<Restore>>,
    departure: Option<&'static str>,
    now: Timestamp,
    /// The changes to workloads, and the agent's tasks, in order.
    rolled: Vec<String>,
}

impl World {
    fn empty() -> Self {
        let blueprint = Blueprint { agent_image: Some("troupe:test".into()), ..on_seed(json!({})) };
        let now = Timestamp::now();
        Self {
            blueprint,
            objects: [].into(),
            identity: None,
            answer: Some(CLUSTER),
            serves_as: None,
            may_update: true,
            takes_backups: false,
            last_backup: None,
            restore: None,
            departure: None,
            now,
            rolled: Vec::new(),
        }
    }

    fn running() -> Self {
        let mut world = Self::empty();
        assert_eq!(world.settle(), Step::Done);
        Self { identity: Some(CLUSTER), rolled: Vec::new(), ..world }
    }

    fn seen(&self) -> Inventory {
        let mut seen = Inventory::default();
        self.objects.iter().for_each(|(id, object)| seen.saw(id.clone(), object.clone()));
        seen
    }

    fn next(&self) -> Step {
        let Self { identity, answer, serves_as, may_update, takes_backups, departure, now, .. } = *self;
        let (blueprint, last_backup, restore) = (&self.blueprint, self.last_backup.as_deref(), self.restore.as_deref());
        let holds_turn = true;
        let intent = Intent {
            blueprint,
            identity,
            answer,
            serves_as,
            holds_turn,
            may_update,
            takes_backups,
            last_backup,
            restore,
            departure,
            now,
        };
        plan(&intent, &self.seen())
    }

    fn until(&mut self, is_there: impl Fn(&Self) -> bool) {
        self.follow(|world| if is_there(world) { Step::Done } else { world.next() });
        assert!(is_there(self), "{:?}", self.next());
    }

    fn recorded(&self, key: &str) -> &str {
        self.objects[&self.id(Kind::ConfigMap, "record")]["data"][key].as_str().unwrap_or_default()
    }

    fn names(&self, kind: Kind) -> Vec<&str> {
        self.objects.keys().filter(|id| id.kind == kind).map(|id| id.name.as_str()).collect()
    }

    /// Takes only the first action of each step, as if the manager were killed after every write.
    fn follow(&mut self, next: impl Fn(&Self) -> Step) -> Step {
        for _ in 0..100 {
            match next(self) {
                Step::Change(_, mut actions) => self.take(actions.remove(0)),
                other => return other,
            }
        }
        panic!("the plan never ends");
    }

    fn settle(&mut self) -> Step {
        self.follow(Self::next)
    }

    fn take(&mut self, action: Action) {
        match resolve(action, &self.blueprint.home, &self.seen(), self.now).unwrap() {
            Write::Put(Manifest { id, mut body }) => {
                if id.kind == Kind::Service {
                    let last = ["etcd-b", "etcd-c"].iter().position(|name| *name == id.name).map_or(2, |at| at + 3);
                    body["spec"]["clusterIP"] = json!(format!("10.0.0.{last}"));
                    body["spec"]["ports"][0]["nodePort"] = json!(30443);
                } else if id.kind == Kind::Pod {
                    body["status"]["phase"] = json!("Succeeded");
                    self.rolled.push(annotation(&body, TASK).unwrap().split('-').next().unwrap().into());
                } else if let Some(count @ 1..) = body["spec"]["replicas"].as_u64() {
                    body["status"] = json!({ "replicas": count, "updatedReplicas": count, "readyReplicas": count });
                    self.rolled.push(format!("put {}", id.name));
                }
                self.objects.insert(id, body);
            }
            Write::Patch(id, patch) => {
                self.rolled.extend((id.name != "etcd-preflight").then(|| format!("stop {}", id.name)));
                let object = self.objects.get_mut(&id).unwrap();
                json_patch::merge(object, &patch);
                object["status"] = json!({});
            }
            Write::Delete(id) if id.kind == Kind::Namespace => self.objects.clear(),
            Write::Delete(id) => _ = self.objects.remove(&id).unwrap(),
        }
    }

    fn id(&self, kind: Kind, name: &str) -> Id {
        if kind == Kind::Namespace { self.blueprint.home.namespace_id() } else { self.blueprint.home.id(kind, name) }
    }

    fn edit(&mut self, kind: Kind, name: &str, patch: Value) {
        json_patch::merge(self.objects.entry(self.id(kind, name)).or_default(), &patch);
    }

    /// Adds a Pod whose process runs.
    fn start_pod(&mut self, program: &str) {
        let pod = json!({
            "metadata": { "labels": { "app.kubernetes.io/name": program } },
            "spec": { "nodeName": "node" },
            "status": { "containerStatuses": [{ "state": { "running": {} } }] },
        });
        self.edit(Kind::Pod, program, pod);
    }

    fn remove(&mut self, kind: Kind, name: &str) {
        self.objects.remove(&self.id(kind, name)).unwrap();
    }

    fn blocked_by(&self) -> &'static str {
        match self.next() {
            Step::Blocked(problem) => problem.reason,
            other => panic!("{other:?}"),
        }
    }
}
