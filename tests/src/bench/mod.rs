//! What the benchmarks share: their options, what the kernel says of a process, and how results are shown.

mod metrics;
mod progress;
mod report;
mod setup;
mod usage;

pub use metrics::{Labels, Metrics};
pub use progress::Progress;
pub use report::{Spread, Table, quantile};
pub use setup::Setup;
pub use usage::Usage;
