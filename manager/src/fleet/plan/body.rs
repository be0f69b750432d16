//! The bodies of the requests that create and update workloads.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::Step;
use super::site::Record;
use super::tasks::Restarts;
use crate::api::keys;
use crate::fleet::json::{self, LABELS, POD_LABELS, POD_SPEC};
use crate::fleet::render::last_applied::{Digests, Keys, LastApplied, State, Turn};
use crate::fleet::render::{self, Placement, Recipe, names};
use crate::fleet::spec::Spec;
use crate::fleet::template::defaults;
use crate::fleet::view::SharedWorkload;

/// A turn, and when it began.
pub type Turning = (Option<Turn>, Option<Timestamp>);

pub fn create(spec: &Spec, recipe: &Recipe, turn: Turning) -> Result<Step, String> {
    let (mut body, last_applied) = fresh(recipe, turn)?;
    last_applied.write(&mut body);
    let kind = recipe.template.kind();
    json::set(&mut body, &[], "apiVersion", "apps/v1");
    json::set(&mut body, &[], "kind", kind.name());
    json::set(&mut body, &["metadata"], "name", names::workload(spec.flavor, spec.name(), recipe.pool));
    json::set(&mut body, &["metadata"], "namespace", &*spec.namespace);
    json::set(&mut body, &["metadata"], "ownerReferences", json!([spec.owner]));
    Ok(Step::Create(kind, body, Box::new(last_applied)))
}

/// A workload with new pods, and its `LastApplied`.
fn fresh(recipe: &Recipe, (turn, since): Turning) -> Result<(Value, LastApplied), String> {
    let mut rendered = recipe.render(Placement::Kept)?;
    let pods = render::pods_digest(&rendered);
    let pod_revision = names::revision_label(recipe.revision);
    label(&mut rendered, recipe, &pod_revision);
    let keys = Keys::of(&rendered);
    let last_applied = LastApplied {
        state: State {
            revision: recipe.revision.into(),
            inputs: recipe.inputs(),
            pods,
            expect: keys.digests(&rendered),
            taints: recipe.taints.into(),
            turn,
            since,
            is_repair: false,
        },
        keys,
        pod_revision,
        overrides: recipe.overrides.clone(),
        ..LastApplied::default()
    };
    Ok((rendered, last_applied))
}

pub fn label(rendered: &mut Value, recipe: &Recipe, pod_revision: &str) {
    json::set(rendered, LABELS, keys::REVISION, names::revision_label(recipe.revision));
    json::set(rendered, POD_LABELS, keys::REVISION, pod_revision);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Only the `LastApplied` and the owner change.
    Record,
    KeepPods,
    /// Someone edited the pod template, and the update reverts that.
    RepairPods,
    RestartPods,
}

/// An update being built. It starts from the live object, so the labels and annotations of other tools survive.
pub struct Edit {
    pub workload: SharedWorkload,
    /// The live object, in normal form.
    pub(super) live: Value,
    pub(super) body: Value,
    pub last_applied: LastApplied,
    pub effect: Effect,
    pub(super) restarts: Restarts,
    /// The rendered pod template, if `body` keeps the live one.
    pub(super) rendered_pods: Option<Value>,
    /// Whether admission may have mutated the workload, so that the update needs a dry run first.
    pub(super) is_doubtful: bool,
    /// Whether admission mutated the pod template at our last write, and nobody has edited it since.
    pub(super) has_admitted_pods: bool,
    /// The digests of the live workload.
    digests: Digests,
    is_unwritten: bool,
}

impl Edit {
    pub(super) fn open(
        spec: &Spec,
        workload: &SharedWorkload,
        record: Record,
        mut live: Value,
        distrusts: bool,
    ) -> Self {
        let own = record.reading.map(|reading| reading.last_applied.clone());
        let mut last_applied = own.or_else(|| LastApplied::read(&live)).unwrap_or_default();
        if last_applied.has_written_the_spec_of(&live) {
            last_applied.state.expect.pods = record.digests.pods;
        }
        json::remove(&mut live, &[], "status");
        json::remove(&mut live, &["metadata"], "managedFields");
        // List items have no `apiVersion` or `kind`.
        json::set(&mut live, &[], "apiVersion", "apps/v1");
        json::set(&mut live, &[], "kind", workload.kind.name());
        let mut body = live.clone();
        defaults::of_workload(workload.kind, &mut live);
        let is_orphan = !spec.owns(&workload.metadata);
        if is_orphan {
            json::set(&mut body, &["metadata"], "ownerReferences", json!(spec.owners_of(&workload.metadata)));
        }
        let is_as_rendered = last_applied.has_rendered_the_pods_of(workload.kind, &live);
        let expect = last_applied.state.expect;
        Self {
            workload: workload.clone(),
            effect: Effect::Record,
            restarts: Restarts::Freely,
            rendered_pods: None,
            is_doubtful: distrusts
                || last_applied.keys.miss_some_of_the_pods(&live)
                || !is_as_rendered
                || record.digests != expect
                || workload.last_applied.is_none(),
            has_admitted_pods: !is_as_rendered
                && record.digests.pods == expect.pods
                && workload.last_applied.is_some()
                && last_applied.legacy.is_none(),
            digests: record.digests,
            is_unwritten: is_orphan || record.reading.is_some_and(|reading| reading.is_unwritten),
            last_applied,
            live,
            body,
        }
    }

