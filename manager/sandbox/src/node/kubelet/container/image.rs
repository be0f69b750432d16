//! The images that a node knows, and the programs that stand in for them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail};

use crate::host::packages;
use crate::host::programs::Program;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Image {
    Pinned { program: Program, version: String },
    Loaded { name: String, folder: PathBuf },
}

impl Image {
    /// Parses an image reference. Its repository and digest are ignored.
    pub(super) fn parse(reference: &str, loaded: &Path) -> Result<Self> {
        let named = reference.split('@').next().unwrap_or_default();
        let last = named.rsplit('/').next().unwrap_or_default();
        let (name, tag) = last.split_once(':').unwrap_or((last, ""));
        let version = tag.strip_prefix('v').unwrap_or(tag).to_owned();
        let known = [Program::Etcd, Program::ApiServer, Program::ControllerManager, Program::Scheduler];
        match known.into_iter().find(|program| program.name() == name) {
            Some(Program::Etcd) if !version.starts_with("3.") => {
                bail!("a local node runs only etcd 3, not {reference:?}")
            }
            Some(program) => Ok(Self::Pinned { program, version }),
            None if loaded.join(name).is_file() => Ok(Self::Loaded { name: name.into(), folder: loaded.into() }),
            None => bail!("a local node runs only {}, not {reference:?}", known.map(Program::name).join(", ")),
        }
    }

    /// The folder with the image's programs.
    pub(super) async fn fetch(&self) -> Result<PathBuf> {
        match self {
            Self::Pinned { program, version } => {
                let package = packages::fetch(program.name(), Some(version)).await.map_err(Error::msg);
                Ok(package.with_context(|| format!("cannot get {} {version}", program.name()))?.join("bin"))
            }
            Self::Loaded { folder, .. } => Ok(folder.clone()),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Pinned { program, .. } => program.name(),
            Self::Loaded { name, .. } => name,
        }
    }

    /// The program that runs for the first word of a container's command.
    pub(super) fn executable(&self, command: &str) -> Result<&str> {
        let own = self.name();
        match command.rsplit('/').next() {
            Some(name) if name == own => Ok(own),
            // Before 3.5, etcdctl did etcdutl's work too.
            Some("etcdctl" | "etcdutl") if own == "etcd" => Ok("etcdctl"),
            _ => bail!("the command must start with {own}, not {command:?}"),
        }
    }

    /// etcd 3.4 has one endpoint for what later versions tell apart.
    pub(super) fn probe_path<'a>(&self, path: &'a str) -> &'a str {
        match (self.name(), path.split('?').next()) {
            ("etcd", Some("livez" | "readyz")) => "health",
            _ => path,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_known_by_its_name_and_tag_alone() {
        let expected = Image::Pinned { program: Program::Scheduler, version: "1.33.4".into() };
        for reference in ["kube-scheduler:v1.33.4", "mirror.example:5000/k8s/kube-scheduler:v1.33.4@sha256:00"] {
            assert_eq!(Image::parse(reference, Path::new("/none")).unwrap(), expected);
        }
        for reference in ["nginx:1", "etcd", "etcd:2.3", "kube-apiserver/shell:v1.34.3", ""] {
            assert!(Image::parse(reference, Path::new("/none")).is_err(), "{reference}");
        }
    }

    #[test]
    fn an_image_runs_only_its_own_programs() {
        let etcd = Image::parse("etcd:3.6.5-0", Path::new("/none")).unwrap();
        assert_eq!(etcd.executable("/usr/local/bin/etcd").unwrap(), "etcd");
        assert_eq!(etcd.executable("etcdutl").unwrap(), "etcdctl");
        assert!(etcd.executable("/bin/sh").is_err());
        assert!(etcd.executable("kube-apiserver").is_err());
    }
}
