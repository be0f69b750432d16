//! A daemon or set and its objects as JSON, with just enough of an API server to carry out plans.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;

use super::*;
use crate::api::YurtAppSet;
use crate::fleet::Flavor;
use crate::fleet::offline::{Near, Objects, Offline, decode};
use crate::fleet::owner::{Daemon, Owner};
use crate::fleet::plan::{Effect, Fleet, RevisionStep, Step, Task, Verdict};
use crate::fleet::preview::{Preview, preview};
use crate::fleet::render::last_applied::LastApplied;
use crate::fleet::spec::Spec;
use crate::fleet::status::{self, Blocked, Status};
use crate::fleet::template::Kind;
use crate::fleet::view::{SharedWorkload, Workload};

/// Mutating admission. It is also given how many requests it has seen.
pub type Webhook = fn(&mut Value, u32);

#[derive(Default)]
pub struct World {
    /// Or a set, if its `kind` says so.
    pub daemon: Value,
    pub policies: Vec<Value>,
    pub pools: Vec<Value>,
    pub overriders: Vec<Value>,
    pub workloads: Vec<Value>,
    pub revisions: Vec<Value>,
    /// The fleet, and what its spec was made from. A restart loses it.
    pub memory: Option<(Fleet, Value)>,
    /// The pools whose writes the server refuses.
    pub refused: Vec<&'static str>,
    pub webhook: Option<Webhook>,
    /// The reasons of the last pass's warnings.
    pub warnings: Vec<&'static str>,
    /// Whether the last pass had anything to confirm.
    pub went_live: bool,
    pub dry_runs: u32,
    pub elapsed: Duration,
    began: Option<(Instant, Timestamp)>,
    requests: Cell<u32>,
    created: Cell<u32>,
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
        self.with_objects(|flavor, objects| preview(flavor, &self.daemon, objects))
    }

    /// What `troupe rollout` sees.
    pub fn offline<T>(&self, use_it: impl FnOnce(Offline) -> T) -> T {
        self.with_objects(|flavor, objects| use_it(Offline::new(flavor, &self.daemon, objects).unwrap()))
    }

    fn with_objects<T>(&self, use_it: impl FnOnce(Flavor, &Objects) -> T) -> T {
        let (deployments, stateful_sets): (Vec<_>, Vec<_>) =
            (self.workloads.iter().cloned()).partition(|w| w["kind"] == "Deployment");
        use_it(self.flavor(), &Objects { deployments: &deployments, stateful_sets: &stateful_sets, ..self.inputs() })
    }

    pub fn inputs(&self) -> Objects<'_> {
        let Self { pools, overriders, policies, revisions, .. } = self;
        Objects { pools, overriders, policies: Ok(policies), revisions, ..Objects::default() }
    }

    fn flavor(&self) -> Flavor {
        if self.daemon["kind"] == "YurtAppSet" { Flavor::Set } else { Flavor::Daemon }
    }

    /// Passes until nothing more is written, and returns the writes to workloads.
    pub fn settle(&mut self) -> Vec<String> {
        let mut all = Vec::new();
        for _ in 0..10 {
            let mut writes = self.pass();
            if !self.went_live || self.memory.is_none() {
                return all;
            }
            writes.retain(|write| !write.ends_with("revision"));
            all.append(&mut writes);
        }
        panic!("it does not settle: {all:?}");
    }

    /// One round, as the engine makes it. Returns its writes, but for that of the status.
    pub fn pass(&mut self) -> Vec<String> {
        self.flavor().pick(Self::pass_of::<Daemon> as fn(_) -> _, Self::pass_of::<YurtAppSet>)(self)
    }

    fn pass_of<O: Owner>(&mut self) -> Vec<String> {
        let daemon: O = serde_json::from_value(self.daemon.clone()).unwrap();
        let (began, time) = *self.began.get_or_insert_with(|| (Instant::now(), Timestamp::now()));
        let (mut writes, now, time) = (Vec::new(), began + self.elapsed, time + self.elapsed);
        let status = self.follow(&daemon).and_then(|(mut fleet, inputs)| {
            let plan = self.with_near(|near| near.plan(&mut fleet, daemon.status(), (now, time)));
            (self.went_live, self.warnings) = (!plan.is_empty(), Vec::new());
            if let Some(body) = &plan.provision {
                let created = self.create(body.clone());
                self.revisions.push(created);
                writes.push("create revision".into());
            }
            plan.tasks.iter().for_each(|task| writes.extend(self.carry_out(&mut fleet, task, now)));
            writes.extend(plan.tidy.iter().map(|step| self.revise(step)));
            fleet.follow(fleet.spec.clone(), self.with_near(|near| near.revisions()))?;
            self.with_near(|near| near.plan(&mut fleet, daemon.status(), (now, time)));
            self.warnings.extend(fleet.warnings().iter().map(|warning| warning.reason));
            let status = status_of(&daemon, &fleet);
            self.memory = Some((fleet, inputs));
            Ok(status)
        });
        self.daemon["status"] =
            json!(status.unwrap_or_else(|why| status::blocked(&daemon, &Blocked::Invalid(why), &EPOCH)));
        writes
    }

    /// The fleet of the last pass, told of what there is now.
    fn follow(&mut self, daemon: &impl Owner) -> Result<(Fleet, Value), String> {
        let inputs = json!([self.daemon["metadata"], self.daemon["spec"], self.overriders, self.policies]);
        let known = self.memory.take().filter(|(fleet, _)| Some(&fleet.spec.owner.uid) == daemon.meta().uid.as_ref());
        let spec = match &known {
            Some((fleet, earlier)) if *earlier == inputs => fleet.spec.clone(),
            _ => Rc::new(Spec::new(daemon, &self.inputs().companions_of(daemon))?),
        };
        let (revisions, is_new) = (self.with_near(|near| near.revisions()), known.is_none());
        let mut fleet = match known {
            Some((mut fleet, _)) => fleet.follow(spec, revisions).map(|()| fleet)?,
            None => Fleet::new(spec, revisions, daemon.status())?,
        };
        fleet.set_pools(&decode(self.pools.iter()));
        fleet.set_workloads(self.workloads.iter().map(view).collect());
        daemon.status().filter(|_| is_new).into_iter().for_each(|status| fleet.recall(status));
        Ok((fleet, inputs))
    }

    fn with_near<T>(&self, use_it: impl FnOnce(&Near) -> T) -> T {
        // Planning reads no other workload.
        let unknown = self.workloads.iter().filter(|workload| LastApplied::read(workload).is_none());
        let (deployments, stateful_sets): (Vec<_>, Vec<_>) = unknown.cloned().partition(|w| w["kind"] == "Deployment");
        let objects = Objects { deployments: &deployments, stateful_sets: &stateful_sets, ..Objects::default() };
        use_it(&Near::new(None, &Objects { revisions: &self.revisions, ..objects }))
    }

    fn carry_out(&mut self, fleet: &mut Fleet, task: &Task, now: Instant) -> Vec<String> {
        let pool = &*task.pool;
        assert!(fleet.still_wants(task));
        if self.refused.contains(&pool) {
            let again = if fleet.slot(pool).unwrap().standing.is_refused { " again" } else { "" };
            fleet.refuse(task, task.verb(), &format!("refused in {pool}"), now);
            return vec![format!("refuse {pool}{again}")];
        }
        let known = fleet.slot(pool).unwrap().site.workloads.clone();
        let live = known.iter().map(|known| self.workloads.iter().find(|w| is(w, &known.metadata)).unwrap().clone());
        let steps = fleet.steps(task, live.collect()).unwrap();
        let writes: Vec<_> = steps.into_iter().filter_map(|step| self.take(fleet, task, step)).collect();
        known.iter().for_each(|old| fleet.set_workload(pool, old.kind, old.name(), None));
        for new in self.workloads.iter().filter(|workload| pool_of(workload) == pool).map(view) {
            fleet.set_workload(pool, new.kind, new.name(), Some(new.clone()));
        }
        fleet.succeed(task, now);
        writes.into_iter().map(|verb| format!("{verb} {pool}")).collect()
    }

    fn take(&mut self, fleet: &mut Fleet, task: &Task, step: Step) -> Option<&'static str> {
        match step {
            Step::Create(_, body, sent) => {
                let created = self.admit(self.create(body), &Value::Null);
                fleet.stored(task, &view(&created), *sent, true);
                self.workloads.push(created);
                Some("create")
            }
            Step::Delete(of) => {
                self.workloads.retain(|workload| !is(workload, &of.metadata));
                Some("delete")
            }
            Step::Update(edit) => {
                let (of, requests) = (edit.workload.clone(), self.requests.get());
                let index = self.workloads.iter().position(|w| is(w, &of.metadata)).unwrap();
                let dry_run = async |body| Ok::<_, ()>(Some(self.admit(body, &self.workloads[index])));
                let verdict = edit.vet(dry_run).now_or_never().unwrap().unwrap();
                self.dry_runs += self.requests.get() - requests;
                match verdict {
                    Verdict::Park => fleet.park(task),
                    Verdict::Accept(last_applied) => fleet.accept(task, &of, *last_applied, false),
                    Verdict::Send { edit, may_record, loses_changes } => {
                        self.warnings.extend(loses_changes.then_some("AdmissionChangesLost"));
                        let (effect, (body, sent)) = (edit.effect, edit.into_body());
                        let restarts = self.update(index, body);
                        fleet.stored(task, &view(&self.workloads[index]), sent, may_record);
                        return Some(match effect {
                            _ if restarts => "restart",
                            Effect::Record => "record",
                            Effect::KeepPods => "update",
                            other => panic!("{other:?} left the pods as they were"),
                        });
                    }
                }
                None
            }
        }
    }

    /// Says whether the pods restart.
    fn update(&mut self, index: usize, body: Value) -> bool {
        let mut new = self.admit(body, &self.workloads[index]);
        let old = &mut self.workloads[index];
        let restarts = pods(old) != pods(&new);
        new["status"] = old["status"].take();
        // The old pods stay available, as in a rolling update.
        if restarts {
            new["status"]["updatedReplicas"] = 0.into();
        }
        *old = new;
        restarts
    }

    /// What the server would store. Tests edit workloads without raising their generation, so none has the first.
    fn admit(&self, mut workload: Value, old: &Value) -> Value {
        let request = self.requests.replace(self.requests.get() + 1);
        self.webhook.iter().for_each(|webhook| webhook(&mut workload, request));
        if !old.is_null() && pods(old) != pods(&workload) {
            workload["metadata"]["generation"] = (old["metadata"]["generation"].as_i64().unwrap_or(1) + 1).into();
        }
        workload
    }

    fn revise(&mut self, step: &RevisionStep) -> String {
        match step {
            RevisionStep::Patch(of, patch) => {
                json_patch::merge(self.revisions.iter_mut().find(|r| is(r, &of.metadata)).unwrap(), patch);
                "patch revision".into()
            }
            RevisionStep::Delete(of) => {
                self.revisions.retain(|revision| !is(revision, &of.metadata));
                "delete revision".into()
            }
        }
    }

    fn create(&self, mut object: Value) -> Value {
        let mut all = self.workloads.iter().chain(&self.revisions);
        let is_namesake =
            |other: &Value| other["kind"] == object["kind"] && other["metadata"]["name"] == object["metadata"]["name"];
        assert!(!all.any(is_namesake), "{} exists", object["metadata"]["name"]);
        self.created.update(|count| count + 1);
        object["metadata"]["uid"] = self.created.get().to_string().into();
        object
    }
}

const EPOCH: Time = Time(Timestamp::UNIX_EPOCH);

pub fn status_of(daemon: &impl Owner, fleet: &Fleet) -> Status {
    status::with_lists(status::outline(daemon, fleet, &EPOCH), daemon, fleet, &EPOCH)
}

pub fn view(workload: &Value) -> SharedWorkload {
    let kind = Kind::ALL.into_iter().find(|kind| workload["kind"] == kind.name());
    Workload::of(kind.unwrap(), workload).unwrap()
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
