use serde_json::{Value, json};

use super::super::print;
use super::super::report::{Action, Change, Difference, Problem, Report};
use super::super::world::{Id, Kind};

fn report(image: &str) -> Report {
    let cause = Id { kind: Kind::YurtAppDaemon, namespace: "shop".into(), name: "till".into() };
    let change = Change {
        cause: cause.clone(),
        pool: "east".into(),
        action: Action::Change,
        kind: "Deployment",
        name: "till-east".into(),
        restarts_pods: true,
        evicts_pods: false,
        difference: Difference::new(
            Some(json!({"image": "old", "name": "web"})),
            Some(json!({"image": image, "name": "web"})),
        ),
    };
    let problem = Problem { object: cause, message: format!("about {image}"), source: None };
    Report { changes: vec![change], problems: vec![problem], notes: vec![image.into()] }
}

#[test]
fn the_text_marks_restarts_and_shows_a_diff() {
    let mut out = anstream::StripStream::new(Vec::new());
    print::text(&report("new"), &mut out).unwrap();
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
    print::text(&report(hostile), &mut text).unwrap();
    print::json(&report(hostile), &mut json).unwrap();
    for output in [&text, &json].map(|bytes| str::from_utf8(bytes).unwrap()) {
        assert!(
            !output.contains(['\x07', '\u{9b}', '\r', '\x7f', '\u{202e}']) && !output.contains("\x1b]"),
            "{output:?}"
        );
    }
    assert_eq!(serde_json::from_slice::<Value>(&json).unwrap()["changes"][0]["after"]["image"], hostile);
}
