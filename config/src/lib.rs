//! Merges flags, environment variables and a YAML file into typed settings.
//!
//! A [`Setting`] is declared once and is then a flag (`--sync-period`), a variable
//! (`DEMO_SYNC_PERIOD`) and a key of the `--config` file (`sync-period`). A flag beats the
//! environment, which beats the file. Every [`Error`] is one line that names its source.
//!
//! ```
//! use std::time::Duration;
//! use troupe_config::{Schema, Setting};
//!
//! static PERIOD: Setting<Duration> = Setting::new("sync-period", "1m", "How often to sync");
//!
//! let schema = Schema::new("demo", vec![&PERIOD])?;
//! let flags = clap::Command::new("demo").args(schema.args()).get_matches_from(["demo"]);
//! let config = schema.load(&flags, [("DEMO_SYNC_PERIOD".into(), "1m30s".into())])?;
//! assert_eq!(config.get(&PERIOD), Duration::from_secs(90));
//! # Ok::<(), troupe_config::Error>(())
//! ```
//!
//! The runtime's own settings are in [`settings`], and [`Options`] is their checked form.

mod config;
mod error;
mod file;
mod names;
mod options;
mod schema;
mod setting;
pub mod settings;
mod value;

// Shared with Troupe's other crates. They are no part of the API, and may change in any release.
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod yaml;

#[cfg(test)]
mod tests;

pub use config::Config;
pub use error::Error;
pub use options::Options;
pub use options::election::Election;
pub use options::log::LogFormat;
pub use options::selection::Selection;
pub use schema::Schema;
pub use setting::{AnySetting, Setting};
pub use value::address::Address;
pub use value::{Shape, Value};
