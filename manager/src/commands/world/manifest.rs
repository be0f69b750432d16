//! Reads the objects in a file as kubectl would.

use anyhow::{Result, anyhow};
use serde::de::IgnoredAny;
use serde_json::Value;
use troupe_actors::config::text;
use troupe_actors::config::yaml::{self, Content, Limits, Node};

use crate::yaml::{kubernetes_options, to_json};

pub const MAX_BYTES: usize = 16 << 20;
/// With aliases expanded.
const MAX_SIZE: usize = 2 * MAX_BYTES;
const LIMITS: Limits = Limits { depth: 64, expansion: MAX_SIZE };

/// One object of a file.
#[derive(Debug)]
pub struct Manifest {
    node: Node,
    file: String,
    /// The document's position in the file, from 1, not counting empty documents.
    document: usize,
    /// The `apiVersion` and `kind` that it has by being in a list such as a `NodePoolList`.
    listed_as: Option<[String; 2]>,
}

impl Manifest {
    pub fn to_json(&self) -> Value {
        to_json(&self.node)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.node.content, Content::Map(_))
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        text_at(&self.node, path)
    }

    /// Its `apiVersion` and `kind`.
    pub fn type_meta(&self) -> [Option<&str>; 2] {
        let listed = |index: usize| self.listed_as.as_ref().map(|it| &*it[index]);
        [self.text(&["apiVersion"]).or(listed(0)), self.text(&["kind"]).or(listed(1))]
    }

    /// Drops what `kubectl get` prints and no apply can set.
    pub fn trim(&mut self) {
        take(&mut self.node, "status");
        if let Content::Map(fields) = &mut self.node.content {
            fields.iter_mut().filter(|(key, _)| key == "metadata").for_each(|(_, it)| _ = take(it, "managedFields"));
        }
    }

    /// About how many bytes of memory it takes, together with its JSON.
    pub fn weight(&self) -> usize {
        weight(&self.node)
    }

    /// Where the field at `path` is, for a message.
    pub fn place(&self, path: &[String]) -> String {
        place(&self.file, self.document, self.node.line_of(path))
    }
}

fn place(file: &str, document: usize, line: u64) -> String {
    format!("{file}: document {document}, line {line}")
}

/// Hands over each object as it is read, so that only one document is in memory.
pub fn parse(file: &str, bytes: &[u8], mut each: impl FnMut(Manifest) -> Result<()>) -> Result<()> {
    let text = text::decode(bytes).map_err(|error| anyhow!("{file}: line {}: {error}", error.line))?;
    let text = json_stream_as_yaml(&text).map_or(text, Into::into);
    let (mut size, mut document, mut line, mut refusal) = (0, 0, 1, None);
    let read = yaml::read(&text, kubernetes_options(), LIMITS, |node| {
        size += node.size();
        if size > MAX_SIZE {
            return Err(yaml::Error::new(node.line, "the file expands to more than 32 MiB"));
        }
        (document, line) = (document + 1, node.line);
        refusal = objects(Manifest { node, file: file.into(), document, listed_as: None }, &mut each).err();
        refusal.as_ref().map_or(Ok(()), |_| Err(yaml::Error::new(line, "is refused")))
    });
    refusal.map_or(Ok(()), Err)?;
    read.map_err(|error| {
        // The parser reports text that it cannot attach to a document as the start of the next one.
        let mut since = (1..=error.line).zip(text.lines()).filter(|&(at, _)| at >= line);
        let is_new = document == 0 || since.any(|(_, text)| text.starts_with("---"));
        anyhow!("{}: {}", place(file, document + usize::from(is_new), error.line), error.why)
    })
}

/// JSON objects that follow each other, as `jq` prints them, become YAML documents on the same lines.
fn json_stream_as_yaml(text: &str) -> Option<String> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut yaml, mut start) = (String::new(), 0);
    while let Some(value) = values.next() {
        value.ok()?;
        let end = values.byte_offset();
        let object = text[start..end].trim_start();
        let mut space = &text[start..end - object.len()];
        if start > 0 {
            space = space.rfind('\n').map_or("\n", |last| &space[..=last]);
            yaml.extend([space, "--- "]);
        } else {
            yaml.push_str(space);
        }
        yaml.push_str(object);
        start = end;
    }
    Some(yaml)
}

/// The items of a Kubernetes list such as `List` or `NodePoolList`, or else the document itself.
fn objects(mut whole: Manifest, each: &mut impl FnMut(Manifest) -> Result<()>) -> Result<()> {
    let [version, kind] = whole.type_meta().map(Option::unwrap_or_default);
    let has_items = matches!(whole.node.get("items").map(|it| &it.content), Some(Content::List(_) | Content::Null));
    let Some(of_items) = kind.strip_suffix("List").filter(|_| has_items) else { return each(whole) };
    let listed_as = (!of_items.is_empty()).then(|| [version.into(), of_items.into()]);
    let Some(Content::List(items)) = take(&mut whole.node, "items") else { return Ok(()) };
    items.into_iter().try_for_each(|node| {
        objects(
            Manifest { node, file: whole.file.clone(), document: whole.document, listed_as: listed_as.clone() },
            each,
        )
    })
}

fn take(node: &mut Node, field: &str) -> Option<Content> {
    let Content::Map(fields) = &mut node.content else { return None };
    fields.extract_if(.., |(key, _)| key == field).last().map(|(_, value)| value.content)
}

/// Of a key that is given twice, the last counts.
fn text_at<'n>(node: &'n Node, path: &[&str]) -> Option<&'n str> {
    match (&node.content, path) {
        (Content::Text(text), []) => Some(text),
        (Content::Map(fields), [step, rest @ ..]) => text_at(&fields.iter().rfind(|(key, _)| key == step)?.1, rest),
        _ => None,
    }
}

fn weight(node: &Node) -> usize {
    160 + match &node.content {
        Content::Text(text) => 3 * text.len(),
        Content::List(items) => items.iter().map(weight).sum(),
        // Even a map with one field takes a whole node of a B-tree.
        Content::Map(fields) => 900 + fields.iter().map(|(key, value)| 3 * key.len() + weight(value)).sum::<usize>(),
        _ => 0,
    }
}
