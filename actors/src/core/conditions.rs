//! The standard `status.conditions`.

use std::{borrow::Cow, ops::Deref};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    schemars::{JsonSchema, Schema, SchemaGenerator, json_schema},
};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::clock;

/// The API server's limit for the conditions of its own kinds.
const LONGEST_MESSAGE: usize = 32 * 1024;

/// The type of a `status.conditions` field, as `kubectl wait` reads it.
///
/// Its schema makes it a map by `type`, so that under server-side apply each writer keeps its own conditions.
/// Apply only yours: sending back the whole list would make you an owner of the others.
///
/// ```
/// use troupe_actors::{Conditions, kube::core::ObjectMeta};
///
/// let (mut conditions, object) = (Conditions::default(), ObjectMeta::default());
/// assert!(conditions.set(&object, "Ready", true, "Deployed", "3 of 3 replicas run"));
/// assert!(!conditions.set(&object, "Ready", true, "Deployed", "3 of 3 replicas run"));
/// assert!(conditions.is_true("Ready"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// Sets a condition of the object with the metadata `of`, and says whether that changed anything.
    ///
    /// `status` is `true`, `false`, or `None` for `Unknown`. The time of transition moves only when it
    /// changes. `reason` is one word in CamelCase, and `message` is cut to 32 KiB.
    pub fn set(
        &mut self,
        of: &ObjectMeta,
        type_: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: &str,
    ) -> bool {
        let status = status.into().map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let since = self.get(type_).filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
        let new = Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: message[..message.floor_char_boundary(LONGEST_MESSAGE)].into(),
            observed_generation: of.generation,
            last_transition_time: since.unwrap_or_else(|| Time(clock::now())),
        };
        let changed = self.get(type_) != Some(&new);
        match self.0.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
        changed
    }

    /// Removes a condition, and says whether there was one.
    pub fn remove(&mut self, type_: &str) -> bool {
        self.0.extract_if(.., |condition| condition.type_ == type_).count() > 0
    }

    /// The condition of this type.
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition is there, and `True`.
    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == "True")
    }
}

impl Deref for Conditions {
    type Target = [Condition];

    fn deref(&self) -> &[Condition] {
        &self.0
    }
}

impl From<Vec<Condition>> for Conditions {
    fn from(conditions: Vec<Condition>) -> Self {
        Self(conditions)
    }
}

impl From<Conditions> for Vec<Condition> {
    fn from(conditions: Conditions) -> Self {
        conditions.0
    }
}

impl JsonSchema for Conditions {
    fn schema_name() -> Cow<'static, str> {
        "Conditions".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "array",
            "items": Condition::json_schema(generator),
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn at(generation: i64) -> ObjectMeta {
        ObjectMeta { generation: Some(generation), ..ObjectMeta::default() }
    }

    #[test]
    fn the_time_of_transition_moves_with_the_status_alone() {
        let mut conditions = Conditions::default();
        conditions.set(&at(1), "Ready", false, "Starting", "");
        conditions.0[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);

        assert!(conditions.set(&at(1), "Ready", false, "Crashing", ""));
        assert!(conditions.set(&at(2), "Ready", false, "Crashing", ""));
        assert_eq!(conditions[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
        assert_eq!(conditions[0].observed_generation, Some(2));

        assert!(conditions.set(&at(2), "Ready", None, "Unreachable", ""));
        assert_eq!((conditions.len(), &*conditions[0].status), (1, "Unknown"));
        assert!(conditions[0].last_transition_time.0 > Timestamp::UNIX_EPOCH);
    }

    #[test]
    fn a_long_message_is_cut_between_characters_and_is_then_no_change() {
        let (mut conditions, message) = (Conditions::default(), "€".repeat(LONGEST_MESSAGE));
        assert!(conditions.set(&at(1), "Ready", true, "Wordy", &message));
        assert_eq!(conditions[0].message.len(), LONGEST_MESSAGE / 3 * 3);
        assert!(!conditions.set(&at(1), "Ready", true, "Wordy", &message));
    }

    #[test]
    fn removing_one_condition_leaves_the_others() {
        let mut conditions = Conditions::default();
        conditions.set(&at(1), "Ready", true, "Fine", "");
        conditions.set(&at(1), "Stalled", true, "Stuck", "");
        assert!(conditions.remove("Stalled") && !conditions.remove("Stalled"));
        assert!(conditions.is_true("Ready") && !conditions.is_true("Stalled"));
    }
}
