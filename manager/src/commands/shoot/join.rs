//! `troupe shoot join-command`.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::ApiResource;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use serde_json::json;
use sha2::{Digest, Sha256};
use troupe_actors::config::Value;

use super::login::Login;
use crate::api::extended::JOINING_GROUP;

pub(super) fn ttl_flag() -> Arg {
    let lifetime = |text: &str| {
        Some(Duration::parse(text)?).filter(|ttl| ttl.as_secs() >= 60).ok_or("it must be at least 1m".to_owned())
    };
    Arg::new("ttl")
        .long("ttl")
        .value_name("DURATION")
        .value_parser(lifetime)
        .default_value("24h")
        .help("How long the token lasts")
}

pub(super) async fn command(login: &Login<'_>, flags: &ArgMatches) -> Result<String> {
    let authority = CertificateDer::from_pem_slice(&login.authority).context("the kubeconfig has no CA certificate")?;
    let pin = hex(&Sha256::digest(ParsedCertificate::try_from(&authority)?.subject_public_key_info()));
    let address = login.advertised.authority().context("the Shoot has no address")?;

    let (id, secret) = (random(6)?, random(16)?);
    let expiry = Timestamp::now() + *flags.get_one::<Duration>("ttl").context("no lifetime is given")?;
    let token = json!({
        "metadata": {"name": format!("bootstrap-token-{id}")},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "token-id": id,
            "token-secret": secret,
            "expiration": format!("{expiry:.0}"),
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": JOINING_GROUP,
        },
    });
    login.connect().await?.create(&ApiResource::erase::<Secret>(&()), "kube-system", &token).await?;
    Ok(format!("kubeadm join {address} --token {id}.{secret} --discovery-token-ca-cert-hash sha256:{pin}"))
}

/// Random text in base 32, all of whose characters are valid in a bootstrap token.
fn random(length: usize) -> Result<String> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).ok().context("the operating system's random number generator failed")?;
    Ok(bytes.into_iter().filter_map(|byte| char::from_digit(u32::from(byte % 32), 32)).collect())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
