//! Troupe's kinds, controllers and commands.

pub mod api;
