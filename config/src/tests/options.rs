//! The meaning and the limits of the runtime's own settings.

use std::time::Duration;

use super::{CONTROLLERS, file, flags};
use crate::{Address, Election};

#[test]
fn the_defaults_are_those_of_kubernetes_controllers() {
    let options = flags(&[]).options();
    let election = Election {
        lease_duration: Duration::from_secs(15),
        renew_deadline: Duration::from_secs(10),
        retry_period: Duration::from_secs(2),
        name: "troupe".to_owned(),
        namespace: None,
    };
    assert_eq!(options.election, Some(election));
    assert_eq!((options.qps, options.burst), (0.0, 30));
    assert_eq!(options.health_probe, Address::Port(8081));
    assert!(options.install_crds && options.warnings.is_empty());
}

#[test]
fn controllers_are_selected_as_in_kube_controller_manager() {
    for (list, expected) in [
        ("*", [true, true, true]),
        ("nodepool", [false, true, false]),
        ("*,-nodepool", [true, false, true]),
        ("-nodepool,*", [true, false, true]),
        ("nodepool,-nodepool", [false, true, false]),
        ("-nodepool,nodepool,establishing", [true, false, false]),
        ("-nodepool", [false, false, false]),
    ] {
        let options = flags(&["--controllers", list]).options();
        assert_eq!(CONTROLLERS.map(|name| options.controllers.is_on(name)), expected, "{list}");
        assert_eq!(options.warnings.is_empty(), expected.contains(&true), "{list}");
    }
    let selection = flags(&["--controllers=*,nodepool,-establishing"]).options().controllers;
    assert_eq!(CONTROLLERS.map(|name| selection.is_named(name)), [false, true, false]);
}

#[test]
fn concurrency_is_a_list_of_pairs_or_a_mapping() {
    let concurrency = flags(&["--concurrency=nodepool=3,establishing=1"]).options().concurrency;
    assert_eq!((concurrency["nodepool"], concurrency["establishing"]), (3, 1));
    let mapping = file("concurrency:\n  nodepool: 3\n  establishing: 1");
    assert_eq!(mapping.options().concurrency, concurrency);
}

#[test]
fn a_log_level_may_name_targets() {
    let level = flags(&["--log-level=WARN, kube::client=debug"]).options().log_level;
    assert_eq!(level.as_deref(), Some("warn,kube::client=debug"));
}

#[test]
fn a_bad_value_is_refused_with_its_flag_and_the_reason() {
    for (flag, value, why) in [
        ("controllers", "*,-nodpool", "did you mean \"nodepool\"?"),
        ("concurrency", "yurtappdeamon=2", "did you mean \"yurtappdaemon\"?"),
        ("concurrency", "nodepool", "is not controller=N"),
        ("concurrency", "nodepool=0", "from 1 to 1024"),
        ("concurrency", "nodepool=99999999999999999999", "from 1 to 1024"),
        ("namespaces", "a,../b", "\"../b\" is not a namespace name"),
        ("namespaces", ",", "\"\" is not a namespace name"),
        ("namespaces", "\u{1b}[2J", "is not a namespace name"),
        ("kube-api-qps", "NaN", "is not a number"),
        ("kube-api-qps", "1e-300", "from 0.001"),
        ("kube-api-qps", "-1", "0, for no limit"),
        ("kube-api-burst", "0", "from 1 to"),
        ("kube-api-burst", "-1", "not a whole number"),
        ("leader-elect-lease-duration", "10s", "longer than the renew deadline (10s)"),
        ("leader-elect-lease-duration", "900ms", "under 1s"),
        ("leader-elect-renew-deadline", "15s", "the lease duration (15s)"),
        ("leader-elect-renew-deadline", "2.4s", "1.2 times the retry period (2s)"),
        ("leader-elect-retry-period", "9s", "1.2 times the retry period (9s)"),
        ("leader-elect-retry-period", "0", "above zero"),
        ("leader-elect-resource-name", "a..b", "not a Lease name"),
        ("leader-elect-resource-name", "", "not a Lease name"),
        ("leader-elect-resource-namespace", "a.b", "not a namespace name"),
        ("health-probe-bind-address", "8081", "not an address"),
        ("log-format", "jsno", "did you mean \"json\"?"),
        ("log-level", "warning", "did you mean \"warn\"?"),
    ] {
        flags(&[&format!("--{flag}={value}")]).assert_refused(&format!("--{flag}: "), why);
    }
}

#[test]
fn election_times_need_not_fit_together_while_election_is_off() {
    let options = flags(&["--leader-elect=false", "--leader-elect-lease-duration=1s"]).options();
    assert_eq!(options.election, None);
}
