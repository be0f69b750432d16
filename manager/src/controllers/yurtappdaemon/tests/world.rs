//! A daemon and its objects as JSON, with just enough of an API server to carry out plans.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use troupe_actors::{Cached, Unreadable};

use super::super::desired::Desired;
use super::super::memory::Memory;
use super::super::plan::{Effect, Observed, Plan, PoolPhase, RevisionStep, Step, Stop, plan};
use super::super::preview::{Objects, Preview, preview};
use super::super::status::{self, Blocked};
use super::super::template::Kind;
use super::super::view::{Revision, Workload};
use super::*;
use crate::api::YurtAppDaemon;

#[derive(Default)]
pub struct World {
    pub daemon: Value,
    pub pools: Vec<Value>,
    pub overriders: Vec<Value>,
    pub workloads: Vec<Value>,
    pub revisions: Vec<Value>,
    pub memory: Memory,
    /// The pools whose writes the server refuses.
    pub refused: Vec<&'static str>,
    /// The reasons of the last plan's warnings.
    pub warnings: Vec<&'static str>,
    /// Whether the last pass took a live read.
    pub went_live: bool,
    created: u32,
}

impl World {
    pub fn new(pools: &[&str]) -> Self {
        let labels = json!({"labels": {"app": "web"}});
        let pod = json!({"containers": [{"name": "main", "image": "web:1", "ports": [{"containerPort": 80}]}]});
        let mut world = Self {
            daemon: json!({
                "metadata": {"name": "web", "namespace": "default", "uid": "daemon"},
                "spec": {
                    "selector": {"matchLabels": {"app": "web"}},
                    "nodepoolSelector": {"matchLabels": {"tier": "edge"}},
                    "workloadTemplate": {"deploymentTemplate": {
                        "metadata": labels,
                        "spec": {"replicas": 2, "template": {"metadata": labels, "spec": pod}},
                    }},
                },
            }),
            ..Self::default()
        };
        pools.iter().for_each(|name| world.add_pool(name));
        world
    }

    /// With all its workloads made and available.
    pub fn running(pools: &[&str]) -> Self {
        let mut world = Self::new(pools);
        world.settle();
        world.finish_all();
        world
    }

    pub fn add_pool(&mut self, name: &str) {
        self.pools.push(json!({"metadata": {"name": name, "labels": {"tier": "edge"}}, "spec": {}}));
    }

