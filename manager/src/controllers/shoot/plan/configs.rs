//! Gives the API server the owner's configuration files, and falls back to the last good ones if it rejects new ones.
//!
//! Each version of a file is a separate ConfigMap on the Seed, so an old Pod keeps its version even if it restarts.

use serde_json::json;

use super::{Action, Problem, causes::last_words};
use crate::controllers::shoot::{
    blueprint::Blueprint,
    configs::Config,
    manifests::{CONFIG_FILE, Mounted, Program, Record},
    object::{Inventory, Kind, Manifest, annotation, component_of, digest, items},
};

/// Annotation: what the API server said when it refused the file.
const REFUSED: &str = "troupe.dev/refused";

/// What the record has as the last good files.
fn last_good(blueprint: &Blueprint, seed: &Inventory) -> Mounted {
    Record::read(&blueprint.home, seed).configs
}

/// The files that the API server is to run with.
pub(super) fn in_force(blueprint: &Blueprint, seed: &Inventory) -> Mounted {
    let mut mounted = last_good(blueprint, seed);
    let exists = |name: &str| seed.get(&blueprint.home.id(Kind::ConfigMap, name)).is_some();
    mounted.retain(|config, name| blueprint.configs.contains_key(config) && exists(name));
    let accepted = candidates(blueprint).filter(|(_, candidate)| refusal(candidate, seed).is_none());
    mounted.extend(accepted.map(|(config, candidate)| (config, candidate.id.name)));
    mounted
}

/// Writes the newest files to the Seed, and marks as refused any that made an API server exit.
pub(super) fn keep(blueprint: &Blueprint, seed: &Inventory) -> Vec<Action> {
    let good = last_good(blueprint, seed);
    let marked = |(config, mut candidate): (Config, Manifest)| {
        let name = candidate.id.name.as_str();
        let is_on_trial = good.get(&config).is_none_or(|good| good != name) && refusal(&candidate, seed).is_none();
        let pods = seed.all(Kind::Pod).filter(|pod| is_on_trial && Program::ApiServer.runs_in(pod));
        let mounting =
            pods.filter(|pod| items(&pod["spec"]["volumes"]).iter().any(|it| it["configMap"]["name"] == name));
        if let Some(words) = mounting.filter_map(last_words).find(|words| words.contains(config.title())) {
            candidate.body["metadata"]["annotations"][REFUSED] = json!(words);
        }
        candidate
    };
    super::missing(seed, candidates(blueprint).map(marked)).collect()
}

pub(super) fn surplus(blueprint: &Blueprint, seed: &Inventory) -> Vec<Action> {
    let mut kept: Vec<_> = last_good(blueprint, seed).into_values().collect();
    kept.extend(candidates(blueprint).map(|(_, candidate)| candidate.id.name));
    let is_file = |component: &str| Config::ALL.iter().any(|config| config.name() == component);
    let files = seed.iter().filter(|(id, live)| id.kind == Kind::ConfigMap && component_of(live).is_some_and(is_file));
    files.filter(|(id, _)| !kept.contains(&id.name)).map(|(id, _)| Action::Delete(id.clone())).collect()
}

/// Why a file that the Shoot asks for is not in force.
pub(crate) fn config_problem(blueprint: &Blueprint, seed: &Inventory) -> Option<Problem> {
    let unreadable = blueprint.configs.iter().filter_map(|(config, file)| Some((*config, file.clone().err()?)));
    let refused = candidates(blueprint).filter_map(|(config, candidate)| {
        Some((config, format!("The API server refuses the {}: {}", config.title(), refusal(&candidate, seed)?)))
    });
    let (config, why) = unreadable.chain(refused).next()?;
    let instead = if in_force(blueprint, seed).contains_key(&config) {
        "The last good one stays"
    } else {
        "The API server runs without one"
    };
    Some(Problem::new(config.reason(), format!("{why}. {instead}")))
}

/// The ConfigMaps for the files in the spec. Their names also depend on the minor version, since a newer API server may
/// accept what an older one rejected.
fn candidates(blueprint: &Blueprint) -> impl Iterator<Item = (Config, Manifest)> {
    blueprint.configs.iter().filter_map(|(config, file)| {
        let file = file.as_ref().ok()?;
        let name = format!("{}-{:.16}", config.name(), digest(format!("{}{file}", blueprint.version.minor)));
        let manifest = blueprint.home.id(Kind::ConfigMap, &name).with(json!({ "data": { CONFIG_FILE: file } }));
        Some((*config, manifest.part_of(config.name()).stamped()))
    })
}

fn refusal<'a>(candidate: &Manifest, seed: &'a Inventory) -> Option<&'a str> {
    annotation(seed.get(&candidate.id)?, REFUSED)
}
