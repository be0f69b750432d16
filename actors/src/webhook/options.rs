//! The flags of a program that has webhooks, and their checked form.

use std::{path::PathBuf, time::Duration};

use http::Uri;
use troupe_config::{Address, AnySetting, Config, Error, Setting};

use crate::core::is_dns_label;

pub(crate) static BIND_ADDRESS: Setting<Address> =
    Setting::new("webhook-bind-address", ":9443", "Where to serve the webhooks; 0 is off");
static NAMESPACE: Setting<String> = Setting::new(
    "webhook-namespace",
    "{program}-system",
    "The namespace that the program runs in, which has the webhooks' Service and Secret",
);
static URL: Setting<Option<String>> = Setting::new(
    "webhook-url",
    "",
    "Where the API server reaches a program that runs outside the cluster, such as https://127.0.0.1:9443",
);
static CERT_DIR: Setting<Option<PathBuf>> = Setting::new(
    "webhook-cert-dir",
    "",
    "A folder with tls.crt and tls.key, as from cert-manager. Without it: the program keeps its own authority",
);
static CA_LIFETIME: Setting<Duration> = Setting::new(
    "webhook-ca-lifetime",
    "8760h",
    "How long the program's own certificate authority lasts. It is renewed after two thirds of that",
);

pub(crate) static SETTINGS: &[&dyn AnySetting] = &[&BIND_ADDRESS, &NAMESPACE, &URL, &CERT_DIR, &CA_LIFETIME];

/// Certificates count in whole seconds, and a renewal has three steps.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct WebhookOptions {
    pub(crate) program: String,
    pub(crate) address: Address,
    pub(crate) namespace: String,
    /// With no slash at the end.
    pub(crate) url: Option<String>,
    /// The name or address that the API server expects in the certificate.
    pub(super) host: String,
    pub(crate) cert_dir: Option<PathBuf>,
    pub(super) ca_lifetime: Duration,
    /// `--namespaces`.
    pub(super) watched: Vec<String>,
}

impl WebhookOptions {
    /// `None` if the program has no such flags.
    pub(crate) fn new(program: &str, config: &Config, watched: &[String]) -> Option<Result<Self, Error>> {
        config.try_get(&CA_LIFETIME).map(|ca_lifetime| Self::checked(program, config, watched, ca_lifetime))
    }

    fn checked(program: &str, config: &Config, watched: &[String], ca_lifetime: Duration) -> Result<Self, Error> {
        let (namespace, url) = (config.get(&NAMESPACE), config.get(&URL));
        if !is_dns_label(&namespace) {
            return Err(config.invalid(&NAMESPACE, format!("{namespace:?} is not a namespace name")));
        }
        if ca_lifetime < SHORTEST_LIFETIME {
            return Err(config.invalid(&CA_LIFETIME, format!("it must be at least {SHORTEST_LIFETIME:?}")));
        }
        let url = url.map(|url| url.trim().trim_end_matches('/').to_owned());
        let host = match &url {
            None => format!("{program}-webhooks.{namespace}.svc"),
            Some(url) => host_of(url).ok_or_else(|| config.invalid(&URL, "write https://HOST or https://HOST:PORT"))?,
        };
        let (address, cert_dir) = (config.get(&BIND_ADDRESS), config.get(&CERT_DIR));
        let (program, watched) = (program.to_owned(), watched.to_vec());
        Ok(Self { program, address, namespace, url, host, cert_dir, ca_lifetime, watched })
    }

    /// The name of the Service, the webhook configurations and the roles.
    pub(crate) fn name(&self) -> String {
        format!("{}-webhooks", self.program)
    }

    /// The name of the Secret that holds the program's own CA.
    pub(super) fn secret(&self) -> String {
        self.name() + "-ca"
    }
}

fn host_of(url: &str) -> Option<String> {
    let parsed: Uri = url.parse().ok()?;
    let (authority, host) = (parsed.authority()?.as_str(), parsed.host()?);
    let is_bare = url.strip_prefix("https://") == Some(authority) && !authority.contains('@') && !host.is_empty();
    (is_bare && (authority == host || parsed.port_u16().is_some())).then(|| host.trim_matches(['[', ']']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::host_of;

    #[test]
    fn a_url_is_https_with_a_host_and_no_more_than_a_port() {
        assert_eq!(host_of("https://hooks.example").unwrap(), "hooks.example");
        assert_eq!(host_of("https://[::1]:9443").unwrap(), "::1");
        for url in ["http://a", "a:1", "https://a/b", "https://a?b", "https://me@a", "https://:1", "https://a:b"] {
            assert_eq!(host_of(url), None, "{url}");
        }
    }
}
