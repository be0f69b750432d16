//! Reads the objects in a file as kubectl would.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;
use troupe_actors::config::text;
use troupe_actors::config::yaml::{self, Content, Limits, Node};

const MAX_BYTES: usize = 16 << 20;
/// With aliases expanded.
const MAX_SIZE: usize = 2 * MAX_BYTES;
const LIMITS: Limits = Limits { depth: 64, expansion: MAX_SIZE };

/// One object of a file.
#[derive(Debug)]
pub(super) struct Manifest {
    node: Node,
    file: String,
    /// From 1, among those that are not empty.
    document: usize,
}

impl Manifest {
    pub fn to_json(&self) -> Value {
        to_json(&self.node)
    }

    /// Where the field at `path` is, for a message.
    pub fn place(&self, path: &[String]) -> String {
        place(&self.file, self.document, self.node.line_of(path))
    }
}

fn place(file: &str, document: usize, line: u64) -> String {
    format!("{file}: document {document}, line {line}")
}

/// Reads the file at `path`, or standard input for `-`.
pub(super) fn read(path: &Path) -> Result<Vec<Manifest>> {
    let name = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
    let bytes = match path == "-" {
        true => text::read(&name, Ok(io::stdin()), MAX_BYTES),
        false => text::read(&name, File::open(path), MAX_BYTES),
    };
    parse(&name, &bytes.map_err(anyhow::Error::msg)?)
}

pub(super) fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let text = text::decode(bytes).map_err(|error| anyhow!("{file}: line {}: {error}", error.line))?;
    let text = json_stream_as_yaml(&text).map_or(text, Into::into);
    // kubectl reads YAML 1.1, where `defaultMode: 0644` is octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    let mut manifests = Vec::new();
    let (mut size, mut document, mut line) = (0, 0, 1);
    let read = yaml::read(&text, options, LIMITS, |node| {
        size += node.size();
        if size > MAX_SIZE {
            return Err(yaml::Error::new(node.line, "the file expands to more than 32 MiB"));
        }
        (document, line) = (document + 1, node.line);
        manifests.extend(objects(node).into_iter().map(|node| Manifest { node, file: file.into(), document }));
        Ok(())
    });
    read.map_err(|error| {
        // The parser takes what it cannot attach to a document for the start of the next.
        let mut since = (1..=error.line).zip(text.lines()).filter(|&(at, _)| at >= line);
        let is_new = document == 0 || since.any(|(_, text)| text.starts_with("---"));
        anyhow!("{}: {}", place(file, document + usize::from(is_new), error.line), error.why)
    })?;
    // A generator that failed in a pipe must not look like a plan with no changes.
    ensure!(size > 0, "{file} holds no objects");
    Ok(manifests)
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
fn objects(mut document: Node) -> Vec<Node> {
    let kind = document.get("kind").map(|kind| &kind.content);
    if matches!(kind, Some(Content::Text(kind)) if kind.ends_with("List"))
        && let Content::Map(fields) = &mut document.content
        && let Some((_, Node { content: Content::List(items), .. })) = fields.iter_mut().find(|(key, _)| key == "items")
    {
        return std::mem::take(items);
    }
    vec![document]
}

fn to_json(node: &Node) -> Value {
    match node.content {
        Content::Null => Value::Null,
        Content::Bool(value) => value.into(),
        Content::Signed(value) => value.into(),
        Content::Unsigned(value) => value.into(),
        // kubectl sends `2.0` as `2`.
        Content::Float(value) if value as i64 as f64 == value => (value as i64).into(),
        Content::Float(value) => value.into(),
        Content::Text(ref text) => text.as_str().into(),
        Content::List(ref items) => items.iter().map(to_json).collect(),
        Content::Map(ref fields) => fields.iter().map(|(key, value)| (key.clone(), to_json(value))).collect(),
    }
}
