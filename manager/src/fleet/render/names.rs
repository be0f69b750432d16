//! Names for the objects that a daemon owns. They are deterministic, so a repeated create makes no duplicate.

use serde_json::Value;

use crate::fleet::Flavor;
use crate::fleet::digest::Digest;
use crate::fleet::json;

const MAX_LABEL: usize = 63;
/// Kubernetes adds 11 characters to a StatefulSet's name and uses the result as a label.
const MAX_WORKLOAD: usize = 52;
const MAX_REVISION_STEM: usize = 223;

/// `<daemon>-<pool>-<hash>`. The hash distinguishes `a-b` on `c` from `a` on `b-c`, and truncated names from each
/// other. It also lets a set run beside the daemon that it was converted from.
pub fn workload(flavor: Flavor, daemon: &str, pool: &str) -> String {
    let hash = flavor.pick(Digest::of(&(daemon, pool)), Digest::of(&(flavor.kind(), daemon, pool))).to_string();
    // Truncated names get a longer hash, which may be all that distinguishes a thousand pools.
    let is_cut = daemon.len() + pool.len() + "--12345".len() > MAX_WORKLOAD;
    let hash = &hash[if is_cut { 6 } else { 11 }..];
    let room = MAX_WORKLOAD - "--".len() - hash.len();
    let short_pool = cut(pool, room - daemon.len().min(room / 2));
    let short_daemon = cut(daemon, room - short_pool.len());
    // A StatefulSet's name becomes a host name, which has no dots.
    format!("{short_daemon}-{short_pool}-{hash}").replace('.', "-")
}

/// What the names of a daemon's revisions have before their hash.
pub fn revision_stem(daemon: &str) -> &str {
    cut(daemon, MAX_REVISION_STEM)
}

/// The hash that OpenYurt gives a revision with this `data`.
pub fn revision_hash(data: &Value, collisions: i32) -> String {
    let go = format!("{}{collisions}", json::as_go_writes(data));
    let fnv1 = |hash: u32, byte| hash.wrapping_mul(0x100_0193) ^ u32::from(byte);
    let decimal = go.bytes().fold(0x811c_9dc5, fnv1).to_string();
    let letter = |digit: u8| char::from(b"456789bcdf"[usize::from(digit - b'0')]);
    decimal.bytes().map(letter).collect()
}

/// A revision's name as a label value: whole if it fits, else cut before the hash.
pub fn revision_label(revision: &str) -> String {
    match revision.rsplit_once('-') {
        Some((stem, hash)) if revision.len() > MAX_LABEL => {
            let room = MAX_LABEL.saturating_sub(hash.len() + 1);
            format!("{}-{hash}", cut(stem, room))
        }
        _ => revision.into(),
    }
}

fn cut(name: &str, length: usize) -> &str {
    name[..name.floor_char_boundary(length)].trim_end_matches('.')
}

/// The first few of many names, for a message. `None` if there are none.
pub fn some_of<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    const SHOWN: usize = 5;
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => Some(shown).filter(|shown| !shown.is_empty()),
        more => Some(format!("{shown} and {more} more")),
    }
}
