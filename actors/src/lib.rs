//! Kubernetes controllers as supervised actors.

mod crd;

pub use crd::{Crd, CrdBuilder};
