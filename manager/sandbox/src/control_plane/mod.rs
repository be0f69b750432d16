//! The servers of a control plane, and how each is started.

pub(crate) mod api_server;
pub(crate) mod controller_manager;
pub(crate) mod etcd;
pub(crate) mod scheduler;
pub(crate) mod server;
