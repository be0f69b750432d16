//! The `run` command: a manager that owns its process's signals, log and panic hook.

use std::io;

use actix::System;
use troupe_config::Config;

use super::{log_writer::LogWriter, logging};
use crate::{
    manager::{Catalog, ManagerError, Prepared, Traces},
    telemetry::RuntimeEvent,
};

pub(super) fn run(catalog: &Catalog, config: Config) -> Result<(), ManagerError> {
    let set = catalog.select(config)?;
    let inputs = set.inputs.clone();
    let prepared = Prepared::new(set, None)?;
    let log = LogWriter::start(inputs.telemetry.dropped_log_lines()).map_err(ManagerError::other)?;
    let ended = System::new().block_on(async {
        let stop_signal = stop_signal().map_err(ManagerError::other)?;
        let traces = Traces::from_env(catalog.name, &inputs.telemetry)?;
        logging::start(&inputs.options, log.clone(), traces.as_ref())?;
        let (running, _) = prepared.start(traces).await?;
        inputs.telemetry.record(RuntimeEvent::ShuttingDown { signal: stop_signal.await });
        // A blocked thread ends with the process.
        running.stop().await;
        Ok(())
    });
    log.finish();
    ended
}

/// Starts listening at once. The future gives the name of the signal that came.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = &'static str>> {
    Ok(async { tokio::signal::ctrl_c().await.map_or("an error", |()| "Ctrl-C") })
}
