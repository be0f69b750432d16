//! What a sandbox takes from this machine: addresses, a folder, programs and processes.

pub(crate) mod block;
pub(crate) mod folder;
pub(crate) mod packages;
pub(crate) mod process;
pub(crate) mod programs;
