//! The node's own log, for failures that no object's status can show.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use k8s_openapi::jiff::Timestamp;

#[derive(Clone)]
pub(super) struct NodeLog(pub(super) PathBuf);

impl NodeLog {
    pub(super) fn failed(&self, action: impl Display, error: impl Display) {
        let line = format!("{} cannot {action}: {error:#}\n", Timestamp::now());
        let file = File::options().create(true).append(true).open(&self.0);
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }
}
