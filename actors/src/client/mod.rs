//! The client for the API server. Every request passes the rate limiter, then the fence.

mod credentials;
pub(crate) mod crypto;
mod download;
mod endpoint;
mod error;
pub(crate) mod events;
mod fence;
mod http1;
mod kubeconfig;
mod not_found;
mod outbox;
mod page;
mod rest;
mod shape;
mod stub;
#[cfg(test)]
mod tests;
mod throttle;
pub(crate) mod tls;
mod transport;
mod warnings;

pub(crate) use self::{
    credentials::Keyring,
    download::Download,
    endpoint::Endpoint,
    fence::Term,
    http1::{BrokenReply, Connector, Pool, host_and_port},
    kubeconfig::{ClusterConfig, untrusted},
    outbox::Outbox,
    rest::{Reply, RestClient, Warnings},
    stub::Stub,
    throttle::Rate,
    transport::Transport,
};
pub use self::{
    error::RequestError,
    fence::Fenced,
    kubeconfig::{ConnectError, connect_unfenced, untrusted::KubeconfigError},
};
