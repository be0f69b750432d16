//! Kubernetes' rules for label keys and values. Each error completes a sentence that begins with the text.

/// Checks the key of a label or taint: a name, with an optional DNS subdomain and `/` before it.
pub fn check_key(key: &str) -> Result<(), &'static str> {
    let (prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, key),
    };
    if prefix.is_some_and(|prefix| !is_subdomain(prefix)) {
        return Err("must have a lower-case DNS name of at most 253 characters before the '/'");
    }
    if name.is_empty() {
        return Err("must have a name");
    }
    check_value(name)
}

/// Checks the key of an annotation, whose prefix may also be in upper case.
pub fn check_annotation_key(key: &str) -> Result<(), &'static str> {
    check_key(&key.to_ascii_lowercase())
}

/// Checks the value of a label or taint. It may be empty.
pub fn check_value(value: &str) -> Result<(), &'static str> {
    let inside = |c: u8| c.is_ascii_alphanumeric() || b"-_.".contains(&c);
    if !value.is_empty() && !is_word(value, inside) {
        Err("must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit")
    } else if value.len() > 63 {
        Err("must be at most 63 characters")
    } else {
        Ok(())
    }
}

/// Whether `name` is a DNS subdomain, as the names of most objects must be.
pub fn is_subdomain(name: &str) -> bool {
    let inside = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
    name.len() <= 253 && name.split('.').all(|part| is_word(part, inside))
}

fn is_word(text: &str, inside: impl Fn(u8) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(edge) && text.ends_with(edge) && text.bytes().all(inside)
}
