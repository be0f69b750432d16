//! Copies the ConfigMaps that have the label `example.com/sync` to the same namespaces of a second cluster.
//!
//! It embeds a `Manager`, so `main` controls the runtime, logging, signals and standard output. It passes its arguments
//! on as the flags of `run`:
//!
//! ```sh
//! syncer --leader-elect=false --target=edge.kubeconfig
//! ```

mod controller;

use std::{env, io};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::signal::unix::{SignalKind, signal};
use troupe_actors::Manager;

use self::controller::Syncer;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let manager = Manager::builder("syncer", env!("CARGO_PKG_VERSION")).controller::<Syncer>();
    let manager = manager.flags(env::args_os().skip(1)).start().await?;
    let sources = manager.reader::<Syncer, ConfigMap>().context("the controller is switched off")?;
    let work = async {
        manager.ready().await;
        println!("ConfigMaps to copy: {}", sources.list().len());
        std::future::pending().await
    };
    tokio::select! {
        () = work => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(manager.stop().await?)
}
