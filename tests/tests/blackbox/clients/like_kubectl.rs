//! kubectl, `troupe plan` and the `seed` controller are given the same kubeconfigs, and must agree.

use std::collections::BTreeSet;
use std::path::Path;

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};
use tokio::process::Command;
use troupe_tests::kinds::{SECRET, SEED};
use troupe_tests::{Audit, Cluster, binary, pinned};

use super::account;
use crate::seed::{install_crds, prober, ready, seed};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/client-certificates");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Connects,
    /// Also by kubectl.
    Refused,
    /// kubectl connects, and Troupe's error has these words.
    Explained(&'static str),
}

fn base64(bytes: impl Into<Vec<u8>>) -> String {
    json!(ByteString(bytes.into())).as_str().unwrap().to_owned()
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(FIXTURES).join(name)).unwrap()
}

/// A server that also accepts the fixtures' certificates, and has two more of its own.
struct Lab {
    cluster: Cluster,
    server: troupe_sandbox::ApiServer,
    token: String,
    /// For `pinned.test`, from an authority that nobody trusts.
    leaf: String,
    /// For `self-signed.test`, with `CA:TRUE`.
    self_signed: String,
}

impl Lab {
    async fn start() -> Self {
        let cluster = Cluster::start().await;
        let save = |text: &str| {
            let path = cluster.scratch("pem");
            std::fs::write(&path, text).unwrap();
            path.display().to_string()
        };
        let (root_key, leaf_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut root = CertificateParams::new(["self-signed.test".to_owned()]).unwrap();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(rcgen::DnType::CommonName, "root");
        let self_signed = root.self_signed(&root_key).unwrap().pem();
        let leaf = CertificateParams::new(["pinned.test".to_owned()]).unwrap();
        let leaf = leaf.signed_by(&leaf_key, &Issuer::from_params(&root, &root_key)).unwrap().pem();
        let flags = [
            format!("--client-ca-file={}", save(&(cluster.new_user().authority + &fixture("ca.crt")))),
            format!("--tls-sni-cert-key={},{}", save(&leaf), save(&leaf_key.serialize_pem())),
            format!("--tls-sni-cert-key={},{}", save(&self_signed), save(&root_key.serialize_pem())),
        ];
        let server = cluster.sandbox().add_api_server(flags).await.unwrap();
        Self { token: account(&cluster).await.1, cluster, server, leaf, self_signed }
    }

    /// A kubeconfig that works, with these fields in its cluster and user.
    fn kubeconfig(&self, cluster: Value, user: Value) -> Value {
        let authority = base64(self.cluster.new_user().authority);
        let mut file = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.server.url(), "certificate-authority-data": authority}}],
            "users": [{"name": "me", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me"}}],
        });
        for (kind, fields) in [("cluster", cluster), ("user", user)] {
            let entry = file[format!("{kind}s")][0][kind].as_object_mut().unwrap();
            entry.extend(fields.as_object().unwrap().clone());
        }
        file
    }

    fn cases(&self) -> Vec<(&'static str, Vec<u8>, Verdict)> {
        use Verdict::{Connects, Explained, Refused};
        let yaml = |file: Value| serde_saphyr::to_string(&file).unwrap();
        let cluster = |fields| yaml(self.kubeconfig(fields, json!({}))).into_bytes();
        let user = |fields| yaml(self.kubeconfig(json!({}), fields)).into_bytes();
        let trusting =
            |pem: &str, name| cluster(json!({"certificate-authority-data": base64(pem), "tls-server-name": name}));
        let certified = |name| {
            let [certificate, key] = ["crt", "key"].map(|end| base64(fixture(&format!("{name}.{end}"))));
            user(json!({"token": "", "client-certificate-data": certificate, "client-key-data": key}))
        };
        let clean = yaml(self.kubeconfig(json!({}), json!({})));
        let authority = self.cluster.new_user().authority;
        let in_lines = base64(&*authority)
            .as_bytes()
            .chunks(76)
            .map(|line| str::from_utf8(line).unwrap().to_owned() + "\n")
            .collect::<String>();
        let mut littered = self.kubeconfig(json!({"extensions": null}), json!({"as-user-extra": null}));
        littered["preferences"] = json!({});
        littered["contexts"][0]["context"]["namespace"] = json!("");
        littered["clusters"].as_array_mut().unwrap().push(json!({"name": "old", "cluster": null}));
        littered["users"].as_array_mut().unwrap().extend([
            json!({"name": "gke", "user": {"auth-provider": {"name": "gcp", "config": null}}}),
            json!({"name": "eks", "user": {"exec": {"command": "aws", "args": null, "env": null}}}),
        ]);
        let blanks = json!({"certificate-authority": "", "proxy-url": "", "tls-server-name": "", "insecure-skip-tls-verify": false});
        let user_blanks =
            json!({"tokenFile": "", "client-certificate-data": "", "client-key": "", "exec": null, "as": ""});
        vec![
            ("clean", clean.clone().into(), Connects),
            ("json", self.kubeconfig(json!({}), json!({})).to_string().into(), Connects),
            ("bom-crlf", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(), Connects),
            ("utf-16", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(), Connects),
            ("from-helm", format!("---\n# Source: kubeconfig.yaml\n{clean}---\n").into(), Connects),
            ("littered", yaml(littered).into(), Connects),
            ("blanks", yaml(self.kubeconfig(blanks, user_blanks)).into(), Connects),
            ("unknown-field", cluster(json!({"colour": "blue"})), Connects),
            ("empty-username", user(json!({"username": "", "password": ""})), Connects),
            ("trailing-slash", cluster(json!({"server": self.server.url() + "/"})), Connects),
            ("wrapped-base64", cluster(json!({"certificate-authority-data": in_lines})), Connects),
            ("bundle", trusting(&format!("# two roots\n{}{authority}", fixture("ca.crt")), ""), Connects),
            ("pinned-leaf", trusting(&self.leaf, "pinned.test"), Connects),
            ("self-signed", trusting(&self.self_signed, "self-signed.test"), Connects),
            ("v1-certificate", certified("v1"), Connects),
            ("ec-parameters", certified("ecparam"), Connects),
            ("p521-key", certified("p521"), Explained("P-521")),
            ("other-authority", trusting(&fixture("ca.crt"), ""), Refused),
            ("other-leaf", trusting(&self.leaf, "self-signed.test"), Refused),
            ("other-name", trusting(&authority, "elsewhere.test"), Refused),
            ("no-authority", cluster(json!({"certificate-authority-data": ""})), Refused),
            ("authority-and-insecure", cluster(json!({"insecure-skip-tls-verify": true})), Refused),
        ]
    }

    /// Runs a client, and returns what it said if it failed, or else who the API server took it for.
    async fn run(&self, program: &Path, args: &[&str], kubeconfig: &Path) -> Result<BTreeSet<String>, String> {
        let (name, since) = (self.cluster.unique("asked"), Audit::now());
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.cluster.scratch("home")).args(args).arg(&name);
        let output = command.arg("--kubeconfig").arg(kubeconfig).output().await.unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let requests = self.cluster.audit().await.since(since).filter(|request| request.namespace == name);
        assert!(!requests.is_empty(), "{program:?} asked for nothing");
        Ok(requests.iter().map(|request| request.user.clone()).collect())
    }
}

