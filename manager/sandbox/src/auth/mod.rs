//! Who a user is, and what they may do.

pub(crate) mod kubeconfig;
pub(crate) mod pki;
pub(crate) mod rbac;
