//! The way to the API server. Every request passes the throttle, then the fence.

mod connector;
mod credentials;
pub(crate) mod crypto;
mod endpoint;
mod error;
pub(crate) mod events;
mod fence;
mod kubeconfig;
mod page;
mod pool;
mod rest;
mod throttle;
mod transport;

pub(crate) use self::{
    credentials::Keyring,
    endpoint::Endpoint,
    fence::Term,
    kubeconfig::{ClusterConfig, untrusted},
    pool::Download,
    rest::{Reply, RestClient},
    throttle::Rate,
    transport::Transport,
};
pub use self::{
    error::RequestError,
    fence::Fenced,
    kubeconfig::{ConnectError, connect_unfenced, untrusted::KubeconfigError},
};
