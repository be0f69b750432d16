use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Refusal, parse};

const SECRET: &str = "hunter2";

fn pem(label: &str) -> String {
    BASE64_STANDARD.encode(format!("-----BEGIN {label}-----\nAQID\n-----END {label}-----\n"))
}

/// A good kubeconfig with these changes to its cluster and user.
fn kubeconfig(cluster: Value, user: Value) -> Value {
    let mut file = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority-data": pem("CERTIFICATE")}}],
        "users": [{"name": "u", "user": {"token": SECRET}}],
    });
    json_patch::merge(&mut file["clusters"][0]["cluster"], &cluster);
    json_patch::merge(&mut file["users"][0]["user"], &user);
    file
}

fn refusal(text: impl ToString) -> String {
    let refusal = parse(text.to_string().as_bytes()).map(drop).unwrap_err();
    assert!(!format!("{refusal} {refusal:?}").contains(SECRET), "{refusal}");
    refusal.to_string()
}

#[test]
fn an_inline_token_or_certificate_is_accepted() {
    let config = parse(kubeconfig(json!({}), json!({})).to_string().as_bytes()).unwrap();
    assert_eq!(config.cluster_url, "https://127.0.0.1:6443/");
    assert_eq!(config.root_cert, Some(vec![vec![1, 2, 3]]));
    assert!(config.auth_info.token.is_some());

    let user =
        json!({"token": null, "client-certificate-data": pem("CERTIFICATE"), "client-key-data": pem("EC PRIVATE KEY")});
    let config = parse(kubeconfig(json!({}), user).to_string().as_bytes()).unwrap();
    assert_eq!(config.auth_info.client_certificate_data, Some(pem("CERTIFICATE")));
    assert!(config.auth_info.client_key_data.is_some() && config.auth_info.token.is_none());
}

#[test]
fn the_forms_that_editors_and_tools_write_are_read_alike() {
    let authority = pem("CERTIFICATE");
    let (head, tail) = authority.split_at(40);
    let plain = format!(
        "# exported\n---\nclusters:\n- name: 1\n  cluster:\n    server: https://127.0.0.1:6443/k8s/c-1\n    \
         insecure-skip-tls-verify: false\n    extensions: [{{name: minikube}}]\n    certificate-authority-data: |\n      \
         {head}\n      {tail}\ncontexts:\n- name: only\n  context: {{cluster: 1, user: u, namespace: x}}\nusers:\n\
         - name: u\n  user:\n    token: |\n      {SECRET}\n    exec: null\n- name: unused\n  user: {{exec: {{command: x}}}}\n"
    );
    for text in [plain.clone(), plain.replace('\n', "\r\n"), format!("\u{feff}{plain}"), format!("{plain}---\n")] {
        let config = parse(text.as_bytes()).unwrap();
        assert_eq!(config.cluster_url, "https://127.0.0.1:6443/k8s/c-1");
        assert_eq!(config.root_cert, Some(vec![vec![1, 2, 3]]));
        assert!(config.auth_info.exec.is_none());
    }
}

#[test]
fn whatever_reads_a_file_runs_a_program_or_weakens_tls_is_refused_by_name() {
    for field in ["certificate-authority", "insecure-skip-tls-verify", "proxy-url"] {
        let said = refusal(kubeconfig(json!({field: SECRET}), json!({})));
        assert!(said.starts_with(&format!("has {field};")), "{said}");
    }
    for field in ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key"] {
        let said = refusal(kubeconfig(json!({}), json!({field: {"command": SECRET}})));
        assert!(said.starts_with(&format!("has {field};")), "{said}");
    }
}

#[test]
fn the_other_fields_that_kubectl_knows_are_used_and_unknown_ones_dropped() {
    let cluster = json!({"certificate-authority-data": null, "tls-server-name": "api", "disable-compression": true});
    let user = json!({"username": "", "as": "ann", "as-groups": [], "exec": {}, "token-file": "/etc/passwd"});
    let config = parse(kubeconfig(cluster, user).to_string().as_bytes()).unwrap();
    assert_eq!((config.tls_server_name.as_deref(), config.disable_compression), (Some("api"), true));
    assert_eq!((config.root_cert, config.root_cert_file), (None, None));
    assert_eq!(json!(config.auth_info), json!({"token": SECRET, "as": "ann"}));
}

#[test]
fn only_a_plain_https_url_is_a_server() {
    for server in [
        "http://127.0.0.1",
        "127.0.0.1:6443",
        "unix:///x",
        "https://",
        "https://:1",
        "https://a:hunter2@127.0.0.1",
        "https://127.0.0.1/?hunter2",
    ] {
        let said = refusal(kubeconfig(json!({"server": server}), json!({})));
        assert!(said.contains("not an https:// URL"), "{server}: {said}");
    }
}

#[test]
fn a_missing_or_malformed_part_is_named_and_not_quoted() {
    let cluster = |change| refusal(kubeconfig(change, json!({})));
    let user = |change| refusal(kubeconfig(json!({}), change));
    assert_eq!(cluster(json!({"server": null})), "has no server");
    assert!(user(json!({"as": "ann", "as-groups": SECRET})).contains("the as-groups does not have the form"));
    assert!(cluster(json!({"certificate-authority-data": "hunter2!"})).ends_with("not base64"));
    assert!(cluster(json!({"certificate-authority-data": pem("PRIVATE KEY")})).ends_with("not a PEM certificate"));
    assert_eq!(user(json!({"token": null})), "has no token or client-certificate-data");
    assert!(user(json!({"token": "hunter2\r\nImpersonate-User: x"})).ends_with("one word of ASCII"));
    assert_eq!(user(json!({"client-certificate-data": pem("CERTIFICATE")})), "has no client-key-data");
}

#[test]
fn an_ambiguous_choice_of_cluster_is_refused() {
    let mut file = kubeconfig(json!({}), json!({}));
    file["clusters"] = json!([file["clusters"][0], file["clusters"][0]]);
    assert_eq!(refusal(&file), "must define the cluster that it uses exactly once");
    file["contexts"] = json!([file["contexts"][0], {"name": "other"}]);
    file["current-context"] = json!("");
    assert_eq!(refusal(&file), "has no current-context");
}

#[test]
fn text_that_is_no_kubeconfig_is_refused_without_being_quoted() {
    assert!(refusal("a: b\ntoken: hunter2: [").ends_with("(line 2)"));
    assert!(refusal("a: hunter2\n---\nb: c").contains("not one valid"));
    assert!(refusal(SECRET).contains("base64 twice"));
    assert!(refusal("").contains("empty"));
    assert!(refusal("[".repeat(100_000)).contains("not one valid"));
    assert_eq!(refusal("#".repeat(300_000)), "is larger than 256 KiB");
    assert_eq!(parse(b"\xff\xfea").map(drop), Err(Refusal::NotText));

    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb: String = (1..30).map(level).collect();
    assert!(refusal(format!("a0: &a0 hunter2\n{bomb}")).contains("not one valid"));
}
