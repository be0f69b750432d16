use serde_json::{Value, json};

use super::super::Files;
use super::super::manifest::{self, Manifest};
use super::POOL;

fn parse(file: &str, bytes: &[u8]) -> anyhow::Result<Vec<Manifest>> {
    let mut all = Vec::new();
    manifest::parse(file, bytes, |manifest| {
        all.push(manifest);
        Ok(())
    })?;
    Ok(all)
}

fn objects(text: impl AsRef<[u8]>) -> Vec<Value> {
    let manifests = parse("f", text.as_ref()).unwrap();
    manifests.iter().map(Manifest::to_json).collect()
}

fn error(text: impl AsRef<[u8]>) -> String {
    parse("f", text.as_ref()).unwrap_err().to_string()
}

#[test]
fn every_way_to_save_a_file_reads_the_same() {
    let expected = objects(POOL);
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{POOL}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for text in [
        format!("\u{feff}{POOL}"),
        POOL.replace('\n', "\r\n"),
        format!("---\n# only a comment\n---\n{POOL}...\n---\n"),
        expected[0].to_string(),
        format!("{:#}", expected[0]).replace("  ", "\t"),
        json!({"kind": "List", "items": expected}).to_string(),
        json!({"items": expected, "kind": "NodePoolList"}).to_string(),
        json!({"kind": "List", "items": [{"kind": "List", "items": null}, {"kind": "List", "items": expected}]})
            .to_string(),
        POOL.replace("  name: east", "  name: west\n  name: east"),
    ] {
        assert_eq!(objects(&text), expected, "{text}");
    }
    assert_eq!(objects(utf16(u16::to_le_bytes)), expected);
    assert_eq!(objects(utf16(u16::to_be_bytes)), expected);
}

#[test]
fn json_objects_may_follow_each_other() {
    let text = "{\"a\": \"\\ud83d\\ude00\\/\"}\n\n  {\n\"b\": 2}{\"c\": 3}\n";
    assert_eq!(objects(text), [json!({"a": "😀/"}), json!({"b": 2}), json!({"c": 3})]);
    assert_eq!(parse("f", text.as_bytes()).unwrap()[1].place(&["b".into()]), "f: document 2, line 4");
}

#[test]
fn scalars_and_merges_mean_what_they_mean_to_kubectl() {
    let text =
        "base: &base {mode: 0644, flag: yes, count: 2.0, cpu: 0.5, text: '1', none: ~}\nuse: {<<: *base, 80: port}";
    assert_eq!(
        objects(text)[0]["use"],
        json!({"mode": 420, "flag": true, "count": 2, "cpu": 0.5, "text": "1", "none": null, "80": "port"})
    );
}

#[test]
fn an_error_names_the_document_and_the_line() {
    for (second, place) in [("a: b\n c: d\n", "line 10"), ("a: *nowhere\n", "line 9")] {
        let error = error(format!("{POOL}---\n{second}"));
        assert!(error.starts_with(&format!("f: document 2, {place}: ")), "{error}");
        assert_eq!(error.lines().count(), 1, "{error}");
    }
    assert_eq!(error(b"a: b\nc: caf\xe9\n"), "f: line 2: not UTF-8 text; save the file as UTF-8");
}

#[test]
fn a_cause_that_is_hard_to_see_is_named() {
    let pasted = error(format!("---\n{}", POOL.replace("apiVersion: ", "apiVersion:\u{a0}")));
    assert!(pasted.starts_with("f: document 1, line 2: ") && pasted.contains("no-break space"), "{pasted}");
    assert!(error("// note\n{\"a\": 1}").contains("// does not start a comment"));
    assert!(error("// note\n{\n  \"a\": 1\n}").contains("// does not start a comment"));
    assert!(error(format!("```yaml\n{POOL}```\n")).contains("Markdown fence"));
}

#[test]
fn what_would_fill_the_memory_or_the_stack_is_refused() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (0..20).map(level).collect::<String>());
    assert!(error(bomb).starts_with("f: document 1, line "));

    let small_bomb = format!("---\na: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a,".repeat(500));
    assert!(error(small_bomb.repeat(100)).ends_with("expands to more than 32 MiB"));
    assert!(error("[".repeat(100_000)).starts_with("f: document 1, line 1"));
}

#[test]
fn an_endless_file_is_refused_at_the_limit() {
    let error = Files::read(&["/dev/zero".into()], false).unwrap_err();
    assert_eq!(error.to_string(), "/dev/zero is larger than 16 MiB");
}
