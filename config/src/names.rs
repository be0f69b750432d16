//! Checks names, and finds the one that a misspelling meant.

use crate::error::quoted;

/// The known name that is most like `name`, whatever the case and punctuation, if any is much like it.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = letters(name);
    let likeness = |other: &str| strsim::jaro_winkler(&name, &letters(other));
    let known = known.iter().copied().filter(|other| likeness(other) > 0.7);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Whether the two names differ only by a typo.
pub(crate) fn is_slip(name: &str, of: &str) -> bool {
    strsim::damerau_levenshtein(&letters(name), &letters(of)) <= 2
}

fn letters(name: &str) -> String {
    let letters = name.chars().filter(char::is_ascii_alphanumeric);
    // The comparisons are quadratic, and a name in a file may be a megabyte long.
    letters.take(100).collect::<String>().to_ascii_lowercase()
}

/// Says that `name` is no known `what`, with the nearest name and, if they are few, all of them.
pub(crate) fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let mut message = format!("unknown {what} {}", quoted(name));
    if (1..=8).contains(&known.len()) {
        message += &format!(" (known: {})", known.join(", "));
    }
    if let Some(nearest) = nearest(name, known) {
        message += &format!("; did you mean {nearest:?}?");
    }
    message
}

/// Checks that `name` can name a namespace: an RFC 1123 label.
pub(crate) fn check_namespace(name: &str) -> Result<(), String> {
    if name.len() <= 63 && is_label(name) {
        return Ok(());
    }
    Err(format!("{} is not a namespace name: up to 63 of a-z, 0-9 and '-', with no '-' at either end", quoted(name)))
}

/// Checks that `name` can name a Lease: an RFC 1123 subdomain.
pub(crate) fn check_lease(name: &str) -> Result<(), String> {
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(format!(
        "{} is not a Lease name: up to 253 of a-z, 0-9, '-' and '.', \
         with a letter or digit at either end and beside each '.'",
        quoted(name)
    ))
}

/// Whether `name` is lower-case letters and digits, with `-` allowed inside.
pub(crate) fn is_label(name: &str) -> bool {
    let allowed = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
    !name.is_empty() && name.bytes().all(allowed) && !name.starts_with('-') && !name.ends_with('-')
}
