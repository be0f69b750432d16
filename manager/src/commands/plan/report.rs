//! What `plan` found. Its JSON is the output of `-o json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::api::keys;
use crate::commands::world::Id;

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    pub changes: Vec<Change>,
    pub problems: Vec<Problem>,
    /// What was left out or assumed, and the warnings too.
    pub notes: Vec<String>,
    /// What is most likely not meant, or makes the plan incomplete.
    pub warnings: Vec<String>,
    /// Whether the files may do more than `changes` shows.
    #[serde(skip)]
    pub is_incomplete: bool,
}

impl Report {
    pub fn warn(&mut self, warning: String) {
        self.notes.push(warning.clone());
        self.warnings.push(warning);
    }

    pub fn warn_of_a_gap(&mut self, warning: String) {
        self.is_incomplete = true;
        self.warn(warning);
    }

    pub fn plain_notes(&self) -> impl Iterator<Item = &String> {
        self.notes.iter().filter(|note| !self.warnings.contains(note))
    }

    /// The changes that are not `under_way`.
    pub fn own_changes(&self) -> impl Iterator<Item = &Change> + Clone {
        self.changes.iter().filter(|change| !change.under_way)
    }

    /// Separates the changes that the files cause from those in `anyway`, the plan without the files.
    pub fn set_apart(&mut self, anyway: &Self) {
        let is_new =
            |it: &&Problem| !anyway.problems.iter().any(|old| (&old.object, &old.message) == (&it.object, &it.message));
        let caused = self.problems.iter().filter(|it| it.source.is_none()).filter(is_new).map(|it| it.object.clone());
        for object in BTreeSet::from_iter(caused) {
            self.warn_of_a_gap(format!("applying the files would cause a new problem for {object}"));
        }

        let key = |it: &Change| (it.cause.clone(), it.name.clone(), it.restarts_pods);
        let waits = |it: &Change| [it.paused, it.is_held, it.action == Action::Wait];
        let anyway: BTreeMap<_, _> = anyway.changes.iter().map(|change| (key(change), change)).collect();
        for change in &mut self.changes {
            // If the files unblock a waiting change, that change counts as theirs.
            let waits_as_before = |old: &&&Change| waits(old).iter().zip(waits(change)).all(|(old, new)| *old <= new);
            let coming = anyway.get(&key(change)).filter(waits_as_before).map(|old| &old.difference.after);
            match (coming, &change.difference.after) {
                (Some(coming), after) if coming == after => change.under_way = true,
                (Some(coming @ Some(_)), after @ Some(_)) => {
                    change.on_top = Some(Difference::new(coming.clone(), after.clone()));
                }
                _ => {}
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Action {
    Create,
    Change,
    /// Only Troupe's bookkeeping is added.
    Adopt,
    Delete,
    /// A change that a staged rollout holds back until the pool's turn.
    Wait,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    /// The daemon, set or pool that causes the change.
    pub cause: Id,
    pub pool: String,
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    pub restarts_pods: bool,
    pub evicts_pods: bool,
    /// Whether it comes only when its cause is no longer paused.
    pub paused: bool,
    /// Whether it waits for a promotion, an approval or the like.
    #[serde(skip)]
    pub is_held: bool,
    /// Whether it would come just the same without the files.
    pub under_way: bool,
    #[serde(flatten)]
    pub difference: Difference,
    /// What the files add to a change of this object that would come without them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_top: Option<Difference>,
}

impl Change {
    /// A change that restarts and evicts no pods.
    pub fn new(cause: &Id, pool: &str, action: Action, kind: &'static str, name: &str, difference: Difference) -> Self {
        let (cause, pool, name) = (cause.clone(), pool.into(), name.into());
        let (restarts_pods, evicts_pods, paused, is_held, under_way) = Default::default();
        Self {
            cause,
            pool,
            action,
            kind,
            name,
            restarts_pods,
            evicts_pods,
            paused,
            is_held,
            under_way,
            difference,
            on_top: None,
        }
    }

    /// The part of the change that the files cause.
    pub fn own(&self) -> &Difference {
        self.on_top.as_ref().unwrap_or(&self.difference)
    }

    /// Whether the files themselves cause a restart, beyond any that would happen without them.
    pub fn has_own_restart(&self) -> bool {
        let pods = |workload: &Option<Value>| {
            let mut pods = workload.as_ref()?.pointer("/spec/template")?.clone();
            pods["metadata"]["labels"][keys::REVISION].take();
            Some(pods)
        };
        self.restarts_pods && self.on_top.as_ref().is_none_or(|it| pods(&it.before) != pods(&it.after))
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Difference {
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// A unified diff of the two as YAML.
    pub diff: String,
}

impl Difference {
    pub fn new(before: Option<Value>, after: Option<Value>) -> Self {
        let yaml = |object: &Option<Value>| match object {
            Some(object) => serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}\n")),
            None => String::new(),
        };
        let (old, new) = (yaml(&before), yaml(&after));
        let diff = TextDiff::from_lines(&old, &new).unified_diff().to_string();
        Self { before, after, diff }
    }
}

/// Something that a controller would report instead of acting on it.
#[derive(Debug, Serialize)]
pub(super) struct Problem {
    pub object: Id,
    pub message: String,
    /// The file, document and line, if the object is from a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}
