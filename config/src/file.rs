//! The `--config` file: a flat YAML mapping from the names of flags to their values.

use std::collections::HashMap;
use std::path::Path;

use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy, NonFiniteFloatPolicy};

use crate::config::Entry;
use crate::error::{Error, Place, Source, quoted};
use crate::setting::Spec;
use crate::value::{Raw, Shape};
use crate::yaml::{self, Content, Limits, Node};
use crate::{names, text};

pub(crate) const MAX_BYTES: usize = 1 << 20;
const LIMITS: Limits = Limits { depth: 16, expansion: 1 << 20 };

/// The values that the file at `path`, which holds `bytes`, gives to settings.
pub(crate) fn entries(path: &Path, bytes: &[u8], specs: &[Spec]) -> Result<Vec<Entry>, Error> {
    let place = |line| Place { path: path.to_owned(), line };
    let refuse = |error: yaml::Error| Error::new(place(error.line), error.why);
    let text = text::decode(bytes).map_err(|error| Error::new(place(error.line), error))?;
    // The parser's offsets leave out a repeated byte order mark.
    let text = text.trim_start_matches('\u{feff}');
    let chars: Vec<char> = text.chars().collect();
    let mut entries = Vec::new();
    let mut first_lines = HashMap::new();
    for (key, value) in fields(text).map_err(refuse)? {
        let spec = setting(&key, specs).map_err(|why| Error::new(place(value.line), why))?;
        let source = Source::File(place(value.line));
        if let Some(first) = first_lines.insert(spec.name, value.line) {
            return Err(source.error(spec.name, format_args!("already set on line {first}")));
        }
        if let Some(raw) = raw(&value, spec.shape, &chars).map_err(|why| source.error(spec.name, why))? {
            entries.push(Entry { spec, raw, source });
        }
    }
    Ok(entries)
}

/// The fields of the file's only non-empty document, if there is one.
fn fields(text: &str) -> Result<Vec<(String, Node)>, yaml::Error> {
    // A setting gets its keys and values as they are written, and judges them itself.
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        reject_unsupported_tags: true,
    };
    let mut only = None;
    yaml::read(text, options, LIMITS, |document| {
        if only.is_some() {
            return Err(yaml::Error::new(document.line, "a second YAML document; the file may hold only one"));
        }
        only = Some(document);
        Ok(())
    })?;
    match only {
        None => Ok(Vec::new()),
        Some(Node { content: Content::Map(fields), .. }) => Ok(fields),
        Some(other) => Err(yaml::Error::new(other.line, "expected keys with values, such as \"log-level: debug\"")),
    }
}

fn setting(name: &str, specs: &[Spec]) -> Result<Spec, String> {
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
fn raw(value: &Node, shape: Shape, source: &[char]) -> Result<Option<Raw>, &'static str> {
    let item = |node: &Node| match node.content {
        Content::Null => Err("an item is empty"),
        _ => node.as_written(source).ok_or("an item must be one value, not a list or mapping"),
    };
    let items: Result<Vec<String>, _> = match &value.content {
        Content::Null => return Ok(None),
        // Where a mapping of one key was meant, this is still valid YAML.
        Content::Text(text) if shape == Shape::List && text.contains(":\u{a0}") => {
            Err("the space after a colon is a no-break space")
        }
        Content::List(_) | Content::Map(_) if shape != Shape::List => Err("takes one value, not a list or mapping"),
        Content::List(items) => items.iter().map(item).collect(),
        Content::Map(fields) => fields.iter().map(|(key, value)| Ok(format!("{key}={}", item(value)?))).collect(),
        _ => return Ok(Some(Raw::of(shape, [item(value)?.as_str()]))),
    };
    Ok(Some(Raw::Items(items?)))
}
