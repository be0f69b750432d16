use std::io;
use std::path::{Path, PathBuf};

/// Why a sandbox could not do what was asked. Each message is complete, its cause included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is not installed and could not be fetched.
    #[error(
        "cannot find {program}, and {reason}. Install etcd 3.4 or later, and kube-apiserver, \
         kube-controller-manager and kube-scheduler 1.33 or later, in a folder that is on PATH or that \
         KUBEBUILDER_ASSETS names"
    )]
    Missing {
        /// The program's name.
        program: &'static str,
        /// Why it could not be fetched.
        reason: String,
    },
    /// Jaeger is not installed and could not be fetched, for this reason.
    #[error("cannot find jaeger-all-in-one, and {0}. Install Jaeger 1.x in a folder that is on PATH")]
    NoJaeger(String),
    /// There is no package of a program at this version, or it could not be fetched.
    #[error("cannot get {program}: {reason}")]
    Unavailable {
        /// The program's name and version.
        program: String,
        /// Why it is unavailable.
        reason: String,
    },
    /// A local node could not start, or join its cluster.
    #[error("cannot start a local node: {0}")]
    Node(String),
    /// The given folder cannot hold this sandbox.
    #[error("cannot use {} for the sandbox: {reason}", .path.display())]
    Folder {
        /// The folder.
        path: PathBuf,
        /// Why it cannot be used.
        reason: String,
    },
    /// A program ended, or was not ready in time.
    #[error("{program} {reason}. Its log ends with:\n{log}")]
    Start {
        /// The program's name.
        program: &'static str,
        /// What it did instead of becoming ready.
        reason: String,
        /// The last lines that it printed.
        log: String,
    },
    /// A request to one of the sandbox's servers failed.
    #[error("the request to {url} failed: {reason}")]
    Request {
        /// The request's URL.
        url: String,
        /// The answer, or why there was none.
        reason: String,
    },
    /// Manifests could not be read.
    #[error("cannot apply the manifests: {0}")]
    Manifests(String),
    /// Roles could not be read, or did not take effect.
    #[error("cannot grant roles: {0}")]
    Roles(String),
    /// A key or certificate could not be made or read.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    /// A file or process could not be used.
    #[error("cannot {action} {}: {cause}", .path.display())]
    Io {
        /// The step that failed.
        action: &'static str,
        /// The file or program.
        path: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// The audit log was asked for, and there is none.
    #[error("the sandbox has no audit log: build it with `audit()`")]
    NotAudited,
    /// A proxy could not start.
    #[error("cannot start a proxy: {0}")]
    Proxy(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// For `map_err`: names the step and the file that an I/O error belongs to.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |cause| Error::Io { action, path, cause }
}

/// The innermost cause: the HTTP client's outer layers only say that a request failed.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
