//! Infers how a workload without a `LastApplied` was rendered. This is how Troupe takes workloads over from OpenYurt.
//!
//! The workload's revision label is unreliable, because unmodified OpenYurt never updates it. So the pod template is
//! compared with the render of each revision. If none matches, the workload is assumed to be at OpenYurt's last
//! revision: the difference comes from admission, a manual edit or an OpenYurt bug, and none of those justifies a
//! restart.

use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;

use super::revisions::History;
use super::site::Reading;
use super::{Fleet, Warning, body};
use crate::api::keys;
use crate::fleet::Flavor;
use crate::fleet::json::{self, POD_ANNOTATIONS, POD_LABELS, POD_SPEC};
use crate::fleet::render::last_applied::{Digests, Keys, LastApplied, Legacy, State};
use crate::fleet::render::overrides::Applied;
use crate::fleet::render::{self, Placement, Recipe, names};
use crate::fleet::template::{Template, defaults};
use crate::fleet::view::Workload;

/// Limited because the templates of all candidates are held in memory at once.
const MOST_REVISIONS_TRIED: usize = 12;

/// The revisions that a workload may have been made from, the likeliest first.
pub fn candidates(history: &History) -> impl Iterator<Item = &str> {
    let newest_first = history.revisions.iter().rev().map(|revision| revision.name());
    openyurts(history).into_iter().chain([&*history.name]).chain(newest_first.take(MOST_REVISIONS_TRIED))
}

fn openyurts(history: &History) -> Option<&str> {
    history.revisions.iter().rfind(|revision| !revision.is_issued).map(|revision| revision.name())
}

/// Infers the workload's `LastApplied`. `overrides_of` returns the overrides that belong to a revision's template.
pub fn read(
    history: &History,
    newest: &Recipe,
    overrides_of: impl Fn(&Template) -> Option<Applied>,
    workload: &Workload,
    mut live: Value,
) -> Reading {
    defaults::of_workload(workload.kind, &mut live);
    let mut taints = newest.taints.to_vec();
    taints.retain(|taint| taint.is_tolerated_by(&live));
    let newest = Recipe { taints: &taints, ..*newest };
    let template_of = |name| history.template_of(name).filter(|template| template.kind() == workload.kind);

    let explained = candidates(history).find_map(|revision| {
        let template = &template_of(revision)?;
        let recipe = Recipe { revision, template, overrides: &overrides_of(template)?, ..newest };
        last_applied(&live, &recipe, placement(&live, &recipe)?)
    });
    let is_unexplained = explained.is_none();
    let last_applied = explained.or_else(|| {
        let (revision, none) = (openyurts(history)?, &Applied::default());
        let template = &template_of(revision)?;
        let recipe = Recipe { revision, template, overrides: &overrides_of(template)?, ..newest };
        match template.id.flavor {
            Flavor::Set => last_applied(&live, &recipe, Placement::Kept),
            _ if lacks_overrides(&live, &recipe) => {
                last_applied(&live, &Recipe { overrides: none, ..recipe }, Placement::Dropped)
            }
            _ => last_applied(&live, &recipe, Placement::Dropped),
        }
    });
    // No revision explains the workload, so it counts as out of date.
    let last_applied = last_applied.unwrap_or_else(|| {
        let mut last_applied = LastApplied::default();
        last_applied.state.expect = last_applied.keys.digests(&live);
        last_applied
    });
    let digests = last_applied.keys.digests(&live);
    Reading { of: workload.fingerprint, last_applied, digests, is_unwritten: true, is_unexplained }
}

pub fn warning(fleet: &Fleet) -> Option<Warning> {
    let pools = fleet.selected().filter(|slot| slot.site.is_unexplained).map(|slot| &*slot.site.name);
    names::some_of(pools).map(|pools| Warning {
        reason: "InheritedDifference",
        message: format!(
            "the pods in {pools} differ from the template, and are kept until they restart for another reason"
        ),
    })
}

