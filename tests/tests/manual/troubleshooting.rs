//! `docs/troubleshooting.md` covers every alert and every reason.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use serde_json::Value;

use crate::{files, read};

const PAGE: &str = "docs/troubleshooting.md";

/// Each section of the page, and the code in `manager/src` that gives its reasons.
const SECTIONS: [(&str, &[&str]); 3] = [
    ("NodePools", &["controllers/nodepool"]),
    ("YurtAppDaemons and YurtAppSets", &["fleet/causes.rs", "fleet/engine", "fleet/plan", "fleet/status"]),
    ("Seeds and Shoots", &["controllers/seed", "controllers/shoot", "updates.rs"]),
];

/// The enums whose variants are reasons, by the ends of their files' paths.
const ENUMS: [(&str, &str); 2] = [("seed/probe.rs", "Cause"), ("src/updates.rs", "Update")];

/// Strings in that code that are not the reason of a condition or an Event of Troupe's. Most are Kubernetes' own words.
const OTHER_WORDS: &str = "
    AuthenticationConfiguration Bound ClusterConfiguration ContainerCreating CrashLoopBackOff Create Delete
    ErrImageNeverPull ErrImagePull Error Exists Failed FailedCreate False ImagePullBackOff InvalidImageName Kubernetes
    LoadBalancer Lost MinimalDistance NetworkPluginNotReady NodeRestriction NoExecute None NoSchedule OOMKilled
    PodInitializing PodScheduled Policy PreferNoSchedule ReplicaFailure Requested SameRegion Scheduled Succeeded True
";

#[test]
fn every_alert_has_a_row_with_its_delay() {
    let alerts: Vec<Value> = serde_saphyr::from_str(&read("deploy/helm/troupe/alerts.yaml")).unwrap();
    let describe = |alert: &Value| {
        let critical = if alert["labels"]["severity"] == "critical" { " (critical)" } else { "" };
        let delay = alert["for"].as_str().unwrap_or("0m");
        format!("`{}`{critical} | {delay}", alert["alert"].as_str().unwrap())
    };
    let section = section("Alerts");
    let rows = section.lines().filter(|line| line.starts_with("| `Troupe"));
    let documented = rows.map(|row| row[2..].split(" | ").take(2).collect::<Vec<_>>().join(" | "));
    assert_eq!(documented.collect::<BTreeSet<_>>(), alerts.iter().map(describe).collect());
}

/// Reasons are plain strings, so every string in `CamelCase` counts as one unless it is known to be something else.
#[test]
fn every_reason_is_in_the_section_of_its_kind() {
    let mut lacking = BTreeSet::new();
    for (title, paths) in SECTIONS {
        let mut words = BTreeSet::new();
        for file in paths.iter().flat_map(|path| files(&format!("manager/src/{path}")).collect::<Vec<_>>()) {
            let is_test = file.ends_with("tests.rs") || file.parent().unwrap().ends_with("tests");
            if !is_test && file.extension().is_some_and(|extension| extension == "rs") {
                let reasons_enum = ENUMS.iter().find(|(path, _)| file.ends_with(path)).map(|(_, name)| *name);
                scan(read(&file).parse().unwrap(), reasons_enum, &mut words);
            }
        }
        assert!(words.len() > 3, "the code of {title} has moved");
        let section = section(title);
        let is_covered = |word: &String| {
            section.contains(&format!("`{word}`")) || OTHER_WORDS.split_whitespace().any(|other| other == word)
        };
        lacking.extend(words.into_iter().filter(|word| !is_covered(word)).map(|word| format!("{title}: {word}")));
    }
    assert!(lacking.is_empty(), "add these to {PAGE}, or to OTHER_WORDS if they are no reasons: {lacking:#?}");
}

fn section(title: &str) -> String {
    let page = read(PAGE);
    let found = page.split("\n## ").find(|section| section.lines().next() == Some(title));
    found.unwrap_or_else(|| panic!("{PAGE} has no section {title}")).to_owned()
}

/// Collects the `CamelCase` strings of some code, and the variants of `reasons_enum`. It skips tests, manifests and
/// attributes.
fn scan(code: TokenStream, reasons_enum: Option<&str>, words: &mut BTreeSet<String>) {
    let tokens: Vec<_> = code.into_iter().collect();
    for (at, token) in tokens.iter().enumerate() {
        let before = |distance| at.checked_sub(distance).map(|at| tokens[at].to_string()).unwrap_or_default();
        match token {
            TokenTree::Literal(literal) => {
                let literal = literal.to_string();
                let text = literal.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
                words.extend(text.filter(|text| is_camel_case(text)).map(String::from));
            }
            TokenTree::Group(group) => match (before(2).as_str(), before(1).as_str()) {
                ("mod", "tests") | ("json", "!") | (_, "#") => {}
                ("enum", name) if Some(name) == reasons_enum => {
                    let variants = group.stream().into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
                    words.extend(variants.map(|variant| variant.to_string()));
                }
                _ => scan(group.stream(), reasons_enum, words),
            },
            _ => {}
        }
    }
}

fn is_camel_case(text: &str) -> bool {
    text.starts_with(char::is_uppercase)
        && text.chars().all(char::is_alphabetic)
        && text.chars().filter(|c| c.is_lowercase()).count() > 1
}
