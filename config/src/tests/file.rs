//! The file as people and their editors write it.

use super::{file, flags};

const CLEAN: &str = "context: prod\nleader-elect: false\nnamespaces:\n  - a\n  - b\n";

#[test]
fn an_untidy_file_reads_as_a_clean_one() {
    let expected = flags(&["--context=prod", "--leader-elect=false", "--namespaces=a,b"]).options();
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(file(&utf16).options(), expected);
    for text in [
        CLEAN,
        &format!("\u{feff}{CLEAN}"),
        &CLEAN.replace('\n', "\r\n"),
        &CLEAN.replace('\n', " # note\n\n"),
        &CLEAN.replace(": ", ":\t"),
        &format!("{}---\n{CLEAN}---\n", "# note\n".repeat(500)),
        &CLEAN.replace("  - a\n", &format!("{}  - a\n", "  # note\n".repeat(500))),
        &format!("%YAML 1.2\n---\n{CLEAN}...\n"),
        &format!("{CLEAN}log-level:\nkube-api-burst: null"),
        "context: !!str prod\nleader-elect: No\nnamespaces: a, b",
        r#"{"context": "prod", "leader-elect": false, "namespaces": ["a", "b"]}"#,
    ] {
        assert_eq!(file(text).options(), expected, "{text:?}");
    }
}

#[test]
fn a_file_with_nothing_in_it_gives_the_defaults() {
    for text in ["", "\n", "\u{feff}", "# note", "---", "---\r\n...\r\n", "{}"] {
        assert_eq!(file(text).options(), flags(&[]).options(), "{text:?}");
    }
}

#[test]
fn text_that_looks_like_a_number_stays_as_written() {
    let options = file("context: 1.10\nnamespaces: [007, no]").options();
    assert_eq!(options.context.as_deref(), Some("1.10"));
    assert_eq!(options.namespaces, ["007", "no"]);
    for start in ["", "# café 😀\r\n", "\u{feff}\u{feff}", "kubeconfig: |\n  é\n", "kubeconfig: 'é' # é\n"] {
        for written in ["1e999", "0x1F", "1_000", "+1", "Off"] {
            let options = file(&format!("{start}context: &a {written} # é")).options();
            assert_eq!(options.context.as_deref(), Some(written), "{start:?}");
        }
    }
    assert_eq!(file("context: &a 010\nnamespaces: [*a, !!int '70']").options().namespaces, ["010", "70"]);
}

#[test]
fn a_whole_number_may_be_written_as_a_float() {
    let floats = file(r#"{"kube-api-burst": 2000.0, "concurrency": {"nodepool": 8.0}}"#);
    assert_eq!(floats.options(), flags(&["--kube-api-burst=2000", "--concurrency=nodepool=8"]).options());
}

#[test]
fn an_alias_repeats_a_value() {
    let options = file("leader-elect-resource-namespace: &ns edge\nnamespaces: [*ns]").options();
    assert_eq!(options.namespaces, ["edge"]);
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (text, why) in [
        ("leaderElect: true", "unknown key \"leaderElect\"; did you mean \"leader-elect\"?"),
        ("namespace: a", "did you mean \"namespaces\"?"),
        ("config: other.yaml", "cannot be in the file itself"),
        ("context: b", "context: already set on line 1"),
        ("controllers: [nodepol]", "did you mean \"nodepool\"?"),
        ("controllers: *", "needs quotes"),
        ("health-probe-bind-address: [::1]:80", "needs quotes"),
        ("\tlog-level: info", "tab"),
        ("leader-elect: {lease-duration: 1s}", "takes one value"),
        ("namespaces: [[a]]", "an item must be one value"),
        ("namespaces: [a, ~]", "an item is empty"),
        ("kubeconfig: !env HOME", "tag \"!env\""),
        ("namespaces: &a [*a]", "alias"),
        ("--- {log-level: info}", "a second YAML document"),
        ("log-level:\u{a0}info\nlog-format: json", "no-break space"),
        ("concurrency:\n  shoot:\u{a0}2", "no-break space"),
        ("```", "Markdown fence"),
        ("// note\nlog-level: info", "// does not start a comment"),
        ("kube-api-burst: 2.000", "not a whole number"),
        ("[a]: b", "a key must be"),
        ("\0log-level: info", "not UTF-8"),
    ] {
        file(&format!("context: a\r\n{text}")).assert_refused("FILE, line 2: ", why);
    }
    assert_eq!(file("remarks: none").load().unwrap_err(), "FILE, line 1: unknown key \"remarks\"");
    file("// note\n\n{\n  \"context\": \"a\"\n}").assert_refused("FILE, line 1: ", "// does not start a comment");
    file("--context=a").assert_refused("FILE, line 1: ", "expected keys with values");
    file(b"\ncontext: caf\xe9").assert_refused("FILE, line 2: ", "not UTF-8");
}

#[test]
fn a_file_may_have_one_mebibyte_and_no_more() {
    let mut text = "context: a #".to_owned();
    text += &"x".repeat((1 << 20) - text.len());
    assert_eq!(file(&text).options().context.as_deref(), Some("a"));
    file(&(text + "x")).assert_refused("--config: FILE", "larger than 1 MiB");
}

#[cfg(unix)]
#[test]
fn an_endless_file_is_refused() {
    flags(&["--config=/dev/zero"]).assert_refused("--config: /dev/zero", "larger than 1 MiB");
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let mut deep = "a0: &a0 []\n".to_owned();
    for level in 1..40 {
        deep += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    }
    let wide = format!("context: &a {}\nnamespaces: [{}]", "x".repeat(400_000), "*a,".repeat(10_000));
    file(&deep).assert_refused("FILE, line ", "aliases expand to more than 262144 values");
    file(&wide).assert_refused("FILE, line ", "aliases expand to more than 1 MiB");
    file(&"- ".repeat(100_000)).assert_refused("FILE, line 1: ", "nested too deeply");
    file(&"[".repeat(100_000)).assert_refused("FILE, line 1: ", "");
    file(&format!("? {}", "k".repeat(500_000))).assert_refused("FILE, line 1: ", "unknown key");
}
