//! Every mistake gets one line, and exit status 2.

use std::net::TcpListener;

use super::{Files, troupe};

/// Returns the line.
#[track_caller]
fn assert_refused(args: &[&str], env: &[(&str, &str)], parts: &[&str]) -> String {
    let output = troupe(args, env);
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{args:?}: {error}");
    assert!(output.stdout.is_empty(), "{args:?}");
    let line = error.trim_end_matches('\n');
    assert!(!line.contains(char::is_control), "{args:?}: {error:?}");
    for part in parts {
        assert!(line.contains(part), "{args:?}: no {part:?} in {line:?}");
    }
    error
}

/// A kubeconfig for a socket of the test's, on which nothing should arrive.
fn kubeconfig(server: &TcpListener) -> String {
    let address = server.local_addr().unwrap();
    format!(
        "current-context: staging
contexts: [{{name: staging, context: {{cluster: one, user: me}}}}]
clusters: [{{name: one, cluster: {{server: 'https://{address}', insecure-skip-tls-verify: true}}}}]
users: [{{name: me, user: {{token: hunter2}}}}]
"
    )
}

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

#[test]
fn a_bad_flag_is_named_with_the_cause_by_every_command() {
    for command in ["run", "config", "crds", "rbac"] {
        for (flag, parts) in [
            ("--controllers=establishng", ["--controllers", "\"establishing\"?"]),
            ("--establishing-delay=5", ["--establishing-delay", "not a duration"]),
            ("--establishing-api-servers=http://127.0.0.1", ["--establishing-api-servers", "https://"]),
            ("--leader-elect-renew-deadline=1h", ["--leader-elect-renew-deadline", "lease duration"]),
            ("--namespace=a", ["'--namespace'", "--namespaces"]),
            ("--context", ["--context", "value"]),
            ("--x\u{1b}[2J\ny", ["--x", "unexpected"]),
        ] {
            assert_refused(&[command, flag], &[], &parts);
        }
    }
    assert_refused(&["confg"], &[], &["confg", "config"]);
}

#[test]
fn a_bad_variable_or_line_of_the_file_is_named() {
    assert_refused(&["run"], &[("TROUPE_LEADER_ELECT", "maybe")], &["TROUPE_LEADER_ELECT", "maybe"]);
    let files = Files::new();
    let file = files.add("troupe.yaml", "# Edge sites\nestablishing-dely: 1s\n");
    assert_refused(&["run", "--config", &file], &[], &[&file, "line 2", "\"establishing-delay\"?"]);
}

#[test]
fn outside_a_pod_the_namespace_of_the_lease_is_not_guessed() {
    let (files, server) = (Files::new(), listener());
    let file = files.add("kubeconfig", kubeconfig(&server));
    let args = ["run", "--health-probe-bind-address=0", "--kubeconfig", &file];
    assert_refused(&args, &[], &["--leader-elect-resource-namespace", "--leader-elect=false"]);
}

#[test]
fn a_port_in_use_is_named_with_its_source() {
    let (files, taken) = (Files::new(), listener());
    let file = files.add("kubeconfig", kubeconfig(&taken));
    let address = taken.local_addr().unwrap().to_string();
    let variable = "TROUPE_HEALTH_PROBE_BIND_ADDRESS";
    let args = ["run", "--leader-elect=false", "--kubeconfig", &file];
    assert_refused(&args, &[(variable, &address)], &[variable, &address, "in use"]);
}

#[test]
fn an_unusable_kubeconfig_is_named_with_the_cause_and_without_its_secrets() {
    const RUN: [&str; 3] = ["run", "--leader-elect=false", "--health-probe-bind-address=0"];
    let (files, server) = (Files::new(), listener());
    let good = kubeconfig(&server);
    let plugin = |command: &str| {
        let version = "apiVersion: client.authentication.k8s.io/v1";
        good.replace("token: hunter2", &format!("exec: {{{version}, interactiveMode: Never, command: {command}}}"))
    };
    let two_lines = files.add("credential", r#"{"kind": "ExecCredential", "status": {"token": "hunter2\n"}}"#);
    for (content, cause) in [
        (String::new(), "current-context"),
        (good.replace("hunter2}", "hunter2"), "line 4"),
        (good.replace("current-context: staging", "current-context: stagin"), "\"staging\""),
        (good.replace("cluster: one", "cluster: two"), "two"),
        (good.replace("user: me", "user: you"), "\"you\""),
        (good.replace("insecure-skip-tls-verify: true", "certificate-authority: /no/ca"), "/no/ca"),
        (good.replace("hunter2", r#""hunter2\nmore""#), "line break"),
        (plugin("/no/plugin"), "/no/plugin"),
        (plugin("/bin/sh, args: [-c, 'echo hunter2; echo log in >&2; exit 3']"), "log in"),
        (plugin("/bin/sh, args: [-c, 'echo hunter2']"), "no valid ExecCredential"),
        (plugin(&format!("/bin/cat, args: ['{two_lines}']")), "line break"),
        (good.replace("token: hunter2", "tokenFile: /no/token"), "/no/token"),
    ] {
        let file = files.add("kubeconfig", content);
        let error = assert_refused(&[&RUN[..], &["--kubeconfig", &file]].concat(), &[], &[&file, cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_refused(&RUN, &[("TROUPE_KUBECONFIG", "/no/file")], &["TROUPE_KUBECONFIG", "/no/file", "No such file"]);
    assert_refused(&RUN, &[("KUBECONFIG", "/no/file")], &["KUBECONFIG", "/no/file"]);
    assert_refused(&RUN, &[], &["no kubeconfig", "--kubeconfig"]);
}
