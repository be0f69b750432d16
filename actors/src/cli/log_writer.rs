//! Writes to standard error from its own thread, so that a stalled log reader blocks nothing else.

use std::{
    io::{self, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

/// Lines that would wait behind this many bytes are dropped.
const LARGEST_BACKLOG: usize = 1 << 20;
/// How long the last lines may delay the exit.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

pub(super) struct LogWriter {
    backlog: Mutex<Backlog>,
    changed: Condvar,
    dropped: IntCounter,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    is_writing: bool,
}

impl LogWriter {
    pub(super) fn start(dropped: IntCounter) -> io::Result<Arc<Self>> {
        let writer = Arc::new(Self { backlog: Mutex::default(), changed: Condvar::new(), dropped });
        let shared = writer.clone();
        thread::Builder::new().name("log".into()).spawn(move || shared.drain())?;
        Ok(writer)
    }

    pub(super) fn finish(&self) {
        let is_busy = |backlog: &mut Backlog| backlog.is_writing || !backlog.lines.is_empty();
        self.changed.wait_while_for(&mut self.backlog.lock(), is_busy, FLUSH_LIMIT);
    }

    fn drain(&self) {
        let mut reported = 0;
        loop {
            let mut backlog = self.backlog.lock();
            backlog.is_writing = false;
            self.changed.notify_all();
            self.changed.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
            backlog.is_writing = true;
            let lines = std::mem::take(&mut backlog.lines);
            drop(backlog);
            // Warn here, when the backlog has just been emptied and has room for the line.
            let dropped = self.dropped.get();
            if dropped > reported {
                tracing::warn!(lines = dropped - reported, "log lines were dropped, since they were not read in time");
                reported = dropped;
            }
            _ = io::stderr().write_all(&lines);
        }
    }
}

/// Each write is one whole line.
impl Write for &LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut backlog = self.backlog.lock();
        if backlog.lines.len() < LARGEST_BACKLOG {
            backlog.lines.extend_from_slice(line);
            self.changed.notify_all();
        } else {
            self.dropped.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
