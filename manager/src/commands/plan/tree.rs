//! A YAML value that remembers its lines.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

#[derive(Debug)]
pub(super) struct Tree {
    pub line: u64,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Scalar(Value),
    List(Vec<Tree>),
    /// Each value has the line of its key.
    Map(Vec<(String, Tree)>),
}

impl Tree {
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => fields.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }

    /// The field or item of that name or index.
    pub fn get(&self, step: &str) -> Option<&Self> {
        match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => items.get(step.parse::<usize>().ok()?),
            Content::Map(fields) => fields.iter().find(|(key, _)| key == step).map(|(_, value)| value),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The line of what `path` leads to, or of as much of it as there is.
    pub fn line_of(&self, path: &[String]) -> u64 {
        let next = path.split_first().and_then(|(step, rest)| Some(self.get(step)?.line_of(rest)));
        next.unwrap_or(self.line)
    }

    /// The items, if this is a Kubernetes list such as `List` or `NodePoolList`. Otherwise the tree as it was.
    pub fn into_items(self) -> Result<Vec<Self>, Self> {
        let is_list = self.get("kind").and_then(Self::as_str).is_some_and(|kind| kind.ends_with("List"));
        let has_items = matches!(self.get("items"), Some(Self { content: Content::List(_), .. }));
        match self.content {
            Content::Map(fields) if is_list && has_items => {
                let items = fields.into_iter().find_map(|(key, value)| match value.content {
                    Content::List(items) if key == "items" => Some(items),
                    _ => None,
                });
                Ok(items.unwrap_or_default())
            }
            _ => Err(self),
        }
    }

    /// About the length of its JSON.
    pub fn size(&self) -> usize {
        4 + match &self.content {
            Content::Scalar(value) => value.as_str().map_or(0, str::len),
            Content::List(items) => items.iter().map(Self::size).sum(),
            Content::Map(fields) => fields.iter().map(|(key, value)| key.len() + value.size()).sum(),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { line: referenced.line(), content: value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: de::Error>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    /// kubectl sends `2.0` as `2`.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Content, E> {
        let whole = value as i64;
        Ok(Content::Scalar(if whole as f64 == value { whole.into() } else { value.into() }))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Content, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, content)) = access.next_entry::<Spanned<String>, Content>()? {
            let line = key.referenced.line();
            fields.push((key.value, Tree { line, content }));
        }
        Ok(Content::Map(fields))
    }
}
