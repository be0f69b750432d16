//! The names of a new operator. Each must suit Kubernetes, Cargo and Rust, so that what is written builds and installs.

/// A Service name has at most 63 characters, and the webhook Service adds a suffix of nine.
const LONGEST_PROGRAM: usize = 54;
/// 63 characters, less the `List` suffix of the list kind.
const LONGEST_KIND: usize = 59;
/// A CRD's name, `<plural>.<group>`, has at most 253 characters.
const LONGEST_GROUP: usize = 190;

/// Rust's keywords and own crates, Cargo's folders, and the crates that the project names.
const TAKEN_CRATES: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super \
    trait true try type typeof unsafe unsized use virtual where while yield alloc core proc-macro std test build deps \
    examples incremental anyhow k8s-openapi kube schemars serde serde-json tokio troupe-actors troupe-config troupe-sandbox";
/// The types that the kind's module and its derives name.
const TAKEN_TYPES: &str = "Box Clone Debug Default Into Option PartialEq Result S Self String Vec";

pub(super) fn program(name: &str) -> Result<String, String> {
    if !is_label(name) || !name.starts_with(|c: char| c.is_ascii_lowercase()) || name.len() > LONGEST_PROGRAM {
        return Err(format!("write up to {LONGEST_PROGRAM} of a-z, 0-9 and '-', with a letter first and no '-' last"));
    }
    unless_in(TAKEN_CRATES, name, "Rust, Cargo or a dependency has this name")
}

pub(super) fn group(group: &str) -> Result<String, String> {
    if !group.contains('.') || !group.split('.').all(is_label) || group.len() > LONGEST_GROUP {
        return Err(format!("write a domain in lower case, with a dot and up to {LONGEST_GROUP} characters"));
    }
    if [".k8s.io", ".kubernetes.io"].iter().any(|own| format!(".{group}").ends_with(own)) {
        return Err("this domain is for Kubernetes' own APIs".into());
    }
    Ok(group.into())
}

pub(super) fn kind(kind: &str) -> Result<String, String> {
    let is_word = kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(|c| c.is_ascii_alphanumeric());
    if !is_word || kind.len() > LONGEST_KIND {
        return Err(format!("write up to {LONGEST_KIND} of A-Z, a-z and 0-9, with a capital first"));
    }
    unless_in(TAKEN_TYPES, kind, "the code uses this name for another type")
}

fn unless_in(taken: &str, name: &str, why: &str) -> Result<String, String> {
    if taken.split(' ').any(|taken| taken == name) { Err(why.into()) } else { Ok(name.into()) }
}

fn is_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('-') && !name.ends_with('-')
}
