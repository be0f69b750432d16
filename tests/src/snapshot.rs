//! A cluster's state, in a form that two runs of one scenario can be compared by.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::kinds::Kind;
use crate::objects::name_of;

impl Cluster {
    /// Every object of these kinds by `Kind/name`, without what differs from run to run: versions,
    /// times and field managers are dropped, each uid names its object, and the namespace reads
    /// `NAMESPACE`. An orphan's owner keeps its random uid, so no other run equals it.
    pub async fn snapshot(&self, kinds: &[Kind<'_>]) -> Value {
        let mut objects = BTreeMap::new();
        let mut aliases = Vec::new();
        for kind in kinds {
            for mut object in self.list(*kind).await {
                let key = format!("{}/{}", kind.name, name_of(&object));
                let metadata = object["metadata"].as_object_mut().expect("metadata");
                metadata.retain(|field, _| !["managedFields", "resourceVersion"].contains(&field.as_str()));
                aliases.push((metadata["uid"].as_str().expect("a uid").to_owned(), format!("uid of {key}")));
                forget_times(&mut object);
                objects.insert(key, object);
            }
        }
        aliases.push((self.namespace().to_owned(), "NAMESPACE".to_owned()));
        let text = aliases.iter().fold(json!(objects).to_string(), |text, (from, to)| text.replace(from, to));
        serde_json::from_str(&text).expect("aliases need no escaping")
    }
}

fn forget_times(value: &mut Value) {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => *text = "TIME".to_owned(),
        Value::Array(items) => items.iter_mut().for_each(forget_times),
        Value::Object(fields) => fields.values_mut().for_each(forget_times),
        _ => {}
    }
}
