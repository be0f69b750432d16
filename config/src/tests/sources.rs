//! Flags, variables and the file together.

use std::time::Duration;

use super::{Input, env, file, flags};
use crate::{Schema, Setting, settings};

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let options = Input {
        flags: &["--context=flag"],
        env: &[("TROUPE_CONTEXT", "env"), ("TROUPE_NAMESPACES", "env")],
        file: Some(b"context: file\nnamespaces: [file]\nkube-api-burst: 7"),
    }
    .options();
    assert_eq!(options.context.as_deref(), Some("flag"));
    assert_eq!(options.namespaces, ["env"]);
    assert_eq!(options.burst, 7);
}

#[test]
fn an_empty_variable_is_unset_but_an_empty_flag_clears() {
    let input = Input { env: &[("TROUPE_NAMESPACES", "")], ..file("namespaces: a") };
    assert_eq!(input.options().namespaces, ["a"]);
    assert!(Input { flags: &["--namespaces="], ..input }.options().namespaces.is_empty());
}

#[test]
fn booleans_take_three_forms() {
    for (flag, expected) in [("--install-crds", true), ("--install-crds=true", true), ("--install-crds=false", false)] {
        let beneath = format!("install-crds: {}", !expected);
        let input = Input { flags: &[flag], ..file(&beneath) };
        assert_eq!(input.options().install_crds, expected, "{flag}");
    }
}

#[test]
fn a_repeated_list_adds_up_and_otherwise_the_last_flag_wins() {
    let options = flags(&["--namespaces=b, a,", "--namespaces=c,a", "--context=1", "--context=2"]).options();
    assert_eq!(options.namespaces, ["a", "b", "c"]);
    assert_eq!(options.context.as_deref(), Some("2"));
}

#[test]
fn an_error_names_its_source() {
    let why = "\"soon\" is not a duration";
    flags(&["--leader-elect-retry-period=soon"]).assert_refused("--leader-elect-retry-period: ", why);
    env(&[("TROUPE_LEADER_ELECT_RETRY_PERIOD", "soon")]).assert_refused("TROUPE_LEADER_ELECT_RETRY_PERIOD: ", why);
    file("\n\nleader-elect-retry-period: soon").assert_refused("FILE, line 3: leader-elect-retry-period: ", why);
    env(&[("TROUPE_CONFIG", "no\nsuch")]).assert_refused("TROUPE_CONFIG: cannot read no\\nsuch", "");
}

#[test]
fn a_bad_value_is_refused_even_if_overridden() {
    let input = Input { flags: &["--leader-elect"], ..file("leader-elect: maybe") };
    input.assert_refused("FILE, line 1: leader-elect: ", "neither true nor false");
}

#[test]
fn variables_of_a_service_are_ignored_and_a_misspelt_one_gets_a_warning() {
    let options =
        env(&[("TROUPE_PORT", "tcp://127.0.0.1:80"), ("TROUPE_SERVICE_HOST", "127.0.0.1"), ("TROUPE_NAMESPACE", "a")])
            .options();
    let warning = "the variable \"TROUPE_NAMESPACE\" is ignored; did you mean TROUPE_NAMESPACES?";
    assert_eq!(options.warnings, [warning]);
}

#[test]
fn printed_yaml_loads_to_the_same_values() {
    let long = "word ".repeat(60);
    let texts =
        ["null", "~", "1.10", "no", "*", "a: b #c", " x ", "'\"\\", "a\nb\n", "a\r\n", "\u{1b}\u{85}\u{feff}é", &long];
    for text in texts {
        let context = format!("--context={text}");
        let args = [
            &context,
            "--controllers=-nodepool,*",
            "--concurrency=nodepool=3",
            "--namespaces=123,null",
            "--install-crds=0",
            "--kube-api-qps=2.5",
            "--health-probe-bind-address=[::1]:0",
        ];
        let (config, options) = flags(&args).load().unwrap();
        assert_eq!(file(&config.to_yaml()).options(), options, "{text:?}");
    }
    let (defaults, options) = flags(&[]).load().unwrap();
    let yaml = defaults.to_yaml();
    assert_eq!(file(&yaml).options(), options);
    for line in ["leader-elect: true", "kube-api-burst: 30", "leader-elect-resource-name: troupe"] {
        assert!(yaml.lines().any(|printed| printed == line), "{yaml}");
    }
}

#[test]
fn the_prefix_and_the_lease_name_follow_the_program() {
    let schema = Schema::new("my-operator", settings::ALL.to_vec()).unwrap();
    let env = [("MY_OPERATOR_CONTEXT".into(), "x".into())];
    let config = schema.load(&clap::ArgMatches::default(), env).unwrap();
    assert_eq!(config.get(&settings::CONTEXT).as_deref(), Some("x"));
    assert_eq!(config.get(&settings::LEADER_ELECT_RESOURCE_NAME), "my-operator");
    assert_eq!(config.try_get(&Setting::<u8>::new("other", "1", "")), None);
}

#[test]
fn a_wrongly_declared_setting_is_refused_by_name() {
    const TAKEN: Setting<bool> = Setting::new("context", "true", "");
    const RESERVED: Setting<bool> = Setting::new("help", "true", "");
    const MALFORMED: Setting<bool> = Setting::new("--x", "true", "");
    const UNPARSABLE: Setting<Duration> = Setting::new("x", "5", "");
    let error = |setting| Schema::new("troupe", vec![&settings::CONTEXT, setting]).unwrap_err().to_string();
    assert_eq!(error(&TAKEN), "setting \"context\": the name is already taken");
    assert_eq!(error(&RESERVED), "setting \"help\": the name is already taken");
    assert!(error(&MALFORMED).starts_with("setting \"--x\": a name is"));
    assert!(error(&UNPARSABLE).starts_with("setting \"x\": bad default"));
}

#[test]
fn a_setting_that_is_listed_twice_is_one_flag() {
    let schema = Schema::new("troupe", vec![&settings::CONTEXT, &settings::LOG_LEVEL, &settings::CONTEXT]).unwrap();
    let flags: Vec<_> = schema.args().iter().map(|arg| arg.get_id().to_string()).collect();
    assert_eq!(flags, ["config", "context", "log-level"]);
}

#[test]
fn a_programs_own_setting_takes_the_place_of_a_later_one_of_the_runtime() {
    static SECURE: Setting<bool> = Setting::new("metrics-secure", "true", "Its own");
    static FOLDER: Setting<String> = Setting::new("metrics-cert-dir", "/own", "Its own");
    let schema = Schema::new("old", [settings::ALL, &[&SECURE, &FOLDER]].concat()).unwrap();
    let config = schema.load(&clap::ArgMatches::default(), []).unwrap();
    assert_eq!((config.get(&SECURE), config.get(&FOLDER)), (true, "/own".into()));
    let options = crate::Options::new(&config, &[]).unwrap();
    assert_eq!((options.metrics_secure, options.metrics_cert_dir), (false, None));
}