    /// Updates the workload to a recipe with a different pod template, which restarts the pods.
    pub(super) fn restart(mut self, recipe: &Recipe, turn: Turning) -> Result<Step, String> {
        let (rendered, last_applied) = fresh(recipe, turn)?;
        self.effect = if self.merge(rendered, true) { Effect::RestartPods } else { Effect::KeepPods };
        self.last_applied = last_applied;
        Ok(Step::Update(Box::new(self)))
    }

    /// Repairs, adopts or records the workload, or moves it to a recipe that gives the same pods. Its pod template is
    /// written only if someone edited that. Without a recipe nothing can be repaired.
    pub(super) fn maintain(
        mut self,
        recipe: Option<Recipe>,
        is_new: bool,
        restarts: Restarts,
    ) -> Result<Option<Step>, String> {
        self.restarts = restarts;
        let old = self.last_applied.clone();
        let is_edited = self.digests != old.state.expect;
        let is_as_expected = self.workload.last_applied.as_ref().is_some_and(|it| it.digests == it.state.expect);
        let Some(recipe) = recipe.filter(|_| is_new || is_edited || self.is_unwritten) else {
            return Ok((self.is_unwritten || !is_as_expected).then(|| Step::Update(Box::new(self))));
        };
        let recipe = &Recipe { taints: &old.state.taints, ..recipe };
        let mut rendered = recipe.render(old.legacy.as_ref().map_or(Placement::Kept, |legacy| legacy.placement))?;
        match old.legacy.as_ref().map(|legacy| &legacy.tolerations[..]) {
            Some([]) => drop(json::remove(&mut rendered, POD_SPEC, "tolerations")),
            Some(tolerations) => json::set(&mut rendered, POD_SPEC, "tolerations", tolerations),
            None => {}
        }
        label(&mut rendered, recipe, &old.pod_revision);

        let keys = Keys::of(&rendered);
        let has_edited_pods = self.digests.pods != old.state.expect.pods;
        let mut expect = keys.digests(&rendered);
        if !has_edited_pods {
            expect.pods = old.state.expect.pods;
        }
        self.effect = match self.merge(rendered, has_edited_pods) {
            true => Effect::RepairPods,
            false if is_new || is_edited => Effect::KeepPods,
            false => Effect::Record,
        };
        let state = State { revision: recipe.revision.into(), inputs: recipe.inputs(), expect, ..old.state.clone() };
        self.last_applied = LastApplied { state, keys, overrides: recipe.overrides.clone(), generation: None, ..old };
        Ok(Some(Step::Update(Box::new(self))))
    }

    /// Whether there is nothing to write: the workload differs from its record only by what admission made of it.
    pub fn is_idle(&self) -> bool {
        self.effect == Effect::Record && !self.is_unwritten
    }

    /// Merges the rendered workload into the body. Returns whether the pod template changes.
    fn merge(&mut self, mut rendered: Value, with_pods: bool) -> bool {
        for (path, own) in self.last_applied.keys.by_path() {
            let is_foreign = |(key, _): &(&String, &Value)| !own.contains(key);
            for (key, value) in json::fields(json::at(&self.body, path)).filter(is_foreign) {
                json::object(&mut rendered, path).entry(key).or_insert_with(|| value.clone());
            }
        }
        for name in ["labels", "annotations"] {
            let merged = json::remove(&mut rendered, &["metadata"], name);
            json::set(&mut self.body, &["metadata"], name, merged);
        }

        let mut live = json::remove(&mut self.body, &[], "spec").unwrap_or_default();
        let mut spec = json::remove(&mut rendered, &[], "spec").unwrap_or_default();
        if !with_pods {
            self.rendered_pods = json::remove(&mut spec, &[], "template");
        }
        let keep = [("selector", true), ("replicas", spec["replicas"].is_null()), ("template", !with_pods)];
        for (name, _) in keep.into_iter().filter(|(_, keep)| *keep) {
            json::remove(&mut live, &[], name).into_iter().for_each(|value| json::set(&mut spec, &[], name, value));
        }
        let restarts = with_pods && self.live["spec"]["template"] != spec["template"];
        json::set(&mut self.body, &[], "spec", spec);
        restarts
    }

    /// The request body so far.
    pub fn body(&self) -> Value {
        let mut body = self.body.clone();
        self.last_applied.write(&mut body);
        body
    }

    pub fn into_body(mut self) -> (Value, LastApplied) {
        self.last_applied.write(&mut self.body);
        (self.body, self.last_applied)
    }
}
