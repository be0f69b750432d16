//! The servers of a control plane, and how each is started.

pub(crate) mod api_server;
pub(crate) mod components;
pub(crate) mod etcd;
pub(crate) mod server;
