//! The bodies of the requests that create and update workloads.

use serde_json::{Value, json};

use super::super::json::{self, LABELS, POD_LABELS, POD_SPEC};
use super::super::render::last_applied::{Keys, LastApplied, State, Turn};
use super::super::render::{self, Placement, Recipe, names};
use super::super::template::defaults;
use super::super::view::{Json, Workload};
use super::pool::Record;
use super::{Effect, PlanContext, Step, Stop};
use crate::api::keys;

pub fn create<'a>(cx: &PlanContext, recipe: &Recipe, turn: Option<Turn>) -> Result<Step<'a>, Stop> {
    cx.observed.confirm()?;
    let (mut body, last_applied) = fresh(recipe, turn)?;
    last_applied.write(&mut body);
    let (desired, kind) = (cx.desired, recipe.template.kind());
    json::set(&mut body, &[], "apiVersion", "apps/v1");
    json::set(&mut body, &[], "kind", kind.name());
    json::set(&mut body, &["metadata"], "name", names::workload(desired.name(), recipe.pool));
    json::set(&mut body, &["metadata"], "namespace", desired.daemon.metadata.namespace.clone());
    json::set(&mut body, &["metadata"], "ownerReferences", json!([desired.owner()]));
    Ok(Step::Create(kind, Json::of(&body)))
}

/// A workload with new pods, and its `LastApplied`.
fn fresh(recipe: &Recipe, turn: Option<Turn>) -> Result<(Value, LastApplied), Stop> {
    let mut rendered = recipe.render(Placement::Kept).map_err(Stop::Invalid)?;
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
        },
        keys,
        pod_revision,
        overrides: recipe.overrides.into(),
        legacy: None,
    };
    Ok((rendered, last_applied))
}

pub fn label(rendered: &mut Value, recipe: &Recipe, pod_revision: &str) {
    json::set(rendered, LABELS, keys::REVISION, names::revision_label(recipe.revision));
    json::set(rendered, POD_LABELS, keys::REVISION, pod_revision);
}

/// An update in the making. It starts from the live object, so what other tools put there survives.
pub struct Edit<'a> {
    workload: &'a Workload,
    body: Value,
    pub last_applied: LastApplied,
    has_edited_pods: bool,
}

impl<'a> Edit<'a> {
    pub fn open(cx: &PlanContext, workload: &'a Workload, record: &Record) -> Result<Self, Stop> {
        let mut body = workload.json.as_ref().ok_or(Stop::Unconfirmed)?.parse();
        json::remove(&mut body, &[], "status");
        json::remove(&mut body, &["metadata"], "managedFields");
        // The items of a list come without these.
        json::set(&mut body, &[], "apiVersion", "apps/v1");
        json::set(&mut body, &[], "kind", workload.kind.name());
        if !cx.desired.owns(&workload.metadata) {
            let owners = cx.desired.owners_of(&workload.metadata);
            json::set(&mut body, &["metadata"], "ownerReferences", json!(owners));
        }
        Ok(Self {
            workload,
            last_applied: record.last_applied(&body),
            body,
            has_edited_pods: record.digests.pods != record.state.expect.pods,
        })
    }

    pub fn record(self) -> Step<'a> {
        self.finish(Effect::Record)
    }

    /// Moves to a recipe that gives other pods.
    pub fn restart(mut self, recipe: &Recipe, turn: Option<Turn>) -> Result<Step<'a>, Stop> {
        let (rendered, last_applied) = fresh(recipe, turn)?;
        let effect = self.merge(rendered, true);
        self.last_applied = last_applied;
        Ok(self.finish(effect))
    }

    /// Repairs the workload, or moves it to a recipe that gives the same pods. Its pod template is written only if
    /// someone edited that.
    pub fn update(mut self, recipe: &Recipe) -> Result<Step<'a>, Stop> {
        let old = &self.last_applied;
        let placement = old.legacy.as_ref().map_or(Placement::Kept, |legacy| legacy.placement);
        let mut rendered = recipe.render(placement).map_err(Stop::Invalid)?;
        match old.legacy.as_ref().map(|legacy| &legacy.tolerations[..]) {
            Some([]) => drop(json::remove(&mut rendered, POD_SPEC, "tolerations")),
            Some(tolerations) => json::set(&mut rendered, POD_SPEC, "tolerations", tolerations),
            None => {}
        }
        label(&mut rendered, recipe, &old.pod_revision);

        let keys = Keys::of(&rendered);
        let mut expect = keys.digests(&rendered);
        if !self.has_edited_pods {
            expect.pods = old.state.expect.pods;
        }
        let effect = self.merge(rendered, self.has_edited_pods);
        self.last_applied.keys = keys;
        self.last_applied.overrides = recipe.overrides.into();
        self.last_applied.state.revision = recipe.revision.into();
        self.last_applied.state.inputs = recipe.inputs();
        self.last_applied.state.expect = expect;
        Ok(self.finish(effect))
    }

    fn merge(&mut self, mut rendered: Value, with_pods: bool) -> Effect {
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
        let keep = [("selector", true), ("replicas", spec["replicas"].is_null()), ("template", !with_pods)];
        for (name, _) in keep.into_iter().filter(|(name, keep)| *keep && !live[name].is_null()) {
            json::set(&mut spec, &[], name, live[name].clone());
        }
        defaults::of_spec(self.workload.kind, &mut live);
        let restarts = with_pods && live["template"] != spec["template"];
        json::set(&mut self.body, &[], "spec", spec);
        if restarts { Effect::RestartPods } else { Effect::KeepPods }
    }

    fn finish(mut self, effect: Effect) -> Step<'a> {
        self.last_applied.write(&mut self.body);
        Step::Update { of: self.workload, body: Json::of(&self.body), effect }
    }
}
