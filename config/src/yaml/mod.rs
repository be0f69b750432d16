//! Reads a user's YAML into trees with line numbers, within limits.

mod error;
mod node;

use serde_saphyr::Options;

pub use self::error::Error;
pub use self::node::{Content, Node};

// In one document.
const MAX_VALUES: usize = 2_000_000;
const MAX_ALIASED_VALUES: usize = 1 << 18;

/// What one document may cost.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Levels of lists and mappings. Each takes much stack in a debug build.
    pub depth: usize,
    /// Bytes of text that aliases may add.
    pub expansion: usize,
}

/// Hands each document that is not empty to `each`, up to the first error. `options` say how to interpret values.
pub fn read(
    text: &str,
    mut options: Options,
    limits: Limits,
    mut each: impl FnMut(Node) -> Result<(), Error>,
) -> Result<(), Error> {
    // Otherwise the parser buffers them, and gives up on a long run.
    options.emit_comments = false;
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
    options.budget = serde_saphyr::budget! {
        max_nodes: MAX_VALUES,
        max_events: 2 * MAX_VALUES,
        max_documents: MAX_VALUES,
        max_anchors: MAX_VALUES,
        max_aliases: MAX_VALUES,
        max_total_scalar_bytes: text.len() + limits.expansion,
        max_depth: limits.depth,
        enforce_alias_anchor_ratio: false,
    };
    let mut line = 1;
    for document in serde_saphyr::read_with_options::<_, Node>(&mut text.as_bytes(), options) {
        let document = document.map_err(|error| error::explain(&error, text, line, limits.expansion))?;
        line = document.line;
        each(document)?;
    }
    Ok(())
}
