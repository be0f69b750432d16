//! The JSON patch for what a defaulter changed, which leaves alone the fields that its Rust type does not know.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

/// The JSON patch for the object that was `sent`. `before` is that object re-encoded from the Rust type, and `after` is
/// the same after defaulting.
pub(super) fn between(sent: &Value, before: &Value, after: &Value) -> Option<String> {
    let patch = json_patch::diff(sent, &merge(sent, before, after));
    (!patch.is_empty()).then(|| serde_json::json!(patch).to_string())
}

fn merge(sent: &Value, before: &Value, after: &Value) -> Value {
    match (sent, before, after) {
        _ if before == after => sent.clone(),
        (Value::Object(sent), Value::Object(before), Value::Object(after)) => merge_fields(sent, before, after).into(),
        (Value::Array(sent), Value::Array(before), Value::Array(after))
            if sent.len() == before.len() && after.iter().any(Value::is_object) =>
        {
            let item = |(after, origin): (&Value, Option<usize>)| match origin {
                Some(index) => merge(&sent[index], &before[index], after),
                None => without_nulls(after),
            };
            after.iter().zip(origins(before, after)).map(item).collect()
        }
        _ => without_nulls(after),
    }
}

fn merge_fields(
    sent: &Map<String, Value>,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
) -> Map<String, Value> {
    let (mut merged, null) = (sent.clone(), Value::Null);
    for name in after.keys().chain(before.keys().filter(|name| !after.contains_key(*name))) {
        match [sent, before, after].map(|fields| fields.get(name).unwrap_or(&null)) {
            [_, before, after] if before == after => {}
            [_, _, Value::Null] => _ = merged.remove(name),
            [sent, before, after] => _ = merged.insert(name.clone(), merge(sent, before, after)),
        }
    }
    merged
}

/// What an item at an index is recognised by, if anything.
type Identity<'a> = &'a dyn Fn(usize, &Value) -> Option<String>;

/// Where each item was before. Unknown fields must move with their item, as when a sidecar is put first.
fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let mut pairing = Pairing { before, after, origins: vec![None; after.len()], taken: vec![false; before.len()] };
    let whole = |_, item: &Value| Some(item.to_string());
    let name = |_, item: &Value| item.get("name").map(Value::to_string);
    // Unless the list has shrunk, match the remaining items by position. Named items are matched only by name.
    let place = |index: usize, item: &Value| {
        (before.len() <= after.len() && item.get("name").is_none()).then(|| index.to_string())
    };
    pairing.by(&whole);
    pairing.by(&name);
    pairing.by_additions();
    pairing.by(&place);
    pairing.origins
}

struct Pairing<'a> {
    before: &'a [Value],
    after: &'a [Value],
    /// For each item of `after`.
    origins: Vec<Option<usize>>,
    /// For each item of `before`.
    taken: Vec<bool>,
}

impl Pairing<'_> {
    fn by(&mut self, identity: Identity) {
        let mut free = HashMap::<String, VecDeque<usize>>::new();
        for (index, item) in self.before.iter().enumerate().filter(|(index, _)| !self.taken[*index]) {
            identity(index, item).into_iter().for_each(|identity| free.entry(identity).or_default().push_back(index));
        }
        for (index, (item, origin)) in self.after.iter().zip(&mut self.origins).enumerate() {
            *origin = origin.or_else(|| free.get_mut(&identity(index, item)?)?.pop_front());
            origin.iter().for_each(|&found| self.taken[found] = true);
        }
    }

    /// Pairs each item with the first old item that it only adds fields to.
    fn by_additions(&mut self) {
        for (item, origin) in self.after.iter().zip(&mut self.origins).filter(|(_, origin)| origin.is_none()) {
            *origin = (0..self.before.len()).find(|&old| !self.taken[old] && only_adds(&self.before[old], item));
            origin.iter().for_each(|&found| self.taken[found] = true);
        }
    }
}

fn only_adds(before: &Value, after: &Value) -> bool {
    match before {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(name, value)| only_adds(value, &after[name])),
        _ => before == after,
    }
}

