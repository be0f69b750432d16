//! Troupe's kinds, controllers and commands.
