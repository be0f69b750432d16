//! Reads the objects in a file as kubectl would.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde_saphyr::{RenderOptions, UserMessageFormatter};

use super::tree::Tree;

const MAX_BYTES: usize = 16 << 20;
/// With aliases expanded.
const MAX_SIZE: usize = 2 * MAX_BYTES;
/// In one document.
const MAX_VALUES: usize = 2_000_000;
const MAX_ALIASED_VALUES: usize = 100_000;

/// One object of a file.
#[derive(Debug)]
pub(super) struct Manifest {
    pub tree: Tree,
    file: String,
    /// From 1, among those that are not empty.
    document: usize,
}

impl Manifest {
    /// Where the field at `path` is, for a message.
    pub fn place(&self, path: &[String]) -> String {
        place(&self.file, self.document, self.tree.line_of(path))
    }
}

fn place(file: &str, document: usize, line: u64) -> String {
    format!("{file}: document {document}, line {line}")
}

/// Reads the file at `path`, or standard input for `-`.
pub(super) fn read(path: &Path) -> Result<Vec<Manifest>> {
    let (name, source): (_, io::Result<Box<dyn Read>>) = if path == "-" {
        ("standard input".into(), Ok(Box::new(io::stdin())))
    } else {
        (path.to_string_lossy(), File::open(path).map(|file| Box::new(file) as _))
    };
    let mut bytes = Vec::new();
    source
        .and_then(|source| source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{name} is larger than 16 MiB");
    parse(&name, &bytes)
}

pub(super) fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let text = decode(file, bytes)?;
    let mut manifests = Vec::new();
    let (mut size, mut line) = (0, 1);
    let mut reader = text.as_bytes();
    let documents = serde_saphyr::read_with_options::<_, Tree>(&mut reader, options());
    for (document, tree) in (1..).zip(documents) {
        let tree = tree.map_err(|error| {
            let at = error.location().map_or(line, |location| location.line());
            // The parser takes what it cannot attach to a document for the start of the next.
            let is_new = document == 1 || lines(&text, line..=at).any(|line| line.starts_with("---"));
            let place = place(file, document - usize::from(!is_new), at);
            anyhow!("{place}: {}{}", explain(&error), hint(&text, at))
        })?;
        (size, line) = (size + tree.size(), tree.line);
        ensure!(size <= MAX_SIZE, "{}: the file expands to more than 32 MiB", place(file, document, line));
        let objects = tree.into_items().unwrap_or_else(|tree| vec![tree]);
        manifests.extend(objects.into_iter().map(|tree| Manifest { tree, file: file.into(), document }));
    }
    // A generator that failed in a pipe must not look like a plan with no changes.
    ensure!(size > 0, "{file} holds no objects");
    Ok(manifests)
}

/// UTF-8, or UTF-16 if a byte order mark says so.
fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        let line = text[..at].matches('\n').count() + 1;
        bail!("{file}: line {line}: not UTF-8 text; save the file as UTF-8");
    }
    Ok(json_stream_as_yaml(&text).map_or(text, Cow::Owned))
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

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        // kubectl reads YAML 1.1, where `defaultMode: 0644` is octal.
        legacy_octal_numbers: true,
        emit_comments: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_total_scalar_bytes: MAX_SIZE,
            max_recorded_anchor_events: MAX_ALIASED_VALUES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// The parser's message without the place, which comes before it.
fn explain(error: &serde_saphyr::Error) -> String {
    let text = error.render_with_options(RenderOptions::new(&UserMessageFormatter));
    let end = text.find(" at line ").unwrap_or(text.len());
    text[..end].to_owned()
}

/// Names a cause that is hard to see, at or before the line of an error.
fn hint(text: &str, line: u64) -> &'static str {
    let near = || lines(text, line.saturating_sub(1)..=line);
    // Further away, an indented one may be part of a script in a block of text.
    let has_comment = near().any(|line| line.trim_start().starts_with("//"))
        || lines(text, 1..=line).any(|line| line.starts_with("//"));
    if near().any(|line| line.contains('\u{a0}')) {
        "; there is a no-break space here or on the line before"
    } else if has_comment {
        "; // starts no comment in JSON or YAML"
    } else if near().any(|line| line.starts_with("```")) {
        "; remove the Markdown fence"
    } else {
        ""
    }
}

fn lines(text: &str, numbers: RangeInclusive<u64>) -> impl Iterator<Item = &str> {
    let numbered = (1..=*numbers.end()).zip(text.lines());
    numbered.filter_map(move |(number, line)| numbers.contains(&number).then_some(line))
}
