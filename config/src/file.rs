//! The `--config` file: a flat YAML mapping from the names of flags to their values.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::config::Entry;
use crate::error::{Error, Place, Source, quoted};
use crate::names;
use crate::setting::Spec;
use crate::value::{Raw, Shape};
use crate::yaml::{self, Content, Fault, Node};

const MAX_BYTES: u64 = 1 << 20;

/// Stops at the limit by itself, because a pipe has no length to ask for.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MAX_BYTES => Ok(bytes),
        Ok(_) => Err(format!("{} is larger than 1 MiB", path.display())),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// The values that the file at `path`, which holds `bytes`, gives to settings.
pub(crate) fn entries(path: &Path, bytes: &[u8], specs: &[Spec]) -> Result<Vec<Entry>, Error> {
    let place = |line| Place { path: path.to_owned(), line };
    let refuse = |fault: Fault| Error::new(place(fault.line), fault.why);
    let Some(document) = decode(bytes).and_then(|text| yaml::parse(&text)).map_err(refuse)? else {
        return Ok(Vec::new());
    };
    let Content::Map(nodes) = &document.content else {
        let why = "expected keys with values, such as \"log-level: debug\"";
        return Err(refuse(Fault::new(document.line, why)));
    };
    let mut entries = Vec::new();
    let mut first_lines = HashMap::new();
    for [key, value] in nodes.as_chunks().0 {
        let spec = setting(key, specs).map_err(|why| refuse(Fault::new(key.line, why)))?;
        let source = Source::File(place(key.line));
        if let Some(first) = first_lines.insert(spec.name, key.line) {
            return Err(source.error(spec.name, format_args!("already set on line {first}")));
        }
        if let Some(raw) = raw(value, spec.shape).map_err(|why| source.error(spec.name, why))? {
            entries.push(Entry { spec, raw, source });
        }
    }
    Ok(entries)
}

/// UTF-8, or UTF-16 if a byte order mark says so.
fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(Fault::new(line, "not UTF-8 text; save the file as UTF-8"))
        }
        None => Ok(text.into_owned()),
    }
}

fn setting(key: &Node, specs: &[Spec]) -> Result<Spec, String> {
    let Content::Text(name) = &key.content else {
        return Err("a key must be the name of a flag".to_owned());
    };
    match specs.iter().find(|spec| spec.name == name) {
        Some(spec) => Ok(*spec),
        None if name == "config" => Err(format!("the key {} cannot be in the file itself", quoted(name))),
        None => {
            let known: Vec<&str> = specs.iter().map(|spec| spec.name).collect();
            Err(names::unknown("key", name, &known))
        }
    }
}

/// A key without a value sets nothing. For a list, a mapping stands for items `key=value`.
fn raw(value: &Node, shape: Shape) -> Result<Option<Raw>, &'static str> {
    let items: Result<Vec<String>, _> = match &value.content {
        Content::Null => return Ok(None),
        // Where a mapping of one key was meant, this is still valid YAML.
        Content::Text(text) if shape == Shape::List && text.contains(":\u{a0}") => {
            Err("the space after a colon is a no-break space")
        }
        Content::Text(text) => return Ok(Some(Raw::of(shape, [text.as_str()]))),
        _ if shape != Shape::List => Err("takes one value, not a list or mapping"),
        Content::List(items) => items.iter().map(|node| item(node).map(str::to_owned)).collect(),
        Content::Map(nodes) => {
            (nodes.as_chunks().0.iter()).map(|[key, value]| Ok(format!("{}={}", item(key)?, item(value)?))).collect()
        }
    };
    Ok(Some(Raw::Items(items?)))
}

fn item(node: &Node) -> Result<&str, &'static str> {
    match &node.content {
        Content::Text(text) => Ok(text),
        Content::Null => Err("an item is empty"),
        Content::List(_) | Content::Map(_) => Err("an item must be one value, not a list or mapping"),
    }
}
