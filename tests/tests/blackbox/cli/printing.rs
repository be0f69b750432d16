//! The commands that print and need no cluster, and the manual's example of a configuration file.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use troupe_tests::Manifest;

use super::{Files, stdout, troupe};

const MANUAL: &str = include_str!("../../../../docs/configuration.md");

fn documents(args: &[&str]) -> Vec<Value> {
    serde_saphyr::from_multiple(&stdout(args)).unwrap()
}

/// Every `resource: verb` that the printed roles allow.
fn rights(flags: &[&str]) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    for rule in documents(&[&["rbac"], flags].concat()).iter().flat_map(|role| each(&role["rules"])) {
        for resource in each(&rule["resources"]) {
            let right = |verb: Value| format!("{}: {}", resource.as_str().unwrap(), verb.as_str().unwrap());
            rights.extend(each(&rule["verbs"]).into_iter().map(right));
        }
    }
    rights
}

#[test]
fn config_prints_the_merged_values_as_a_file_that_gives_them_again() {
    let files = Files::new();
    let file =
        files.add("in.yaml", "\u{feff}---\r\ncontext: file\r\nnamespaces: file\r\nestablishing-delay: 1m30s\r\n");
    let env = [("TROUPE_CONFIG", &*file), ("TROUPE_CONTEXT", "env"), ("TROUPE_NAMESPACES", "env")];
    let printed = troupe(&["config", "--context", "flag", "--controllers", "-seed,-shoot,*"], &env).stdout;
    let printed = String::from_utf8(printed).unwrap();

    let values = printed.as_str().into_json();
    assert_eq!(values["context"], "flag");
    assert_eq!(values["namespaces"], json!(["env"]));
    assert_eq!(values["establishing-delay"], "1m30s");
    assert_eq!(values["controllers"], json!(["-seed", "-shoot", "*"]));
    assert_eq!(stdout(&["config", "--config", &files.add("out.yaml", &printed)]), printed);
}

#[test]
fn a_misspelt_variable_gets_a_warning_and_those_of_a_service_do_not() {
    let output = troupe(&["config"], &[("TROUPE_NAMESPACE", "a"), ("TROUPE_SERVICE_PORT", "80")]);
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    assert!(warnings.contains("TROUPE_NAMESPACES?") && warnings.lines().count() == 1, "{warnings}");
}

