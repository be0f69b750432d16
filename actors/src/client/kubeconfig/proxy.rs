//! Chooses the proxy for a server, by kubectl's rules, except that loopback addresses are not exempt.

use http::{Uri, uri::Authority};
use hyper_util::client::proxy::matcher::Matcher;

/// The kubeconfig's `proxy-url` always applies. Else `HTTPS_PROXY` does, unless `NO_PROXY` exempts the server.
pub(super) fn choose(
    proxy_url: Option<String>,
    server: &Uri,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, String> {
    let given = |value: &String| !value.trim().is_empty();
    let variable = |name: &str| env(name).filter(given).or_else(|| env(&name.to_lowercase()).filter(given));
    if let Some(url) = proxy_url.filter(given) {
        return parse("proxy-url", &url).map(Some);
    }
    let no_proxy = variable("NO_PROXY").unwrap_or_default();
    if server.scheme_str() != Some("https") || no_proxy.split(',').any(|entry| exempts(entry.trim(), server)) {
        return Ok(None);
    }
    variable("HTTPS_PROXY").map(|url| parse("HTTPS_PROXY", &url)).transpose()
}

/// The error does not quote the URL, which may hold a password.
fn parse(source: &str, url: &str) -> Result<Uri, String> {
    let scheme = if url.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}", url.trim()).parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
        .ok_or_else(|| format!("{source} is not an http, https or socks5 URL"))
}

/// An entry is `*`, a network, or an address or domain with an optional port.
fn exempts(entry: &str, server: &Uri) -> bool {
    let authority = entry.parse::<Authority>().ok();
    let host = match authority.as_ref().map(|authority| (authority.host(), authority.port_u16())) {
        Some((_, Some(port))) if port != server.port_u16().unwrap_or(443) => return false,
        Some((host, Some(_))) => host,
        _ => entry,
    };
    let host = host.trim_start_matches(['*', '[']).trim_end_matches(']');
    // The matcher knows networks and subdomains, and has them only as exceptions to some proxy.
    let matcher = Matcher::builder().all("http://localhost").no(host).build();
    entry == "*" || matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(proxy_url: Option<&str>, server: &str, env: &[(&str, &str)]) -> Result<Option<String>, String> {
        let env = |name: &str| Some(env.iter().find(|(key, _)| *key == name)?.1.to_owned());
        let proxy = choose(proxy_url.map(str::to_owned), &server.parse().unwrap(), env)?;
        Ok(proxy.map(|url| url.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, exempting, others) in [
            (
                "https://api.east.example",
                &["*", "east.example", ".example", "*.east.example", ",a b, API.east.example:443,"][..],
                &["", ",", "st.example", "east.example:6443"][..],
            ),
            ("https://127.0.0.1:6443", &["*", "127.0.0.1", "127.0.0.1:6443", "127.0.0.0/8"], &["127.0.0.1:443", "0.1"]),
            ("https://[::1]:6443", &["::1", "[::1]", "[::1]:6443", "::/64"], &["[::1]:1", "::2"]),
        ] {
            for no_proxy in exempting.iter().chain(others) {
                let proxy = chosen(None, server, &[("HTTPS_PROXY", "proxy:3128"), ("no_proxy", no_proxy)]);
                let expected = others.contains(no_proxy).then(|| "http://proxy:3128/".to_owned());
                assert_eq!(proxy, Ok(expected), "{server} with {no_proxy:?}");
            }
        }
    }

    #[test]
    fn the_proxy_of_the_kubeconfig_beats_the_environment() {
        let env = [("HTTPS_PROXY", "other"), ("NO_PROXY", "*")];
        let proxy = chosen(Some("socks5://own:1080"), "https://api.example", &env);
        assert_eq!(proxy, Ok(Some("socks5://own:1080/".to_owned())));
    }

    #[test]
    fn an_unusable_proxy_is_refused_without_its_password() {
        let error = chosen(None, "https://api.example", &[("https_proxy", "ftp://me:hunter2@proxy")]);
        assert_eq!(error.unwrap_err(), "HTTPS_PROXY is not an http, https or socks5 URL");
    }
}
