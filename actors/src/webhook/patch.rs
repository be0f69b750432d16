//! The JSON patch for what a defaulter changed, which leaves alone the fields that its Rust type does not know.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

/// `before` is the object that was `sent` as the Rust type has it, and `after` is that with the changes.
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
    let (mut origins, mut taken) = (vec![None; after.len()], vec![false; before.len()]);
    let whole = |_, item: &Value| Some(item.to_string());
    let name = |_, item: &Value| item.get("name").map(Value::to_string);
    // If as many are left on both sides, they were changed in place. Items with other names are other items.
    let place = |index: usize, item: &Value| {
        (before.len() == after.len() && item.get("name").is_none()).then(|| index.to_string())
    };
    let identities: [Identity; 3] = [&whole, &name, &place];
    for identity in identities {
        let mut free = HashMap::<String, VecDeque<usize>>::new();
        for (index, item) in before.iter().enumerate().filter(|(index, _)| !taken[*index]) {
            identity(index, item).into_iter().for_each(|identity| free.entry(identity).or_default().push_back(index));
        }
        for (index, (item, origin)) in after.iter().zip(&mut origins).enumerate() {
            *origin = origin.or_else(|| free.get_mut(&identity(index, item)?)?.pop_front());
            origin.iter().for_each(|&found| taken[found] = true);
        }
    }
    origins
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
    fn a_set_that_the_type_sorts_is_taken_as_it_is() {
        assert_eq!(patched(json!(["b", "a"]), json!(["a", "b"]), json!(["a"])), json!(["a"]));
    }
}