#[test]
fn crds_prints_those_of_the_controllers_that_are_on_once_each() {
    let all = documents(&["crds"]);
    let names: BTreeSet<_> = all.iter().map(|crd| crd["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(names.len(), all.len());
    assert!(names.contains("nodepools.apps.openyurt.io") && names.contains("yurtappdaemons.apps.openyurt.io"));
    assert!(all.iter().all(|crd| crd["metadata"]["annotations"]["troupe.dev/installed-by"] == "troupe"));
    assert_eq!(documents(&["crds", "--controllers=establishing"]), [] as [Value; 0]);
}

#[test]
fn rbac_grants_only_what_the_flags_need() {
    let establishing = rights(&["--controllers=establishing", "--leader-elect=false"]);
    assert!(establishing.contains("customresourcedefinitions/status: patch"));
    // Whoever writes may have to report that a write keeps being undone.
    let is_needed = |right: &String| right.starts_with("customresourcedefinitions") || right.starts_with("events");
    assert!(establishing.iter().all(is_needed), "{establishing:?}");

    let all = rights(&["--leader-elect-resource-namespace=troupe"]);
    assert!(all.contains("leases: update") && all.contains("customresourcedefinitions: create"), "{all:?}");
    assert!(!all.iter().any(|right| right.contains('*')), "{all:?}");
    assert!(!rights(&["--install-crds=false", "--leader-elect=false"]).contains("customresourcedefinitions: create"));
}

#[test]
fn rbac_uses_roles_where_they_suffice_and_binds_them_on_request() {
    let flags = ["rbac", "--controllers=yurtappdaemon,nodepool", "--namespaces=b,a", "--service-account=ops:me"];
    let objects = documents(&flags);
    let title = |o: &Value| json!([o["kind"], o["metadata"]["namespace"], o["metadata"]["name"]]);
    let (bindings, roles): (Vec<_>, Vec<_>) = objects.iter().partition(|object| object["roleRef"].is_object());
    assert_eq!(
        json!(roles.iter().map(|role| title(role)).collect::<Vec<_>>()),
        json!([
            ["ClusterRole", null, "troupe"],
            ["Role", "a", "troupe"],
            ["Role", "b", "troupe"],
            ["Role", "default", "troupe"],
            ["Role", "ops", "troupe-leader-election"],
            ["ClusterRole", null, "troupe-view"],
            ["ClusterRole", null, "troupe-edit"],
        ])
    );
    let has = |role: usize, resource: &str| roles[role]["rules"].to_string().contains(&format!("\"{resource}\""));
    assert!(has(0, "nodes") && !has(0, "deployments") && !has(0, "events"));
    assert!(has(1, "deployments") && !has(1, "nodes") && has(3, "events") && !has(3, "deployments"));
    assert!(has(5, "yurtappdaemons") && !has(5, "nodepools"));

    assert_eq!(bindings.len(), 5);
    for (binding, role) in bindings.iter().zip(&roles) {
        let granted = &binding["roleRef"];
        assert_eq!(json!([granted["kind"], binding["metadata"]["namespace"], granted["name"]]), title(role));
        assert_eq!(binding["subjects"], json!([{ "kind": "ServiceAccount", "namespace": "ops", "name": "me" }]));
    }
    assert_eq!(troupe(&["rbac", "--service-account=me"], &[]).status.code(), Some(2));
}

#[test]
fn the_refusal_of_namespaces_gives_a_flag_that_works() {
    let refused = troupe(&["config", "--namespaces=shop"], &[]);
    let message = String::from_utf8(refused.stderr).unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(message.contains("the seed controller cannot") && message.contains("the shoot controller cannot"));
    let cure = message.split_whitespace().last().unwrap().replace('\'', "");
    assert!(stdout(&["crds", "--namespaces=shop", &cure]).contains("yurtappdaemons"), "{message}");
}

#[test]
fn version_names_the_kubernetes_range_and_the_examples_in_help_parse() {
    assert_eq!(stdout(&["--version"]), format!("troupe {} (Kubernetes 1.29 to 1.34)\n", env!("CARGO_PKG_VERSION")));
    let help = stdout(&["--help"]);
    let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  troupe ")).collect();
    assert!(examples.len() >= 5, "{help}");
    for example in examples {
        let words = example.split(' ').take_while(|word| !["|", ">"].contains(word));
        stdout(&words.chain(["--help"]).collect::<Vec<_>>());
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let ask = r#"eval "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _troupe troupe "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
    let files = Files::new();
    let load = format!("source '{}'", files.add("troupe.bash", stdout(&["completions", "bash"])));
    for (typed, offered) in
        [("troupe r", "run rollout rbac\n"), ("troupe run --shoot-p", "--shoot-placement-strategy\n")]
    {
        let bash = Command::new("bash").args(["-c", ask, "bash", &load]).args(typed.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&bash.stdout), offered, "{}", String::from_utf8_lossy(&bash.stderr));
    }
}

#[test]
fn completions_know_the_flags_of_controllers() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(stdout(&["completions", shell]).contains("establishing-delay"), "{shell}");
    }
}

#[test]
fn the_file_in_the_manual_loads() {
    let example = MANUAL.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    let files = Files::new();
    let values = stdout(&["config", "--config", &files.add("troupe.yaml", example)]).into_json();
    assert_eq!(values["concurrency"], json!(["yurtappdaemon=8"]));
}

#[test]
fn manifests_give_shoots_the_managers_image_unless_another_is_named() {
    let args = |flags: &[&str]| {
        let all = documents(&[&["manifests", "--image=troupe:1", "--"], flags].concat());
        let deployment = all.iter().find(|object| object["kind"] == "Deployment").unwrap();
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone()
    };
    assert_eq!(args(&[]), json!(["run", "--shoot-agent-image=troupe:1"]));
    assert_eq!(args(&["--shoot-agent-image", "mirror:1"]), json!(["run", "--shoot-agent-image", "mirror:1"]));
}
