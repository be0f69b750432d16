//! The two annotations by which a node remembers what came from its pool.
//!
//! OpenYurt's annotation lists what the pool set. Its meaning is unchanged, so that either controller can take over
//! from the other. Troupe's lists what the node had before. Both are written in the same request as the attributes, so
//! no crash can separate them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::attributes::{Attributes, Pairs};
use crate::api::keys::{OWN_ATTRIBUTES, PREVIOUS_ATTRIBUTES, RESERVED_ANNOTATIONS, RESERVED_LABELS};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Own {
    /// The node's own values for the keys that its pool also sets.
    #[serde(flatten)]
    pub attributes: Attributes,
    /// Whether the pool gave the host-network label, which OpenYurt's record leaves out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub host_network: bool,
}

#[derive(Debug, Default)]
pub(super) struct Record {
    pub given: Attributes,
    /// `None` until Troupe first writes to the node: OpenYurt did not note what it overwrote.
    pub own: Option<Own>,
}

pub(super) fn is_on(annotations: &Pairs) -> bool {
    RESERVED_ANNOTATIONS.iter().any(|&key| annotations.contains_key(key))
}

impl Record {
    /// Reads the record. An annotation that does not parse counts as absent, so it causes no removals.
    pub fn read(annotations: &Pairs) -> Self {
        let mut given: Attributes = parse(annotations, PREVIOUS_ATTRIBUTES).unwrap_or_default();
        given.labels.retain(|key, _| !RESERVED_LABELS.contains(&&**key));
        given.annotations.retain(|key, _| !RESERVED_ANNOTATIONS.contains(&&**key));
        let own = parse(annotations, OWN_ATTRIBUTES);
        Self { given, own }
    }

    /// Writes the record. OpenYurt's annotation is left untouched if it is already equivalent.
    pub fn write(&self, annotations: &mut Pairs) {
        if parse(annotations, PREVIOUS_ATTRIBUTES).as_ref() != Some(&self.given) {
            let given = (!self.given.is_empty()).then_some(&self.given);
            put(annotations, PREVIOUS_ATTRIBUTES, given);
        }
        put(annotations, OWN_ATTRIBUTES, self.own.as_ref());
    }
}

fn parse<T: DeserializeOwned>(annotations: &Pairs, key: &str) -> Option<T> {
    serde_json::from_str(annotations.get(key)?).ok()
}

fn put(annotations: &mut Pairs, key: &str, value: Option<&impl Serialize>) {
    match value {
        Some(value) => annotations.insert(key.into(), json!(value).to_string()),
        None => annotations.remove(key),
    };
}