    /// Sets a field below the Deployment template.
    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        put(&mut self.daemon, &format!("{TEMPLATE}{pointer}"), value);
    }

    pub fn limit(&mut self, pools: &str) {
        self.daemon["metadata"]["annotations"] = json!({keys::MAX_UNAVAILABLE_POOLS: pools});
    }

    pub fn use_stateful_sets(&mut self) {
        let template = self.daemon.pointer_mut(TEMPLATE).unwrap().take();
        self.daemon["spec"]["workloadTemplate"] = json!({"statefulSetTemplate": template});
    }

    pub fn override_with(&mut self, entries: Value) {
        self.overriders = vec![json!({
            "metadata": {"name": "sites", "namespace": "default", "creationTimestamp": "2026-01-02T00:00:00Z"},
            "subject": {"apiVersion": "apps.openyurt.io/v1alpha1", "kind": "YurtAppDaemon", "name": "web"},
            "entries": entries,
        })];
    }

    pub fn workload(&mut self, pool: &str) -> &mut Value {
        self.workloads.iter_mut().find(|w| pool_of(w) == pool).unwrap()
    }

    pub fn remove_workload(&mut self, pool: &str) {
        self.workloads.retain(|workload| pool_of(workload) != pool);
    }

    /// The tags of the workloads' images, in order of pool.
    pub fn tags(&self) -> String {
        let mut all: Vec<_> = self.workloads.iter().collect();
        all.sort_by_key(|workload| pool_of(workload));
        let tag = |w: &&Value| json::text(w.pointer(IMAGE).unwrap()).rsplit(':').next().unwrap().to_owned();
        all.iter().map(tag).collect::<Vec<_>>().join(" ")
    }

    pub fn finish(&mut self, pool: &str) {
        finish(self.workload(pool));
    }

    pub fn finish_all(&mut self) -> Vec<String> {
        self.workloads.iter_mut().for_each(finish);
        self.settle()
    }

    /// `reason: message`, or nothing if the daemon lacks the condition.
    pub fn condition(&self, type_: &str) -> String {
        let mut all = json::items(&self.daemon["status"]["conditions"]).iter();
        let found = all.find(|condition| condition["type"] == type_);
        found.map_or(String::new(), |c| format!("{}: {}", json::text(&c["reason"]), json::text(&c["message"])))
    }

    pub fn preview(&self) -> Preview {
        let (deployments, stateful_sets): (Vec<_>, Vec<_>) =
            (self.workloads.iter().cloned()).partition(|w| w["kind"] == "Deployment");
        let objects = Objects {
            pools: &self.pools,
            overriders: &self.overriders,
            revisions: &self.revisions,
            deployments: &deployments,
            stateful_sets: &stateful_sets,
        };
        preview(&self.daemon, &objects)
    }

    /// Passes until nothing more is written, and returns the writes to workloads.
    pub fn settle(&mut self) -> Vec<String> {
        let mut all = Vec::new();
        for _ in 0..10 {
            let mut writes = self.pass();
            if writes.is_empty() {
                return all;
            }
            writes.retain(|write| !write.ends_with("revision"));
            all.append(&mut writes);
        }
        panic!("it does not settle: {all:?}");
    }

    /// One reconcile, as the controller makes it. Returns its writes, but for that of the status.
    pub fn pass(&mut self) -> Vec<String> {
        let daemon: YurtAppDaemon = serde_json::from_value(self.daemon.clone()).unwrap();
        let (pools, overriders) = (cached(&self.pools), cached(&self.overriders));
        let revisions = self.revisions.iter().map(|json| Revision::whole(to_raw_value(json).unwrap()).unwrap());
        let whole: (Vec<_>, Vec<_>) = (self.workloads.iter().map(view).collect(), revisions.collect());
        let mut slim = whole.clone();
        slim.0.iter_mut().for_each(|workload| workload.json = None);
        slim.1.iter_mut().for_each(|revision| revision.json = None);
        let [live, cache] = [(&whole, true), (&slim, false)].map(|(views, is_live)| Observed {
            workloads: views.0.iter().collect(),
            revisions: views.1.iter().collect(),
            is_live,
        });

        let now = Time(Timestamp::UNIX_EPOCH);
        let mut writes = Vec::new();
        let outcome = Desired::new(&daemon, &pools, &overriders).and_then(|desired| {
            let from_cache = plan(&desired, &cache, &self.memory);
            self.went_live = from_cache == Err(Stop::Unconfirmed);
            let mut plan = plan(&desired, &live, &self.memory).map_err(|stop| match stop {
                Stop::Invalid(why) => why,
                Stop::Unconfirmed => panic!("a live read is all the confirmation there is"),
            })?;
            if let Ok(from_cache) = from_cache {
                assert_eq!(status::of(&desired, &from_cache, &now), status::of(&desired, &plan, &now));
            }
            writes = self.apply(&mut plan);
            assert!(self.went_live || writes.is_empty(), "the cache hid {writes:?}");
            self.memory.trim(&plan);
            self.warnings = plan.warnings.iter().map(|warning| warning.reason).collect();
            Ok(status::of(&desired, &plan, &now))
        });
        let status = outcome.unwrap_or_else(|why| status::blocked(&daemon, &Blocked::Invalid(why), &now));
        self.daemon["status"] = json!(status);
        writes
    }

    fn apply(&mut self, plan: &mut Plan) -> Vec<String> {
        let mut writes: Vec<_> = plan.provision.iter().map(|step| self.revise(step)).collect();
        for pool in plan.pools.iter_mut().filter(|pool| !pool.steps.is_empty()) {
            if self.refused.contains(&pool.name) {
                let is_new = self.memory.refused(pool.name, pool.inputs, "refused");
                pool.phase = PoolPhase::Failed("refused".into());
                let again = if is_new { "" } else { " again" };
                writes.push(format!("refuse {}{again}", pool.name));
                continue;
            }
            for step in &pool.steps {
                writes.push(format!("{} {}", self.take(step), pool.name));
            }
        }
        writes.extend(plan.tidy.iter().map(|step| self.revise(step)));
        writes
    }

    fn take(&mut self, step: &Step) -> &'static str {
        match step {
            Step::Create(_, body) => {
                let created = self.create(&body.parse());
                self.workloads.push(created);
                "create"
            }
            Step::Delete(of) => {
                self.workloads.retain(|workload| !is(workload, &of.metadata));
                "delete"
            }
            Step::Update { of, body, effect } => {
                let body = body.parse();
                let old = self.workloads.iter_mut().find(|w| is(w, &of.metadata)).unwrap();
                assert_eq!(pods(old) != pods(&body), *effect == Effect::RestartPods, "{effect:?}");
                let mut status = old["status"].take();
                *old = body;
                // The old pods stay available, as in a rolling update.
                if *effect == Effect::RestartPods {
                    status["updatedReplicas"] = 0.into();
                    let generation = &mut old["metadata"]["generation"];
                    *generation = (generation.as_i64().unwrap_or(0) + 1).into();
                }
                old["status"] = status;
                match effect {
                    Effect::Record => "record",
                    Effect::KeepPods => "update",
                    Effect::RestartPods => "restart",
                }
            }
        }
    }

    fn revise(&mut self, step: &RevisionStep) -> String {
        let verb = match step {
            RevisionStep::Create(body) => {
                let created = self.create(body);
                self.revisions.push(created);
                "create"
            }
            RevisionStep::Patch(of, patch) => {
                json_patch::merge(self.revisions.iter_mut().find(|r| is(r, of)).unwrap(), patch);
                "patch"
            }
            RevisionStep::Delete(of) => {
                self.revisions.retain(|revision| !is(revision, of));
                "delete"
            }
        };
        format!("{verb} revision")
    }

    fn create(&mut self, body: &Value) -> Value {
        let mut all = self.workloads.iter().chain(&self.revisions);
        let is_namesake =
            |other: &Value| other["kind"] == body["kind"] && other["metadata"]["name"] == body["metadata"]["name"];
        assert!(!all.any(is_namesake), "{} exists", body["metadata"]["name"]);
        self.created += 1;
        let mut object = body.clone();
        object["metadata"]["uid"] = self.created.to_string().into();
        object
    }
}

