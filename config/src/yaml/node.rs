//! A YAML value that remembers where it was written.

use std::fmt;
use std::ops::Range;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// A value, with its aliases expanded.
#[derive(Debug)]
pub struct Node {
    /// The value of a field has the line of its key.
    pub line: u64,
    /// What it means.
    pub content: Content,
    /// In characters, not bytes.
    span: Range<usize>,
}

/// The kinds of values.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Content {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    /// The field or item of that name or index.
    pub fn get(&self, step: &str) -> Option<&Self> {
        match &self.content {
            Content::List(items) => items.get(step.parse::<usize>().ok()?),
            Content::Map(fields) => fields.iter().find(|(key, _)| key == step).map(|(_, value)| value),
            _ => None,
        }
    }

    /// The line of what `path` leads to, or of as much of it as there is.
    pub fn line_of(&self, path: &[String]) -> u64 {
        let next = path.split_first().and_then(|(step, rest)| Some(self.get(step)?.line_of(rest)));
        next.unwrap_or(self.line)
    }

    /// About the length of its JSON.
    pub fn size(&self) -> usize {
        4 + match &self.content {
            Content::Text(text) => text.len(),
            Content::List(items) => items.iter().map(Self::size).sum(),
            Content::Map(fields) => fields.iter().map(|(key, value)| key.len() + value.size()).sum(),
            _ => 0,
        }
    }

    /// A scalar as `source` spells it, so that `1.10` does not become `1.1`, nor `no` become `false`.
    pub(crate) fn as_written(&self, source: &[char]) -> Option<String> {
        match &self.content {
            Content::Null | Content::List(_) | Content::Map(_) => None,
            Content::Text(text) => Some(text.clone()),
            // With a tag, a number may be in quotes.
            _ => Some(source.get(self.span.clone())?.iter().filter(|c| !matches!(c, '"' | '\'')).collect()),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, defined } = Spanned::deserialize(deserializer)?;
        let (start, length) = (defined.span().offset() as usize, defined.span().len() as usize);
        Ok(Self { line: referenced.line(), content: value, span: start..start + length })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty => $variant:ident),*) => {$(
        fn $visit<E: de::Error>(self, value: $type) -> Result<Content, E> {
            Ok(Content::$variant(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    scalars!(visit_bool: bool => Bool, visit_str: &str => Text);
    scalars!(visit_i64: i64 => Signed, visit_u64: u64 => Unsigned, visit_f64: f64 => Float);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Content, E> {
        Ok(Content::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Node>()? {
            fields.push((key.value, Node { line: key.referenced.line(), ..value }));
        }
        Ok(Content::Map(fields))
    }
}
