//! Errors as text, and text for a terminal.

use std::error::Error;

/// Makes text from a cluster safe to print as one line in a terminal. Control characters, line separators and
/// text-direction marks are written as JSON escapes.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        let moves_text =
            matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || moves_text {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line
}

/// Whether this can name a namespace or a Service.
pub(crate) fn is_dns_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('-') && !name.ends_with('-')
}

/// An error and its causes on one line, leaving out any cause that the line already quotes.
pub(crate) fn explain(error: &(dyn Error + 'static)) -> String {
    let mut line = String::new();
    let mut next = Some(error);
    while let Some(error) = next {
        let text = match error.downcast_ref::<kube::Error>() {
            // kube would print the whole status twice.
            Some(kube::Error::Api(status)) => {
                next = None;
                status.message.clone()
            }
            _ => {
                next = error.source();
                error.to_string()
            }
        };
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if !line.contains(&text) {
            if !line.is_empty() {
                line.push_str(": ");
            }
            line.push_str(&text);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use std::io;

    use kube::core::Status;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    enum Outer {
        #[error("cannot save")]
        Silent(#[source] io::Error),
        #[error("cannot save: {0}")]
        Quoting(#[source] io::Error),
    }

    #[test]
    fn each_cause_appears_once_on_one_line() {
        let cause = || io::Error::other("disk\n  full");
        assert_eq!(explain(&Outer::Silent(cause())), "cannot save: disk full");
        assert_eq!(explain(&Outer::Quoting(cause())), "cannot save: disk full");
    }

    #[test]
    fn a_refusal_by_the_server_is_just_its_message() {
        let error = kube::Error::Api(Status::failure("quota exceeded", "Forbidden").boxed());
        assert_eq!(explain(&error), "quota exceeded");
    }
}
