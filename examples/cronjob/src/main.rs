//! Runs Jobs on a schedule, as Kubernetes' own CronJob does. Times are in UTC.
//!
//! ```yaml
//! apiVersion: batch.example.com/v2
//! kind: CronJob
//! metadata: {name: report}
//! spec:
//!   schedule: {minute: "0", hour: "6"}    # in v1: "0 6 * * *"
//!   jobTemplate:
//!     spec:
//!       template:
//!         spec:
//!           restartPolicy: Never
//!           containers: [{name: report, image: busybox, command: [date]}]
//! ```

mod api;
mod controller;
mod plan;
mod webhooks;

use std::process::ExitCode;

use troupe_actors::Program;

fn main() -> ExitCode {
    Program::new("cronjob", env!("CARGO_PKG_VERSION"))
        .about("Runs Jobs on a schedule")
        .controller::<controller::CronJobs>()
        .main()
}