/// The placement under which the recipe gives the live pod template.
fn placement(live: &Value, recipe: &Recipe) -> Option<Placement> {
    let fits = |placement: &Placement| recipe.render(*placement).is_ok_and(|ours| same_pods(live, ours));
    [Placement::Kept, Placement::Dropped].into_iter().find(fits)
}

/// Whether the pod templates match, ignoring the revision label, other tools' labels and annotations, and tolerations
/// of removed taints.
fn same_pods(live: &Value, mut rendered: Value) -> bool {
    let has_our_keys = [POD_LABELS, POD_ANNOTATIONS].into_iter().all(|path| {
        let mut ours = json::fields(json::at(&rendered, path));
        ours.all(|(key, value)| key == keys::REVISION || json::at(live, path)[key] == *value)
    });
    let mut pod = json::at(live, POD_SPEC).clone();
    let theirs = json::remove(&mut pod, &[], "tolerations").unwrap_or_default();
    let ours = json::remove(&mut rendered, POD_SPEC, "tolerations").unwrap_or_default();
    let (theirs, ours) = (json::items(&theirs), json::items(&ours));
    let is_for_a_taint = |t: &Value| t["operator"] == "Exists" && t["key"].is_string() && t["effect"].is_string();
    has_our_keys
        && pod == *json::at(&rendered, POD_SPEC)
        && ours.iter().all(|t| theirs.contains(t) || is_for_a_taint(t) && is_implied(t, live))
        && theirs.iter().all(|t| ours.contains(t) || is_for_a_taint(t))
}

/// OpenYurt added no toleration for a new taint that the pods tolerated already.
fn is_implied(toleration: &Value, live: &Value) -> bool {
    let taint =
        render::Taint { key: json::text(&toleration["key"]).into(), effect: json::text(&toleration["effect"]).into() };
    taint.is_tolerated_by(live)
}

/// Whether the overrider sets something that the pods lack, which means that it was edited after OpenYurt stopped.
/// Removals do not count, because OpenYurt often failed to apply them.
fn lacks_overrides(live: &Value, recipe: &Recipe) -> bool {
    let bare = Recipe { overrides: &Applied::default(), ..*recipe };
    let (Ok(bare), Ok(overridden)) = (bare.render(Placement::Dropped), recipe.render(Placement::Dropped)) else {
        return false;
    };
    json_patch::diff(&bare, &overridden).iter().any(|change| match change {
        PatchOperation::Add(AddOperation { path, value })
        | PatchOperation::Replace(ReplaceOperation { path, value }) => {
            path.as_str().starts_with("/spec/template/")
                    && live.pointer(path.as_str()) != Some(value)
                    // A value that is neither the template's nor the override's may be the override, mutated by
                    // admission.
                    && live.pointer(path.as_str()) == bare.pointer(path.as_str())
        }
        _ => false,
    })
}

/// A `LastApplied` that treats the live pod template as the recipe's, even if they differ.
fn last_applied(live: &Value, recipe: &Recipe, placement: Placement) -> Option<LastApplied> {
    let mut rendered = recipe.render(Placement::Kept).ok()?;
    let pods = render::pods_digest(&rendered);
    let pod_revision = json::at(live, POD_LABELS)[keys::REVISION].as_str();
    let pod_revision = pod_revision.map_or_else(|| names::revision_label(recipe.revision), String::from);
    body::label(&mut rendered, recipe, &pod_revision);
    let keys = Keys::of(&rendered);
    let tolerations = &json::at(live, POD_SPEC)["tolerations"];
    let legacy = Legacy { placement, tolerations: json::items(tolerations).into() };
    let is_as_we_would = placement == Placement::Kept && *tolerations == json::at(&rendered, POD_SPEC)["tolerations"];
    Some(LastApplied {
        state: State {
            revision: recipe.revision.into(),
            inputs: recipe.inputs(),
            pods,
            expect: Digests { pods: keys.digests(live).pods, rest: keys.digests(&rendered).rest },
            taints: recipe.taints.into(),
            ..State::default()
        },
        keys,
        pod_revision,
        overrides: recipe.overrides.clone(),
        legacy: (!is_as_we_would).then_some(legacy),
        generation: None,
    })
}
