//! What `plan` found. Its JSON is the output of `-o json`.

use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::world::Id;

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    pub changes: Vec<Change>,
    pub problems: Vec<Problem>,
    /// What was left out or assumed.
    pub notes: Vec<String>,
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
    /// The daemon or pool that calls for it.
    pub cause: Id,
    pub pool: String,
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    pub restarts_pods: bool,
    pub evicts_pods: bool,
    #[serde(flatten)]
    pub difference: Difference,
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
