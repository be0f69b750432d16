//! Certificates, and starting without a deadlock.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{Instant, interval};
use tokio_rustls::{TlsConnector, client::TlsStream};
use troupe_sandbox::proxy::{Fault, Match};
use troupe_sandbox::{PATIENCE, Sandbox, Signal, eventually};

use crate::site::{Replica, SECRET, Site, VALIDATING, assert_refused, door, doors};

/// The authorities that the API server trusts.
pub async fn bundle(site: &Site) -> Result<String> {
    decoded(&site.get(VALIDATING).await?["webhooks"][0]["clientConfig"]["caBundle"])
}

fn decoded(base64: &Value) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(base64.as_str().context("it is absent")?)?)?)
}

pub async fn connect(replica: &Replica, authorities: &str) -> Result<TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
    let provider = CryptoProvider::get_default().context("the sandbox has chosen one")?.clone();
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    let stream = TcpStream::connect(replica.address("webhooks").await).await?;
    Ok(TlsConnector::from(config).connect("127.0.0.1".try_into()?, stream).await?)
}

#[tokio::test]
async fn racing_replicas_share_one_authority_and_renew_it_with_no_refused_request() -> Result<()> {
    let site = Site::new(&["--webhook-ca-lifetime=42s"]).await?;
    // Each finds no Secret, and makes an authority of its own before any is stored.
    let (proxy, mut user) = (site.sandbox.proxy(site.sandbox.api_server())?, site.sandbox.user("doorman")?);
    let gate = proxy.inject(Match::verb("create").resource("secrets"), Fault::Hold);
    user.server = proxy.url();
    user.write(site.sandbox.dir().join("doorman.kubeconfig"))?;
    let replicas = [site.start("a", &[])?, site.start("b", &[])?, site.start("c", &[])?];
    gate.wait_for_hit(replicas.len()).await;
    gate.lift();
    site.route_to(&replicas.each_ref()).await;
    site.until_called().await;

    let first = decoded(&site.get(SECRET).await?["data"]["ca.crt"])?;
    let (mut sizes, began) = (BTreeSet::new(), Instant::now());
    let mut pace = interval(Duration::from_millis(100));
    loop {
        pace.tick().await;
        site.try_map("").await?;
        site.try_door().await?;
        // The API server keeps its connections, so each replica is also asked on a new one.
        let trusted = bundle(&site).await?;
        for replica in &replicas {
            connect(replica, &trusted).await?;
        }
        sizes.insert(trusted.matches("BEGIN CERTIFICATE").count());
        if !trusted.contains(&first) {
            break;
        }
        assert!(began.elapsed() < PATIENCE, "the first authority is still trusted");
    }
    assert_eq!(sizes, [1, 2].into());
    site.try_map("").await?;
    site.try_door().await?;

    let creates = site.sandbox.audit().await?.by("doorman").verb("create").resource("secrets");
    assert_eq!(creates.filter(|create| create.code == 409).len(), 2, "{creates:?}");
    Ok(())
}

