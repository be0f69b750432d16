//! The `status` command: asks a running manager for its snapshot.

mod table;
mod terminal;

use std::{
    env,
    error::Error,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use bytes::Bytes;
use clap::{Arg, ArgMatches, Command};
use http::{Request, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};
use troupe_config::{Address, Schema, settings::STATUS_BIND_ADDRESS};

use crate::{
    core::{explain, printable},
    manager::ManagerError,
    telemetry::snapshot::Snapshot,
};

const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 16 << 20;
const LONGEST_SEARCH: usize = 200;

pub(crate) fn command(schema: &Schema) -> Command {
    let shared = schema.args().into_iter().filter_map(|arg| match arg.get_long() {
        Some("config") => Some(arg),
        Some("status-bind-address") => {
            Some(arg.help("Where the manager serves its status, as given to `run` [default: 127.0.0.1:8082]"))
        }
        _ => None,
    });
    let search = |text: &str| match text.chars().count() {
        ..=LONGEST_SEARCH => Ok(text.to_owned()),
        _ => Err(format!("it is longer than {LONGEST_SEARCH} characters")),
    };
    Command::new("status")
        .about("Show a running manager's actors, queues and failing keys")
        .arg(
            Arg::new("search")
                .value_name("SEARCH")
                .value_parser(search)
                .help("Show only the keys with this text in their name, controller, error or what they wait for"),
        )
        .arg(
            Arg::new("output")
                .short('o')
                .long("output")
                .value_name("FORMAT")
                .value_parser(["table", "json"])
                .default_value("table")
                .help("How to print it"),
        )
        .args(shared)
}

/// What the command prints.
pub(crate) fn report(schema: &Schema, args: &ArgMatches) -> Result<String, ManagerError> {
    let config = schema.load(args, env::vars_os())?;
    let address = reachable(config.get(&STATUS_BIND_ADDRESS))
        .ok_or_else(|| config.invalid(&STATUS_BIND_ADDRESS, "give the port that the manager listens on"))?;
    let text = |name| args.get_one::<String>(name).map_or("", String::as_str);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(ManagerError::other)?;
    let snapshot = runtime
        .block_on(async { timeout(PATIENCE, fetch(address, text("search"))).await })
        .unwrap_or_else(|_| Err(format!("no reply in {PATIENCE:?}").into()))
        .map_err(|error| {
            ManagerError::other(format!(
                "no manager answers at {address}: {}. Start one, forward its port, or set --status-bind-address",
                explain(&*error)
            ))
        })?;

    if text("output") == "table" {
        return Ok(table::render(&snapshot));
    }
    let json = serde_json::to_string_pretty(&snapshot).map_err(ManagerError::other)?;
    Ok(json.lines().map(|line| printable(line) + "\n").collect())
}

/// A manager that listens on every interface listens on loopback too.
fn reachable(address: Address) -> Option<SocketAddr> {
    let mut address = match address {
        Address::Off => return None,
        Address::Port(port) => (Ipv4Addr::LOCALHOST, port).into(),
        Address::Socket(address) => address,
    };
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    (address.port() != 0).then_some(address)
}

async fn fetch(address: SocketAddr, search: &str) -> Result<Snapshot, Box<dyn Error + Send + Sync>> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let search: String = form_urlencoded::byte_serialize(search.as_bytes()).collect();
    let request = Request::get(format!("/status.json?search={search}"))
        .header(header::HOST, address.to_string())
        .body(Empty::<Bytes>::new())?;
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("the reply is {}", response.status()).into());
    }
    let body = Limited::new(response.into_body(), LARGEST_REPLY).collect().await?;
    serde_json::from_slice(&body.to_bytes()).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        format!("the reply is not a snapshot of this version (line {line}, column {column})").into()
    })
}

#[cfg(test)]
mod tests {
    use troupe_config::Value;

    use super::*;

    #[test]
    fn a_wildcard_is_asked_on_loopback_and_an_unknown_port_is_not_asked() {
        for (bound, asked) in [
            (":8082", Some("127.0.0.1:8082")),
            ("0.0.0.0:1", Some("127.0.0.1:1")),
            ("[::]:1", Some("[::1]:1")),
            ("127.0.0.2:1", Some("127.0.0.2:1")),
            ("127.0.0.1:0", None),
            ("0", None),
        ] {
            let address = reachable(Address::parse(bound).unwrap());
            assert_eq!(address.map(|address| address.to_string()).as_deref(), asked);
        }
    }
}
