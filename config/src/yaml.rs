//! Reads YAML into a tree of untyped text with line numbers.
//!
//! Serde would give neither: it turns `context: 1.10` into a number before a setting sees it.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, ScanError, StrInput};

use crate::error::quoted;

/// How much aliases may add to a document, in bytes.
const MAX_EXPANSION: usize = 1 << 20;
/// What a node counts for besides its text, so that empty ones are not free.
const NODE_SIZE: usize = 8;
const MAX_DEPTH: usize = 16;

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) content: Content,
    /// With aliases expanded.
    size: usize,
}

#[derive(Debug)]
pub(crate) enum Content {
    Null,
    Text(String),
    List(Vec<Rc<Node>>),
    /// Keys and values by turns.
    Map(Vec<Rc<Node>>),
}

/// What is wrong with a document, and where.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) line: usize,
    pub(crate) why: String,
}

impl Fault {
    pub(crate) fn new(line: usize, why: impl Into<String>) -> Self {
        Self { line, why: why.into() }
    }
}

/// The one document in `text` that is not empty, if there is one.
pub(crate) fn parse(text: &str) -> Result<Option<Rc<Node>>, Fault> {
    let mut options = Options::default();
    // Otherwise the parser buffers them, and gives up on a long run.
    options.set_emit_comments(false);
    let mut reader = Reader {
        text,
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        expansion: 0,
    };
    let mut documents = reader.nodes(0)?;
    documents.retain(|document| !matches!(document.content, Content::Null));
    match documents.get(1) {
        Some(second) => Err(Fault::new(second.line, "a second YAML document; the file may hold only one")),
        None => Ok(documents.pop()),
    }
}

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    expansion: usize,
}

impl Reader<'_> {
    /// Reads to the end of the current list, mapping or stream.
    fn nodes(&mut self, depth: usize) -> Result<Vec<Rc<Node>>, Fault> {
        let mut nodes = Vec::new();
        while let Some(event) = self.events.next() {
            let (event, span) = event.map_err(|error| explain(self.text, &error))?;
            let (line, anchor) = (span.start.line(), event.anchor_id());
            if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
                let why = format!("the YAML tag {} is not supported", quoted(&tag.original()));
                return Err(Fault::new(line, why));
            }
            let content = match event {
                Event::SequenceEnd | Event::MappingEnd => break,
                _ if depth > MAX_DEPTH => return Err(Fault::new(line, "nested too deeply")),
                Event::SequenceStart(..) => Content::List(self.nodes(depth + 1)?),
                Event::MappingStart(..) => Content::Map(self.nodes(depth + 1)?),
                Event::Scalar(text, ScalarStyle::Plain, _, None) if is_null(&text) => Content::Null,
                Event::Scalar(text, ..) => Content::Text(text.into_owned()),
                Event::Alias(anchor) => {
                    nodes.push(self.expand(anchor, line)?);
                    continue;
                }
                _ => continue,
            };
            let node = Rc::new(Node { line, size: content.size(), content });
            self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
            nodes.push(node);
        }
        Ok(nodes)
    }

    fn expand(&mut self, anchor: usize, line: usize) -> Result<Rc<Node>, Fault> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Fault::new(line, "an alias refers to a value that contains it"));
        };
        self.expansion += node.size;
        if self.expansion > MAX_EXPANSION {
            return Err(Fault::new(line, "aliases expand to more than 1 MiB"));
        }
        Ok(node.clone())
    }
}

/// Says how to mend the usual mistakes. The parser often points a line away from them.
fn explain(text: &str, error: &ScanError) -> Fault {
    let (line, why) = (error.marker().line(), error.info());
    let find = |lines: RangeInclusive<usize>, test: fn(&str) -> bool| {
        let mut numbered = (1..).zip(text.lines());
        Some(numbered.find(|(at, text)| lines.contains(at) && test(text))?.0)
    };
    let has_tab = |text: &str| text.trim_start_matches(' ').starts_with('\t');
    let has_bare = |text: &str| [" *", "[*", ",*", "]:"].iter().any(|bare| text.contains(bare));
    let (line, why) = if let Some(at) = find(line..=usize::MAX, has_tab).filter(|_| why.contains("tab")) {
        (at, "indent with spaces, not tabs".to_owned())
    } else if let Some(at) = find(1..=line, |text| text.contains(":\u{a0}")) {
        (at, "the space after the colon is a no-break space".to_owned())
    } else if let Some(at) = find(line..=line, |text| text.starts_with("```")) {
        (at, "remove the Markdown fence".to_owned())
    } else if let Some(at) = find(1..=line, |text| text.trim_start().starts_with("//")) {
        (at, "// starts no comment in JSON or YAML".to_owned())
    } else if find(line..=line, has_bare).is_some() {
        (line, format!("{why}; a value that starts with * or [ needs quotes"))
    } else {
        (line, why)
    };
    Fault::new(line, format!("invalid YAML: {why}"))
}

impl Content {
    fn size(&self) -> usize {
        let inner = match self {
            Self::Null => 0,
            Self::Text(text) => text.len(),
            Self::List(nodes) | Self::Map(nodes) => nodes.iter().map(|node| node.size).sum(),
        };
        NODE_SIZE + inner
    }
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}