#[tokio::test]
async fn replicas_come_back_from_nothing_though_their_own_needs_pass_through_their_webhooks() -> Result<()> {
    // Without its watch cache, the API server converts for each list.
    let site = Site::on(Sandbox::builder().api_server_flags(["--watch-cache=false"]).start().await?, &[]).await?;
    let mut first = site.start("first", &[])?;
    site.route_to(&[&first]).await;
    site.until_called().await;
    site.send("POST", &doors("v1"), door("v1", "front", json!({ "width": "80" }))).await?;
    let secret = json!({ "metadata": { "name": "any" } });
    assert_refused(site.send("POST", "/api/v1/namespaces/default/secrets", secret).await, "never");

    // An upgrade that drops a webhook can be applied, though the program has written into it, and keeps the authority.
    let mut fewer = site.configurations()?.pop().context("no configuration")?;
    let dropped = fewer["webhooks"].as_array_mut().and_then(Vec::pop).context("no webhook")?;
    let old = bundle(&site).await?;
    site.sandbox.apply(&fewer.to_string()).await?;
    let applied = site.get(VALIDATING).await?;
    assert!(!applied["webhooks"].to_string().contains(&dropped["name"].to_string()) && bundle(&site).await? == old);

    first.process.signal(Signal::Terminate)?;
    assert!(first.process.wait().await?.success());

    site.route_to(&[]).await;
    assert_refused(site.try_map("").await, "failed calling webhook");
    assert_refused(site.get(&doors("v2")).await, "conversion webhook");
    site.send("DELETE", SECRET, Value::Null).await?;

    // It must write a Secret and a Lease, and be ready before it can list its Doors.
    let second = site.start("second", &[])?;
    second.logged("became leader").await;
    site.route_to(&[&second]).await;
    second.logged("reconciling front").await;
    eventually("its own check", async || second.get("probes", "/readyz/doorman/bell").await).await;
    site.until_called().await;
    assert_ne!(bundle(&site).await?, old);

    // A standby serves too. A new bundle has the API server open new connections.
    let standby = site.start("standby", &[])?;
    standby.logged("another replica leads").await;
    site.route_to(&[&standby]).await;
    site.send("DELETE", SECRET, Value::Null).await?;
    eventually("the standby to deny a write", async || {
        _ = site.try_map("deny").await;
        let hooks = standby.status().await?["hooks"].to_string();
        ensure!(hooks.contains(r#""denials":1"#), "{hooks}");
        Ok(())
    })
    .await;

    let mut configuration = site.get(VALIDATING).await?;
    site.send("DELETE", VALIDATING, Value::Null).await?;
    eventually("the loss to be reported", async || {
        let error = standby.status().await?["error"].to_string();
        ensure!(error.contains("ValidatingWebhookConfiguration doorman-webhooks does not exist"), "{error}");
        Ok(())
    })
    .await;

    // One that is made again gets the authority, but not where it leads to somebody else.
    configuration["metadata"] = json!({ "name": "doorman-webhooks" });
    configuration["webhooks"][0]["clientConfig"]["caBundle"].take();
    configuration["webhooks"][1]["clientConfig"] = json!({ "service": { "namespace": "other", "name": "other" } });
    site.send("PATCH", &format!("{VALIDATING}?fieldManager=test"), configuration).await?;
    eventually("the authority", async || bundle(&site).await).await;
    assert_eq!(site.get(VALIDATING).await?["webhooks"][1]["clientConfig"].get("caBundle"), None);
    Ok(())
}

#[tokio::test]
async fn files_are_served_and_reloaded_and_the_last_good_ones_outlast_damage() -> Result<()> {
    let sandbox = Sandbox::builder().audit().start().await?;
    let folder = sandbox.dir().join("certificate");
    let authority = fs::read_to_string(sandbox.kubeconfig())?;
    let authority: Value = serde_saphyr::from_str(&authority)?;
    let authority = &authority["clusters"][0]["cluster"]["certificate-authority-data"];
    let site = Site::on(sandbox, &[&format!("--webhook-cert-dir={}", folder.display())]).await?;
    let replica = site.start("only", &[])?;
    let complains = async |cause: &str| {
        eventually(cause, async || {
            let status = replica.status().await?;
            ensure!(status["error"].to_string().contains(cause), "{status}");
            Ok(())
        })
        .await
    };
    let shown = async || {
        let stream = connect(&replica, &decoded(authority)?).await?;
        anyhow::Ok(stream.get_ref().1.peer_certificates().context("no certificate")?[0].clone())
    };
    complains("cannot read").await;
    assert_refused(replica.get("probes", "/readyz").await, "webhooks failed: no certificate yet");

    let [one, other] = [site.sandbox.serving_identity()?, site.sandbox.serving_identity()?];
    fs::create_dir(&folder)?;
    fs::write(folder.join("tls.crt"), &one.certificate)?;
    fs::write(folder.join("tls.key"), &one.key)?;
    site.route_to(&[&replica]).await;
    // This is the work of cert-manager's injector.
    let mut configuration = site.get(VALIDATING).await?;
    assert_eq!(
        configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "doorman-system/doorman-webhooks"
    );
    for hook in configuration["webhooks"].as_array_mut().context("no webhooks")? {
        hook["clientConfig"]["caBundle"] = authority.clone();
    }
    site.send("PUT", VALIDATING, configuration).await?;
    eventually("a call", async || {
        let answer = site.send(
            "POST",
            "/api/v1/namespaces/default/secrets?dryRun=All",
            json!({ "metadata": { "name": "any" } }),
        );
        let answer = format!("{:?}", answer.await);
        ensure!(answer.contains("metadata: never"), "{answer}");
        Ok(())
    })
    .await;

    fs::write(folder.join("tls.crt"), &other.certificate)?;
    complains("cannot be used with").await;
    assert_eq!(shown().await?, CertificateDer::from_pem_slice(one.certificate.as_bytes())?);
    fs::write(folder.join("tls.key"), &other.key)?;
    eventually("the new certificate", async || {
        ensure!(shown().await? == CertificateDer::from_pem_slice(other.certificate.as_bytes())?);
        Ok(())
    })
    .await;
    assert_eq!(site.audit()?.iter().find(|request| request["objectRef"]["resource"] == "secrets"), None);
    Ok(())
}
