//! Decoding an object as if it had no `metadata.managedFields`.
//!
//! Managed fields are half of most objects' bytes and the slowest half to decode. A user can also nest them deeper than
//! the decoder's recursion limit.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor, value::StrDeserializer},
};

pub(crate) fn from_json<'de, T: Deserialize<'de>>(json: &'de str) -> serde_json::Result<T> {
    let mut text = serde_json::Deserializer::from_str(json);
    let object = T::deserialize(Stripped { inner: &mut text, at: Place::Object })?;
    text.end().map(|()| object)
}

/// For `deserialize_with` on a `metadata` field.
pub(crate) fn metadata<'de, D: Deserializer<'de>, T: Deserialize<'de>>(metadata: D) -> Result<T, D::Error> {
    T::deserialize(Stripped { inner: metadata, at: Place::Metadata })
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Object,
    Metadata,
}

/// Wraps each of serde's roles in turn, on the way down to the keys of the metadata.
struct Stripped<T> {
    inner: T,
    at: Place,
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Stripped<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_map(Stripped { inner: visitor, at: self.at })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_some(self)
    }

    /// This is how a `RawValue` asks for the text as it is.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Stripped<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(Fields { fields, at: self.at, metadata_is_next: false })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Stripped<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Stripped { inner: value, at: self.at })
    }
}

struct Fields<A> {
    fields: A,
    at: Place,
    metadata_is_next: bool,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Fields<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        while let Some(Name(name)) = self.fields.next_key()? {
            if self.at == Place::Metadata && name == "managedFields" {
                self.fields.next_value::<IgnoredAny>()?;
                continue;
            }
            self.metadata_is_next = self.at == Place::Object && name == "metadata";
            return seed.deserialize(StrDeserializer::new(&name)).map(Some);
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        if self.metadata_is_next {
            self.fields.next_value_seed(Stripped { inner: seed, at: Place::Metadata })
        } else {
            self.fields.next_value_seed(seed)
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::core::DynamicObject;
    use serde_json::{Value, json, value::RawValue};

    use super::*;

    fn object(managed: bool) -> Value {
        let metadata = json!({ "name": "a", "labels": { "managedFields": "x" } });
        let mut object =
            json!({ "metadata": metadata, "managedFields": 1, "spec": { "metadata": { "managedFields": 2 } } });
        if managed {
            object["metadata"]["managedFields"] = json!([{ "manager": "kubectl" }]);
        }
        object
    }

    #[test]
    fn only_the_managed_fields_of_the_object_itself_go() {
        let json = object(true).to_string();
        assert_eq!(from_json::<Value>(&json).unwrap(), object(false));
        assert_eq!(json!(from_json::<DynamicObject>(&json).unwrap()), object(false));
    }

    #[test]
    fn metadata_that_strips_itself_can_be_stripped_again() {
        let header: crate::core::Header = from_json(&object(true).to_string()).unwrap();
        assert_eq!((header.metadata.name.as_deref(), header.metadata.managed_fields), (Some("a"), None));
    }

    #[test]
    fn metadata_may_be_optional_raw_or_spelt_with_escapes() {
        #[derive(Deserialize)]
        struct Holder<M> {
            metadata: M,
        }
        let json = r#"{"met\u0061data":{"managedFields":[]}}"#;
        assert_eq!(from_json::<Holder<Option<Value>>>(json).unwrap().metadata, Some(json!({})));
        assert_eq!(from_json::<Holder<Box<RawValue>>>(json).unwrap().metadata.get(), r#"{"managedFields":[]}"#);
    }
}