pub fn view(workload: &Value) -> Workload {
    let kind = Kind::ALL.into_iter().find(|kind| workload["kind"] == kind.name());
    Workload::whole(kind.unwrap(), to_raw_value(workload).unwrap()).unwrap()
}

fn finish(workload: &mut Value) {
    let n = workload["spec"]["replicas"].as_i64().unwrap_or(1);
    let observed = workload["metadata"]["generation"].clone();
    workload["status"] = json!({
        "observedGeneration": observed, "replicas": n, "updatedReplicas": n, "readyReplicas": n, "availableReplicas": n,
    });
}

fn is(object: &Value, metadata: &ObjectMeta) -> bool {
    object["metadata"]["uid"].as_str() == metadata.uid.as_deref()
}

fn pool_of(workload: &Value) -> &str {
    json::text(&workload["spec"]["selector"]["matchLabels"][keys::POOL_NAME])
}

fn cached<K: DeserializeOwned>(objects: &[Value]) -> Vec<Cached<K>> {
    let decode = |object: &Value| {
        let metadata = serde_json::from_value(object["metadata"].clone()).unwrap();
        let unreadable = |why: serde_json::Error| Arc::new(Unreadable::new(metadata, why.to_string()));
        K::deserialize(object).map(Arc::new).map_err(unreadable)
    };
    objects.iter().map(decode).collect()
}