#[tokio::test]
#[cfg_attr(not(local_node), ignore = "kubectl is pinned for Linux on x86-64")]
async fn troupe_connects_where_kubectl_does_and_as_the_same_user() {
    let (lab, kubectl) = tokio::join!(Lab::start(), pinned("kubectl", "1.34.3"));
    let (cluster, kubectl) = (&lab.cluster, kubectl.unwrap());
    install_crds(cluster).await;
    let _manager = prober(cluster).controllers("seed,yurtappdaemon").ready().await;

    for (name, bytes, verdict) in lab.cases() {
        let file = cluster.scratch(name);
        std::fs::write(&file, &bytes).unwrap();
        let theirs = lab.run(&kubectl, &["get", "configmaps", "--namespace"], &file).await;
        let ours = lab.run(&binary("troupe"), &["plan", "--namespaces"], &file).await;
        assert_eq!(theirs.is_ok(), verdict != Verdict::Refused, "{name}: {theirs:?}");

        cluster.create(SECRET.object(name, json!({"data": {"kubeconfig": base64(bytes)}}))).await;
        cluster.create(seed(name, json!({"secretRef": {"namespace": cluster.namespace(), "name": name}}))).await;
        let probed = cluster.wait_for(SEED, name, |seed| !ready(seed).is_null()).await;
        let (is_healthy, message) = (ready(&probed)["reason"] == "Healthy", ready(&probed)["message"].to_string());
        assert_eq!(is_healthy, verdict == Verdict::Connects, "{name}: {message}");
        match verdict {
            Verdict::Connects => assert_eq!(ours, theirs, "{name}"),
            Verdict::Refused => assert!(ours.is_err(), "{name}"),
            Verdict::Explained(words) => {
                assert!(ours.as_ref().is_err_and(|error| error.contains(words)), "{name}: {ours:?}");
                assert!(message.contains(words), "{name}: {message}");
            }
        }
    }
}
