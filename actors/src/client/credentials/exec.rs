//! Running an exec plugin.
//!
//! kube would run it twice at each load, quote its output in errors, and panic on a token with a line break.

use std::{
    collections::HashMap,
    io::{self, IsTerminal},
    process::{Command, Stdio},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Replaces the user's plugin by the credentials that it prints, and says when they expire.
pub(super) fn run(user: &mut AuthInfo) -> Result<Option<Timestamp>, String> {
    let has_password = user.username.is_some() && user.password.is_some();
    let has_token = user.token.is_some() || user.token_file.is_some() || user.auth_provider.is_some();
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let Some(plugin) = user.exec.take().filter(|_| !(has_password || has_token || has_certificate)) else {
        return Ok(None);
    };
    let program = plugin.command.as_deref().ok_or("the exec plugin has no command")?;
    let status = ask(program, &plugin).map_err(|problem| format!("{program:?}: the exec plugin {problem}"))?;
    user.token = status.token.filter(|token| !token.is_empty()).map(Into::into);
    let identity = status.client_certificate_data.zip(status.client_key_data);
    if let Some((certificate, key)) = identity.filter(|(certificate, _)| !certificate.is_empty()) {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    } else if user.token.is_none() {
        return Err(format!("{program:?}: the exec plugin printed neither a token nor a certificate and its key"));
    }
    Ok(status.expiration_timestamp)
}

/// No error quotes the plugin's standard output, which may hold a token.
fn ask(program: &str, plugin: &ExecConfig) -> Result<Status, String> {
    let may_prompt = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let interactive = may_prompt && io::stdin().is_terminal();
    if !interactive && plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        return Err("has interactiveMode Always, and standard input is not a terminal".into());
    }
    let mut info =
        json!({ "apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": { "interactive": interactive } });
    if let Some(cluster) = plugin.cluster.as_ref().filter(|_| plugin.provide_cluster_info) {
        info["spec"]["cluster"] = json!(cluster);
    }
    let mut command = Command::new(program);
    command
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(name_and_value))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        // Without a terminal nobody reads a prompt, and a full pipe would block the plugin.
        .stderr(if may_prompt && io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::piped() });
    plugin.drop_env.iter().flatten().for_each(|name| _ = command.env_remove(name));

    let hint = plugin.install_hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
    let output = command.output().map_err(|error| format!("cannot be started: {error}{hint}"))?;
    if !output.status.success() {
        return Err(format!("failed ({}) {}", output.status, String::from_utf8_lossy(&output.stderr)));
    }
    let ExecCredential { status } =
        serde_saphyr::from_slice(&output.stdout).map_err(|_| "printed no valid ExecCredential")?;
    match status.token.as_deref().map(HeaderValue::from_str) {
        Some(Err(_)) => Err("printed a token with a line break or control character in it".into()),
        _ => Ok(status),
    }
}

fn name_and_value(variable: &HashMap<String, String>) -> Option<(&str, &str)> {
    Some((variable.get("name")?, variable.get("value").map_or("", String::as_str)))
}
