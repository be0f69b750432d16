//! The configuration files that a Shoot's owner gives its API server: authentication, and the audit policy.
//!
//! Only their syntax, kind and size are checked here. The API server validates the rest when it starts.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use troupe_actors::config::{
    text,
    yaml::{self, Limits},
};

use super::object::items;
use crate::{
    api::ExtendedShoot,
    yaml::{kubernetes_options, to_json},
};

const LARGEST: usize = 256 << 10;
const LIMITS: Limits = Limits { depth: 32, expansion: 1 << 20 };
/// What kubelets' probes and `kubeadm join` ask for without credentials.
const ANONYMOUS_PATHS: [&str; 3] = ["/livez", "/readyz", "/api/v1/namespaces/kube-public/configmaps/cluster-info"];

/// Each file that the Shoot asks for, as JSON, or what is wrong with it.
pub(super) type Configs = BTreeMap<Config, Result<String, String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Config {
    Authentication,
    AuditPolicy,
}

impl Config {
    pub(super) const ALL: [Self; 2] = [Self::Authentication, Self::AuditPolicy];

    /// The name of the file's volume, and of its entry in the record.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::AuditPolicy => "audit-policy",
        }
    }

    /// What the file is called in the API server's error messages.
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Authentication => "authentication configuration",
            Self::AuditPolicy => "audit policy",
        }
    }

    /// The prefix of field paths in the API server's validation errors for this file.
    pub(super) fn list(self) -> &'static str {
        match self {
            Self::Authentication => "jwt[",
            Self::AuditPolicy => "rules[",
        }
    }

    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Authentication => "InvalidAuthentication",
            Self::AuditPolicy => "InvalidAuditPolicy",
        }
    }

    /// The name of the ConfigMap, in the Shoot's namespace, that holds the file.
    pub(super) fn source(self, shoot: &ExtendedShoot) -> Option<&str> {
        let api_server = &shoot.extensions.kubernetes.kube_api_server;
        match self {
            Self::Authentication => api_server.structured_authentication.config_map_name.as_deref(),
            Self::AuditPolicy => api_server.audit_config.audit_policy.config_map_ref.name.as_deref(),
        }
    }

    /// Extracts the file from its ConfigMap, as JSON. An error completes the sentence "The ConfigMap NAME ...".
    pub(super) fn read(self, config_map: Option<&Value>) -> Result<String, String> {
        let (key, group, kind) = match self {
            Self::Authentication => ("config.yaml", "apiserver.config.k8s.io/", "AuthenticationConfiguration"),
            Self::AuditPolicy => ("policy", "audit.k8s.io/", "Policy"),
        };
        let config_map = config_map.ok_or("does not exist")?;
        if config_map["binaryData"][key].is_string() {
            return Err(format!("has {key} as binary data. Save the file as UTF-8"));
        }
        let text = config_map["data"][key].as_str().ok_or_else(|| format!("has no key {key}"))?;
        let mut file = parse(text).map_err(|why| format!("has a faulty {key}: {why}"))?;
        if file["kind"] != kind || !file["apiVersion"].as_str().is_some_and(|version| version.starts_with(group)) {
            return Err(format!("has a {key} that is not of the kind {kind} in {}", group.trim_end_matches('/')));
        }
        if self == Self::Authentication {
            keep_open(&mut file["anonymous"]);
        }
        // The file is identified by its digest, and editing comments or reordering keys should restart nothing.
        file.sort_all_objects();
        Some(file.to_string()).filter(|json| json.len() <= LARGEST).ok_or(format!("has a {key} of more than 256 KiB"))
    }
}

fn parse(text: &str) -> Result<Value, String> {
    let (text, mut documents) = (text::decode(text.as_bytes()).map_err(|error| error.to_string())?, Vec::new());
    let read = yaml::read(&text, kubernetes_options(), LIMITS, |node| {
        documents.push(to_json(&node));
        if documents.len() > 1 { Err(yaml::Error::new(node.line, "a second document begins")) } else { Ok(()) }
    });
    read.map_err(|error| format!("line {}: {}", error.line, error.why))?;
    documents.pop().ok_or_else(|| "it is empty".into())
}

/// If the `anonymous` section restricts anonymous access, adds the paths that a Shoot cannot work without.
fn keep_open(anonymous: &mut Value) {
    let theirs = if anonymous["enabled"] == true { items(&anonymous["conditions"]) } else { &[] };
    if anonymous.is_null() || anonymous["enabled"] == true && theirs.is_empty() {
        return;
    }
    let ours = ANONYMOUS_PATHS.map(|path| json!({ "path": path }));
    let conditions: Vec<_> = theirs.iter().filter(|condition| !ours.contains(condition)).chain(&ours).collect();
    *anonymous = json!({ "enabled": true, "conditions": conditions });
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\n";

    fn read(text: &str) -> Result<String, String> {
        Config::Authentication.read(Some(&json!({ "data": { "config.yaml": text } })))
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let clean = read(&format!("{HEAD}jwt: []\n")).unwrap();
        let windows = format!("\u{feff}---\n# Ours\njwt: []\n{HEAD}---\n").replace('\n', "\r\n");
        assert_eq!(read(&windows).unwrap(), clean);
    }

    #[test]
    fn what_is_wrong_is_named() {
        let large = format!("{HEAD}jwt: {}", "x".repeat(LARGEST));
        for (text, expected) in [
            ("", "it is empty"),
            ("just words", "not of the kind AuthenticationConfiguration"),
            ("kind: Policy", "not of the kind AuthenticationConfiguration"),
            ("a:\n\tb: c", "line 2"),
            ("a: b\n---\nc: d", "a second document"),
            (&large, "more than 256 KiB"),
        ] {
            assert!(read(text).is_err_and(|why| why.contains(expected)), "{expected}: {:.200?}", read(text).err());
        }
        assert_eq!(Config::AuditPolicy.read(Some(&json!({ "data": {} }))).unwrap_err(), "has no key policy");
    }

    #[test]
    fn probes_and_joining_stay_open_whatever_the_file_says() {
        let paths = |section: &str| {
            let file: Value = serde_json::from_str(&read(&format!("{HEAD}anonymous: {section}")).unwrap()).unwrap();
            assert_ne!(file["anonymous"]["enabled"], false);
            Vec::from_iter(items(&file["anonymous"]["conditions"]).iter().map(|it| it["path"].clone()))
        };
        for closed in ["{enabled: false}", "{}", "{enabled: true, conditions: [{path: /livez}]}"] {
            assert_eq!(paths(closed), ANONYMOUS_PATHS);
        }
        assert_eq!(paths("{enabled: true, conditions: [{path: /version}]}")[..2], ["/version", "/livez"]);
        assert!(paths("{enabled: true}").is_empty() && paths("null").is_empty());
    }
}
