//! Finds the control plane's programs.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::packages;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Jaeger,
}

impl Program {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Jaeger => "jaeger-all-in-one",
        }
    }

    /// The installed program, or else the one of the pinned package.
    pub(crate) async fn locate(self) -> Result<PathBuf> {
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        if let Some(installed) = self.find_in(assets.into_iter().chain(env::split_paths(&path))) {
            return Ok(installed);
        }
        match packages::fetch(self.name(), None).await {
            Ok(package) => Ok(package.join("bin").join(self.name())),
            Err(reason) => Err(Error::Missing { program: self.name(), reason }),
        }
    }

    fn find_in(self, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        folders
            .into_iter()
            .filter_map(|folder| std::path::absolute(folder).ok())
            .map(|folder| folder.join(self.name()))
            .find(|path| is_executable(path))
    }
}

/// The path of a program at exactly this version, downloaded if necessary. Installed programs are ignored.
///
/// There are `kube-apiserver`, `kube-controller-manager` and `kube-scheduler` 1.29.4, 1.33.4 and 1.34.3;
/// `kubeadm`, `kubectl`, `kubelet` and `kube-proxy` 1.34.3; `helm` 3.19.0 and 4.2.0; `coredns` 1.8.4; `minio` 2025.01.20; and
/// `actionlint` 1.7.12. `etcd` and `etcdctl` are 3.4.16, whatever is asked for.
pub async fn pinned(program: &str, version: &str) -> Result<PathBuf> {
    match packages::fetch(program, Some(version)).await {
        Ok(package) => Ok(package.join("bin").join(program)),
        Err(reason) => Err(Error::Unavailable { program: format!("{program} {version}"), reason }),
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_first_executable_of_that_name_wins() {
        let root = tempfile::tempdir().unwrap();
        let folders = [("a", 0o644), ("b", 0o755), ("c", 0o755)].map(|(name, mode)| {
            let folder = root.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("etcd"), "").unwrap();
            fs::set_permissions(folder.join("etcd"), fs::Permissions::from_mode(mode)).unwrap();
            folder
        });
        assert_eq!(Program::Etcd.find_in(folders.clone()), Some(root.path().join("b/etcd")));
        assert_eq!(Program::ApiServer.find_in(folders), None);
    }
}
