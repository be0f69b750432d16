//! The names that scripts, files and dashboards use. More may come, and none may go.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use troupe_tests::bench::Metrics;
use troupe_tests::{Lease, Manifest, binary};

use super::*;

/// Words by their subject, such as a command's flags or a metric's labels.
pub type Names = BTreeMap<String, BTreeSet<String>>;

#[tokio::test]
async fn every_command_flag_key_metric_and_label_still_exists() {
    let present = names_of(&binary("troupe")).await;
    let mut lost = Vec::new();
    for line in read("names.txt").lines().filter(|line| cfg!(target_os = "linux") || !line.contains(" process_")) {
        let (subject, words) = line.split_once(':').unwrap();
        match present.get(subject) {
            None => lost.push(subject.to_owned()),
            Some(present) => {
                let words = words.split_whitespace().filter(|word| !present.contains(*word));
                lost.extend(words.map(|word| format!("{word} of {subject}")));
            }
        }
    }
    assert!(lost.is_empty(), "{RELEASE} had {lost:#?}");
}

#[test]
fn the_released_configuration_file_means_the_same() {
    let flag = format!("--config={}", fixture("config.yaml").display());
    let effective = crate::cli::stdout(&["config", &flag]).into_json();
    for (key, value) in read("config.yaml").into_json().as_object().unwrap() {
        assert_eq!(effective[key], *value, "{key}");
    }
}

pub async fn names_of(program: &Path) -> Names {
    let help = printed(program, &["--help"]);
    let controllers = help.lines().find_map(|line| line.strip_prefix("Controllers: ")).unwrap();
    let config = printed(program, &["config"]).into_json();
    let mut names = Names::from([
        ("troupe".into(), flags(&help)),
        ("controllers".into(), controllers.split(", ").map(String::from).collect()),
        ("keys".into(), config.as_object().unwrap().keys().cloned().collect()),
    ]);
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    // A line that is indented further continues a description.
    for command in commands.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()) {
        names.insert(format!("troupe {command}"), flags(&printed(program, &["help", command])));
    }

    let cluster = Cluster::start().await;
    let manager = cluster.manager().program(program).elected(Lease::LONG).ready().await;
    // Some families appear only once a controller has worked.
    cluster.create(crate::nodepool::pool("north")).await;
    cluster.wait_for(troupe_tests::kinds::NODE_POOL, "north", |pool| pool["status"].is_object()).await;
    names.extend(metrics(Metrics::of(&manager).await.text()));
    names
}

/// What a command that must succeed prints.
pub fn printed(program: &Path, arguments: &[&str]) -> String {
    let output = Command::new(program).env_clear().args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Those that a help text defines, and not those that its descriptions mention.
fn flags(help: &str) -> BTreeSet<String> {
    let definitions = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let flags = definitions.flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
    flags.filter_map(|flag| flag.split([',', '[', '=']).next()).map(String::from).collect()
}

/// Each family's labels, by its type and name.
fn metrics(scrape: &str) -> Names {
    let family = |text: &str| {
        let (name, type_) = text.lines().next()?.split_once(' ')?;
        let series = text.lines().filter(|line| line.starts_with(name));
        let pairs = series.filter_map(|line| line.split_once('{')).flat_map(|(_, labels)| labels.split("\","));
        let labels = pairs.filter_map(|pair| Some(pair.split_once('=')?.0.to_owned()));
        Some((format!("{type_} {name}"), labels.collect()))
    };
    scrape.split("# TYPE ").skip(1).filter_map(family).collect()
}
