//! An operator for the kind `Widget`.

pub mod api;
pub mod controller;
