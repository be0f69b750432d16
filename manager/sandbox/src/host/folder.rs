//! The folder that holds a sandbox's state.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use crate::error::{Error, Result, cannot};

/// Marks a folder as a sandbox's, holds [`FORMAT`], and is locked while the sandbox runs.
const MARKER: &str = "sandbox-format";
const FORMAT: &str = "1";

const KUBECONFIG: &str = "kubeconfig";
const KEYS: &str = "pki";
const LOGS: &str = "logs";
const ETCD: &str = "etcd";
const PORT: &str = "port";
const NODE: &str = "node";

/// Removes a temporary folder if its owner dies. The pause lets the servers in it die first.
const JANITOR: &str = r#"read -r _; sleep 1; rm -rf -- "$1""#;

pub(crate) struct Folder {
    path: PathBuf,
    keeping: Keeping,
}

enum Keeping {
    Lasting { lock: File },
    Temporary { janitor: Child },
}

impl Folder {
    pub(crate) fn temporary() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("troupe-sandbox-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(cannot("create a folder in", &std::env::temp_dir()))?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", JANITOR, "sh"])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(cannot("run", Path::new("/bin/sh")))?;
        Self { path: folder.keep(), keeping: Keeping::Temporary { janitor } }.with_subfolders()
    }

    pub(crate) fn lasting(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(cannot("find", path))?;
        let refuse = |reason: String| Err(Error::Folder { path: path.clone(), reason });
        create_private(&path)?;

        let marker = path.join(MARKER);
        if !marker.exists() {
            let mut names = [KUBECONFIG, KEYS, LOGS, ETCD, PORT, NODE].into_iter();
            if let Some(name) = names.find(|name| path.join(name).symlink_metadata().is_ok()) {
                return refuse(format!("its {name:?} was not created by a sandbox, and would be overwritten"));
            }
        }
        let mut lock =
            File::options().read(true).append(true).create(true).open(&marker).map_err(cannot("open", &marker))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return refuse("another sandbox is running in it".into());
            }
            Err(TryLockError::Error(error)) => return Err(cannot("lock", &marker)(error)),
        }
        let mut format = String::new();
        (&lock).take(64).read_to_string(&mut format).map_err(cannot("read", &marker))?;
        match format.trim() {
            "" => writeln!(lock, "{FORMAT}").map_err(cannot("write", &marker))?,
            FORMAT => {}
            other => {
                return refuse(format!("its state has format {other:?}, and this version reads {FORMAT:?}"));
            }
        }
        Self { path, keeping: Keeping::Lasting { lock } }.with_subfolders()
    }

    fn with_subfolders(self) -> Result<Self> {
        // Logs are named by port, so those of earlier runs would pile up.
        let _ = fs::remove_dir_all(self.logs());
        [self.keys(), self.logs(), self.etcd()].iter().try_for_each(|path| create_private(path))?;
        Ok(self)
    }

    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self.keeping, Keeping::Temporary { .. })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }

    pub(crate) fn keys(&self) -> PathBuf {
        self.path.join(KEYS)
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.path.join(LOGS)
    }

    pub(crate) fn etcd(&self) -> PathBuf {
        self.path.join(ETCD)
    }

    pub(crate) fn node(&self) -> PathBuf {
        self.path.join(NODE)
    }

    /// The API server's port in the last run. Using it again keeps copies of the kubeconfig working.
    pub(crate) fn last_port(&self) -> Option<u16> {
        fs::read_to_string(self.path.join(PORT)).ok()?.trim().parse().ok()
    }

    pub(crate) fn remember_port(&self, port: u16) -> Result<()> {
        write_private(&self.path.join(PORT), &format!("{port}\n"))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        match &mut self.keeping {
            // Closing is not enough: a child that another thread is spawning shares the lock until it execs.
            Keeping::Lasting { lock } => drop(lock.unlock()),
            Keeping::Temporary { janitor } => {
                let _ = fs::remove_dir_all(&self.path);
                let _ = janitor.kill().and_then(|()| janitor.wait());
            }
        }
    }
}

pub(crate) fn create_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("create", path))
}

/// Replaces a file in one step with one of mode 0600.
pub(crate) fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(cannot("write", path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(path: &Path) -> String {
        Folder::lasting(path).err().expect("a refusal").to_string()
    }

    #[test]
    fn a_folder_has_one_user_at_a_time() {
        let root = tempfile::tempdir().unwrap();
        let first = Folder::lasting(root.path()).unwrap();
        assert!(refusal(root.path()).contains("another sandbox is running"));
        drop(first);
        Folder::lasting(root.path()).unwrap();
    }

    #[test]
    fn somebody_elses_kubeconfig_is_never_overwritten() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("kubeconfig"), "production").unwrap();
        assert!(refusal(root.path()).contains("\"kubeconfig\" was not created by a sandbox"));
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }

    #[test]
    fn state_of_another_format_is_refused() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join(MARKER), "2\n").unwrap();
        assert!(refusal(root.path()).contains("format \"2\""));
    }

    #[test]
    fn a_temporary_folder_goes_with_its_owner() {
        let mut folder = Folder::temporary().unwrap();
        let Keeping::Temporary { janitor } = &mut folder.keeping else { unreachable!() };
        // Waiting closes the janitor's pipe, as the owner's death would.
        janitor.wait().unwrap();
        assert!(!folder.path().exists());
    }
}
