//! The way to the API server. Every request passes the throttle, then the fence.

mod api;
mod connector;
pub(crate) mod crypto;
mod endpoint;
mod error;
mod fence;
mod keyring;
mod kubeconfig;
mod page;
mod pool;
mod throttle;
mod token_file;
mod transport;

pub(crate) use self::{
    api::{Api, Reply},
    endpoint::Endpoint,
    fence::Term,
    keyring::Keyring,
    kubeconfig::Cluster,
    pool::Download,
    throttle::Rate,
    transport::Transport,
};
pub use self::{
    error::RequestError,
    fence::Fenced,
    kubeconfig::{ConnectError, connect_unfenced},
};