/// A `None` is encoded as null, and means that the field is absent.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(mut sent: Value, before: Value, after: Value) -> Value {
        let patch: json_patch::Patch = serde_json::from_str(&between(&sent, &before, &after).unwrap()).unwrap();
        json_patch::patch(&mut sent, &patch).unwrap();
        sent
    }

    #[test]
    fn what_decoding_alone_adds_or_drops_is_no_change() {
        let typed = json!({ "size": 0, "colour": null });
        assert_eq!(between(&json!({ "unknown": 1 }), &typed, &typed), None);
    }

    #[test]
    fn fields_are_set_and_removed_beside_unknown_ones_and_beneath_absent_parents() {
        let sent = json!({ "a/b": 1, "gone": 1, "unset": 1, "spec": { "unknown": 1 } });
        let before = json!({ "a/b": 1, "gone": 1, "unset": 1, "spec": { "size": null }, "limits": { "cpu": null } });
        let after = json!({ "a/b": 2, "unset": null, "spec": { "size": 3 }, "limits": { "cpu": 1, "memory": null } });
        let expected = json!({ "a/b": 2, "spec": { "unknown": 1, "size": 3 }, "limits": { "cpu": 1 } });
        assert_eq!(patched(sent, before, after), expected);
    }

    #[test]
    fn unknown_fields_stay_with_their_item_when_a_list_changes() {
        let sent = json!([{ "name": "a", "unknown": 1 }, { "name": "b", "unknown": 2 }, { "name": "c", "unknown": 3 }]);
        let before = json!([{ "name": "a" }, { "name": "b" }, { "name": "c" }]);
        let after = json!([{ "name": "new" }, { "name": "c" }, { "name": "b", "size": 1 }]);
        let expected =
            json!([{ "name": "new" }, { "name": "c", "unknown": 3 }, { "name": "b", "size": 1, "unknown": 2 }]);
        assert_eq!(patched(sent, before, after), expected);
    }

    #[test]
    fn an_item_without_a_name_is_known_by_its_place() {
        let sent = json!([{ "port": 1, "unknown": 1 }, { "port": 2, "unknown": 2 }]);
        let (before, after) = (json!([{ "port": 1 }, { "port": 2 }]), json!([{ "port": 1 }, { "port": 3 }]));
        assert_eq!(patched(sent, before, after), json!([{ "port": 1, "unknown": 1 }, { "port": 3, "unknown": 2 }]));
    }

    #[test]
    fn an_item_without_a_name_keeps_its_fields_when_it_is_changed_and_another_is_appended() {
        let (sent, before) = (json!([{ "image": "a", "unknown": 1 }]), json!([{ "image": "a" }]));
        let after = json!([{ "image": "mirror/a" }, { "image": "sidecar" }]);
        assert_eq!(
            patched(sent, before, after),
            json!([{ "image": "mirror/a", "unknown": 1 }, { "image": "sidecar" }])
        );
    }

    #[test]
    fn an_item_that_was_only_filled_in_is_known_wherever_it_moves() {
        let sent = json!([{ "port": 1, "unknown": 1 }, { "port": 2, "unknown": 2 }]);
        let before = json!([{ "port": 1, "protocol": null }, { "port": 2, "protocol": null }]);
        let kept = json!({ "port": 2, "protocol": "TCP", "unknown": 2 });
        let after = json!([{ "port": 2, "protocol": "TCP" }]);
        assert_eq!(patched(sent.clone(), before.clone(), after), json!([kept]));
        let after = json!([{ "port": 0 }, { "port": 1, "protocol": "TCP" }, { "port": 2, "protocol": "TCP" }]);
        let expected = json!([{ "port": 0 }, { "port": 1, "protocol": "TCP", "unknown": 1 }, kept]);
        assert_eq!(patched(sent, before, after), expected);
    }

    #[test]
    fn a_set_that_the_type_sorts_is_taken_as_it_is() {
        assert_eq!(patched(json!(["b", "a"]), json!(["a", "b"]), json!(["a"])), json!(["a"]));
    }
}
