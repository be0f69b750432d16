//! Addresses to listen on, as Go programs take them.

use std::fmt::{self, Display};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

use crate::Value;
use crate::error::quoted;

/// Where a server listens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Address {
    /// `0`: nowhere.
    Off,
    /// `:8080`: this port on all interfaces, with IPv6 where the host has it.
    Port(u16),
    /// `127.0.0.1:8080` or `[::1]:8080`.
    Socket(SocketAddr),
}

impl Address {
    /// Binds a blocking listener, or none if the address is [`Address::Off`].
    pub fn listen(&self) -> io::Result<Option<TcpListener>> {
        let listener = match *self {
            Self::Off => return Ok(None),
            Self::Socket(address) => TcpListener::bind(address),
            Self::Port(port) => match listen_dual_stack(port) {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))
                }
                outcome => outcome,
            },
        };
        listener.map(Some)
    }
}

/// `TcpListener::bind` would leave it to the host's settings whether IPv4 is accepted too.
fn listen_dual_stack(port: u16) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None)?;
    socket.set_only_v6(false)?;
    // As in std: a restart must not wait for old connections to time out.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    socket.listen(128)?;
    Ok(socket.into())
}

impl Value for Address {
    const PLACEHOLDER: &'static str = "ADDRESS";

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let address = match text.split_once(':') {
            None if text == "0" => Some(Self::Off),
            Some(("", port)) => port.parse().ok().map(Self::Port),
            Some(("localhost", port)) => {
                let loopback = |port| Self::Socket((Ipv4Addr::LOCALHOST, port).into());
                port.parse().ok().map(loopback)
            }
            _ => text.parse().ok().map(Self::Socket),
        };
        address.ok_or_else(|| {
            let forms = ":8080, 127.0.0.1:8080 or [::1]:8080, or 0 for off";
            format!("{} is not an address such as {forms}", quoted(text))
        })
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("0"),
            Self::Port(port) => write!(f, ":{port}"),
            Self::Socket(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_shown_as_it_was_written() {
        for text in ["0", ":8080", ":0", "127.0.0.1:0", "[::1]:8080", "0.0.0.0:1"] {
            assert_eq!(Address::parse(text).unwrap().to_string(), text);
        }
        assert_eq!(Address::parse("localhost:80"), Address::parse("127.0.0.1:80"));
    }

    #[test]
    fn a_bare_port_or_host_is_refused() {
        for text in ["", "8080", ":", ":65536", ":-1", "127.0.0.1", "::1:80", "host:80"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn off_binds_nothing_and_a_taken_port_is_an_error() {
        assert!(Address::Off.listen().unwrap().is_none());
        let first = Address::parse("127.0.0.1:0").unwrap().listen().unwrap().unwrap();
        let second = Address::Socket(first.local_addr().unwrap()).listen();
        assert_eq!(second.unwrap_err().kind(), io::ErrorKind::AddrInUse);
    }
}
