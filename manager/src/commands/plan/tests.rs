use serde_json::{Value, json};

use super::print::{self, Detail};
use super::report::{Action, Change, Difference, Problem, Report};
use crate::commands::terminal;
use crate::commands::world::{Id, Kind};

fn report(image: &str) -> Report {
    let cause = Id { kind: Kind::YurtAppDaemon, namespace: "shop".into(), name: "till".into() };
    let [before, after] = ["old", image].map(|image| Some(json!({"image": image, "name": "web"})));
    let change = Change::new(&cause, "east", Action::Change, "Deployment", "till-east", Difference::new(before, after));
    let change = Change { restarts_pods: true, ..change };
    let problem = Problem { object: cause, message: format!("about {image}"), source: None };
    Report { changes: vec![change], problems: vec![problem], notes: vec![image.into()], ..Report::default() }
}

#[test]
fn the_text_marks_restarts_and_shows_a_diff() {
    let mut out = anstream::StripStream::new(Vec::new());
    print::text(&report("new"), Detail::Diffs, &mut out).unwrap();
    let expected = "\
YurtAppDaemon shop/till
  ~ east: change Deployment till-east  [restarts pods]
      @@ -1,2 +1,2 @@
      -image: old
      +image: new
       name: web

problem: YurtAppDaemon shop/till: about new
note: new
Plan: 1 to change. Pods restart in 1 workload. Found 1 problem.
";
    assert_eq!(String::from_utf8(out.into_inner()).unwrap(), expected);
}

#[test]
fn control_characters_never_reach_the_terminal_and_survive_in_json() {
    let hostile = "\x1b]0;title\x07\u{9b}2J\r\x7f\u{202e}";
    let (mut text, mut json) = (Vec::new(), Vec::new());
    print::text(&report(hostile), Detail::Diffs, &mut text).unwrap();
    print::text(&report(hostile), Detail::Summary, &mut text).unwrap();
    super::markdown::write(&report(hostile), Detail::Diffs, &mut text).unwrap();
    terminal::json(&report(hostile), &mut json).unwrap();
    for output in [&text, &json].map(|bytes| str::from_utf8(bytes).unwrap()) {
        assert!(
            !output.contains(['\x07', '\u{9b}', '\r', '\x7f', '\u{202e}']) && !output.contains("\x1b]"),
            "{output:?}"
        );
    }
    assert_eq!(serde_json::from_slice::<Value>(&json).unwrap()["changes"][0]["after"]["image"], hostile);
}

#[test]
fn markdown_keeps_a_users_text_inside_code() {
    let mut out = Vec::new();
    super::markdown::write(&report("```` @all <b>"), Detail::Diffs, &mut out).unwrap();
    let out = String::from_utf8(out).unwrap();
    let outside: String = out.split("`````").step_by(2).collect();
    assert!(out.contains("@all <b>") && !outside.contains("@all") && !outside.contains("<b>"), "{out}");
}
