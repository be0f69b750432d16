//! The controllers, a folder each. None imports another.

pub(crate) mod establishing;
pub(crate) mod nodepool;
pub(crate) mod seed;
pub(crate) mod shoot;
pub(crate) mod yurtappdaemon;
pub(crate) mod yurtappset;
