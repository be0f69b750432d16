//! The `Warning` headers of a reply: unknown fields, deprecations, and what admission has to say.

use http::{HeaderMap, header::WARNING};

/// The texts of the warnings that have Kubernetes' code. A proxy may have joined several headers with commas.
pub(super) fn of(headers: &HeaderMap) -> impl Iterator<Item = String> {
    headers.get_all(WARNING).iter().flat_map(|header| parse(&String::from_utf8_lossy(header.as_bytes())))
}

/// Each is a code, an agent, a quoted text, and perhaps a quoted date.
fn parse(header: &str) -> Vec<String> {
    let (mut texts, mut rest) = (Vec::new(), header);
    while let Some((head, quoted)) = rest.split_once('"') {
        let (mut text, mut characters) = (String::new(), quoted.chars());
        while let Some(character) = characters.next().filter(|&character| character != '"') {
            text.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        if head.trim_start_matches([',', ' ']).starts_with("299 ") {
            texts.push(text);
        }
        rest = characters.as_str();
    }
    texts
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_texts_of_code_299_are_kept() {
        let header = r#"299 - "unknown field \"a, b\"" "Sat, 25 Aug 2012", 110 cache "stale",299 - "é\\""#;
        assert_eq!(super::parse(header), ["unknown field \"a, b\"", "é\\"]);
    }
}
