//! Kubernetes controllers as supervised actors.
