//! Copies an object into every namespace that has some labels.
//!
//! ```yaml
//! apiVersion: example.com/v1
//! kind: Mirror
//! metadata: {name: registry}
//! spec:
//!   source: {kind: Secret, namespace: platform, name: registry}
//!   namespaceLabels: {tier: web}
//! ```

mod api;
mod controller;

use std::process::ExitCode;

use troupe_actors::Program;

fn main() -> ExitCode {
    Program::new("mirror", env!("CARGO_PKG_VERSION"))
        .about("Copies objects into namespaces")
        .controller::<controller::Mirrors>()
        .main()
}
