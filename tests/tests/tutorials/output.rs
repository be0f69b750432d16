//! Whether a command printed what a page shows.
//!
//! A line of `...` stands for any lines, and `...` within a line for any text. Spacing and empty lines play no part.
//! Any age, such as `5s` or `2m10s`, equals any other, and so does any time or name of a backup.

const ANYTHING: &str = "...";

pub fn matches(shown: &str, printed: &str) -> bool {
    lines_match(&normalized(shown), &normalized(printed))
}

fn lines_match(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([first, rest @ ..], _) if first == ANYTHING => (0..=printed.len()).any(|n| lines_match(rest, &printed[n..])),
        ([first, rest @ ..], [line, others @ ..]) => line_matches(first, line) && lines_match(rest, others),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once(ANYTHING) else { return shown == printed };
    let Some(tail) = printed.strip_prefix(start) else { return false };
    (0..=tail.len()).filter_map(|n| tail.get(n..)).any(|tail| line_matches(rest, tail))
}

fn normalized(text: &str) -> Vec<String> {
    let line = |line: &str| Vec::from_iter(line.split_whitespace().map(masked)).join(" ");
    text.lines().map(line).filter(|line| !line.is_empty()).collect()
}

fn masked(word: &str) -> &str {
    let mut shape =
        Vec::from_iter(word.trim_end_matches('.').chars().map(|c| if c.is_ascii_digit() { '9' } else { c }));
    if String::from_iter(&shape) == "99999999-999999" {
        return "<backup>";
    }
    shape.dedup();
    match String::from_iter(shape).as_str() {
        "9s" | "9m" | "9m9s" => "<age>",
        "9-9-9T9:9:9Z" => "<time>",
        _ => word,
    }
}

#[test]
fn only_what_varies_may_differ() {
    let shown = "NAME  READY  AGE\n...\nweb-...  2/2  5s\n";
    assert!(matches(shown, "NAME READY AGE\nweb-1f 2/2 1m3s"));
    assert!(matches(shown, "NAME READY AGE\ndb 1/1 9s\n\nweb-1f 2/2 7s\n"));
    for printed in ["", "NAME READY AGE", "NAME READY AGE\nweb-1f 1/2 5s", "NAME READY AGE\nweb-1f 2/2 5s\nerror"] {
        assert!(!matches(shown, printed), "{printed}");
    }
    assert!(!matches("", "a warning"));
}
