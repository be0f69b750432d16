//! `--metrics-secure`: TLS, and Kubernetes' own authorization.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use serde_json::json;
use troupe_tests::{Cluster, Credentials, Fault, Match, eventually};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::address;
use crate::cli::{stdout, troupe};

/// The status and body of `/metrics`. Without a certificate to trust, any is taken.
fn scrape(address: &str, trusted: Option<&str>, token: Option<&str>) -> anyhow::Result<(u16, String)> {
    #[allow(deprecated, reason = "kube uses ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let tls = match trusted {
        Some(pem) => {
            TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(pem.as_bytes())?]))
        }
        None => TlsConfig::builder().disable_verification(true),
    };
    let agent = ureq::Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
    let mut request = agent.build().new_agent().get(format!("https://{address}/metrics"));
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let mut response = request.call()?;
    Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
}

/// The user's name, and a token.
async fn account(cluster: &Cluster, name: &str) -> (String, String) {
    let account = cluster.sandbox().service_account(cluster.namespace(), name).await.unwrap();
    let Credentials::Token(token) = account.credentials else { panic!("accounts have tokens") };
    (account.user, token)
}

/// Writes a new certificate and its key, and returns the certificate.
fn issue(dir: &Path) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(dir.join("tls.key"), issued.signing_key.serialize_pem()).unwrap();
    fs::write(dir.join("tls.crt"), issued.cert.pem()).unwrap();
    issued.cert.pem()
}

#[tokio::test]
async fn only_a_token_that_may_get_the_metrics_gets_them_under_the_printed_roles() {
    let cluster = Cluster::shared().await;
    let flags = ["--controllers=-establishing", "--leader-elect=false", "--metrics-secure"];
    let (user, proxy) = (cluster.new_user(), cluster.proxy());
    cluster.sandbox().grant(&user.user, &stdout(&[&["rbac"], &flags[..]].concat())).await.unwrap();
    let manager = cluster.manager().user(&user).flags(flags).through(&proxy).start();
    let address = address(&manager, "metrics").await;
    let ((reader, token), (_, stranger)) = (account(&cluster, "reader").await, account(&cluster, "stranger").await);
    cluster.grant(&reader, json!([{ "nonResourceURLs": ["/metrics"], "verbs": ["get"] }])).await;

    let metrics = eventually("the reader's right", async || {
        let (status, body) = scrape(&address, None, Some(&token))?;
        ensure!(status == 200, "{status}: {body}");
        Ok(body)
    });
    assert!(metrics.await.contains("# TYPE "));
    for (token, status) in [(None, 401), (Some("no-such-token"), 401), (Some(&*stranger), 403)] {
        let (found, body) = scrape(&address, None, token).unwrap();
        assert_eq!((found, body.lines().count()), (status, 1), "{body}");
    }
    let plain = ureq::Agent::config_builder().proxy(None).build().new_agent();
    assert!(
        plain
            .get(format!("http://{address}/metrics"))
            .header("authorization", format!("Bearer {token}"))
            .call()
            .is_err()
    );

    // Without the API server, a reader who is known goes on, and nobody else gets in.
    let _outage = proxy.inject(Match::writes(), Fault::Status(500));
    assert_eq!([&token, &stranger].map(|token| scrape(&address, None, Some(token)).unwrap().0), [200, 503]);
    assert!(!json!(manager.log()).to_string().contains(&stranger));
}

#[tokio::test]
async fn a_certificate_from_files_is_served_and_followed_when_it_changes() {
    let (cluster, dir) = (Cluster::shared().await, tempfile::tempdir().unwrap());
    let folder = format!("--metrics-cert-dir={}", dir.path().display());
    let refusal = String::from_utf8(troupe(&["config", &folder], &[]).stderr).unwrap();
    assert!(refusal.contains("--metrics-cert-dir: it has no effect without --metrics-secure"), "{refusal}");
    let replica = cluster.manager().controllers("-establishing").flags(["--metrics-secure", &folder]);
    let without_files = replica.start();
    assert!(!without_files.wait_for_exit().await.success());
    assert!(json!(without_files.log()).to_string().contains("tls.crt"), "{:?}", without_files.log());

    let first = issue(dir.path());
    let manager = replica.start();
    let address = address(&manager, "metrics").await;
    fs::write(dir.path().join("tls.key"), "half written").unwrap();
    eventually("the damaged key to be noticed", async || {
        assert_eq!(scrape(&address, Some(&first), None).unwrap().0, 401);
        ensure!(!manager.logged("the metrics keep their old certificate").is_empty());
        Ok(())
    })
    .await;
    let second = issue(dir.path());
    eventually("the new certificate", async || scrape(&address, Some(&second), None)).await;
    assert!(scrape(&address, Some(&first), None).is_err());
}
