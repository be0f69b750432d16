//! One operation of a JSON patch, as leniently as OpenYurt's library applies it.

use json_patch::jsonptr::Pointer;
use serde_json::Value;

const NO_SUCH_PATH: &str = "path is invalid";

pub enum Operation {
    Add(Value),
    Replace(Value),
    Remove,
}

/// Unlike in RFC 6902, `replace` also sets an absent key, and a negative index counts from the end of a list.
pub fn apply(document: &mut Value, path: &str, operation: Operation) -> Result<(), &'static str> {
    let (parents, last) = Pointer::parse(path).ok().and_then(Pointer::split_back).ok_or(NO_SUCH_PATH)?;
    let parent = parents.tokens().try_fold(document, |value, token| match value {
        Value::Array(items) => index(&token.decoded(), items.len()).map(|index| &mut items[index]),
        other => other.get_mut(&*token.decoded()),
    });
    let (last, place) = (last.decoded(), |length| index(&last.decoded(), length).ok_or(NO_SUCH_PATH));
    match (parent.ok_or(NO_SUCH_PATH)?, operation) {
        (Value::Object(fields), Operation::Add(value) | Operation::Replace(value)) => {
            fields.insert(last.into_owned(), value);
        }
        (Value::Object(fields), Operation::Remove) => _ = fields.remove(&*last).ok_or(NO_SUCH_PATH)?,
        (Value::Array(items), Operation::Add(value)) if last == "-" => items.push(value),
        (Value::Array(items), Operation::Add(value)) => items.insert(place(items.len() + 1)?, value),
        (Value::Array(items), Operation::Replace(value)) => {
            let index = place(items.len())?;
            items[index] = value;
        }
        (Value::Array(items), Operation::Remove) => _ = items.remove(place(items.len())?),
        _ => return Err(NO_SUCH_PATH),
    }
    Ok(())
}

fn index(token: &str, length: usize) -> Option<usize> {
    let given: isize = token.parse().ok()?;
    let index = if given < 0 { length.checked_add_signed(given)? } else { given.unsigned_abs() };
    (index < length).then_some(index)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Operation::{Add, Remove, Replace};
    use super::*;

    #[test]
    fn absent_keys_and_negative_indices_work_as_under_openyurt() {
        let cases = [
            ("/new", Replace(json!(9)), Some(json!({"list": [1, {"a": 2}], "new": 9}))),
            ("/list/-1", Add(json!(9)), Some(json!({"list": [1, {"a": 2}, 9]}))),
            ("/list/-3", Add(json!(9)), Some(json!({"list": [9, 1, {"a": 2}]}))),
            ("/list/-", Add(json!(9)), Some(json!({"list": [1, {"a": 2}, 9]}))),
            ("/list/-1", Replace(json!(9)), Some(json!({"list": [1, 9]}))),
            ("/list/-2", Remove, Some(json!({"list": [{"a": 2}]}))),
            ("/list/-1/a~1b", Replace(json!(9)), Some(json!({"list": [1, {"a": 2, "a/b": 9}]}))),
            ("/list/-3", Remove, None),
            ("/list/2", Replace(json!(9)), None),
            ("/list/3", Add(json!(9)), None),
            ("/absent", Remove, None),
            ("/absent/a", Replace(json!(9)), None),
        ];
        for (path, operation, expected) in cases {
            let mut document = json!({"list": [1, {"a": 2}]});
            assert_eq!(apply(&mut document, path, operation).ok().map(|()| document), expected, "{path}");
        }
    }
}
